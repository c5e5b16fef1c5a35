"""The cluster of a replay: objects in memory, and a record of the nodes and pods that no job accounts for."""

from msgspec.structs import replace

from scheduler.clock import VirtualClock
from scheduler.config import Config
from scheduler.framework import NODES, PODS, Pod
from scheduler.model.device_slices import RESOURCE_SLICES
from scheduler.model.pod import DEFAULT_GRACE_SECONDS
from scheduler.queue.unit import Unit
from scheduler.replay.agenda import Agenda
from scheduler.replay.gpus import Gpus
from scheduler.replay.history import NodeHistory, Run
from scheduler.replay.timeline import Change, Timeline, timestamp
from scheduler.runtime.registry import Registry
from scheduler.simulation.cluster import main_profile
from scheduler.simulation.memory import MemoryCluster
from scheduler.simulation.objects import Manifest, dig

_RETRY_SHARE = 0.02  # Of the time that a unit has waited.


class ReplayCluster(MemoryCluster):
    keeps_messages_current = False

    def __init__(self, config: Config, registry: Registry, timeline: Timeline, agenda: Agenda) -> None:
        super().__init__(config, registry, VirtualClock(timeline.epoch))
        self.victims_leave = True
        self.cache.put_kubernetes_version(timeline.kubernetes_version)
        self.gpus = Gpus(self.scheduler)
        self.nodes: list[NodeHistory] = []
        self.others: list[Run] = []
        self.grace_seconds: dict[str, float] = {}
        """By UID, for every pod."""
        self._agenda = agenda
        self._present: dict[str, NodeHistory] = {}
        self._runs_of_others: dict[str, Run] = {}
        self._evicted_others: set[str] = set()

    def least_wait(self, unit: Unit) -> float:
        """Retries that no change asked for would make a replay's cost grow with idle time.

        Those of a unit that only built-in plugins have refused achieve nothing, since their hints miss no
        change. The rest get rarer as the unit waits.
        """
        framework = self.frameworks[unit.pod.scheduler_name]
        by_users = framework.guards.keys()
        may_help = (step.plugin for step in framework.steps["postFilter"])
        if unit.errors or unit.retry.within == 0 or not by_users.isdisjoint((*unit.retry.plugins, *may_help)):
            return _RETRY_SHARE * (self.clock.now() - unit.pod.created)
        return float("inf")

    # Pods

    def create(self, manifest: Manifest, **metadata: object) -> None:
        """As the API server would now."""
        metadata["creationTimestamp"] = timestamp(self.clock.now())
        self.apply(manifest | {"metadata": manifest["metadata"] | metadata})

    def for_berth(self, pod: Manifest) -> Manifest:
        if dig(pod, "spec").get("schedulerName") in self.frameworks:
            return pod
        return pod | {"spec": dig(pod, "spec") | {"schedulerName": main_profile(self.frameworks)}}

    def evict(self, pod: Pod) -> None:
        """The victim keeps its room until it is removed."""
        if (current := self.cache.pods.get(pod.key)) and not current.terminating:
            deadline = self.clock.now() + self.grace_seconds[pod.uid]
            self._update(
                current, terminating=True, preempted=True, disrupted=True, deletion_deadline=deadline
            )

    def note_start(self, pod: Pod) -> None:
        self._update(self.cache.pods.get(pod.key), phase="Running", started=self.clock.now())

    def note_success(self, pod: Pod) -> None:
        self._update(pod, phase="Succeeded")
        self.release_claims(pod)

    def _update(self, pod: Pod | None, **fields: object) -> None:
        assert pod is not None
        self.cache.put_pod(replace(pod, resource_version="", **fields))

    def remove(self, key: str) -> None:
        if pod := self.cache.pods.get(key) or self.cache.finished.get(key):
            super().evict(pod)
            self.grace_seconds.pop(pod.uid, None)

    def remove_other(self, pod: Pod, *, evicted: bool) -> None:
        """A pod that belongs to no job. Nothing replaces it."""
        if run := self._runs_of_others.pop(pod.uid, None):
            run.end, run.evicted = self._agenda.now, evicted
            self.remove(pod.key)
        if evicted:
            self._evicted_others.add(pod.uid)

    # What the trace does to other objects

    def change(self, change: Change) -> None:
        manifest = change.manifest
        if manifest["kind"] == PODS.kind:
            self._change_pod(change)
            return
        (self.delete if change.is_deletion else self.apply)(manifest)
        if manifest["kind"] == NODES.kind:
            self._review_node(manifest["metadata"]["name"])
        elif manifest["kind"] == RESOURCE_SLICES.kind:
            self._review_node(dig(manifest, "spec").get("nodeName", ""))

    def _change_pod(self, change: Change) -> None:
        metadata = change.manifest["metadata"]
        key, uid = f"{metadata['namespace']}/{metadata['name']}", metadata.get("uid")
        if uid in self._evicted_others:
            return
        before = self.cache.pods.get(key)
        if not change.is_deletion:
            self.apply(self.for_berth(change.manifest))
        elif (stored := before or self.cache.finished.get(key)) and uid in (None, stored.uid):
            self.remove(key)
        pod = self.cache.pods.get(key)
        if before and not (pod and pod.uid == before.uid):
            if run := self._runs_of_others.pop(before.uid, None):
                run.end = self._agenda.now
            self.release_claims(before)
        if pod and pod.node_name and pod.uid not in self._runs_of_others:
            self.grace_seconds[pod.uid] = grace_of(change.manifest)
            self._runs_of_others[pod.uid] = run = Run(self._agenda.now, None, [self.gpus.place_of(pod)])
            self.others.append(run)

    def _review_node(self, name: str) -> None:
        node, stay, now = self.cache.nodes.get(name), self._present.get(name), self._agenda.now
        gpus = None if node is None else self.gpus.on(node)
        if stay and gpus is not None and (stay.gpus == gpus or stay.start == now):
            stay.gpus = gpus
            return
        if stay:
            self._present.pop(name).end = now
        if gpus is not None:
            self._present[name] = NodeHistory(name, gpus, now, None)
            self.nodes.append(self._present[name])


def grace_of(pod: Manifest) -> float:
    seconds = dig(pod, "spec").get("terminationGracePeriodSeconds")
    return max(seconds, 0) if isinstance(seconds, int) else DEFAULT_GRACE_SECONDS
