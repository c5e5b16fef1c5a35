"""TeamScheduling: a pod's team must be open to it. It keeps to its `max`, and can reclaim its share."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from scheduler.cache.events import RESERVATIONS, UNEVEN_SHARES
from scheduler.cache.nodes import Ints
from scheduler.cache.reservation import Purpose
from scheduler.config.errors import show
from scheduler.framework import (
    OWN_POD,
    PODS,
    Action,
    CycleState,
    Diagnosis,
    Hint,
    Mask,
    Nodes,
    Plugin,
    Pod,
    Preemption,
    Status,
)
from scheduler.framework.filters import Reads
from scheduler.framework.hints import Floats, IndexedHint
from scheduler.model.device_claims import RESOURCE_CLAIMS
from scheduler.model.device_slices import DEVICE_CLASSES
from scheduler.model.quota import QUOTA_EXCEEDED, format_amount
from scheduler.preemption.evaluator import evaluator_of
from scheduler.preemption.rules import VictimRule
from scheduler.teams.devices import allocation_differs
from scheduler.teams.entitlement import Entitlements, Excess
from scheduler.teams.quotas import SYSTEM_CRITICAL
from scheduler.teams.share_reclaim import Reviews, ShareReclaim
from scheduler.teams.share_rule import ShareCheck
from scheduler.teams.shares import SLACK
from scheduler.teams.sizes import GPU, GPU_MODEL, MODEL_PREFIX
from scheduler.teams.team import Source
from scheduler.teams.team_status import TeamStatusWriter
from scheduler.teams.teams import SOURCES, Teams, TeamSchedulingArgs, changes_a_team
from scheduler.teams.tree import Team

TEAM_UNAVAILABLE = "TeamUnavailable"
"""A PodScheduled reason. More nodes would not help, so it is not `Unschedulable`."""

_SHARES = "team-shares"  # The victim rule. Its hints are also those of a pod that may come to reclaim.
_FREED = Action.DELETE | Action.UPDATE_POD_SCALE_DOWN | Action.UPDATE_POD_LABEL


class TeamScheduling(Plugin):
    args: TeamSchedulingArgs
    filter_reads = Reads.ROOM  # PreFilter settles which models are used up.

    def setup(self) -> None:
        shared = self._shared = self.handle._shared
        self._teams = teams = shared.get(Teams)
        teams.enable(self.handle, self.args)
        self._entitlements = shared.instance(Entitlements, lambda: Entitlements(shared, teams))
        reviews = shared.instance(Reviews, lambda: Reviews(shared, teams))
        self._reclaim = ShareReclaim(self.handle, teams, self._entitlements, reviews)
        uneven = IndexedHint(UNEVEN_SHARES, Action.ALL, self._is_entitled, team_room=self._left_of_share)
        evaluator_of(shared).rules.append(
            VictimRule(_SHARES, self._shares_against, [uneven, *self._new_terms()], self.handle.profile)
        )
        self._status = None
        if shared.find(TeamStatusWriter) is None:  # One profile writes the status for all.
            half_life = self.args.usage_half_life_seconds
            self._status = shared.instance(
                TeamStatusWriter, lambda: TeamStatusWriter(self.handle, teams, half_life)
            )

    async def run(self) -> None:
        if self._status:
            await self._status.run()

    def hints(self) -> list[Hint]:
        return [
            *self._new_terms(),
            IndexedHint(
                PODS, _FREED, self._is_admitted, self._counts_towards_a_max, team_room=self._left_of_max
            ),
            IndexedHint(
                RESERVATIONS,
                Action.ALL,
                self._is_admitted,
                lambda old, new: old.purpose is not Purpose.STARVATION,
            ),
            IndexedHint(
                RESOURCE_CLAIMS, Action.ALL, self._is_admitted, allocation_differs, same_namespace=True
            ),
            Hint(DEVICE_CLASSES),
            Hint(OWN_POD, Action.UPDATE),
        ]

    def _new_terms(self) -> list[Hint]:
        return [IndexedHint(source, concerns=changes_a_team) for source in SOURCES]

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        team, refusal = self._teams.membership(pod)
        if refusal:
            return Status.unresolvable(refusal, reason=TEAM_UNAVAILABLE)
        if not team.is_declared:
            return Status.skip()
        if excess := self._entitlements.over_max(pod, team):
            return self._exceeded(pod, team, excess)
        if used_up := self._used_up_models(pod, team):
            state.write(self, used_up)
        return None if used_up else Status.skip()

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        for team, resource in state.read(self, ()):
            message = f"node(s) had GPUs of which team {show(team.name)} is at its max ({resource})"
            yield nodes.label_is(GPU_MODEL, resource.removeprefix(MODEL_PREFIX)), Status.unresolvable(message)

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Preemption | Status | None:
        team = self._teams.team_of(pod)
        if not team.is_declared or diagnosis.reason == TEAM_UNAVAILABLE:
            return None
        quotas_reclaim = (self.handle.profile, "postFilter", "CapacityScheduling") in self._shared.enabled
        if team.spec.source is Source.ELASTIC_QUOTA and not quotas_reclaim:
            return None
        diagnosis.implicate(frozenset((_SHARES,)))
        result = self._reclaim.reclaim(state, pod, diagnosis)
        return replace(result, message="") if isinstance(result, Preemption) else result

    def _shares_against(self, pod: Pod) -> ShareCheck | None:
        if not self._teams.tree.outweighs_priority or pod.priority >= SYSTEM_CRITICAL:
            return None
        return ShareCheck(self._shared, self._teams, self._entitlements, pod, reclaims=False)

    # The maximum

    def _exceeded(self, pod: Pod, own: Team, excess: list[Excess]) -> Status:
        team = excess[0].team
        names = sorted(name for each, name in excess if each is team)
        limits = ", ".join(f"{name} {format_amount(name, team.spec.max[name])}" for name in names)
        message = f"team {show(team.name)} would exceed its max ({limits})"
        # Evictions help if the team has pods of lower priority, or if a sibling has used up the parent's max.
        may_reclaim = team is not own and self._entitlements.of(pod).is_within_share
        places = self._teams.accounts.places_of((own,))
        if may_reclaim or any(priority < pod.priority for _, priority in places):
            return Status.unschedulable(message, reason=QUOTA_EXCEEDED)
        return Status.unresolvable(message, reason=QUOTA_EXCEEDED)

    def _used_up_models(self, pod: Pod, team: Team) -> list[Excess]:
        limits = [
            Excess(each, name)
            for each in self._entitlements.limited(team)
            for name in each.spec.max
            if name.startswith(MODEL_PREFIX)
        ]
        gpus = self._teams.sizes.of(pod).get(GPU, 0) if limits else 0
        return [each for each in limits if gpus and gpus > self._entitlements.left(*each)]

    # Hints

    def _counts_towards_a_max(self, old: Pod, new: Pod | None) -> bool:
        return bool(self._entitlements.limited(self._teams.team_of(old)))

    def _is_admitted(self, pod: Pod, old: Any, new: Any) -> bool:
        team, refusal = self._teams.membership(pod)
        if isinstance(old, Pod) and self._teams.team_of(old).path[-1] != team.path[-1]:
            return False
        return not refusal and not self._entitlements.over_max(pod, team)

    def _left_of_max(self, old: Pod, resource: str, accounts: Ints) -> Floats:
        """A departure helps only the teams that share a `max` with the pod."""
        tree, left = self._teams.tree, np.full(len(self._teams.tree.teams) + 1, np.inf)
        limited = self._entitlements.limited(self._teams.team_of(old))
        is_helped = np.zeros(len(left), np.bool_)
        for team in limited:
            is_helped[team.row] = True
            if resource in team.spec.max:
                left[team.row] = min(self._entitlements.left(team, resource), 2**63)
        for rows in tree.levels[1:]:
            left[rows] = np.minimum(left[rows], left[tree.parents[rows]])
            is_helped[rows] |= is_helped[tree.parents[rows]]
        return np.where(is_helped, left, 0)[self._teams.accounts.rows(accounts)]

    def _is_entitled(self, pod: Pod, old: None, new: None) -> bool:
        return any(self._entitlements.of(pod).within_share.values())

    def _left_of_share(self, old: None, resource: str, accounts: Ints) -> Floats | float:
        """Only the scarcest resource that is contended rules a pod out, whatever else it asks for."""
        contended = ((name, each) for name, each in self._teams.shares.current().items() if each.is_contended)
        name, share = next(contended, ("", None))
        if share is None or name != resource:
            return np.inf
        tallies = self._teams.accounts
        left: Floats = share.amount * SLACK - tallies.used.column(name) - tallies.promised.column(name)
        return left[tallies.rows(accounts)]
