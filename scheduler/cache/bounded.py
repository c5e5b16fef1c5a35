"""A mapping that forgets what was used longest ago."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Bounded(Generic[K, V]):
    def __init__(self, limit: int, on_evict: Callable[[K, V], None] | None = None) -> None:
        self._limit = limit
        self._on_evict = on_evict
        self._items: OrderedDict[K, V] = OrderedDict()

    def get(self, key: K) -> V | None:
        value = self._items.get(key)
        if value is not None:
            self._items.move_to_end(key)
        return value

    def put(self, key: K, value: V) -> V:
        self._items[key] = value
        if len(self._items) > self._limit:
            evicted = self._items.popitem(last=False)
            if self._on_evict:
                self._on_evict(*evicted)
        return value

    def clear(self) -> None:
        """Forget everything, without calling `on_evict`."""
        self._items.clear()

    def __len__(self) -> int:
        return len(self._items)
