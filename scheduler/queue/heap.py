"""A priority queue from which any item can be removed."""

import heapq
import itertools
from collections.abc import Hashable, Iterator
from typing import Any, Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Heap(Generic[T]):
    """Lowest key first. A removed item's entry stays behind until it surfaces or such entries abound."""

    def __init__(self) -> None:
        self._entries: list[tuple[Any, int, T]] = []
        self._tickets: dict[T, int] = {}
        self._next_ticket = itertools.count()

    def __len__(self) -> int:
        return len(self._tickets)

    def __contains__(self, item: T) -> bool:
        return item in self._tickets

    def __iter__(self) -> Iterator[T]:
        """In no particular order."""
        return iter(self._tickets)

    def push(self, item: T, key: Any) -> None:
        """Adds the item, or gives it a new key."""
        ticket = self._tickets[item] = next(self._next_ticket)
        heapq.heappush(self._entries, (key, ticket, item))
        self._compact()

    def discard(self, item: T) -> None:
        if self._tickets.pop(item, None) is not None:
            self._compact()

    def peek(self) -> T | None:
        while self._entries:
            _, ticket, item = self._entries[0]
            if self._tickets.get(item) == ticket:
                return item
            heapq.heappop(self._entries)
        return None

    def lowest_key(self) -> Any:
        """That of the item which `peek` has just given."""
        return self._entries[0][0]

    def _compact(self) -> None:
        if len(self._entries) > 2 * len(self._tickets) + 64:
            self._entries = [entry for entry in self._entries if self._tickets.get(entry[2]) == entry[1]]
            heapq.heapify(self._entries)
