"""The free volumes of one storage class, and which of them a claim would get on each node."""

import zlib
from collections.abc import Hashable, Iterable, Iterator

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


def _run_lengths(starts: Ints, numbers: Ints) -> Ints:
    """For each start, how many consecutive integers from it on are among the numbers, which are distinct."""
    numbers = np.sort(numbers)
    below = numbers.searchsorted(starts)
    # Along a run, a number less its position stays the same.
    lengths: Ints = (numbers - np.arange(len(numbers))).searchsorted(starts - below, side="right") - below
    return lengths


class Pool(StorageTable[PersistentVolume]):
    def __init__(self, table: NodeTable) -> None:
        super().__init__(table)
        self._columns: dict[str | None, Categories] = {}
        """The volumes by the value of one label or, under None, by their modes."""
        self._name_hash: Ints = np.zeros(0, np.int64)
        self._order: tuple[Ints, Ints] | None = None
        """The slots by size, and the positions in that by topology."""

    def put(self, volume: PersistentVolume) -> None:
        slot = self._put(volume, volume.affinity)
        # Breaks ties between volumes of one size, whatever order they arrived in.
        self._name_hash[slot] = zlib.crc32(volume.name.encode())
        self._order = None
        for label, column in list(self._columns.items()):
            column.ids[slot] = column.intern(_property(volume, label))
            if len(column.values) > 2 * len(self._live):
                del self._columns[label]  # Drops the values that no volume has any more.

    def smallest(self, claims: Iterable[PersistentVolumeClaim]) -> Iterator[Ints]:
        """For each of a pod's claims, by row: the slot of the smallest volume that suits it, or `NO_VOLUME`.

        A claim cannot have the volume that an earlier one gets on the same node.
        """
        if self._order is None:
            by_size = self._smallest_first()
            self._order = by_size, self._topology[by_size].argsort(kind="stable")
        (by_size, ranks_by_topology), reach = self._order, self._topologies.reach()
        # A rank is a position in `by_size`, and the one past its end stands for no volume.
        none, slot_of = len(by_size), np.append(by_size, NO_VOLUME)
        taken_by, taken = np.zeros((2, 0), np.int64)
        for claim in claims:
            # The suitable volumes in one line: topology after topology, each from its smallest on.
            line = ranks_by_topology[self._suitable(claim)[by_size[ranks_by_topology]]]
            lengths = np.bincount(self._topology[by_size[line]], minlength=len(self._topologies.selectors))
            ends = lengths.cumsum()[reach.topologies]
            places = ends - lengths[reach.topologies]
            if len(taken):
                place_of = np.full(none, -1)
                place_of[line] = np.arange(len(line))
                # Skip what the group has taken. Each group's places are numbered apart from the others'.
                gone = (taken_by * none + place_of[taken])[place_of[taken] >= 0]
                places += _run_lengths(reach.groups * none + places, gone)
            best, found = np.full(reach.group_count, none), places < ends
            np.minimum.at(best, reach.groups[found], line[places[found]])
            yield slot_of[best][reach.group_of_row]
            served = (best < none).nonzero()[0]
            taken_by, taken = np.append(taken_by, served), np.append(taken, best[served])

    def _smallest_first(self) -> Ints:
        return np.lexsort((self._name_hash, self._size))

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
