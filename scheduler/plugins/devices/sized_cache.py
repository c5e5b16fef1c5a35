"""A least-recently-used cache whose limit is in bytes."""

from collections import OrderedDict
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class SizedCache(Generic[K, V]):
    """Sizes are the caller's estimates. The newest entry stays even if it alone is over the limit."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.size = 0
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()

    def get(self, key: K) -> V | None:
        if (entry := self._entries.get(key)) is None:
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def put(self, key: K, value: V, size: int) -> V:
        """Put an entry again when it has grown."""
        if old := self._entries.pop(key, None):
            self.size -= old[1]
        self._entries[key] = value, size
        self.size += size
        while self.size > self._limit and len(self._entries) > 1:
            self.size -= self._entries.popitem(last=False)[1][1]
        return value
