"""Finding a few moves after which a job fits. It is all a trial, and changes nothing.

It clears nodes for the members, and then finds a destination for each pod that has to leave. A pod that finds
none stays where it is, and the search begins again without it.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from scheduler.cache.reservation import Purpose
from scheduler.framework import Nodes, Pod
from scheduler.framework.status_error import StatusError
from scheduler.gangs import room
from scheduler.gangs.packing import Packer
from scheduler.gangs.plans import Assignment, Plan
from scheduler.gangs.topology.levels import Domain
from scheduler.model.quantity import INT64_MAX
from scheduler.model.victims import Move
from scheduler.moves.clearing import Clearing, cost
from scheduler.moves.destinations import Destinations, NoDestination, as_waiting
from scheduler.runtime.framework import Framework

_SHARE_OF_BUDGET = 3  # One part in so many. The rest is left for preemption.
_DOMAINS_COMPARED = 4
_SOON = (
    60.0  # A terminating pod is waited for if its grace period ends, or has ended, within so many seconds.
)


def least_needed(packer: Packer) -> dict[str, int]:
    lead = packer.members[0]
    resources = room.counted(packer.shared, lead, {"pods": 1, **lead.requests})
    return {resource: packer.least_needed(resource) for resource in resources}


def is_free_in_all(nodes: Nodes, needed: Mapping[str, int]) -> bool:
    """Moves free no room, so they cannot help a job that needs more. Rounding errs towards yes."""
    return all(
        min(amount, INT64_MAX) <= np.maximum(nodes.free(resource), 0).sum(dtype=np.float64) * (1 + 1e-9)
        for resource, amount in needed.items()
    )


class Search:
    def __init__(
        self,
        packer: Packer,
        frameworks: Mapping[str, Framework],
        nodes: Nodes,
        may_move: Callable[[Pod], bool],
        allows: Callable[[Sequence[Pod]], bool],
    ) -> None:
        """Pods may leave only `nodes`. `allows` judges all the pods of a plan together."""
        self._packer = packer
        self._cache = packer.cache
        self._now = packer.shared.clock.now()
        self._budget = budget = packer.shared.budget
        self._stop_at = budget.spent + budget.left // _SHARE_OF_BUDGET
        self._destinations = Destinations(packer.shared, frameworks)
        self._may_move = may_move
        self._verdicts: dict[str, bool] = {}
        self._clearing = Clearing(packer, nodes, self._may_go, allows, self._must_stop)

    def cheapest(self) -> Plan | None:
        plans = list[Plan]()
        with self._cache.trial() as trial:
            # The job gives up what is reserved for it once it has its nodes.
            trial.release(self._cache.reservations.get(Purpose.STARVATION, self._packer.gang.ref))
            try:
                for domain in self._domains():
                    plans += filter(None, [self._in_domain(domain)])
                    if len(plans) == _DOMAINS_COMPARED or self._must_stop():
                        break
                if plans and self._fits_soon_anyway():
                    return None
            except StatusError:  # A plugin has failed. The job is refused as it would be without moves.
                return None
        self._budget.gave_up |= not plans and self._must_stop()
        return min(plans, key=lambda plan: cost([each.pod for each in plan.moves], self._now), default=None)

    def _must_stop(self) -> bool:
        return self._budget.spent >= self._stop_at or self._budget.should_pause

    def _domains(self) -> Sequence[Domain | None]:
        """Those with the most room first."""
        depth = self._packer.topology.levels.depth
        return room.domains(self._packer, depth, self._cache.table.requested)[::-1] if depth else [None]

    def _may_go(self, pod: Pod) -> bool:
        if pod.uid not in self._verdicts:
            self._verdicts[pod.uid] = self._destinations.has_room_elsewhere(pod) and self._may_move(pod)
        return self._verdicts[pod.uid]

    def _in_domain(self, domain: Domain | None) -> Plan | None:
        self._verdicts.clear()  # A pod may lack a destination only because the members are in this domain.
        while assignments := self._clearing.in_domain(domain):
            leaving = [pod for each in assignments for pod in each.victims]
            try:
                moves = self._moves(assignments, leaving)
            except NoDestination as error:
                self._verdicts[error.pod.uid] = False
                continue
            if not moves:
                return None
            if self._still_fits(assignments, moves, domain):
                return Plan([each._replace(victims=()) for each in assignments], True, moves=moves)
            self._verdicts[moves[0].pod.uid] = False
        return None

    def _moves(self, assignments: Sequence[Assignment], leaving: Sequence[Pod]) -> list[Move]:
        with self._packer.trial() as trial:
            self._packer.evict(trial, leaving)
            for each in assignments:
                trial.add(each.cycle.pod, each.node.name)
            return self._destinations.choose(trial, leaving)

    def _still_fits(
        self, assignments: Sequence[Assignment], moves: Sequence[Move], domain: Domain | None
    ) -> bool:
        """The replacements come first, and count again towards quotas, spreading and anti-affinity."""
        packer = self._packer
        with packer.trial() as trial:
            for pod, destination in moves:
                trial.add(as_waiting(pod, self._now), destination)
            if room.lacking_min_resources(packer, domain):
                return False
            for each in assignments:
                if not packer.feasible(packer.cycle(each.cycle.pod, domain), [each.node.name]):
                    return False
                trial.add(each.cycle.pod, each.node.name)
        return True

    def _fits_soon_anyway(self) -> bool:
        """Whether it is enough to wait for the pods that are terminating."""

        def has_terminating(some: Nodes) -> np.ndarray:
            by_node = (any(pod.terminating for pod in info.pods.values()) for info in some.infos())
            return np.fromiter(by_node, np.bool_, len(some))

        def goes_soon(pod: Pod) -> bool:
            return pod.terminating and abs(pod.deletion_deadline - self._now) < _SOON

        nodes = self._cache.table.all()
        nodes = nodes[
            self._cache.table.derived("has terminating", has_terminating, reads_pods=True)[nodes.rows]
        ]
        waiting = Clearing(self._packer, nodes, goes_soon, lambda pods: True, self._must_stop)
        return bool(nodes) and any(map(waiting.in_domain, self._domains()))
