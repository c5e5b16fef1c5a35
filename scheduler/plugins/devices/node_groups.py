"""Groups of nodes whose devices are alike, so that one search answers for a whole group."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from scheduler.framework.experimental import Ints
from scheduler.model.device_slices import Device
from scheduler.plugins.devices.limits import OutOfSteps, StepLimit
from scheduler.plugins.devices.pools import Pool
from scheduler.plugins.devices.tracker import DeviceTracker

UNGROUPED = 0
_SMALL_BYTES = 1 << 20


class Grouping(NamedTuple):
    """What some claims can tell apart. Claims that differ in every other way still share their groups."""

    reads: tuple[str, ...] | None
    """The names of attributes and capacities, or None for all."""
    enough: int | None
    """More free devices of one type than this make no difference. With None, allocated ones matter too."""


class NodeGroups:
    """Two nodes are in one group if they have the same types of device free, in the same order, with
    the same capacity and counters left.

    They must also reach the very same network-attached pools. So when those are drawn on, a group
    changes as a whole, and only one of its nodes needs to be looked at.
    """

    def __init__(self, grouping: Grouping, tracker: DeviceTracker) -> None:
        self._grouping = grouping
        self._tracker = tracker
        self._version = tracker.version
        self._network_version = tracker.network_version
        self._reset()

    def _reset(self) -> None:
        self.numbering = object()
        """Replaced when the groups are numbered anew, which voids whatever is kept by their numbers."""
        self._groups: dict[Hashable, int] = {}
        self._parts: dict[Hashable, int] = {}  # Numbers for types of device, and for lists of them.
        self._network_slices: dict[str, Hashable] = {}
        self._network_pools: dict[int, int] = {}
        self._by_row: Ints = np.zeros(0, np.int64)
        self._stale = np.zeros(0, np.bool_)  # A stale row keeps its group if only the network has changed.
        self._bytes = self._bytes_needed = self._rows_grouped = 0

    def __len__(self) -> int:
        return len(self._groups) + 1

    @property
    def size(self) -> int:
        """In bytes, roughly."""
        return 1000 + self._bytes + 9 * len(self._by_row)

    def of(self, rows: Ints, limit: StepLimit) -> Ints:
        """Each node's group, or `UNGROUPED` for those that there were no steps for."""
        # Groups that no node is in any more may take as much memory as one pass over all nodes did.
        if self._bytes > max(_SMALL_BYTES, 2 * self._bytes_needed):
            self._reset()
        self._mark_stale(limit)
        stale = rows[self._stale[rows]]
        if not len(stale):
            return self._by_row[rows]
        try:
            self._regroup(stale, limit)
        except OutOfSteps:
            return np.where(self._stale[rows], UNGROUPED, self._by_row[rows])
        return self._by_row[rows]

    def _mark_stale(self, limit: StepLimit) -> None:
        tracker = self._tracker
        changed_at = tracker.changed_at()
        if missing := len(changed_at) - len(self._by_row):
            self._by_row = np.concatenate((self._by_row, np.full(missing, UNGROUPED)))
            self._stale = np.concatenate((self._stale, np.ones(missing, np.bool_)))
        if self._version == tracker.version:
            return
        if self._network_version != tracker.network_version:
            self._network_version = tracker.network_version
            self._network_slices.clear()
            self._network_pools.clear()
        changed = (changed_at > self._version).nonzero()[0]
        self._by_row[changed], self._stale[changed] = UNGROUPED, True
        for each in tracker.network_use_since(self._version):
            types = self._types(each.devices, limit, by_node=each.per_device_node_selection)
            if each.consumed_counter_sets or self._network_slices.get(each.name) != types:
                self._network_slices[each.name] = types
                self._network_pools.clear()
                self._stale[tracker.rows_reached_by(each)] = True
        self._version = tracker.version

    def _regroup(self, rows: Ints, limit: StepLimit) -> None:
        """The limit is checked after a node, so a gang's member always learns of the one before it."""
        before = self._by_row[rows]
        for row in rows[before == UNGROUPED].tolist():
            self._by_row[row], self._stale[row] = self._group(row, limit), False
            limit.check()
        for group in dict.fromkeys(before[before != UNGROUPED].tolist()):
            members = rows[before == group]
            self._by_row[members], self._stale[members] = self._group(int(members[0]), limit), False
            limit.check()

    def _group(self, row: int, limit: StepLimit) -> int:
        pools = self._tracker.pools(row, limit)
        limit.charge(5 + len(pools))
        key = tuple([self._pool(pool, limit) for pool in pools])
        if (group := self._groups.get(key)) is None:
            group = self._groups[key] = len(self)
            self._bytes += 150 + 8 * len(key)
        self._rows_grouped += 1
        if self._rows_grouped <= len(self._by_row):
            self._bytes_needed = self._bytes
        return group

    def _pool(self, pool: Pool, limit: StepLimit) -> int:
        if (number := self._network_pools.get(pool.network_id)) is None:
            types = self._types(pool.devices, limit)
            limit.charge(pool.steps_to_count)
            counters = tuple(self._tracker.held.free_counters(pool.counter_sets).items())
            key = types, counters, pool.incomplete, pool.invalid, pool.network_id
            number = self._number(key, 250 + 8 * len(types) + 100 * len(counters))
            if pool.network_id > 0:
                self._network_pools[pool.network_id] = number
        return number

    def _types(
        self, devices: Iterable[Device], limit: StepLimit, *, by_node: bool = False
    ) -> tuple[int, ...]:
        (reads, enough), held = self._grouping, self._tracker.held
        types, counts, steps = [], dict[int, int](), 1
        for device in devices:
            is_held = held.is_taken(device)
            # A refusal names the unsupported fields of allocated devices too.
            if is_held and enough and not device.unsupported:
                steps += 1
                continue
            visible = device.properties.only(reads)
            use = is_held, device.id in held, held.free_capacity(device)
            published = visible, device.taints, device.unsupported, device.consumable, device.counters
            key = published, use, by_node and device.node_selection
            number = self._number(key, 500 + 200 * visible.count + 50 * len(device.consumable))
            counts[number] = count = counts.get(number, 0) + 1
            if not enough or count <= enough:
                types.append(number)
            steps += 5 + device.properties.count // 8 + len(device.consumable)
        limit.charge(steps)
        return tuple(types)

    def _number(self, part: Hashable, size: int) -> int:
        if (number := self._parts.get(part)) is None:
            number = self._parts[part] = len(self._parts)
            self._bytes += size
        return number
