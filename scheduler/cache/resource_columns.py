"""An amount of each resource on each node, where a single node or pod may name thousands of resources."""

from collections.abc import Collection

import numpy as np

from scheduler.cache.nodes import Ints

_MAX_COLUMNS = 64


class ResourceColumns:
    """Only amounts that are not zero are stored. A resource gets a column when it is read."""

    def __init__(self) -> None:
        self._amounts: dict[str, dict[int, int]] = {}
        self._columns: dict[str, Ints] = {}
        self._zeros: Ints = np.zeros(0, np.int64)

    def rows(self, resource: str) -> Collection[int]:
        """Those that have some of it."""
        return self._amounts.get(resource, ())

    def column(self, resource: str) -> Ints:
        """Valid until an amount is next set."""
        column = self._columns.get(resource)
        if column is not None:
            return column
        amounts = self._amounts.get(resource)
        if amounts is None:
            return self._zeros
        if len(self._columns) >= _MAX_COLUMNS:
            self._columns.clear()
        column = self._columns[resource] = np.zeros(len(self._zeros), np.int64)
        column[list(amounts)] = list(amounts.values())
        return column

    def set(self, resource: str, row: int, amount: int) -> None:
        if (column := self._columns.get(resource)) is not None:
            column[row] = amount
        amounts = self._amounts.get(resource)
        if amounts is None:
            amounts = self._amounts[resource] = {}
        amounts[row] = amount
        if not amount:
            del amounts[row]
            if not amounts:
                del self._amounts[resource]

    def resize(self, rows: int) -> None:
        self._zeros = np.zeros(rows, np.int64)
        self._columns.clear()
