"""Sparse columns of the node table whose rows are worked out again only when they have gone stale."""

from collections.abc import Callable, Hashable, Iterable, Mapping

import numpy as np

from scheduler.framework import NODES, Action, Handle, NodeInfo, Nodes
from scheduler.framework.experimental import (
    Event,
    Ints,
    RowCounts,
    node_table,
    subscribe,
)


class LazyColumns:
    """`describe` gives a node's numbers by column. Its owner says when they may have changed."""

    def __init__(self, handle: Handle, describe: Callable[[NodeInfo], Mapping[Hashable, int]]) -> None:
        self._table = node_table(handle)
        self._describe = describe
        self._columns: dict[Hashable, RowCounts] = {}
        self._rows: dict[int, Mapping[Hashable, int]] = {}
        self._stale = set(range(node_table(handle).size))
        subscribe(handle, self._on_event, to=[NODES])

    def touch(self, rows: Iterable[int]) -> None:
        self._stale.update(rows)

    def touch_node(self, name: str) -> None:
        if info := self._table.infos.get(name):
            self._stale.add(info.row)

    def read(self, column: Hashable, nodes: Nodes) -> Ints:
        """Zero for the nodes that have no such number."""
        while self._stale:
            self._refresh(self._stale.pop())
        counts = self._columns.get(column)
        return counts.column(self._table.size)[nodes.rows] if counts else np.zeros(len(nodes), np.int64)

    def _on_event(self, event: Event) -> None:
        if event.action is Action.ADD:  # Its row may have been another's.
            self.touch_node(event.new.name)

    def _refresh(self, row: int) -> None:
        info = self._table.by_row[row]
        before, after = self._rows.pop(row, {}), self._describe(info) if info else {}
        if after:
            self._rows[row] = after
        for column in {column for column, _ in before.items() ^ after.items()}:
            counts = self._columns.setdefault(column, RowCounts())
            counts.add(row, after.get(column, 0) - before.get(column, 0))
            if not counts:
                del self._columns[column]
