"""A cluster in memory that schedules whatever it can after each change."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from scheduler.config import parse_config
from scheduler.config.profile import DEFAULT_NAME
from scheduler.core.decisions import Placement, Refusal
from scheduler.framework import Nodes, Plugin, Pod
from scheduler.loading import registry_with
from scheduler.model.kubernetes_version import DEFAULT_VERSION, KubernetesVersion
from scheduler.queue.unit import Place
from scheduler.runtime.steps import Step
from scheduler.simulation.memory import Manifest, MemoryCluster
from scheduler.testing.outcome import Outcome

P = TypeVar("P", bound=Plugin)

_MAX_ATTEMPTS_AT_ONCE = 100  # For one pod.


class PluginFailed(AssertionError):
    """A plugin raised an exception, gave an impossible answer or overran. The cause has its traceback."""


class Cluster:
    """The default profile with one more plugin. Nothing runs after Permit: a placed pod is bound at once."""

    def __init__(
        self,
        plugin: type[Plugin],
        *objects: Manifest,
        args: Mapping[str, Any] | None = None,
        weight: int = 1,
        disable: Collection[str] = (),
        also: Sequence[type[Plugin]] = (),
        kubernetes_version: str = str(DEFAULT_VERSION),
    ) -> None:
        """`args` are as in the config. `disable` names default plugins, and `also` enables more of yours."""
        enabled = [{"name": plugin.__name__, "weight": weight}, *({"name": each.__name__} for each in also)]
        profile = {
            "plugins": {"multiPoint": {"enabled": enabled, "disabled": [{"name": name} for name in disable]}},
            "pluginConfig": [{"name": plugin.__name__, "args": dict(args)}] if args else [],
        }
        registry = registry_with([plugin, *also])
        self._offline = MemoryCluster(parse_config({"profiles": [profile]}, registry.catalog()), registry)
        self._offline.cache.put_kubernetes_version(KubernetesVersion.parse(kubernetes_version))
        self._framework = self._offline.frameworks[DEFAULT_NAME]
        if plugin.__name__ not in self._framework.plugins:
            raise ValueError(f"{plugin.__name__} overrides no extension point, so berth would never call it")
        self._failures: list[tuple[str, BaseException]] = []
        self._framework.on_failure = lambda message, error: self._failures.append((message, error))
        self._outcomes: dict[str, Outcome] = {}
        self._seen: dict[str, Outcome] = {}
        self._framework.on_result = self._note
        self.apply(*objects)

    def plugin(self, kind: type[P]) -> P:
        """The instance, to read or set its state."""
        instance = self._framework.plugins[kind.__name__]
        assert isinstance(instance, kind)
        return instance

    def schedule(self, pod: Manifest) -> Outcome:
        """Add a pod, and tell what became of it."""
        __tracebackhide__ = True
        self.apply(pod)
        return self._outcome(self._find(*_identity(pod)))

    def apply(self, *objects: Manifest) -> None:
        """Create or replace objects of any kind, and then schedule every pod that is new or woken."""
        __tracebackhide__ = True
        for manifest in objects:
            self._offline.apply(self._completed(manifest))
        self._settle()

    def delete(self, *objects: Manifest) -> None:
        __tracebackhide__ = True
        for manifest in objects:
            self._offline.delete(self._completed(manifest))
        self._settle()

    def outcome(self, name: str, namespace: str = "default") -> Outcome:
        """What has become of a pod by now."""
        __tracebackhide__ = True
        self._settle()
        return self._outcome(self._find(name, namespace))

    def advance(self, seconds: float) -> None:
        """Move the clock that `Handle.now` reads, and schedule the pods whose time has come."""
        __tracebackhide__ = True
        self._offline.clock.advance(seconds)
        self._settle()

    def run_until(self, condition: Callable[[], object], timeout: float = 10.0) -> None:
        """Start the plugins' `run` tasks, schedule what they wake, and cancel them once `condition` holds."""
        __tracebackhide__ = True
        if not asyncio.run(self._run_until(condition, timeout)):
            raise AssertionError(f"the condition did not come true within {timeout:g}s")

    async def _run_until(self, condition: Callable[[], object], timeout: float) -> bool:
        async def run(name: str) -> None:
            try:
                await self._framework.run(name)
            except Exception as error:
                self._framework.failed(name, "Run", error)

        for name in self._framework.guards:
            self._framework.attach(name, asyncio.get_running_loop())
        tasks = [asyncio.create_task(run(name)) for name in self._framework.guards]
        try:
            give_up_at = time.monotonic() + timeout
            while time.monotonic() < give_up_at:
                await asyncio.sleep(0.005)
                self._settle()
                if condition():
                    return True
            return False
        finally:
            for task in tasks:
                task.cancel()

    def _completed(self, manifest: Manifest) -> Manifest:
        """A pod is berth's, and keeps its node when it is replaced."""
        if (manifest["apiVersion"], manifest["kind"]) != ("v1", "Pod"):
            return manifest
        name, namespace = _identity(manifest)
        known = self._offline.cache.pods.get(name, namespace)
        spec = {"nodeName": known.node_name} if known and known.node_name else {}
        if known is None:
            self._outcomes.pop(f"{namespace}/{name}", None)
        return {
            **manifest,
            "metadata": {**manifest["metadata"], "namespace": namespace},
            "spec": {**spec, **manifest.get("spec", {}), "schedulerName": DEFAULT_NAME},
        }

    def _find(self, name: str, namespace: str) -> Pod:
        pod = self._offline.cache.pods.get(name, namespace)
        if pod is None:
            raise LookupError(f"there is no pod {namespace}/{name}")
        return pod

    def _outcome(self, pod: Pod) -> Outcome:
        outcome = self._outcomes.get(pod.key, Outcome(node=pod.node_name or None))
        unit = self._offline.queue.unit_of(pod)
        if unit is None or unit.place is not Place.GATED:
            return outcome
        return Outcome(message=f"gated by {', '.join(unit.plugins)}", attempts=outcome.attempts, gated=True)

    def _settle(self) -> None:
        __tracebackhide__ = True
        self._offline.scheduler.run_timers()
        self._offline.queue.end_backoffs()
        for _ in range(_MAX_ATTEMPTS_AT_ONCE * (len(self._offline.cache.pods) + 1)):
            self._seen.clear()
            decisions = self._offline.step()
            for decision in decisions:
                self._record(decision)
            if self._failures:
                message, error = self._failures[0]
                self._failures.clear()
                raise PluginFailed(message) from error
            if not decisions:
                return
        raise AssertionError("the pods never come to rest: each attempt wakes a pod again")

    def _record(self, decision: Placement | Refusal) -> None:
        key = decision.pod.key
        attempts = self._outcomes.get(key, Outcome()).attempts + 1
        outcome = replace(self._seen.get(key, Outcome()), attempts=attempts)
        if isinstance(decision, Placement):
            self._outcomes[key] = replace(outcome, node=decision.node.name)
        else:
            victims = tuple(victim.name for victim in decision.victims)
            self._outcomes[key] = replace(
                outcome, message=decision.message, reason=decision.reason, victims=victims
            )

    def _note(self, step: Step, args: tuple[Any, ...], result: Any) -> None:
        """A node's first verdict is the real one. Later ones come from preemption's trials."""
        if step.point not in ("Filter", "Score") or result is None:
            return
        nodes: Nodes = args[2]
        seen = self._seen.setdefault(args[1].key, Outcome())
        if step.point == "Score":
            column = np.broadcast_to(result, len(nodes)).tolist()
            seen.scores[step.plugin] = dict(zip((node.name for node in nodes), column, strict=True))
            return
        judged = set(seen.rejections)
        for mask, status in result:
            for node in nodes[mask]:
                if node.name not in judged:
                    seen.rejections.setdefault(node.name, []).append(status.message)


def _identity(pod: Manifest) -> tuple[str, str]:
    return pod["metadata"]["name"], pod["metadata"].get("namespace") or "default"
