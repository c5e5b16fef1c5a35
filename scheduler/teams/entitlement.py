"""How far a waiting pod or gang would stay within its team's share, and within its `max`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from scheduler.cache.reservation import Purpose, Reservation
from scheduler.framework import Pod
from scheduler.framework.shared_state import SharedState
from scheduler.gangs.gang import Gang
from scheduler.gangs.gangs import Gangs
from scheduler.gangs.podgroups import group_of
from scheduler.teams.shares import SLACK
from scheduler.teams.sizes import scarcity
from scheduler.teams.team import Source
from scheduler.teams.teams import Teams
from scheduler.teams.tree import Team


class Excess(NamedTuple):
    team: Team
    """The pod's own, or one above it."""
    resource: str


@dataclass(frozen=True)
class Entitlement:
    """By resource: for how many teams of the path, from the leaf up, the unit would stay within something.

    A resource counts only as far as every contended one that is at least as scarce does. So a team that
    borrows GPUs does not reclaim cpu for them.
    """

    team: Team
    asked: Mapping[str, int]
    within_share: Mapping[str, int]
    within_min: Mapping[str, int]
    """Only contended resources are listed in these two, the scarcest first."""

    @property
    def is_within_share(self) -> bool:
        """Of the scarcest resource that it competes for."""
        return next(iter(self.within_share.values()), 0) > 0


class Entitlements:
    def __init__(self, shared: SharedState, teams: Teams) -> None:
        self._cache = shared.cache
        self._teams = teams
        self._gangs = shared.get(Gangs)
        self._of_gang: tuple[Gang, bool, Entitlement] | None = None
        self._cache.reservations.rank_rules.append(self.ranks_ahead)

    def of(self, pod: Pod, *, exact: bool = False) -> Entitlement:
        """A gang that is being decided is judged whole, and once, whatever its trials then place or remove.

        Unless it is `exact`, shares may be a few changes behind.
        """
        teams, gang = self._teams, self._gangs.deciding
        if exact:
            teams.shares.current()
        if gang is None or gang.ref != group_of(pod):
            return self.of_amounts(teams.team_of(pod), teams.sizes.of(pod), self._promised_to(pod))
        known = self._of_gang
        if known is None or known[0] is not gang or (exact and not known[1]):
            promised = sum(map(self._promised_to, gang.waiting), Counter[str]())
            known = self._of_gang = (
                gang,
                exact,
                self.of_amounts(teams.team_of(pod), self.asked_by(gang), promised),
            )
        return known[2]

    def asked_by(self, gang: Gang) -> Counter[str]:
        """If not all members are needed, it may be the largest that are placed."""
        sizes = [self._teams.sizes.of(pod) for pod in gang.waiting]
        names, needed = {name for size in sizes for name in size}, gang.quorum.missing
        most = {name: sum(sorted([size.get(name, 0) for size in sizes])[-needed:]) for name in names}
        return Counter(most) | Counter(gang.outstanding)

    def of_amounts(self, team: Team, asked: Mapping[str, int], promised: Mapping[str, int]) -> Entitlement:
        """`promised` is the part of the team's promises that is the asker's own."""
        accounts, within = self._teams.accounts, (dict[str, int](), dict[str, int]())
        for resource, share in self._teams.recent_shares().items() if team.is_declared else ():
            if not (share.is_contended and asked.get(resource)):
                continue
            used, kept = accounts.used.column(resource), accounts.promised.column(resource)
            more = asked[resource] - promised.get(resource, 0)
            totals = [used.item(row) + kept.item(row) + more for row in team.path]
            for levels, limits in zip(within, (share.amount, share.owed), strict=True):
                fits = [total <= limits[row] * SLACK for total, row in zip(totals, team.path, strict=True)]
                levels[resource] = [*fits, False].index(False)
        for levels in within:
            for resource in levels:
                levels[resource] = min(
                    n for name, n in levels.items() if scarcity(name) >= scarcity(resource)
                )
        return Entitlement(team, asked, *within)

    def _promised_to(self, pod: Pod) -> Counter[str]:
        """A member that a trial has placed is counted already too."""
        is_counted = pod.uid in self._cache.nominations or self._cache.waiting(pod) is None
        return Counter(self._teams.sizes.of(pod) if is_counted else ())

    def ranks_ahead(self, pod: Pod, reservation: Reservation) -> bool:
        """Priority counts within a team.

        And a job that would borrow keeps no room from one that would not.
        """
        owner, teams = reservation.sample, self._teams
        if owner is None or not teams.is_counting:
            return False
        team = teams.team_of(owner)
        if team is teams.team_of(pod):
            return pod.priority > owner.priority
        return (
            reservation.purpose is Purpose.STARVATION
            and not teams.is_below_share(teams.account_of(owner))
            and self.of(pod).is_within_share
        )

    # The maximum. CapacityScheduling keeps an ElasticQuota's.

    def over_max(self, pod: Pod, team: Team) -> list[Excess]:
        limited = self.limited(team)
        if not limited:
            return []
        sizes, used = self._teams.sizes, self._teams.accounts.used
        asked = Counter({"pods": 1, **sizes.requested(pod)})
        for key in sizes.claims(pod):
            asked.update(() if used.counts_claim(key) else sizes.of_claim(key))
        own = self._promised_to(pod) if pod.uid in self._cache.nominations else Counter[str]()
        if ref := group_of(pod):
            members, reservations = self._gangs.members, self._cache.reservations
            if (group := members.group(ref)) and not members.placed(ref):
                asked |= Counter(members.outstanding(ref, group))  # The first answers for minResources.
            for purpose in (Purpose.MIN_RESOURCES, Purpose.PLACEMENT):
                own.update(reserved.needed if (reserved := reservations.get(purpose, ref)) else ())
        if moved := self._cache.reservations.get(Purpose.MOVE, pod.uid):
            own.update(moved.needed)
        own["pods"] += pod.uid in self._cache.nominations
        return [
            Excess(each, name)
            for each in limited
            for name in each.spec.max
            if asked[name] and asked[name] - own[name] > self.left(each, name)
        ]

    def limited(self, team: Team) -> list[Team]:
        """Those on its path that have a `max`."""
        path = (self._teams.tree.teams[row] for row in team.path)
        return [each for each in path if each.spec.max and each.spec.source is not Source.ELASTIC_QUOTA]

    def left(self, team: Team, resource: str) -> int:
        """Of a `max` that it lists."""
        accounts, row = self._teams.accounts, team.row
        taken = accounts.used.column(resource).item(row) + accounts.promised.column(resource).item(row)
        return team.spec.max[resource] - int(taken)
