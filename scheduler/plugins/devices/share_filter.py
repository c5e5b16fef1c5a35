"""Judging requests by counting devices in the device table, for all nodes at once.

Shares of many sizes leave no two nodes alike, so groups of nodes would save no search. But most requests
need none. An alternative cannot be met if too few devices have room for it. It is sure to be met if enough
would be left whichever devices the pod's earlier requests took. Only nodes in between are searched.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.framework import Mask
from scheduler.framework.experimental import Ints
from scheduler.model.device_slices import Device
from scheduler.model.quantity import INT64_MAX
from scheduler.plugins.devices.device_table import UNIT, DeviceTable
from scheduler.plugins.devices.limits import OutOfSteps, StepLimit
from scheduler.plugins.devices.requests import MAX_DEVICES, Alternative, PodRequests
from scheduler.plugins.devices.tracker import DeviceTracker

_ENTRIES_PER_STEP = 300
_STEPS_OF_A_SEARCH = 100


class _Needs:
    """What one alternative needs of each type of device."""

    def __init__(self, alternative: Alternative) -> None:
        self._alternative = alternative
        self.count = alternative.request.count or 0
        self.points = alternative.points
        self._shares: list[dict[str, int] | None] = []
        self._needs_search: list[bool] = []
        self.usable: Mask = np.zeros(0, np.bool_)
        self.needs_search: Mask = np.zeros(0, np.bool_)
        self.amounts: dict[str, Ints] = {}

    def catch_up(self, types: list[Device], limit: StepLimit) -> None:
        """Raises `OutOfSteps`, and keeps what it has found."""
        if len(self.usable) == len(types):
            return
        for device in types[len(self._shares) :]:
            limit.search(2 + self._alternative.steps_for(device))
            self._add(device, limit)
        limit.charge(20 + len(types) // 2)
        self.usable = np.array([share is not None for share in self._shares], np.bool_)
        self.needs_search = np.array(self._needs_search, np.bool_)
        self.amounts = {
            name: np.array([share.get(name, 0) if share else 0 for share in self._shares], np.int64)
            for name in {name for share in self._shares for name in share or ()}
        }

    def _add(self, device: Device, limit: StepLimit) -> None:
        selected = self._alternative.selects(device, limit)
        share = (
            self._alternative.share_of(device)
            if selected and self._alternative.can_allocate(device)
            else None
        )
        needs_search = bool(selected) and (
            selected is not True
            or bool(device.unsupported or device.counters)
            or any(amount % UNIT or amount // UNIT > INT64_MAX for amount in share or ())
        )
        self._needs_search.append(needs_search)
        if share is None or needs_search:
            self._shares.append(None)
        else:
            self._shares.append({c.name: n // UNIT for c, n in zip(device.consumable, share, strict=True)})

    def devices_with_room(self, table: DeviceTable) -> Ints:
        """By row, how many there are."""
        entries = slice(table.length)
        types = table.type[entries]
        has_room = table.available[entries] & _by_entry(self.usable, types)
        for name, amounts in self.amounts.items():
            has_room &= table.free[name][entries] >= _by_entry(amounts, types)
        return np.bincount(table.row[entries][has_room], minlength=len(table.listed))


class ShareFilter:
    """For one set of requests."""

    def __init__(self, requests: PodRequests) -> None:
        self._requests = requests
        self._types: list[Device] = []
        self._needs: list[list[_Needs]] = []
        self._network_version = -1
        self._network_devices: list[Device] = []  # Those that have not been ruled out.

    @staticmethod
    def can_judge(requests: PodRequests) -> bool:
        most = sum(max(each.request.count or 0 for each in request) for request in requests.by_request)
        return most <= MAX_DEVICES and not any(
            each.constraints or each.request.admin_access or each.request.count is None
            for each in requests.alternatives
        )

    @property
    def size(self) -> int:
        """In bytes, roughly."""
        return (500 + 300 * len(self._types)) * len(self._requests.alternatives) + 8 * len(
            self._network_devices
        )

    def judge(self, table: DeviceTable, rows: Ints, limit: StepLimit) -> tuple[Mask, Mask, Ints]:
        """For each node, whether counting settles it; and if so whether it fits, and its points."""
        steps = (30 + table.length // _ENTRIES_PER_STEP) * len(self._requests.alternatives)
        if steps > _STEPS_OF_A_SEARCH * len(rows) or not self._prepare(table, rows, limit):
            return np.zeros(len(rows), np.bool_), np.zeros(len(rows), np.bool_), np.zeros(len(rows), np.int64)
        limit.charge(steps)
        settled = table.listed[rows]
        for needs in (each for request in self._needs for each in request if each.needs_search.any()):
            entries = needs.needs_search[table.type[: table.length]].nonzero()[0]
            settled &= np.bincount(table.row[entries], minlength=len(table.listed))[rows] == 0
        possible, certain, points = self._count(table, rows)
        return settled & (certain | ~possible), certain, points * certain

    def _prepare(self, table: DeviceTable, rows: Ints, limit: StepLimit) -> bool:
        """Whether the table has every device that matters, and the needs are known for all its types."""
        try:
            if self._reaches_beyond_table(table.tracker, limit):
                return False
            table.update(rows, limit)
            if self._types is not table.types:
                self._types = table.types
                self._needs = [list(map(_Needs, request)) for request in self._requests.by_request]
            for request in self._needs:
                for needs in request:
                    needs.catch_up(table.types, limit)
        except OutOfSteps:
            return False
        return True

    def _reaches_beyond_table(self, tracker: DeviceTracker, limit: StepLimit) -> bool:
        """Whether a network-attached device might be picked."""
        if self._network_version != tracker.network_version:
            self._network_version = tracker.network_version
            self._network_devices = [device for each in tracker.network_slices() for device in each.devices]
        while self._network_devices:
            device = self._network_devices[-1]
            for alternative in self._requests.alternatives:
                limit.search(alternative.steps_for(device))
                if alternative.selects(device, limit):
                    return True
            self._network_devices.pop()
        return False

    def _count(self, table: DeviceTable, rows: Ints) -> tuple[Mask, Mask, Ints]:
        """Where the requests might be met, where it is certain how, and the points for that."""
        possible, certain = np.ones(len(rows), np.bool_), np.ones(len(rows), np.bool_)
        points = np.zeros(len(rows), np.int64)
        for position, request in enumerate(self._needs):
            unmet = np.ones(len(rows), np.bool_)
            for needs in request:
                with_room = needs.devices_with_room(table)[rows]
                first = unmet & (with_room >= needs.count)
                if taken := self._most_taken(needs, position):
                    certain &= ~first | (with_room >= needs.count + taken)
                points += first * needs.points
                unmet &= ~first
            possible &= ~unmet
        return possible, certain & possible, points

    def _most_taken(self, needs: _Needs, position: int) -> int:
        """How many of the devices that it could use the earlier requests might take, whole or in part."""
        return sum(
            max((each.count for each in request if (each.usable & needs.usable).any()), default=0)
            for request in self._needs[:position]
        )


def _by_entry(by_type: NDArray[Any], types: Ints) -> Any:
    """With a single type, as in a cluster of one model, broadcasting saves the look-up."""
    return by_type if len(by_type) == 1 else by_type.take(types)
