"""Free volumes and CSIStorageCapacities in array form: each has a size, and nodes that can reach it."""

from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from scheduler.framework import Mask, Nodes
from scheduler.framework.experimental import Ints, NodeTable
from scheduler.model.selectors import NodeSelector, NodeSelectorTerm, Selector
from scheduler.model.storage import CSIStorageCapacity, PersistentVolume

Storage = TypeVar("Storage", PersistentVolume, CSIStorageCapacity)


def selected(selector: NodeSelector, nodes: Nodes) -> Mask:
    """As `Nodes.matching`, but a selector that only one volume has does not take up the table's cache."""
    result = np.zeros(len(nodes), np.bool_)
    for term in selector.terms:
        mask = np.ones(len(nodes), np.bool_)
        for rule in term.labels.requirements:
            if rule.operator == "In" and rule.values:
                mask &= nodes.label_is(rule.key, *rule.values)
            else:
                mask &= nodes.matching(Selector((rule,)))
        if term.name:
            mask &= nodes.matching(NodeSelectorTerm(name=term.name))
        result |= mask
    return result


class Reach(NamedTuple):
    """Nodes that match the same topologies form a group. `groups` and `topologies` are read in pairs."""

    group_of_row: Ints
    group_count: int
    groups: Ints
    topologies: Ints


class Topologies:
    """Distinct node selectors, numbered, and the nodes that each matches.

    A new selector costs one pass over the table's columns, and a changed node one look-up per label.
    """

    def __init__(self, table: NodeTable) -> None:
        self.selectors: list[NodeSelector] = []
        self._table = table
        self._numbers: dict[NodeSelector, int] = {}
        self._evaluated = 0
        # By a label that their nodes must carry, or under None.
        self._anchored: dict[tuple[str, str] | None, list[int]] = {}
        self._stale_rows: set[int] = set()
        self._topologies: Ints = np.zeros(0, np.int64)
        self._rows: Ints = np.zeros(0, np.int64)
        self._reach: Reach | None = None

    def number(self, selector: NodeSelector) -> int:
        number = self._numbers.setdefault(selector, len(self.selectors))
        if number == len(self.selectors):
            self.selectors.append(selector)
        return number

    def touch(self, row: int) -> None:
        if self._evaluated:
            self._stale_rows.add(row)

    def pairs(self) -> tuple[Ints, Ints]:
        """Each topology's number with each of its rows. Rows whose node is gone may still be listed."""
        if self._stale_rows:
            self._evaluate_stale_rows()
            self._reach = None
        if self._evaluated < len(self.selectors):
            self._evaluate_new_selectors()
            self._reach = None
        return self._topologies, self._rows

    def reach(self) -> Reach:
        """`pairs`, with one row standing for all that are alike."""
        (topologies, rows), size = self.pairs(), self._table.size
        if self._reach is None or len(self._reach.group_of_row) != size:
            by_row = topologies[np.lexsort((topologies, rows))].tolist()
            ends = np.bincount(rows, minlength=size).cumsum().tolist()
            first_row: dict[tuple[int, ...], int] = {}
            leaders = [
                first_row.setdefault(tuple(by_row[start:end]), row)
                for row, (start, end) in enumerate(pairwise([0, *ends]))
            ]
            _, group_of_row = np.unique(np.array(leaders, np.int64), return_inverse=True)
            leads = np.take(leaders, rows) == rows
            self._reach = Reach(group_of_row, len(first_row), group_of_row[rows[leads]], topologies[leads])
        return self._reach

    def _evaluate_stale_rows(self) -> None:
        topologies, rows = [], []
        for row in self._stale_rows:
            if node := self._table.nodes_by_row[row]:
                anchors = (None, *node.labels.items())
                for topology in {
                    topology for anchor in anchors for topology in self._anchored.get(anchor, ())
                }:
                    if self.selectors[topology].matches(node.name, node.labels):
                        topologies.append(topology)
                        rows.append(row)
        kept = ~np.isin(self._rows, list(self._stale_rows))
        self._topologies = np.concatenate((self._topologies[kept], np.array(topologies, np.int64)))
        self._rows = np.concatenate((self._rows[kept], np.array(rows, np.int64)))
        self._stale_rows.clear()

    def _evaluate_new_selectors(self) -> None:
        nodes, new = self._table.all(), range(self._evaluated, len(self.selectors))
        found = [nodes.indices[selected(self.selectors[topology], nodes)] for topology in new]
        self._topologies = np.concatenate((self._topologies, np.repeat(new, [len(rows) for rows in found])))
        self._rows = np.concatenate((self._rows, *found))
        for topology in new:
            for term in self.selectors[topology].terms:
                for anchor in term.labels.anchors() or (None,):
                    self._anchored.setdefault(anchor, []).append(topology)
        self._evaluated = len(self.selectors)


class StorageTable(Generic[Storage]):
    """The objects of one storage class. Each has a slot in the arrays, and freed slots are reused."""

    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._topologies = Topologies(table)
        self._slots: dict[str, int] = {}
        self._free_slots: list[int] = []
        self._by_slot: dict[int, Storage] = {}
        self._live: Mask = np.zeros(0, np.bool_)
        self._size: Ints = np.zeros(0, np.int64)
        self._topology: Ints = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self._slots)

    def __getitem__(self, slot: int) -> Storage:
        return self._by_slot[slot]

    def sizes(self, slots: Ints) -> Ints:
        return self._size[slots]

    def touch(self, row: int) -> None:
        """The row has a new node, or new labels."""
        self._topologies.touch(row)

    def discard(self, key: str) -> None:
        if (slot := self._slots.pop(key, None)) is not None:
            del self._by_slot[slot]
            self._live[slot] = False
            self._free_slots.append(slot)

    def _put(self, storage: Storage, selector: NodeSelector) -> int:
        self.discard(storage.key)
        if not self._free_slots:
            self._grow()
        if len(self._topologies.selectors) > 2 * len(self._live):
            self._drop_unused_topologies()
        slot = self._slots[storage.key] = self._free_slots.pop()
        self._by_slot[slot] = storage
        self._live[slot], self._size[slot] = True, storage.size
        self._topology[slot] = self._topologies.number(selector)
        return slot

    def _grow(self) -> None:
        before = len(self._live)
        more = (0, max(before, 8))
        self._live = np.pad(self._live, more)
        self._size = np.pad(self._size, more)
        self._topology = np.pad(self._topology, more)
        self._free_slots.extend(reversed(range(before, len(self._live))))

    def _drop_unused_topologies(self) -> None:
        """Forget the selectors that no object has any more."""
        selectors, self._topologies = self._topologies.selectors, Topologies(self._table)
        for slot in self._by_slot:
            self._topology[slot] = self._topologies.number(selectors[self._topology[slot]])


class Capacities(StorageTable[CSIStorageCapacity]):
    def __init__(self, table: NodeTable) -> None:
        super().__init__(table)
        self._available: Ints = np.zeros(0, np.int64)

    def put(self, capacity: CSIStorageCapacity) -> None:
        slot = self._put(capacity, capacity.topology)
        self._available[slot] = capacity.available

    def largest(self) -> Ints:
        """By row, the largest volume that can be made there, or -1. Capacities are never added up."""
        return self._highest_by_row(self._size, self._live)

    def most_available(self, size: int) -> Ints:
        """By row, the most space that is left in any one capacity that can make such a volume, or -1."""
        return self._highest_by_row(self._available, self._live & (self._size >= size))

    def _highest_by_row(self, values: Ints, slots: Mask) -> Ints:
        topologies, rows = self._topologies.pairs()
        by_topology = np.full(len(self._topologies.selectors), -1)
        np.maximum.at(by_topology, self._topology[slots], values[slots])
        by_row = np.full(self._table.size, -1)
        np.maximum.at(by_row, rows, by_topology[topologies])
        return by_row

    def _grow(self) -> None:
        super()._grow()
        self._available = np.pad(self._available, (0, len(self._live) - len(self._available)))
