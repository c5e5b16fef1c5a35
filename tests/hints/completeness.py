"""Checks that QueueingHints are complete: no change leaves a pod parked that could now be placed.

    checker = Checker(config)
    for verb, manifest in changes:       # "apply" or "delete"; any kind, waiting pods included
        getattr(checker, verb)(manifest)     # raises MissedWakeUp
    assert checker.cured["MyPlugin"]     # so that the stream is known to prove something

After each change the queue is drained, and each decision counts as a change too. The five-minute flush
never runs. Override `could_place` where the filters do not tell the whole story.
"""

from collections import Counter
from functools import partial
from unittest import mock

from scheduler.core.decisions import Placement
from scheduler.framework.status_error import StatusError
from scheduler.queue import unschedulable
from scheduler.queue.unit import Place
from scheduler.runtime.cycle import SchedulingCycle
from tests.core.offline import OfflineCluster

_LONGER_THAN_ANY_BACKOFF = 11
_MAX_STEPS = 2000
# Freed room wakes units one at a time, which tests/oracle checks. Here each is to be asked about at once.
_all_at_once = partial(mock.patch.object, unschedulable, "_FEW", 100)


class MissedWakeUp(AssertionError):
    pass


class Checker:
    def __init__(self, config=None, registry=None):
        self.scheduler = OfflineCluster(config, registry)
        self.cured = Counter()
        """By rejecting plugin: how often a parked pod was woken and then placed."""
        self._parked_by = {}

    @_all_at_once()
    def apply(self, manifest):
        """Create or update an object, and return the decisions that follow. A bound pod stays bound."""
        if manifest["kind"] == "Pod" and (node_name := self.node_of(manifest)):
            manifest = {**manifest, "spec": {**manifest["spec"], "nodeName": node_name}}
        self.scheduler.apply(manifest)
        return self.settle(f"applying {manifest}")

    @_all_at_once()
    def delete(self, manifest):
        self.scheduler.delete(manifest)
        return self.settle(f"deleting {manifest}")

    def node_of(self, manifest):
        """Where this very pod is, or None."""
        metadata = manifest["metadata"]
        pod = self.scheduler.cache.pods.get(metadata["name"], metadata.get("namespace", ""))
        return pod.node_name or None if pod and metadata.get("uid", pod.uid) == pod.uid else None

    def parked(self):
        return [entry for entry in self.scheduler.queue if entry.place in (Place.UNSCHEDULABLE, Place.GATED)]

    def could_place(self, pod):
        profile = self.scheduler.frameworks[pod.scheduler_name]
        if self.scheduler.scheduler.pods.precheck(pod) or profile.gate(pod):
            return False
        try:
            return self.succeeds(SchedulingCycle(profile, pod))
        except StatusError:
            return False

    def succeeds(self, attempt):
        return bool(attempt.feasible())

    @_all_at_once()
    def settle(self, cause):
        """Check, and decide on every queued pod. Call it after changing the cache by other means."""
        self.scheduler.clock.advance(_LONGER_THAN_ANY_BACKOFF)
        self._check(cause)
        made = []
        for _ in range(_MAX_STEPS):
            nominations = dict(self.scheduler.cache.nominations)
            decisions = self.scheduler.step()
            if not decisions:
                self._parked_by = {pod.uid: unit.plugins for unit in self.parked() for pod in unit.pods}
                return made
            made += decisions
            placed = [each for each in decisions if isinstance(each, Placement)]
            for each in placed:
                self.cured.update(self._parked_by.pop(each.pod.uid, ()))
            if placed or nominations != self.scheduler.cache.nominations:
                self._check(f"the decision on {decisions[0].pod.key}, which followed {cause}")
        raise AssertionError(f"the queue never came to rest after {cause}")

    def _check(self, cause):
        for entry in self.parked():
            if self.could_place(entry.pod):
                raise MissedWakeUp(
                    f"{entry.pod.key}, parked by {sorted(entry.plugins)}, was not requeued by {cause}\n"
                    f"The pod: {entry.pod.raw}"
                )
