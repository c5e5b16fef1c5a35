"""A number per node, for things that most nodes have none of."""

import numpy as np

from scheduler.cache.nodes import Ints

# Below this many rows, filling a fresh array is as quick as keeping one, and takes no memory.
_KEEP_DENSE_FROM = 32


class RowCounts:
    """True while any row's count is not zero."""

    __slots__ = ("_dense", "by_row")

    def __init__(self) -> None:
        self.by_row: dict[int, int] = {}
        self._dense: Ints | None = None

    def __bool__(self) -> bool:
        return bool(self.by_row)

    def add(self, row: int, delta: int) -> None:
        count = self.by_row.pop(row, 0) + delta
        if count:
            self.by_row[row] = count
        if self._dense is not None:
            if row < len(self._dense):
                self._dense[row] = count
            else:
                self._dense = None

    def column(self, size: int) -> Ints:
        """The counts as a column of the node table. Do not write to it."""
        if self._dense is not None and len(self._dense) == size:
            return self._dense
        dense = np.zeros(size, np.int64)
        if self.by_row:
            dense[list(self.by_row)] = list(self.by_row.values())
        self._dense = dense if len(self.by_row) >= _KEEP_DENSE_FROM else None
        return dense
