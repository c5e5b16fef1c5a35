"""A least-recently-used cache."""

import math
from collections import OrderedDict
from typing import Generic, TypeVar

from scheduler.model.memo import encoded_size

K = TypeVar("K")
V = TypeVar("V")

_OBJECT_BYTES_PER_JSON_BYTE = 8


def key_bytes(key: object) -> int:
    """About how much memory a key keeps alive, such as a selector or a pod's tolerations."""
    return _OBJECT_BYTES_PER_JSON_BYTE * encoded_size(key)


class Bounded(Generic[K, V]):
    """At most `limit` entries, whose sizes add up to `max_bytes`. The newest stays whatever its size."""

    def __init__(self, limit: int, *, max_bytes: float = math.inf) -> None:
        self._limit = limit
        self._max_bytes = max_bytes
        self._bytes = 0
        self._items: OrderedDict[K, tuple[V, int]] = OrderedDict()

    def get(self, key: K) -> V | None:
        entry = self._items.get(key)
        if entry is None:
            return None
        self._items.move_to_end(key)
        return entry[0]

    def put(self, key: K, value: V, size: int = 0) -> V:
        items = self._items
        if replaced := items.pop(key, None):
            self._bytes -= replaced[1]
        items[key] = value, size
        self._bytes += size
        while len(items) > self._limit or (self._bytes > self._max_bytes and len(items) > 1):
            _, (_, freed) = items.popitem(last=False)
            self._bytes -= freed
        return value

    def discard(self, key: K) -> None:
        if entry := self._items.pop(key, None):
            self._bytes -= entry[1]

    def clear(self) -> None:
        self._items.clear()
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._items)
