"""An order in which teams take turns, by ranks that change with every placement."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from scheduler.cache.nodes import Ints
from scheduler.framework import Pod
from scheduler.queue.heap import Heap, T

_FEW = 8
_HEAD = np.dtype(
    [("exists", np.bool_), ("urgent", np.bool_), ("priority", np.int64), ("created", np.float64)]
)


class TeamRanks(Protocol):
    is_counting: bool
    """If not, every pod has the account 0."""

    def account_of(self, pod: Pod) -> int:
        """Pods of one account are of one team."""

    def ranks(self, accounts: Ints, priorities: Ints) -> Ints: ...


class TeamOrder(Heap[T]):
    """A heap for each account. Their firsts are compared in arrays, so that many teams cost little.

    A key is a pair: False for an urgent item, and then its order within its team.
    """

    def __init__(self, teams: TeamRanks, pod_of: Callable[[T], Pod]) -> None:
        super().__init__()
        self._teams = teams
        self._pod_of = pod_of
        self._heaps: dict[int, Heap[T]] = {}
        self._account_of: dict[T, int] = {}
        self._heads = np.zeros(0, _HEAD)
        self._changed: set[int] = set()
        self._lowest: Any = None

    def __len__(self) -> int:
        return len(self._account_of)

    def __contains__(self, item: T) -> bool:
        return item in self._account_of

    def __iter__(self) -> Iterator[T]:
        return iter(self._account_of)

    def push(self, item: T, key: Any) -> None:
        self.discard(item)
        account = self._account_of[item] = self._teams.account_of(self._pod_of(item))
        if account not in self._heaps:
            self._heaps[account] = Heap()
        self._heaps[account].push(item, key)
        self._changed.add(account)

    def discard(self, item: T) -> None:
        account = self._account_of.pop(item, None)
        if account is not None:
            self._heaps[account].discard(item)
            self._changed.add(account)

    def peek(self) -> T | None:
        if not self._account_of:
            return None
        account, rank = self._first_account() if self._teams.is_counting else (0, 0)
        heap = self._heaps[account]
        item = heap.peek()
        not_urgent, within_team = heap.lowest_key()
        self._lowest = not_urgent, rank, within_team
        return item

    def lowest_key(self) -> Any:
        return self._lowest

    def _first_account(self) -> tuple[int, int]:
        self._refresh()
        heads = self._heads
        accounts = heads["urgent" if np.count_nonzero(heads["urgent"]) else "exists"].nonzero()[0]
        ranks = self._teams.ranks(accounts, heads["priority"][accounts])
        tied = accounts[ranks == (rank := ranks[ranks.argmin()])]
        if len(tied) > _FEW:
            tied = tied[heads["priority"][tied] == heads["priority"][tied].max()]
            tied = tied[[heads["created"][tied].argmin()]]
        return min(tied.tolist(), key=lambda account: self._heaps[account].lowest_key()), int(rank)

    def _refresh(self) -> None:
        while self._changed:
            account = self._changed.pop()
            if account >= len(self._heads):
                self._heads = np.concatenate((self._heads, np.zeros(account + 1, _HEAD)))
            if (item := self._heaps[account].peek()) is None:
                del self._heaps[account]
                self._heads[account] = False, False, 0, 0
            else:
                pod, is_urgent = self._pod_of(item), not self._heaps[account].lowest_key()[0]
                self._heads[account] = True, is_urgent, pod.priority, pod.created
