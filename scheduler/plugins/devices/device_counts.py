"""How many devices of a class each node has, for the scores of extended resources."""

import math
from collections.abc import Hashable, Iterable

import numpy as np

from scheduler.framework import Handle
from scheduler.framework.experimental import Bounded, Ints, current_budget, node_table
from scheduler.model.device_slices import DEVICE_CLASSES
from scheduler.plugins.devices.limits import StepLimit
from scheduler.plugins.devices.pools import Pool
from scheduler.plugins.devices.selectors import Selector, SelectorCache
from scheduler.plugins.devices.tracker import DeviceTracker

_CLASSES_KEPT = 32


class _Columns:
    """Nodes that reach the same network-attached pools share one count of those."""

    def __init__(self, selectors: list[Selector]) -> None:
        self.selectors = selectors
        self.version = -1
        self.local: Ints = np.zeros((0, 2), np.int64)
        self.network_of_row: Ints = np.zeros(0, np.int64)
        self.networks: dict[tuple[int, ...], tuple[int, list[Pool]]] = {(): (0, [])}


class DeviceCounts:
    def __init__(self, handle: Handle, tracker: DeviceTracker) -> None:
        self._handle = handle
        self._tracker = tracker
        self._table = node_table(handle)
        self._classes = handle.watch(DEVICE_CLASSES)
        self._selectors = SelectorCache()
        self._columns: Bounded[Hashable, _Columns] = Bounded(_CLASSES_KEPT)

    def of(self, class_name: str) -> tuple[Ints, Ints]:
        device_class = self._classes.get(class_name)
        assert device_class is not None
        key = device_class.selectors, self._tracker.network_version
        columns = self._columns.get(key) or self._columns.put(
            key, _Columns([Selector.of(each) for each in device_class.selectors])
        )
        limit = StepLimit(current_budget(self._handle), math.inf)
        self._refresh(columns, limit)
        network = np.array([self._count(columns, pools, limit) for _, pools in columns.networks.values()])
        size = self._table.size
        total = columns.local[:size] + network[columns.network_of_row[:size]]
        return total[:, 0], total[:, 1]

    def _refresh(self, columns: _Columns, limit: StepLimit) -> None:
        changed_at = self._tracker.changed_at()
        if missing := len(changed_at) - len(columns.local):
            columns.local = np.pad(columns.local, ((0, missing), (0, 0)))
            columns.network_of_row = np.pad(columns.network_of_row, (0, missing))
        for row in ((changed_at > columns.version) & self._table.present).nonzero()[0].tolist():
            pools = self._tracker.pools(row, limit)
            network = [pool for pool in pools if pool.network_id]
            ids = tuple(pool.network_id for pool in network)
            columns.network_of_row[row], _ = columns.networks.setdefault(
                ids, (len(columns.networks), network)
            )
            columns.local[row] = self._count(columns, (pool for pool in pools if not pool.network_id), limit)
        columns.version = self._tracker.version

    def _count(self, columns: _Columns, pools: Iterable[Pool], limit: StepLimit) -> tuple[int, int]:
        devices = [device for pool in pools for device in pool.devices]
        limit.charge(len(devices) * (1 + 3 * len(columns.selectors)))
        matching = [
            device.id
            for device in devices
            if all(self._selectors.result(s, device.properties, limit) is True for s in columns.selectors)
        ]
        return len(matching), sum(device in self._tracker.held for device in matching)
