"""Preemption's policy: who may preempt, and at whose cost. The search itself is in `scheduler.preemption`."""

import time
from dataclasses import dataclass, field
from typing import Any, Protocol

import structlog

from scheduler.framework.diagnosis import Diagnosis
from scheduler.framework.handle import Handle
from scheduler.framework.post_filter_results import Preemption, disruption
from scheduler.framework.state import CycleState
from scheduler.framework.status import Code, Status
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.pod_decoding import PODS
from scheduler.model.victims import Victims, start_time

# A user's policy may be slow, and is interrupted at a real deadline. Its search must settle before that.
_real_time = time.monotonic  # noqa: TID251 (a context made by a user has a deadline in real time)
_DEFAULT_SECONDS = 3.0


@dataclass
class PreemptionContext:
    """Ends one search early, which then settles for the best node that it has found."""

    deadline: float | None = field(default_factory=lambda: _real_time() + _DEFAULT_SECONDS)
    """On the clock of `time.monotonic`. With None, only the decision's budget ends the search."""
    log: Any = field(default_factory=structlog.get_logger)
    cancelled: bool = False

    def cancel(self) -> None:
        """Safe from any thread."""
        self.cancelled = True

    @property
    def done(self) -> bool:
        return self.cancelled or (self.deadline is not None and _real_time() >= self.deadline)


class PreemptionEvaluator:
    """kube-scheduler's preemption. Make one in `setup`, and subclass it for a policy of your own.

    Whatever the policy says, gangs are evicted whole or not at all, and quotas keep their minimums.
    """

    def __init__(
        self,
        handle: Handle,
        *,
        min_candidate_nodes_percentage: int = 10,
        min_candidate_nodes_absolute: int = 100,
    ) -> None:
        self.handle = handle
        self._percentage = min_candidate_nodes_percentage
        self._absolute = min_candidate_nodes_absolute
        self._search = handle._shared.victim_search
        self._search.set_up(handle)
        handle.need(PODS, "delete")

    def pod_eligible_to_preempt_others(
        self, ctx: PreemptionContext, pod: Pod, diagnosis: Diagnosis
    ) -> Status | None:
        """None if the pod may preempt, else why not."""
        if not pod.may_preempt:
            return Status.unschedulable("not eligible due to preemptionPolicy=Never.")
        cache = self.handle._cache
        info = cache.table.infos.get(cache.nominated_node(pod))
        if info is None or info.node is None:
            return None
        is_closed = any(status.code is Code.UNRESOLVABLE for status in diagnosis.statuses(info.name))
        if is_closed and not self._search.lacks_only_devices(self, pod, diagnosis, info.row):
            return None
        highest = self.highest_victim_priority(pod)
        for other in info.pods.values():
            leaving = other.uid in cache.evicting or (other.terminating and other.preempted)
            if leaving and other.priority <= highest:
                return Status.unschedulable("not eligible due to a terminating pod on the nominated node.")
        return None

    def highest_victim_priority(self, pod: Pod) -> int:
        return pod.priority - 1

    def may_evict(self, ctx: PreemptionContext, pod: Pod, victim: Pod) -> bool:
        """Asked of each pod whose priority is low enough."""
        return True

    def importance(self, victim: Pod) -> Any:
        """A sort key. On one node, pods with higher keys are spared first."""
        return victim.priority, -start_time(victim)

    def cost(self, victims: Victims) -> Any:
        """A sort key. The node whose victims have the lowest is chosen."""
        return disruption(victims)

    def preempt(
        self, ctx: PreemptionContext, state: CycleState, pod: Pod, diagnosis: Diagnosis
    ) -> Preemption | Status:
        """What a PostFilter plugin returns."""
        if ineligible := self.pod_eligible_to_preempt_others(ctx, pod, diagnosis):
            return Status(ineligible.code, f"preemption: {ineligible.message}")
        return self._search.on_all_nodes(self, ctx, state, pod, diagnosis)

    def select_victims_on_node(
        self, ctx: PreemptionContext, state: CycleState, pod: Pod, node: Node
    ) -> Victims | None:
        """The fewest and least important pods whose eviction lets the pod onto this node, if any do.

        If a subclass overrides this, `preempt` asks it about each node in place of searching by arrays.
        """
        return self._search.on_node(self, ctx, state, pod, node)


class VictimSearch(Protocol):
    def set_up(self, handle: Handle) -> None: ...

    def lacks_only_devices(
        self, policy: PreemptionEvaluator, pod: Pod, diagnosis: Diagnosis, row: int
    ) -> bool:
        """Whether the node was rejected for devices, and this policy may evict pods for them."""

    def on_all_nodes(
        self,
        policy: PreemptionEvaluator,
        ctx: PreemptionContext,
        state: CycleState,
        pod: Pod,
        diagnosis: Diagnosis,
    ) -> Preemption | Status: ...

    def on_node(
        self, policy: PreemptionEvaluator, ctx: PreemptionContext, state: CycleState, pod: Pod, node: Node
    ) -> Victims | None: ...
