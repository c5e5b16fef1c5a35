"""A number per node, for things that most nodes have none of."""

import numpy as np

from scheduler.cache.nodes import Ints

# Below this many rows, filling a fresh array is as quick as keeping one, and takes no memory.
_KEEP_DENSE_FROM = 32
_BYTES_PER_ROW = 80


class RowCounts:
    """True while any row's count is not zero."""

    __slots__ = ("_by_row", "_dense")

    def __init__(self) -> None:
        self._by_row: dict[int, int] = {}
        self._dense: Ints | None = None

    def __bool__(self) -> bool:
        return bool(self._by_row)

    @property
    def by_row(self) -> dict[int, int]:
        """The counts that are not zero."""
        return self._by_row

    @property
    def nbytes(self) -> int:
        return _BYTES_PER_ROW * len(self._by_row) + (0 if self._dense is None else self._dense.nbytes)

    def add_to(self, total: Ints, weight: int = 1) -> None:
        """Add the counts to a column of the node table."""
        if len(self._by_row) < _KEEP_DENSE_FROM:
            for row, count in self._by_row.items():
                total[row] += weight * count
        else:
            total += weight * self.column(len(total))

    def add(self, row: int, delta: int) -> None:
        count = self._by_row.pop(row, 0) + delta
        if count:
            self._by_row[row] = count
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
        if self._by_row:
            dense[list(self._by_row)] = list(self._by_row.values())
        self._dense = dense if len(self._by_row) >= _KEEP_DENSE_FROM else None
        return dense


class DenseRowCounts(RowCounts):
    """Counts that were worked out as an array, and would be slow to turn into a dict."""

    __slots__ = ("_column",)

    def __init__(self, column: Ints) -> None:
        super().__init__()
        self._column = column

    def __bool__(self) -> bool:
        return bool(np.count_nonzero(self._column))

    @property
    def by_row(self) -> dict[int, int]:
        rows = self._column.nonzero()[0]
        return dict(zip(rows.tolist(), self._column[rows].tolist(), strict=True))

    @property
    def nbytes(self) -> int:
        return self._column.nbytes

    def add_to(self, total: Ints, weight: int = 1) -> None:
        total[: len(self._column)] += weight * self._column

    def add(self, row: int, delta: int) -> None:
        self.column(row + 1)[row] += delta

    def column(self, size: int) -> Ints:
        if len(self._column) < size:
            self._column = np.concatenate((self._column, np.zeros(size - len(self._column), np.int64)))
        return self._column[:size]
