"""Arrays with an entry for each local device of the nodes that share devices, and what is free of it."""

from collections.abc import Hashable

import numpy as np

from scheduler.framework import Mask
from scheduler.framework.experimental import Ints
from scheduler.model.device_slices import Device
from scheduler.model.quantity import INT64_MAX, NANO
from scheduler.plugins.devices.limits import OutOfSteps, StepLimit
from scheduler.plugins.devices.pools import Pool
from scheduler.plugins.devices.tracker import DeviceTracker

UNIT = NANO // 1000
"""Columns count thousandths, rounded down, since 10Gi in billionths would not fit 64 bits."""

_MAX_COLUMNS = 32
_SMALL = 1024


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
        self.types: list[Device] = []
        """A device of each type. Those of one type differ only in their use, and in what is not read."""
        self.length = 0
        """The number of entries."""
        self.row: Ints = np.zeros(0, np.int64)
        """By entry, the row of its node."""
        self.type: Ints = np.zeros(0, np.int64)
        self.available: Mask = np.zeros(0, np.bool_)
        """By entry, whether no allocation has all of the device."""
        self.free: dict[str, Ints] = {}
        """By the name of a consumable capacity, and by entry. It is zero for a device that lacks it."""
        self.listed: Mask = np.zeros(0, np.bool_)
        """By row, whether the node's local devices are in the table, and are up to date."""
        self._stale: Mask = np.zeros(0, np.bool_)
        self._type_numbers: dict[Hashable, int] = {}
        self._nodes: dict[int, tuple[tuple[Pool, ...], int, list[Device]]] = {}  # With the first entry.
        self._obsolete = self._bytes = 0

    @property
    def size(self) -> int:
        """In bytes, roughly."""
        return 1000 + self._bytes + 200 * len(self._nodes) + (25 + 8 * len(self.free)) * len(self.row)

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
        names = {capacity.name for device in devices for capacity in device.consumable}
        if (
            any(pool.incomplete or pool.invalid for pool in pools)
            or len(names | self.free.keys()) > _MAX_COLUMNS
        ):
            return []
        return devices if any(device.allow_multiple_allocations for device in devices) else []

    def _append(self, row: int, devices: list[Device], limit: StepLimit) -> None:
        first, self.length = self.length, self.length + len(devices)
        if self.length > len(self.row):
            more = 0, 2 * self.length - len(self.row)
            self.row, self.type = np.pad(self.row, more), np.pad(self.type, more)
            self.available = np.pad(self.available, more)
            self.free = {name: np.pad(column, more) for name, column in self.free.items()}
        self.row[first : self.length] = row
        self.type[first : self.length] = [self._type_of(device) for device in devices]
        limit.charge(sum(4 + device.properties.count // 8 for device in devices))

    def _type_of(self, device: Device) -> int:
        visible = device.properties.only(self._reads)
        key = visible, device.consumable, device.taints, device.unsupported, bool(device.counters)
        if (number := self._type_numbers.get(key)) is None:
            number = self._type_numbers[key] = len(self.types)
            self.types.append(device)
            self._bytes += 400 + 200 * visible.count
            for capacity in device.consumable:
                if capacity.name not in self.free:
                    self.free[capacity.name] = np.zeros(len(self.row), np.int64)
        return number
