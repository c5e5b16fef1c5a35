"""The core with no cluster behind it: its effects happen in memory, and its clock is virtual."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from scheduler.cache.cache import Cache, Feed
from scheduler.clock import VirtualClock
from scheduler.config import Config
from scheduler.core import Scheduler
from scheduler.core.decisions import Decision, Placement, Refusal
from scheduler.core.no_requests import NoRequests
from scheduler.framework import Pod, Write
from scheduler.gangs.gang import Gang
from scheduler.model.device_claims import RESOURCE_CLAIMS
from scheduler.moves.destinations import as_waiting
from scheduler.queue.unit import Place, Unit
from scheduler.runtime.extender_calls import ExtenderCall
from scheduler.runtime.observer import Observer
from scheduler.runtime.registry import Registry
from scheduler.simulation import claim_reservations

Manifest = Mapping[str, Any]
Outcome = Placement | Refusal


class MemoryCluster(NoRequests):
    """Extenders are not called, and nothing runs after Permit: a placed pod is bound at once."""

    keeps_messages_current = True
    why_no_writes = "there is no cluster to write to"
    why_no_reads = "there is no cluster to read from"

    def __init__(
        self,
        config: Config,
        registry: Registry,
        clock: VirtualClock | None = None,
        observer: Observer | None = None,
    ) -> None:
        self.binds = True
        """If not, placed pods stay assumed."""
        self.victims_leave = False
        """If not, victims stay until they are deleted, as if their grace period had not ended."""
        self.last_decision: Decision | None = None
        self._outcomes: list[Outcome] = []
        self._callbacks: deque[Callable[[], None]] = deque()
        self._writable: dict[tuple[str, str, str], Manifest] = {}
        self.clock = clock or VirtualClock()
        self.scheduler = Scheduler(
            self.clock, self, config, registry, observer=observer, least_wait=self.least_wait
        )
        self.cache, self.queue, self.frameworks = (
            self.scheduler.cache,
            self.scheduler.queue,
            self.scheduler.frameworks,
        )
        self._feeds: dict[tuple[str, str], list[Feed[Any]]] = {}
        for feed in self.cache.feeds():
            self._feeds.setdefault((feed.resource.api_version, feed.resource.kind), []).append(feed)

    def apply(self, manifest: Manifest) -> None:
        """Create or update an object. Kinds that no plugin watches are ignored."""
        for feed in self._feeds.get((manifest["apiVersion"], manifest["kind"]), ()):
            obj = feed.resource.decode(_json(manifest))
            # No PostFilter plugin writes to pods or nodes, and they are many.
            if manifest["kind"] not in ("Pod", "Node"):
                self._writable[manifest["apiVersion"], manifest["kind"], obj.key] = manifest
            feed.put(obj)

    def delete(self, manifest: Manifest) -> None:
        for feed in self._feeds.get((manifest["apiVersion"], manifest["kind"]), ()):
            key = feed.resource.decode(_json(manifest)).key
            self._writable.pop((manifest["apiVersion"], manifest["kind"], key), None)
            feed.delete(key)

    def step(self) -> list[Outcome]:
        """Decide the next unit, and tell what became of its pods. Empty if there is nothing to do."""
        self._outcomes = []
        while not self._outcomes:
            while self._callbacks:
                self._callbacks.popleft()()
            if not self.scheduler.step():
                break
        return self._outcomes[:]

    def schedule(self, pod: Pod) -> list[Outcome]:
        """As `step`, for this pod's unit."""
        self._outcomes = []
        self.scheduler.schedule(pod)
        return self._outcomes[:]

    def least_wait(self, unit: Unit) -> float:
        """For the queue. Retries come when they would in a cluster."""
        return 0

    # The core's effects

    def decided(self, decision: Decision, seconds: float) -> None:
        self.last_decision = decision

    def bind(self, placement: Placement, started: float) -> None:
        self._outcomes.append(placement)
        if self.binds:
            waiting = self.cache.assumed[placement.pod.uid]
            node_name, now = placement.node.name, self.clock.now()
            self.cache.put_pod(replace(waiting, node_name=node_name, bound=now, resource_version=""))
            if self.victims_leave and waiting.resource_claims:
                self._update_claims(claim_reservations.after_binding, waiting)

    def report(self, refusals: Sequence[Refusal], started: float) -> None:
        self._outcomes += refusals

    def update_messages(self, refusals: Sequence[Refusal]) -> None:
        pass

    def report_gang(self, gang: Gang, message: str) -> None:
        pass

    def evict_and_write(self, decision: Decision, done: Callable[[bool], None]) -> None:
        for refusal in decision.refusals if self.victims_leave else ():
            for victim in refusal.victims:
                self.evict(victim)
            for move in refusal.moves:
                self.evict(move.pod)
        written = [self._write(write) for write in decision.writes]
        done(all(written))

    def evict(self, pod: Pod) -> None:
        """The pod goes at once, and so do its reservations of claims."""
        self.cache.delete_pod(pod.key)
        self.release_claims(pod)

    def create_replacement(self, moved: Pod) -> None:
        """As its controller would, but under the same name."""
        waiting = as_waiting(moved, self.clock.now())
        self.cache.put_pod(replace(waiting, uid=f"{moved.uid}/moved", resource_version=""))

    def release_claims(self, pod: Pod) -> None:
        self._update_claims(claim_reservations.after_deletion, pod)

    def _update_claims(self, writes: Callable[[Cache, Pod], Iterable[Write]], pod: Pod) -> None:
        if (RESOURCE_CLAIMS.api_version, RESOURCE_CLAIMS.kind) in self._feeds:
            for write in writes(self.cache, pod):
                self._write(write)

    def _write(self, write: Write) -> bool:
        key = f"{write.namespace}/{write.name}" if write.namespace else write.name
        manifest = self._writable.get((write.resource.api_version, write.resource.kind, key))
        if manifest is None or write.verb not in ("patch", "delete"):
            return False
        if write.verb == "delete":
            self.delete(manifest)
        else:
            self.apply(_merged(manifest, write.body))
        return True

    def call_extender(self, call: ExtenderCall, done: Callable[[object], None]) -> None:
        raise RuntimeError("an offline scheduler has no extenders")

    def call_soon(self, callback: Callable[[], None]) -> None:
        self._callbacks.append(callback)

    def moved(self, place: Place, cause: str, pods: int) -> None:
        pass

    def has_work(self) -> None:
        pass


def _json(manifest: Manifest) -> bytes:
    metadata = manifest["metadata"]
    if metadata.get("uid"):
        return msgspec.json.encode(manifest)
    uid = f"{metadata.get('namespace', '')}/{metadata['name']}"
    return msgspec.json.encode({**manifest, "metadata": {**metadata, "uid": uid}})


def _merged(target: Any, patch: Any) -> Any:
    """A JSON merge patch."""
    if not isinstance(patch, Mapping):
        return patch
    target = target if isinstance(target, Mapping) else {}
    merged = {**target, **{key: _merged(target.get(key), value) for key, value in patch.items()}}
    return {key: value for key, value in merged.items() if value is not None}
