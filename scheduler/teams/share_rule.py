"""The victim rule of teams: no team is taken below its share, and only by a team that stays within its own.

Each eviction therefore lessens what some team has beyond its share, and adds to nobody's excess of that
resource or a scarcer one. That is why reclaim comes to rest.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence, Set
from functools import cached_property

import numpy as np

from scheduler.cache.nodes import Ints
from scheduler.framework import Pod
from scheduler.framework.shared_state import SharedState
from scheduler.model.pod import running_since
from scheduler.preemption.devices import DEVICES
from scheduler.preemption.rules import Check, VictimUnit
from scheduler.teams.entitlement import Entitlement, Entitlements
from scheduler.teams.quotas import SYSTEM_CRITICAL, is_device
from scheduler.teams.shares import SLACK, Share
from scheduler.teams.sizes import scarcity
from scheduler.teams.team import Source
from scheduler.teams.teams import Teams
from scheduler.teams.tree import Team


class ShareCheck(Check):
    def __init__(
        self, shared: SharedState, teams: Teams, entitlements: Entitlements, preemptor: Pod, *, reclaims: bool
    ) -> None:
        """If it `reclaims`, priority is no ground for an eviction from another team."""
        self._cache = shared.cache
        self._now = shared.clock.now()
        self._teams = teams
        self._preemptor = preemptor
        self._reclaims = reclaims
        self._entitlements = entitlements
        self._own = teams.team_of(preemptor)
        self._protected: dict[Hashable, bool] = {}

    # Most searches never get as far as a victim. One that does asks about it before any trial moves it.

    @cached_property
    def _entitlement(self) -> Entitlement:
        return self._entitlements.of(self._preemptor, exact=True)

    @cached_property
    def _shares(self) -> Mapping[str, Share]:
        return self._teams.shares.current()

    @cached_property
    def _over_max(self) -> set[str]:
        excess = self._entitlements.over_max(self._preemptor, self._own)
        return {self._teams.sizes.main_name(each.resource) for each in excess}

    @cached_property
    def _staying(self) -> dict[str, Ints]:
        """Use, less that of the pods that are on their way out."""
        staying = {name: self._teams.accounts.used.column(name).copy() for name in self._shares}
        for pod in self._teams.accounts.leaving():
            for name, amount in self._size_of(pod).items():
                staying[name][list(self._teams.team_of(pod).path)] -= amount
        return staying

    def protects(self, victim: Pod) -> bool:
        team = self._teams.team_of(victim)
        if not self._is_guarded(victim, team):
            return False
        if not self._may_be_reclaimed(victim, team):
            return True
        key = team, victim.priority, *self._size_of(victim).items()
        if key not in self._protected:
            self._protected[key] = not self.allows([VictimUnit((victim,))], frozenset())
        return self._protected[key]

    def kind_of(self, victim: Pod) -> object:
        team = self._teams.team_of(victim)
        return team, self._is_guarded(victim, team), *self._size_of(victim).items()

    def allows(self, victims: Sequence[VictimUnit], short: Set[str]) -> bool:
        guarded: list[tuple[Team, Counter[str]]] = []
        taken: Counter[tuple[int, str]] = Counter()
        for unit in victims:
            for team, held in self._by_team(unit.pods).items():
                guarded.append((team, held))
                taken.update({(row, name): amount for row in team.path for name, amount in held.items()})
        return all(
            any(self._has_ground(team, held, name, taken) for name in self._at_stake(held, short))
            if self._own.is_declared and (self._reclaims or self._own.outweighs_priority)
            else self._keeps_min(team, held, taken)
            for team, held in guarded
        )

    def givers(self) -> set[Team]:
        """The teams from which something might be reclaimed, if together they have enough."""
        own, tree, rows = self._entitlement, self._teams.tree, set[int]()
        for name, levels in own.within_share.items():
            if self._takes_from_no_team(name):
                rows.add(tree.no_team.row)
            if own.within_min[name] or (levels and self._is_underserved(name)):
                surplus = np.floor(self._staying[name] * SLACK - self._shares[name].amount)
                leaves = [row for row in (surplus > 0).nonzero()[0].tolist() if tree.teams[row].runs_pods]
                free = self._shares[name].capacity - self._staying[name][tree.levels[0][1:]].sum()
                if tree.no_team.row in rows or surplus[leaves].sum() + free >= own.asked[name]:
                    rows.update(leaves)
        return {tree.teams[row] for row in rows}

    # One victim

    def _is_guarded(self, victim: Pod, team: Team) -> bool:
        """If not, this rule leaves it to the policy and the other rules."""
        preemptor = self._preemptor
        if (
            team is self._own
            or self._cache.is_leaving(victim)
            or self._teams.may_always_go(preemptor, victim)
        ):
            return False
        if self._reclaims or team.outweighs_priority:
            return True
        return self._own.outweighs_priority and (team.is_declared or victim.priority >= preemptor.priority)

    def _may_be_reclaimed(self, victim: Pod, team: Team) -> bool:
        source = team.spec.source
        if victim.priority >= SYSTEM_CRITICAL or not team.spec.is_reclaimable:
            return False
        if source is Source.ELASTIC_QUOTA and victim.priority > self._preemptor.priority:
            return False
        # A Queue may be in use by its own scheduler too, which then has the say over its pods.
        if (
            source in (Source.KAI, Source.VOLCANO)
            and victim.scheduler_name not in self._cache.scheduler_names
        ):
            return False
        if not team.spec.min_runtime:
            return True
        is_assumed = victim.uid in self._cache.assumed
        safe_until = (self._now if is_assumed else running_since(victim)) + team.spec.min_runtime
        if safe_until > self._now:
            self._teams.review_by(safe_until)
        return safe_until <= self._now

    def _size_of(self, pod: Pod) -> dict[str, int]:
        size = self._teams.sizes.of(pod)
        return {name: min(size[name], 2**46) for name in self._shares if size.get(name)}

    def _by_team(self, pods: Iterable[Pod]) -> dict[Team, Counter[str]]:
        held: dict[Team, Counter[str]] = {}
        for pod in pods:
            if self._is_guarded(pod, team := self._teams.team_of(pod)):
                held.setdefault(team, Counter()).update(self._size_of(pod))
        return held

    # The grounds

    def _at_stake(self, held: Collection[str], short: Set[str]) -> list[str]:
        """The scarcest resources that the victim has and the preemptor lacks, or all if that is not known."""
        lacking = {*short, *self._over_max}
        names = [name for name in held if name in lacking or (DEVICES in short and is_device(name))]
        if not short and not names:
            return list(held)
        return [name for name in names if scarcity(name) == max(map(scarcity, names))]

    def _has_ground(
        self, team: Team, held: Collection[str], resource: str, taken: Counter[tuple[int, str]]
    ) -> bool:
        own, tree = self._entitlement, self._teams.tree
        if team is tree.others:
            return False
        if team is tree.no_team:
            return self._takes_from_no_team(resource)
        # Only the teams below the first that the two have in common are concerned.
        giving = [row for row in team.path if row not in own.team.path]
        taking = len(own.team.path) - (len(team.path) - len(giving))
        if own.within_share.get(resource, 0) < taking:
            return False
        for name in held:
            share = self._shares[name]
            # A device is never taken for something less scarce, unless it is borrowed too.
            is_kept = share.is_contended or (is_device(name) and not is_device(resource))
            left = ((self._staying[name][row] - taken[row, name], share.amount[row]) for row in giving)
            if is_kept and scarcity(name) >= scarcity(resource) and any(a * SLACK < b for a, b in left):
                return False
        return own.within_min[resource] >= taking or self._is_underserved(resource)

    def _takes_from_no_team(self, resource: str) -> bool:
        """Those pods have agreed to no shares.

        So they make way only for a `min`, and not an ElasticQuota's.
        """
        own = self._own
        return own.outweighs_priority and self._entitlement.within_min.get(resource) == len(own.path)

    def _is_underserved(self, resource: str) -> bool:
        """A team that falls behind only for a moment gets its share back as pods end, at no cost in work."""
        row, share = self._own.row, self._shares[resource].amount
        used = self._staying[resource][row]
        if seconds := self._teams.history.seconds_until_underserved(resource, row, share[row], used):
            self._teams.review_by(self._teams.history.time + seconds)
        return not seconds

    def _keeps_min(self, team: Team, held: Collection[str], taken: Counter[tuple[int, str]]) -> bool:
        """For a pod that outranks its victim, and has no team to make priority count for less."""
        return all(
            (self._staying[name][row] - taken[row, name]) * SLACK >= self._shares[name].owed[row]
            for name in held
            for row in team.path
        )
