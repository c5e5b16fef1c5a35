"""What teams have used in the past, and how well those with waiting pods have been served."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from scheduler.framework.hints import Floats
from scheduler.teams.accounts import Accounts
from scheduler.teams.shares import Share
from scheduler.teams.tree import Tree

_TOLERATED = 0.05
"""A team that has had all but this part of its share while it waited does not evict for the rest."""


@dataclass
class _Past:
    """Of one resource, by the tree's rows. Each is a mean over time that forgets with the half-life."""

    use: Floats
    due: Floats
    """The team's share, since it last had no pod waiting."""
    missed: Floats
    """What it did not get of that. It is negative if the team got more."""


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
        kept, self.time = math.exp((self.time - now) / self._mean_life), now
        for resource in {**self._pasts, **shares}:
            past, used = self._of(resource), accounts.used.column(resource)
            past.use = kept * past.use + (1 - kept) * used
            if resource in shares:
                share, is_waiting = shares[resource].amount, accounts.demand.column(resource) > used
                past.due = is_waiting * (kept * past.due + (1 - kept) * share)
                past.missed = is_waiting * (kept * past.missed + (1 - kept) * (share - used))
            elif past.use.max() < 1e-3:
                del self._pasts[resource]
            else:
                past.due, past.missed = np.zeros((2, self._size))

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
        lacking, gaining = _TOLERATED * past.due[row] - past.missed[row], share - used - _TOLERATED * share
        if lacking <= 0:
            return 0
        return self._mean_life * math.log1p(lacking / gaining) if gaining > 0 else math.inf

    def _of(self, resource: str) -> _Past:
        return self._pasts.get(resource) or self._pasts.setdefault(
            resource, _Past(*np.zeros((3, self._size)))
        )
