"""The daemon's cache, queue and engine with no cluster behind them. Private."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from scheduler.cache.cache import Cache, Feed
from scheduler.config import Config, parse_config
from scheduler.core.decisions import Decision, Refusal
from scheduler.core.schedule_gang import GangDecision
from scheduler.core.schedule_one import Engine
from scheduler.framework import PODS, Pod, Status, Write, WriteError
from scheduler.framework.handle import SharedState
from scheduler.loading import registry_with
from scheduler.queue.queue import SchedulingQueue
from scheduler.runtime.cycle import SchedulingCycle
from scheduler.runtime.registry import Registry

Manifest = Mapping[str, Any]


@dataclass(frozen=True)
class Evaluation:
    feasible: list[str]
    scores: dict[str, dict[str, int]]
    """Weighted, by node and then by plugin. Empty unless several nodes are feasible."""
    node: str | None
    message: str


class MemoryCluster:
    """Extenders are not called, and nothing runs after Permit."""

    def __init__(
        self,
        config: Config | Manifest | None = None,
        registry: Registry | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        registry = registry or registry_with()
        if not isinstance(config, Config):
            config = parse_config(config or {}, registry.catalog())
        self.cache = Cache({profile.scheduler_name for profile in config.profiles})
        self.engine = Engine(config, registry, SharedState(self.cache, self), clock=clock)
        self.queue = SchedulingQueue(self.engine.profiles, clock=clock, urgent=self.engine.gangs.is_broken)
        self.cache.subscribe(self.queue.on_event)
        self._feeds: dict[tuple[str, str], list[Feed[Any]]] = {}
        for feed in self.cache.feeds():
            self._feeds.setdefault((feed.resource.api_version, feed.resource.kind), []).append(feed)

    def apply(self, manifest: Manifest) -> None:
        """Create or update an object. Kinds that no plugin watches are passed over."""
        for feed in self._feeds.get((manifest["apiVersion"], manifest["kind"]), ()):
            feed.put(feed.resource.decode(_json(manifest)))

    def delete(self, manifest: Manifest) -> None:
        for feed in self._feeds.get((manifest["apiVersion"], manifest["kind"]), ()):
            feed.delete(feed.resource.decode(_json(manifest)).key)

    def evaluate(self, manifest: Manifest) -> Evaluation:
        """What would become of a pod, with nothing changed."""
        pod = PODS.decode(_json(manifest))
        if refusal := self.engine.precheck(pod):
            return Evaluation([], {}, None, refusal.message)
        cycle = SchedulingCycle(self.engine.profiles[pod.scheduler_name], self.cache, pod)
        nodes = cycle.feasible()
        if not nodes:
            message = f"{cycle.diagnosis.message} {', '.join(cycle.post_filter()[2])}"
            return Evaluation([], {}, None, message.rstrip())
        names, scores = [node.name for node in nodes], dict[str, dict[str, int]]()
        for plugin, column in cycle.scores(nodes).items() if len(names) > 1 else ():
            for name, score in zip(names, np.broadcast_to(column, len(names)).tolist(), strict=True):
                scores.setdefault(name, {})[plugin] = score * cycle.framework.weights[plugin]
        return Evaluation(names, scores, cycle.best(nodes).name, "")

    def gang_verdict(self, pod: Pod) -> str | None:
        """Whether the gang that this pod must be placed with fits, if there is one."""
        gang = self.engine.gangs.gang_of(pod)
        return self.engine.gangs.verdict(gang) if gang else None

    def decide(self, pod: Pod) -> list[Decision]:
        """On the pod and its gang. The cache keeps what is assumed and nominated."""
        try:
            next(self.engine.decide(pod))
        except StopIteration as stop:
            decisions = list(stop.value.decisions) if isinstance(stop.value, GangDecision) else [stop.value]
        return decisions

    def step(self, *, bind: bool = True) -> list[Decision]:
        """Decide on the next pod and its gang. Victims stay. Unless `bind`, placed pods stay assumed."""
        popped = self.queue.pop()
        if popped is None:
            return []
        decisions = self.decide(popped.pod)
        for decision in decisions:
            entry = self.queue.claim_with(popped, decision.pod)
            if isinstance(decision, Refusal):
                self.queue.requeue(
                    entry, decision.plugins, retry_in=decision.retry_in, costly=decision.costly
                )
                self.queue.wake("", decision.displaced)
            elif bind:
                self.cache.put_pod(replace(entry.pod, node_name=decision.node.name, resource_version=""))
        if all(decision.pod.uid != popped.pod.uid for decision in decisions):
            self.queue.put_back(popped)
        return decisions

    # Host

    def wake(self, plugin: str, pods: Iterable[Pod] | None) -> None:
        if not self.engine.gangs.absorbs_wake(pods):
            self.queue.wake(plugin, pods)

    def waiting_pods(self, plugin: str) -> list[Pod]:
        return []

    def allow(self, plugin: str, pod: Pod) -> None:
        pass

    def reject(self, plugin: str, pod: Pod, status: Status) -> None:
        pass

    async def bind(self, pod: Pod, node_name: str) -> None:
        raise WriteError("there is no cluster to write to")

    async def write(self, write: Write) -> dict[str, Any]:
        raise WriteError("there is no cluster to write to")


def _json(manifest: Manifest) -> bytes:
    metadata = manifest["metadata"]
    uid = metadata.get("uid") or f"{metadata.get('namespace', '')}/{metadata['name']}"
    return msgspec.json.encode({**manifest, "metadata": {**metadata, "uid": uid}})
