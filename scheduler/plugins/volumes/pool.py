"""The free volumes of one storage class, and which of them a claim would get on each node."""

import zlib
from collections.abc import Hashable, Sequence

import numpy as np

from scheduler.framework import Mask
from scheduler.framework.experimental import Categories, Ints, NodeTable
from scheduler.model.storage import PersistentVolume, PersistentVolumeClaim
from scheduler.plugins.volumes.storage_table import StorageTable

NO_VOLUME = -1
_MAX_COLUMNS = 32


def _property(volume: PersistentVolume, label: str | None) -> Hashable:
    if label is None:
        return volume.access_modes, volume.volume_mode, volume.attributes_class
    return volume.labels.get(label)


class Pool(StorageTable[PersistentVolume]):
    def __init__(self, table: NodeTable) -> None:
        super().__init__(table)
        self._columns: dict[str | None, Categories] = {}
        """The volumes by the value of one label or, under None, by their modes."""
        self._name_hash: Ints = np.zeros(0, np.int64)
        self._order: Ints | None = None

    def put(self, volume: PersistentVolume) -> None:
        slot = self._put(volume, volume.affinity)
        # Breaks ties between volumes of one size, whatever order they arrived in.
        self._name_hash[slot] = zlib.crc32(volume.name.encode())
        self._order = None
        for label, column in list(self._columns.items()):
            column.ids[slot] = column.intern(_property(volume, label))
            if len(column.values) > 2 * len(self._live):
                del self._columns[label]  # Drops the values that no volume has any more.

    def smallest(self, claim: PersistentVolumeClaim, taken: Sequence[Ints]) -> Ints:
        """By row, the slot of the smallest volume that suits the claim, or `NO_VOLUME`.

        `taken` are the results for the pod's earlier claims, whose volumes this one cannot have.
        """
        if self._order is None:
            self._order = np.lexsort((self._name_hash, self._size))
        suitable = self._order[self._suitable(claim)[self._order]]
        # A rank is a position in `suitable`, and the one past its end stands for no volume.
        none, slot_of, topology_of = len(suitable), np.append(suitable, NO_VOLUME), self._topology[suitable]
        topologies, rows = self._topologies.pairs()
        best, ranks = np.full(self._table.size, none), np.arange(none)
        # Each round tries the next smallest volume of each topology. One round more than there are
        # earlier claims is enough to find one that none of them has taken.
        for rounds_left in reversed(range(len(taken) + 1)):
            first = np.full(len(self._topologies.selectors), none)
            np.minimum.at(first, topology_of, ranks)
            candidates = first[topologies]
            for slots in taken:
                candidates[slot_of[candidates] == slots[rows]] = none
            np.minimum.at(best, rows, candidates)
            if rounds_left:
                later = first[topology_of] != ranks
                topology_of, ranks = topology_of[later], ranks[later]
        return slot_of.take(best)

    def _suitable(self, claim: PersistentVolumeClaim) -> Mask:
        modes, wanted = self._column(None), (claim.volume_mode, claim.attributes_class)
        admitted = [
            each is not None and claim.access_modes <= each[0] and each[1:] == wanted for each in modes.values
        ]
        mask: Mask = self._live & (self._size >= claim.size) & np.array(admitted)[modes.ids]
        for rule in claim.selector.requirements:
            column = self._column(rule.key)
            values = (rule.values or ()) if rule.operator in ("In", "NotIn") else (None,)
            listed = np.isin(column.ids, [column.id_of[value] for value in values if value in column.id_of])
            mask &= listed if rule.operator in ("In", "DoesNotExist") else ~listed
        return mask

    def _column(self, label: str | None) -> Categories:
        if label not in self._columns:
            if len(self._columns) >= _MAX_COLUMNS:
                self._columns.clear()
            column = self._columns[label] = Categories()
            column.ids = np.zeros(len(self._live), np.int64)
            for slot, volume in self._by_slot.items():
                column.ids[slot] = column.intern(_property(volume, label))
        return self._columns[label]

    def _grow(self) -> None:
        super()._grow()
        self._name_hash = np.pad(self._name_hash, (0, len(self._live) - len(self._name_hash)))
        self._columns.clear()
