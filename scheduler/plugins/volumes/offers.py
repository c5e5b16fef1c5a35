"""Storage on offer, in array form: many objects, each with a size and with nodes that can reach it."""

from typing import Generic, TypeVar

import numpy as np

from scheduler.framework import Mask, Nodes
from scheduler.framework.experimental import Ints, NodeTable
from scheduler.model.selectors import NodeSelector, NodeSelectorTerm, Selector
from scheduler.model.storage import CSIStorageCapacity, PersistentVolume

Offer = TypeVar("Offer", PersistentVolume, CSIStorageCapacity)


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


class Places:
    """Distinct node selectors, numbered, and the nodes in each.

    A new selector costs one pass over the table's columns, and a changed node one look-up per label.
    """

    def __init__(self, table: NodeTable) -> None:
        self.selectors: list[NodeSelector] = []
        self._table = table
        self._numbers: dict[NodeSelector, int] = {}
        self._judged = 0
        # By a label that their nodes must carry, or under None.
        self._anchored: dict[tuple[str, str] | None, list[int]] = {}
        self._stale_rows: set[int] = set()
        self._places: Ints = np.zeros(0, np.int64)
        self._rows: Ints = np.zeros(0, np.int64)

    def number(self, selector: NodeSelector) -> int:
        number = self._numbers.setdefault(selector, len(self.selectors))
        if number == len(self.selectors):
            self.selectors.append(selector)
        return number

    def touch(self, row: int) -> None:
        if self._judged:
            self._stale_rows.add(row)

    def pairs(self) -> tuple[Ints, Ints]:
        """Each place with each of its rows. Rows that have lost their node may linger."""
        if self._stale_rows:
            self._judge_stale_rows()
        if self._judged < len(self.selectors):
            self._judge_new_selectors()
        return self._places, self._rows

    def _judge_stale_rows(self) -> None:
        places, rows = [], []
        for row in self._stale_rows:
            if node := self._table.nodes_by_row[row]:
                anchors = (None, *node.labels.items())
                for place in {place for anchor in anchors for place in self._anchored.get(anchor, ())}:
                    if self.selectors[place].matches(node.name, node.labels):
                        places.append(place)
                        rows.append(row)
        kept = ~np.isin(self._rows, list(self._stale_rows))
        self._places = np.concatenate((self._places[kept], np.array(places, np.int64)))
        self._rows = np.concatenate((self._rows[kept], np.array(rows, np.int64)))
        self._stale_rows.clear()

    def _judge_new_selectors(self) -> None:
        nodes, new = self._table.all(), range(self._judged, len(self.selectors))
        found = [nodes.indices[selected(self.selectors[place], nodes)] for place in new]
        self._places = np.concatenate((self._places, np.repeat(new, [len(rows) for rows in found])))
        self._rows = np.concatenate((self._rows, *found))
        for place in new:
            for term in self.selectors[place].terms:
                for anchor in term.labels.anchors() or (None,):
                    self._anchored.setdefault(anchor, []).append(place)
        self._judged = len(self.selectors)


class Offers(Generic[Offer]):
    """The offers of one storage class. Each has a slot in the arrays, and freed slots are used again."""

    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._places = Places(table)
        self._slots: dict[str, int] = {}
        self._spare: list[int] = []
        self._by_slot: dict[int, Offer] = {}
        self._live: Mask = np.zeros(0, np.bool_)
        self._size: Ints = np.zeros(0, np.int64)
        self._place: Ints = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self._slots)

    def __getitem__(self, slot: int) -> Offer:
        return self._by_slot[slot]

    def touch(self, row: int) -> None:
        """The row has a new node, or new labels."""
        self._places.touch(row)

    def discard(self, key: str) -> None:
        if (slot := self._slots.pop(key, None)) is not None:
            del self._by_slot[slot]
            self._live[slot] = False
            self._spare.append(slot)

    def _put(self, offer: Offer, selector: NodeSelector) -> int:
        self.discard(offer.key)
        if not self._spare:
            self._grow()
        if len(self._places.selectors) > 2 * len(self._live):
            self._shed_places()
        slot = self._slots[offer.key] = self._spare.pop()
        self._by_slot[slot] = offer
        self._live[slot], self._size[slot] = True, offer.size
        self._place[slot] = self._places.number(selector)
        return slot

    def _grow(self) -> None:
        before = len(self._live)
        more = (0, max(before, 8))
        self._live = np.pad(self._live, more)
        self._size = np.pad(self._size, more)
        self._place = np.pad(self._place, more)
        self._spare.extend(reversed(range(before, len(self._live))))

    def _shed_places(self) -> None:
        """Forget the selectors that no offer has any more."""
        selectors, self._places = self._places.selectors, Places(self._table)
        for slot in self._by_slot:
            self._place[slot] = self._places.number(selectors[self._place[slot]])


class Capacities(Offers[CSIStorageCapacity]):
    def put(self, capacity: CSIStorageCapacity) -> None:
        self._put(capacity, capacity.topology)

    def largest(self) -> Ints:
        """By row, the largest volume that can be made there, or -1. Capacities are never added up."""
        places, rows = self._places.pairs()
        by_place = np.full(len(self._places.selectors), -1)
        np.maximum.at(by_place, self._place[self._live], self._size[self._live])
        by_row = np.full(self._table.size, -1)
        np.maximum.at(by_row, rows, by_place[places])
        return by_row
