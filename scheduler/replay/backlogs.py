"""The GPU time that each team got, and was due, while it had pods waiting for GPUs."""

from collections import defaultdict

import numpy as np

from scheduler.framework.hints import Floats
from scheduler.replay.history import Backlog
from scheduler.teams.quotas import is_device
from scheduler.teams.teams import Teams
from scheduler.teams.tree import Tree


class Backlogs:
    """It goes by the scheduler's own shares. The time after the replay's last event does not count."""

    def __init__(self, teams: Teams) -> None:
        self._teams = teams
        self._tree: Tree | None = None
        self._time = 0.0
        # Each of these has a row for each field of `Backlog`, and a column for each of the tree's rows.
        self._rates = self._since_last_event = self._sums = np.zeros((4, 0))
        self._by_name: defaultdict[str, Floats] = defaultdict(lambda: np.zeros(4))

    def observe(self, now: float, *, is_event: bool) -> None:
        """Whenever the scheduler has come to rest."""
        if not self._teams.is_counting:
            return
        self._since_last_event = self._since_last_event + self._rates * (now - self._time)
        self._time = now
        if is_event or self._tree is not self._teams.tree:
            self._sums, self._since_last_event = (
                self._sums + self._since_last_event,
                np.zeros_like(self._sums),
            )
        if self._tree is not self._teams.tree:
            self._follow(self._teams.tree)
        self._rates = self._current_rates()

    def totals(self) -> dict[str, Backlog]:
        self._follow(self._teams.tree)
        return {
            name: Backlog(*sums.round(3).tolist()) for name, sums in sorted(self._by_name.items()) if sums[0]
        }

    def _follow(self, tree: Tree) -> None:
        for name, team in self._tree.by_name.items() if self._tree else ():
            self._by_name[name] += self._sums[:, team.row]
        self._tree = tree
        self._rates = self._since_last_event = self._sums = np.zeros((4, len(tree.teams)))

    def _current_rates(self) -> Floats:
        accounts = self._teams.accounts
        shares = self._teams.recent_shares() if accounts.waiting.resources else {}
        resource = next(filter(is_device, shares), None)
        if resource is None:
            return np.zeros_like(self._sums)
        share, used = shares[resource], accounts.used.column(resource)
        ones = np.ones(len(used))
        rates: Floats = np.array([ones, used, share.amount, share.capacity * ones])
        return np.where(accounts.waiting.column(resource) > 0, rates, 0)
