"""Arrays with an entry for each local device of the nodes that share devices, and what is free of it."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.framework import Mask
from scheduler.framework.experimental import Ints
from scheduler.model.device_slices import Device
from scheduler.model.quantity import INT64_MAX, NANO
from scheduler.plugins.devices.limits import OutOfSteps, StepLimit
from scheduler.plugins.devices.pools import Pool
from scheduler.plugins.devices.requests import Alternative
from scheduler.plugins.devices.sized_cache import SizedCache
from scheduler.plugins.devices.tracker import DeviceTracker

UNIT = NANO // 1000
"""Free capacity is in thousandths, rounded down, since 10Gi in billionths would not fit 64 bits."""

_MAX_CAPACITIES = 32
_SMALL = 1024
_SELECTION_BYTES = 4 << 20
_NOT_SELECTED, _SELECTED, _FAILED = range(3)


class Column:
    """Some property of each entry, as a small number, so that each value of it is judged only once."""

    def __init__(self) -> None:
        self.samples: list[Device] = []
        """By number, one of the devices that have that value."""
        self._numbers: dict[Hashable, int] = {}
        self._entries: list[int] = []
        self._array: Ints = np.zeros(0, np.int64)

    def append(self, value: Hashable, device: Device) -> None:
        number = self._numbers.setdefault(value, len(self.samples))
        if number == len(self.samples):
            self.samples.append(device)
        self._entries.append(number)

    def by_entry(self, by_number: NDArray[Any]) -> NDArray[Any]:
        """With a single value, as in a cluster of one model, the result is of length 1, to be broadcast."""
        if len(by_number) == 1:
            return by_number
        if self._entries:
            self._array, self._entries = np.concatenate((self._array, self._entries)), []
        return by_number.take(self._array)


class DeviceTable:
    """A node's entries are next to each other, in the order in which its devices are tried.

    When its pools change it gets new entries. The old ones are never available again, and are dropped once
    they are the greater part. Arrays may be longer than `length`, and must not be written to.
    """

    def __init__(self, reads: tuple[str, ...] | None, tracker: DeviceTracker) -> None:
        self.tracker = tracker
        self._reads = reads
        self._version = tracker.version
        self._reset()

    def _reset(self) -> None:
        self.numbering = object()
        """Replaced when the entries are numbered anew, which voids whatever is kept by number."""
        self.length = 0
        self.row: Ints = np.zeros(0, np.int64)
        """By entry, the row of its node."""
        self.available: Mask = np.zeros(0, np.bool_)
        """By entry, whether no allocation has all of the device."""
        self.free: dict[str, Ints] = {}
        """By the name of a consumable capacity, and by entry. It is zero for a device that lacks it."""
        self.shapes = Column()
        """All but selectors that decides whether an unused device serves a request."""
        self.listed: Mask = np.zeros(0, np.bool_)
        """By row, whether the node's local devices are in the table, and are up to date."""
        self._stale: Mask = np.zeros(0, np.bool_)
        self._visible = Column()  # What selectors read.
        self._selections: SizedCache[Hashable, bytearray] = SizedCache(_SELECTION_BYTES)
        self._nodes: dict[int, tuple[tuple[Pool, ...], int, list[Device]]] = {}  # With the first entry.
        self._obsolete = 0

    @property
    def size(self) -> int:
        """In bytes, roughly."""
        values = len(self.shapes.samples) + len(self._visible.samples)
        arrays = (35 + 8 * len(self.free)) * len(self.row)
        return 1000 + 400 * values + 200 * len(self._nodes) + arrays + self._selections.size

    def count_by_row(self, entries: Mask) -> Ints:
        return np.bincount(self.row[: self.length][entries], minlength=len(self.listed))

    def selection(self, alternative: Alternative, limit: StepLimit) -> tuple[Mask, Mask]:
        """The entries that its selectors select, and those on which one fails. Raises `OutOfSteps`."""
        key, samples = tuple([each for each, _, _ in alternative.selectors]), self._visible.samples
        if (results := self._selections.get(key)) is None or len(results) < len(samples):
            size = 200 + len(samples) + sum(len(each.expression) for each in key)
            results = self._selections.put(key, results or bytearray(), size)
            for device in samples[len(results) :]:
                limit.search(alternative.steps_for(device))
                selected = alternative.selects(device, limit)
                results.append(_SELECTED if selected is True else _FAILED if selected else _NOT_SELECTED)
        by_entry = self._visible.by_entry(np.frombuffer(bytes(results), np.uint8))
        return by_entry == _SELECTED, by_entry == _FAILED

    def update(self, rows: Ints, limit: StepLimit) -> None:
        """Catch up on these nodes, as far as the steps go."""
        if self._obsolete > max(_SMALL, self.length // 2):
            self._reset()
        changed_at = self.tracker.changed_at()
        if missing := len(changed_at) - len(self._stale):
            self._stale = np.pad(self._stale, (0, missing), constant_values=True)
            self.listed = np.pad(self.listed, (0, missing))
        if self._version != self.tracker.version:
            changed = (changed_at > self._version).nonzero()[0]
            self._stale[changed], self.listed[changed], self._version = True, False, self.tracker.version
        try:
            for row in rows[self._stale[rows]].tolist():
                self.listed[row], self._stale[row] = self._update_node(row, limit), False
                limit.check()
        except OutOfSteps:
            return

    def _update_node(self, row: int, limit: StepLimit) -> bool:
        pools, held = self.tracker.pools(row, limit), self.tracker.held
        known_pools, first, devices = self._nodes.get(row, (None, 0, []))
        if pools is not known_pools:
            self.available[first : first + len(devices)] = False
            self._obsolete += len(devices)
            _, first, devices = self._nodes[row] = pools, self.length, self._devices_to_list(pools)
            self._append(row, devices, limit)
        for entry, device in enumerate(devices, first):
            self.available[entry] = not held.is_taken(device)
            for capacity, free in zip(device.consumable, held.free_capacity(device), strict=True):
                self.free[capacity.name][entry] = max(-1, min(free // UNIT, INT64_MAX))
        limit.charge(3 + 2 * len(devices))
        return bool(devices)

    def _devices_to_list(self, pools: tuple[Pool, ...]) -> list[Device]:
        """None of a node that shares no device, or whose refusals must say what is wrong with a pool."""
        devices = [device for pool in pools if not pool.network_id for device in pool.devices]
        names = {capacity.name for device in devices for capacity in device.consumable}.union(self.free)
        if len(names) > _MAX_CAPACITIES or any(pool.incomplete or pool.invalid for pool in pools):
            return []
        return devices if any(device.allow_multiple_allocations for device in devices) else []

    def _append(self, row: int, devices: list[Device], limit: StepLimit) -> None:
        first, self.length = self.length, self.length + len(devices)
        if self.length > len(self.row):
            more = 0, 2 * self.length - len(self.row)
            self.row, self.available = np.pad(self.row, more), np.pad(self.available, more)
            self.free = {name: np.pad(column, more) for name, column in self.free.items()}
        self.row[first : self.length] = row
        for device in devices:
            limit.charge(5 + device.properties.count // 8)
            capacity = device.properties.capacity, device.consumable
            self.shapes.append((capacity, device.taints, device.unsupported, bool(device.counters)), device)
            self._visible.append(device.properties.only(self._reads), device)
            for each in device.consumable:
                if each.name not in self.free:
                    self.free[each.name] = np.zeros(len(self.row), np.int64)
