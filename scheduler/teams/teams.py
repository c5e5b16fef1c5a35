"""What the core asks about teams, and the state that all profiles share about them."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

import msgspec
import numpy as np

from scheduler.cache.events import Event
from scheduler.cache.nodes import Ints
from scheduler.framework import NODES, Action, Handle, Pod, Store
from scheduler.framework.hints import Floats
from scheduler.framework.shared_state import SharedState
from scheduler.gangs.owners import Owners
from scheduler.model.device_slices import DEVICE_CLASSES, RESOURCE_SLICES
from scheduler.model.quota import ELASTIC_QUOTAS, ElasticQuota
from scheduler.model.resource import Resource
from scheduler.teams.accounts import Accounts
from scheduler.teams.history import History
from scheduler.teams.order import Standings, team_ranks
from scheduler.teams.queues import KAI_QUEUES, VOLCANO_QUEUES, VOLCANO_ROOT, of_elastic_quotas
from scheduler.teams.quotas import SYSTEM_CRITICAL
from scheduler.teams.shares import Share, Shares
from scheduler.teams.sizes import Sizes
from scheduler.teams.stored_use import stored_use
from scheduler.teams.team import TEAMS, Source, TeamObject, TeamSpec
from scheduler.teams.tree import Applicant, Membership, Team, Tree

PLUGIN = "TeamScheduling"
SOURCES = (TEAMS, KAI_QUEUES, VOLCANO_QUEUES, ELASTIC_QUOTAS)
OPTIONAL_SOURCES: dict[Resource[Any], str] = {
    each: f"{each} cannot be read, so they count as none and their limits do not hold"
    for each in (TEAMS, KAI_QUEUES, VOLCANO_QUEUES)
}
"""A role that was written for the first release does not grant these."""

_HISTORY_STEP = 0.5  # Seconds. A burst of changes counts as one.
_TEAMS_PER_LAG = 20  # For the order, shares may be behind by one change for every so many teams.
_BEHIND = 0.01  # In the long run. By default that is the whole share for about 20 minutes.
_SPARE_ACCOUNTS = 4096


class TeamSchedulingArgs(msgspec.Struct, rename="camel"):
    usage_half_life_seconds: Annotated[float, msgspec.Meta(ge=1, le=365 * 86_400)] = 86_400


def changes_a_team(old: Any, new: Any) -> bool:
    """For an object of one of the `SOURCES`. A new status does not."""
    if old is None or new is None:
        return True
    return (old.min, old.max) != (new.min, new.max) if isinstance(new, ElasticQuota) else old.spec != new.spec


class Teams:
    """It counts nothing until some profile enables TeamScheduling and a first team exists."""

    def __init__(self, shared: SharedState) -> None:
        self._shared = shared
        self._cache = cache = shared.cache
        self.owners = Owners(cache)
        self.sizes = Sizes(shared)
        self.is_counting = False
        self.on_renumbering: list[Callable[[], None]] = []
        """These are called once the accounts have new numbers."""
        self.may_always_go: Callable[[Pod, Pod], bool] = lambda preemptor, victim: False
        self.review_by: Callable[[float], None] = lambda moment: None
        """Has the pods that may reclaim tried again, by a moment at which time alone lifts an objection."""
        self.version = 0
        """Rises whenever a pod's team, or that team's terms, may have changed."""
        self._stores: list[Store[Any]] = []
        self._tree = Tree(())
        self._is_stale = False
        self._accounts = Accounts(cache, self.owners, self.sizes, self.advance_history)
        self._shares = Shares(cache, self._tree, self._accounts, self.sizes)
        self.history = History(TeamSchedulingArgs().usage_half_life_seconds, shared.clock.now())
        self._most_accounts = _SPARE_ACCOUNTS
        self._standings = Standings(0, {}, self.history)
        self._order_of: tuple[int, ...] = ()
        self._known_order: tuple[Floats, Ints] = np.zeros(0), np.zeros(0, np.int64)

    def enable(self, handle: Handle, args: TeamSchedulingArgs) -> None:
        self.owners.watch(handle)
        self.sizes.watch(handle)
        stores: list[Store[Any]] = [handle.watch(each) for each in SOURCES]
        self._shared.optional_reads |= OPTIONAL_SOURCES
        if not self._stores:
            self._stores, self.history = stores, History(args.usage_half_life_seconds, handle.now())
            self._cache.subscribe(self._on_event, first=True)
            self._cache.reservations.holding_priority = self.holding_priority

    # The tree, and who is in it

    @property
    def tree(self) -> Tree:
        """It is built again only when it is asked for, so that a list of a thousand teams builds one."""
        if self._is_stale:
            self._is_stale, known = False, self._tree.by_name.keys()
            self._tree = tree = Tree(self._specs())
            self._accounts.follow_tree(tree)
            self._shares = Shares(self._cache, tree, self._accounts, self.sizes)
            self.history.follow_tree(tree)
            for name in tree.by_name.keys() - known:
                if (stored := self._stores[0].get(name)) and (past := stored_use(stored.status)):
                    self.history.restore(tree.by_name[name].row, *past)
        return self._tree

    def _specs(self) -> Iterator[TeamSpec]:
        quotas: dict[str, list[ElasticQuota]] = {}
        for each in (each for store in self._stores for each in store):
            if not isinstance(each, TeamObject):
                quotas.setdefault(each.namespace, []).append(each)
            elif (each.spec.source, each.name) != (Source.VOLCANO, VOLCANO_ROOT):
                yield each.spec
        yield from (of_elastic_quotas(*each) for each in quotas.items())

    @property
    def accounts(self) -> Accounts:
        _ = self.tree
        return self._accounts

    def account_of(self, pod: Pod) -> int:
        return self._accounts.number_of(pod) if self.is_counting else 0

    def membership(self, pod: Pod) -> Membership:
        if self.is_counting:
            return self.accounts.membership(self._accounts.number_of(pod))
        named = next((each.team for each in self.owners.settings_of(pod) if each.team), "")
        if not named or self._accounts.ignores_team_labels:
            return Membership(self._tree.no_team)
        return self._tree.membership(Applicant(pod.namespace, named, "", True))

    def team_of(self, pod: Pod) -> Team:
        return self.membership(pod).team if self.is_counting else self._tree.no_team

    def holding_priority(self, pod: Pod) -> int:
        """Room that is kept for a team's pod is kept from other teams' pods of any ordinary priority."""
        is_shielded = self.is_counting and self.team_of(pod).outweighs_priority
        return max(pod.priority, SYSTEM_CRITICAL - 1) if is_shielded else pod.priority

    # Shares and order

    @property
    def shares(self) -> Shares:
        _ = self.tree
        return self._shares

    def recent_shares(self) -> dict[str, Share]:
        return self.shares.current(lag=len(self.tree.teams) // _TEAMS_PER_LAG)

    def ranks(self, accounts: Ints, priorities: Ints) -> Ints:
        """For pods of these accounts and priorities. The lowest goes first, and a team's pods tie."""
        tree, ranks = self.tree, self._order()[1][self._accounts.rows(accounts)]
        if tree.outweighs_priority:
            return np.where(priorities >= SYSTEM_CRITICAL, -1, ranks)
        return ranks - (priorities << 30)  # ElasticQuotas form one level, whose ranks are far smaller.

    def rank_of(self, pod: Pod) -> int:
        if not self.is_counting:
            return 0
        return int(self.ranks(np.array([self.account_of(pod)]), np.array([pod.priority]))[0])

    def is_below_share(self, account: int) -> bool:
        return bool(self._order()[0][self._accounts.membership(account).team.row] < 1)

    def is_behind(self, account: int, resource: str) -> bool:
        """Whether the team has for some time had less than its share, although it had pods waiting."""
        return self._part_missed(account, resource) > _BEHIND

    def is_ahead(self, account: int, resource: str) -> bool:
        return self._part_missed(account, resource) < 0

    def _part_missed(self, account: int, resource: str) -> float:
        share = self.recent_shares().get(resource) if self.is_counting else None
        if share is None:
            return 0
        row = self._accounts.membership(account).team.row
        return float(self.history.missed(resource)[row] / max(share.amount[row], 1e-9))

    def _order(self) -> tuple[Floats, Ints]:
        """The standings and the ranks, by row. A trial does not change them."""
        tree, tallies = self.tree, self._accounts
        version = self.version, tallies.used.version, tallies.promised.version, tallies.demand.version
        if self._order_of[:1] != version[:1] or (self._order_of != version and not self._cache.in_trial):
            self.advance_history()
            shares = self.recent_shares()
            if not self._standings.rest_on(shares, self.history):
                self._standings = Standings(len(tree.teams), shares, self.history)
            standings = self._standings.of(tallies)
            self._order_of, self._known_order = version, (standings, team_ranks(tree, standings))
        return self._known_order

    def advance_history(self) -> None:
        now = self._shared.clock.now()
        if now - self.history.time >= _HISTORY_STEP and not self._cache.in_trial and not self._is_stale:
            self.history.advance(now, self.recent_shares(), self._accounts)

    def past_use_of(self, team: Team) -> dict[str, float]:
        self.advance_history()
        return self.history.past_use_of(team.row)

    # Keeping up

    def _on_event(self, event: Event) -> None:
        resource = event.resource
        if isinstance(event.new or event.old, (TeamObject, ElasticQuota)):
            if changes_a_team(event.old, event.new):
                self.advance_history()
                self._is_stale, self.version = True, self.version + 1
                if not self.is_counting:
                    self._start_counting()
        elif self.is_counting:
            self._accounts.on_event(event)
            if resource is NODES or resource is RESOURCE_SLICES:
                self._shares.nodes_changed()
                self._order_of = self._order_of[:1]  # The order rests on the shares.
            if resource is NODES and event.action & Action.DELETE:
                self.history.forget_waits()
            if resource is DEVICE_CLASSES or len(self._accounts) > self._most_accounts:
                self._most_accounts = 2 * len(self._accounts) + _SPARE_ACCOUNTS
                self._shared.waker.call_at(self._shared.clock.now(), self._count_all)

    def _start_counting(self) -> None:
        self.is_counting, self.history.time = True, self._shared.clock.now()
        self._cache.aggregate(Accounts, lambda: self._accounts)
        self._cache.reservations.listeners.append(self._accounts.on_reservation)
        self._count_all()

    def _count_all(self) -> None:
        self._is_stale, self.version = True, self.version + 1
        self._accounts.count_all()
        self._most_accounts = 2 * len(self._accounts) + _SPARE_ACCOUNTS
        for callback in self.on_renumbering:
            callback()
