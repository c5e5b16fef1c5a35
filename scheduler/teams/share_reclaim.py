"""The policy by which a team below its share takes room from teams above theirs, and when it tries to."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from scheduler.cache.events import UNEVEN_SHARES, Event
from scheduler.framework import (
    CycleState,
    Diagnosis,
    Handle,
    Nodes,
    Pod,
    Preemption,
    PreemptionContext,
    Status,
    Victims,
)
from scheduler.framework.post_filter_results import disruption
from scheduler.framework.shared_state import SharedState
from scheduler.model.victims import start_time
from scheduler.preemption.evaluator import BuiltInPolicy
from scheduler.preemption.rules import VictimRule
from scheduler.teams.entitlement import Entitlements
from scheduler.teams.quotas import SYSTEM_CRITICAL
from scheduler.teams.share_rule import ShareCheck
from scheduler.teams.shares import SLACK
from scheduler.teams.teams import Teams

_SHORTEST_PAUSE = 1.0
_LONGEST_PAUSE = 60.0
_PAUSE_FOR_EACH_FAILURE = 0.05  # Many times what a try costs, so that tries in vain take little of the time.


class Reviews:
    """Any change may let a waiting pod reclaim, and asking each after every change would cost too much.

    So they are told together, and ever less often while nothing comes of it.
    """

    def __init__(self, shared: SharedState, teams: Teams) -> None:
        self._shared = shared
        self._teams = teams
        self._pause = _SHORTEST_PAUSE
        self._due = math.inf
        self._not_before = -math.inf
        self._version = teams.version
        shared.cache.subscribe(self._on_event)
        teams.review_by = self.review_by

    def tried(self, *, with_success: bool) -> None:
        if with_success:
            self._pause = _SHORTEST_PAUSE
        else:
            self._not_before += _PAUSE_FOR_EACH_FAILURE

    def review_by(self, moment: float) -> None:
        if moment < self._due:
            self._due = max(moment, self._shared.clock.now() + _SHORTEST_PAUSE)
            self._shared.waker.call_at(self._due, self._review)

    def _on_event(self, event: Event) -> None:
        if not self._teams.is_counting or event.resource is UNEVEN_SHARES or not event.action:
            return
        if self._version != self._teams.version:
            self._version, self._pause = self._teams.version, _SHORTEST_PAUSE
        if self._due > (moment := self._shared.clock.now() + self._pause):
            self.review_by(moment)

    def _review(self) -> None:
        self._due, now = math.inf, self._shared.clock.now()
        if now < self._not_before:
            self.review_by(self._not_before)
        elif self._is_uneven():
            self._pause, self._not_before = min(2 * self._pause, _LONGEST_PAUSE), now
            self._teams.advance_history()
            self._shared.cache.announce_uneven_shares()

    def _is_uneven(self) -> bool:
        accounts, no_team = self._teams.accounts, self._teams.tree.no_team.row
        for resource, share in self._teams.shares.current().items():
            used = accounts.used.column(resource)
            is_above = used[no_team] or (used[no_team:] * SLACK >= share.amount[no_team:] + 1).any()
            if share.is_contended and is_above and (share.amount * SLACK >= used + 1).any():
                return True
        return False


class ShareReclaim(BuiltInPolicy):
    """Where preemption by priority is on too, the victims on a node may include the team's own pods."""

    def __init__(self, handle: Handle, teams: Teams, entitlements: Entitlements, reviews: Reviews) -> None:
        super().__init__(handle)
        self._shared = handle._shared
        self._teams = teams
        self._entitlements = entitlements
        self._reviews = reviews
        self._by_priority = (handle.profile, "postFilter", "DefaultPreemption") in handle._shared.enabled
        # These two are of the latest search.
        self._own = teams.tree.no_team
        self._node_names: set[str] = set()

    def reclaim(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Preemption | Status | None:
        """None if the pod would borrow, or no team has anything to give."""
        ctx, result = PreemptionContext(None, self.handle.log), None
        self._own = self._teams.team_of(pod)
        if not pod.may_preempt:
            return None
        if self.pod_eligible_to_preempt_others(ctx, pod, diagnosis):  # Its victims are on their way out.
            return Preemption({self._shared.cache.nominated_node(pod): Victims(())})
        if not any(self._entitlements.of(pod).within_share.values()):
            return None
        self._teams.advance_history()
        givers = self._check_for(pod).givers()
        self._node_names = {name for name, _ in self._teams.accounts.places_of(givers)}
        if self._node_names:
            result = self.preempt(ctx, state, pod, diagnosis)
        self._reviews.tried(with_success=isinstance(result, Preemption) and bool(result.candidates))
        return result

    def _check_for(self, pod: Pod) -> ShareCheck:
        return ShareCheck(self._shared, self._teams, self._entitlements, pod, reclaims=True)

    def further_rules(self) -> list[VictimRule]:
        return [VictimRule("share-reclaim", self._check_for)]

    def highest_victim_priority(self, pod: Pod) -> int:
        return SYSTEM_CRITICAL - 1 if self._own.outweighs_priority else min(pod.priority, SYSTEM_CRITICAL - 1)

    def may_evict(self, ctx: PreemptionContext, pod: Pod, victim: Pod) -> bool:
        is_own = self._teams.team_of(victim) is self._own
        return not is_own or (self._by_priority and victim.priority < pod.priority)

    def takes_devices(self, pod: Pod, *, by_priority: bool) -> Callable[[Pod], bool]:
        return lambda victim: by_priority or self._teams.team_of(victim) is not self._own

    def in_order_of_search(self, pod: Pod, nodes: Nodes) -> Nodes:
        return nodes[np.isin(nodes.indices, self._shared.cache.table.named(self._node_names).indices)]

    def importance(self, victim: Pod) -> Any:
        return self._teams.team_of(victim) is self._own, victim.priority, -start_time(victim)

    def cost(self, victims: Victims) -> Any:
        """The victims that are going anyway cost nothing. Among the rest, the fewest and youngest."""
        staying = tuple(pod for pod in victims.pods if not self._shared.cache.is_leaving(pod))
        budgets, gangs, *rest = disruption(Victims(staying, victims.pdb_violations, victims._broken_gangs))
        return budgets, gangs, sum(self._teams.team_of(pod) is self._own for pod in staying), *rest
