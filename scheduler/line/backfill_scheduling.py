"""BackfillScheduling: a pod's time limit must be valid, and one that was backfilled must keep to it.

The core reserves room and backfills it whether or not this plugin is on.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import msgspec
import numpy as np

from scheduler.cache.nodes import Ints
from scheduler.framework import (
    MAX_SCORE,
    OWN_POD,
    PODS,
    Action,
    CycleState,
    Diagnosis,
    Handle,
    Hint,
    Nodes,
    Plugin,
    Pod,
    Preemption,
    PreemptionContext,
    Status,
    Victims,
)
from scheduler.framework.hints import Floats, IndexedHint
from scheduler.line.backfilled import Backfilled
from scheduler.line.time_limits import TimeLimits
from scheduler.preemption.evaluator import BuiltInPolicy
from scheduler.teams.quotas import SYSTEM_CRITICAL, is_device
from scheduler.teams.team import TEAMS
from scheduler.teams.teams import Teams, changes_a_team

INVALID_TIME_LIMIT = "InvalidTimeLimit"
"""A PodScheduled reason. More nodes would not help, so it is not `Unschedulable`."""


class BackfillSchedulingArgs(msgspec.Struct, rename="camel"):
    align_end_times: bool = False


class _Overruns(BuiltInPolicy):
    def __init__(self, handle: Handle, backfilled: Backfilled) -> None:
        super().__init__(handle)
        self._backfilled = backfilled

    def highest_victim_priority(self, pod: Pod) -> int:
        return min(self.handle._cache.reservations.holding_priority(pod), SYSTEM_CRITICAL - 1)

    def may_evict(self, ctx: PreemptionContext, pod: Pod, victim: Pod) -> bool:
        return self._backfilled.must_make_way(pod, victim) or self.handle._cache.is_leaving(victim)

    def takes_devices(self, pod: Pod, *, by_priority: bool) -> Callable[[Pod], bool]:
        return lambda victim: True


class BackfillScheduling(Plugin):
    args: BackfillSchedulingArgs

    def setup(self) -> None:
        shared = self.handle._shared
        self._teams = shared.get(Teams)
        self._teams.owners.watch(self.handle)
        self._limits = shared.get(TimeLimits)
        self._backfilled = shared.get(Backfilled)
        self._overruns = _Overruns(self.handle, self._backfilled)

    def hints(self) -> list[Hint]:
        return [
            Hint(OWN_POD, Action.UPDATE),
            IndexedHint(TEAMS, concerns=changes_a_team),
            Hint(PODS, Action.DELETE, lambda pod, old, new: bool(self._backfilled.overrunning(pod))),
        ]

    def pre_filter(self, state: CycleState, pod: Pod) -> Status:
        problem = self._limits.of(pod).problem
        return Status.unresolvable(problem, reason=INVALID_TIME_LIMIT) if problem else Status.skip()

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Preemption | Status | None:
        """The pods that overrun are evicted only once they alone keep this one out."""
        if not (pod.may_preempt and self._backfilled.overrunning(pod)):
            return None
        result = self._overruns.preempt(PreemptionContext(None, self.handle.log), state, pod, diagnosis)
        if isinstance(result, Preemption):
            return replace(result, message="")
        # A pod that is not eligible has victims on their way out, and keeps its nomination.
        return (
            Preemption({self.handle._cache.nominated_node(pod): Victims(())})
            if result.is_rejection
            else result
        )

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | None:
        """A node scores by how little the pod puts off the end of its last job. So whole nodes come free."""
        if not self.args.align_end_times or not _has_devices(pod):
            return None
        seconds = self._limits.if_started_now(pod)
        if not 0 < seconds < math.inf:
            return None
        last_ends = nodes.cached((self, self._teams.version), self._last_ends, reads_pods=True)
        covered = np.minimum(np.maximum(last_ends - self.handle.now(), 0), seconds)
        scores: Ints = (covered * (MAX_SCORE / seconds)).astype(np.int64)
        return scores

    def _last_ends(self, nodes: Nodes) -> Floats:
        ends = (
            [self._limits.gone_by(pod) for pod in info.pods.values() if _has_devices(pod)]
            for info in nodes.infos()
        )
        return np.array([max(each, default=0) for each in ends], np.float64)


def _has_devices(pod: Pod) -> bool:
    return bool(pod.resource_claims) or any(map(is_device, pod.requests))
