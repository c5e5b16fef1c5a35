"""What teams have used in the past, and how well those with waiting pods have been served."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from scheduler.framework.hints import Floats
from scheduler.teams.accounts import Accounts
from scheduler.teams.shares import Share
from scheduler.teams.tree import Tree

# A team that has had pods waiting for a while, and most of its share meanwhile, does not evict for the rest.
_A_WHILE = 600.0
_MISSED_SO_FAR = 0.3
_MISSED_IN_THE_LONG_RUN = 0.15


@dataclass
class _Past:
    """Of one resource, by the tree's rows. Each is a mean over time that forgets with the half-life."""

    use: Floats
    due: Floats
    """The team's share, since it last had no pod waiting."""
    missed: Floats
    """What it did not get of that. It is negative if the team got more."""
    waited: Floats
    """For how many seconds it has had pods waiting. This one does not decay."""


class History:
    def __init__(self, half_life: float, now: float) -> None:
        self._mean_life = half_life / math.log(2)
        self._pasts: dict[str, _Past] = {}
        self._rows: dict[str, int] = {}
        self._size = 0
        self.time = now
        """Up to when it has counted."""

    def follow_tree(self, tree: Tree) -> None:
        """Use is carried over by name. What was due was so under other terms, and starts afresh."""
        rows = {"": tree.no_team.row, **{name: team.row for name, team in tree.by_name.items()}}
        kept = rows.keys() & self._rows.keys()
        old, new = [self._rows[name] for name in kept], [rows[name] for name in kept]
        before, self._pasts, self._rows, self._size = self._pasts, {}, rows, len(tree.teams)
        for resource, past in before.items():
            self._of(resource).use[new] = past.use[old]

    def advance(self, now: float, shares: Mapping[str, Share], accounts: Accounts) -> None:
        """Use and shares have been what they are since the last call."""
        seconds, self.time = now - self.time, now
        kept = math.exp(-seconds / self._mean_life)
        for resource in {**self._pasts, **shares}:
            past, used = self._of(resource), accounts.used.column(resource)
            past.use = kept * past.use + (1 - kept) * used
            if resource in shares:
                share, is_waiting = shares[resource].amount, accounts.demand.column(resource) > used
                past.due = is_waiting * (kept * past.due + (1 - kept) * share)
                past.missed = is_waiting * (kept * past.missed + (1 - kept) * (share - used))
                past.waited = is_waiting * (past.waited + seconds)
            elif past.use.max() < 1e-3:
                del self._pasts[resource]
            else:
                past.due, past.missed, past.waited = np.zeros((3, self._size))

    def forget_waits(self) -> None:
        """The shares have changed for another reason than demand."""
        for past in self._pasts.values():
            past.due, past.missed, past.waited = np.zeros((3, self._size))

    def missed(self, resource: str) -> Floats:
        return self._of(resource).missed

    def past_use(self, resource: str) -> Floats:
        return self._of(resource).use

    def past_use_of(self, row: int) -> dict[str, float]:
        return {resource: past.use.item(row) for resource, past in self._pasts.items() if past.use[row]}

    def restore(self, row: int, use: Mapping[str, float], as_of: float) -> None:
        kept = math.exp(min(as_of - self.time, 0) / self._mean_life)
        for resource, amount in use.items():
            self._of(resource).use[row] = kept * amount

    def seconds_until_underserved(self, resource: str, row: int, share: float, used: float) -> float:
        """If its use and share stay as they are. It is 0 for a team that has only just begun to wait."""
        past = self._of(resource)
        missed, gaining = past.missed[row], share - used
        if past.waited[row] < _A_WHILE:
            return 0
        so_far = self._seconds_to(_MISSED_SO_FAR * past.due[row] - missed, gaining - _MISSED_SO_FAR * share)
        in_the_long_run = _MISSED_IN_THE_LONG_RUN * share
        return min(so_far, self._seconds_to(in_the_long_run - missed, gaining - in_the_long_run))

    def _seconds_to(self, lacking: float, gaining: float) -> float:
        """For a decayed mean that lies `lacking` below a bound, of amounts that lie `gaining` above it."""
        if lacking <= 0:
            return 0
        return self._mean_life * math.log1p(lacking / gaining) if gaining > 0 else math.inf

    def _of(self, resource: str) -> _Past:
        return self._pasts.get(resource) or self._pasts.setdefault(
            resource, _Past(*np.zeros((4, self._size)))
        )
