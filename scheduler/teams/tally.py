"""Sums over some pods, such as those that are placed, for each team and with the teams below it."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from scheduler.cache.nodes import Ints

_LARGEST = 2**46  # An amount is cut to this, so that no sum overflows.
_MOST_COLUMNS = 128


@dataclass(slots=True)
class _Claim:
    account: int
    amounts: Mapping[str, int]
    users: int = 0


class Tally:
    """It sums by account, which does not depend on the tree. So a change to the tree visits no pod.

    A claim counts once, for the first account that uses it.
    """

    def __init__(
        self, of_claim: Callable[[str], Mapping[str, int]], path_of: Callable[[int], Sequence[int]]
    ) -> None:
        self._of_claim = of_claim
        self._path_of = path_of
        self._entries: dict[Hashable, tuple[int, Mapping[str, int], Collection[str], int]] = {}
        self._claims: dict[str, _Claim] = {}
        self._sums: dict[str, dict[int, int]] = {}
        self._columns: dict[str, Ints] = {}
        self._rows = 0
        self.version = 0

    @property
    def resources(self) -> Collection[str]:
        return self._sums.keys()

    def column(self, resource: str) -> Ints:
        """By the tree's rows. It is kept up to date in place."""
        column = self._columns.get(resource)
        if column is None:
            if len(self._columns) >= _MOST_COLUMNS:
                self._columns.clear()
            column = self._columns[resource] = np.zeros(self._rows, np.int64)
            for account, amount in self._sums.get(resource, {}).items():
                for row in self._path_of(account):
                    column[row] += amount
        return column

    def pods_of(self, account: int) -> int:
        return self._sums.get("pods", {}).get(account, 0)

    def counts_claim(self, key: str) -> bool:
        return key in self._claims

    def put(
        self,
        key: Hashable,
        account: int,
        amounts: Mapping[str, int],
        claims: Collection[str] = (),
        pods: int = 1,
    ) -> None:
        entry = account, amounts, claims, pods
        if self._entries.get(key) == entry:
            return
        self.drop(key)
        self._entries[key] = entry
        self._count(account, (*amounts.items(), ("pods", pods)), 1)
        for name in claims:
            if name not in self._claims:
                self._claims[name] = _Claim(account, self._of_claim(name))
                self._count(account, self._claims[name].amounts.items(), 1)
            self._claims[name].users += 1

    def drop(self, key: Hashable) -> None:
        if entry := self._entries.pop(key, None):
            account, amounts, claims, pods = entry
            self._count(account, (*amounts.items(), ("pods", pods)), -1)
            for name in claims:
                claim = self._claims[name]
                claim.users -= 1
                if not claim.users:
                    self._count(claim.account, self._claims.pop(name).amounts.items(), -1)

    def recount_claim(self, key: str) -> None:
        claim = self._claims.get(key)
        if claim and (amounts := self._of_claim(key)) != claim.amounts:
            self._count(claim.account, claim.amounts.items(), -1)
            self._count(claim.account, amounts.items(), 1)
            claim.amounts = amounts

    def follow_tree(self, rows: int) -> None:
        """The paths have changed."""
        self._rows = rows
        self._columns.clear()
        self.version += 1

    def clear(self) -> None:
        for each in (self._entries, self._claims, self._sums, self._columns):
            each.clear()

    def _count(self, account: int, amounts: Iterable[tuple[str, int]], sign: int) -> None:
        self.version += 1
        path = self._path_of(account) if self._columns else ()
        for resource, amount in amounts:
            if amount <= 0:
                continue
            change = sign * min(amount, _LARGEST)
            sums = self._sums.get(resource) or self._sums.setdefault(resource, {})
            if total := sums.pop(account, 0) + change:
                sums[account] = total
            elif not sums:
                del self._sums[resource]
            if (column := self._columns.get(resource)) is not None:
                for row in path:
                    column[row] += change
