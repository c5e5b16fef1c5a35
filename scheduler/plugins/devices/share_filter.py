"""Judging requests by counting devices in the device table, for all nodes at once.

Shares of many sizes leave no two nodes alike, so groups of nodes would save no search. But most requests
need none. An alternative cannot be met if too few devices have room for it. It is sure to be met if enough
would be left whichever devices the pod's earlier requests took. Only nodes in between are searched.
"""

from typing import NamedTuple

import numpy as np

from scheduler.framework import Mask
from scheduler.framework.experimental import Ints
from scheduler.model.device_slices import Device
from scheduler.model.quantity import INT64_MAX
from scheduler.plugins.devices.device_table import UNIT, Column, DeviceTable
from scheduler.plugins.devices.limits import OutOfSteps, StepLimit
from scheduler.plugins.devices.requests import MAX_DEVICES, Alternative, PodRequests
from scheduler.plugins.devices.tracker import DeviceTracker

_ENTRIES_PER_STEP = 300
_STEPS_OF_A_SEARCH = 100


class _Offer(NamedTuple):
    """What the table has for one alternative, by entry."""

    alternative: Alternative
    has_room: Mask
    needs_search: Mask | None


class _Needs:
    """What one alternative needs of each shape of device."""

    def __init__(self, alternative: Alternative) -> None:
        self._alternative = alternative
        self._shares: list[dict[str, int] | None] = []
        self._is_countable: list[bool] = []
        self._usable: Mask = np.zeros(0, np.bool_)
        self._amounts: dict[str, Ints] = {}

    def offer(self, table: DeviceTable, limit: StepLimit) -> _Offer:
        """Raises `OutOfSteps`, and keeps what it has found."""
        shapes = table.shapes
        if len(self._usable) < len(shapes.samples):
            self._catch_up(shapes, limit)
        selected, failed = table.selection(self._alternative, limit)
        has_room = table.available[: table.length] & selected & shapes.by_entry(self._usable)
        for name, amounts in self._amounts.items():
            has_room &= table.free[name][: table.length] >= shapes.by_entry(amounts)
        if all(self._is_countable) and not failed.any():
            return _Offer(self._alternative, has_room, None)
        needs_search = failed | (selected & ~shapes.by_entry(np.array(self._is_countable)))
        return _Offer(self._alternative, has_room, np.broadcast_to(needs_search, table.length))

    def _catch_up(self, shapes: Column, limit: StepLimit) -> None:
        for device in shapes.samples[len(self._shares) :]:
            limit.search(2 + self._alternative.steps_for(device))
            self._add(device)
        limit.charge(20 + len(self._shares) // 2)
        self._usable = np.array([share is not None for share in self._shares], np.bool_)
        self._amounts = {
            name: np.array([share.get(name, 0) if share else 0 for share in self._shares], np.int64)
            for name in {name for share in self._shares for name in share or ()}
        }

    def _add(self, device: Device) -> None:
        share = self._alternative.share_of(device) if self._alternative.can_allocate(device) else None
        fits_columns = not any(amount % UNIT or amount // UNIT > INT64_MAX for amount in share or ())
        self._is_countable.append(fits_columns and not device.unsupported and not device.counters)
        if share is None or not fits_columns:
            self._shares.append(None)
        else:
            self._shares.append({c.name: n // UNIT for c, n in zip(device.consumable, share, strict=True)})


class ShareFilter:
    """For one set of requests."""

    def __init__(self, requests: PodRequests) -> None:
        self._requests = requests
        self._numbering: object = None
        self._needs: list[list[_Needs]] = []
        self._shapes = 0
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
        return (500 + 300 * self._shapes) * len(self._requests.alternatives) + 8 * len(self._network_devices)

    def judge(self, table: DeviceTable, rows: Ints, limit: StepLimit) -> tuple[Mask, Mask, Ints] | None:
        """For each node, whether counting settles it; and if so whether it fits, and its points.

        None if counting settles nothing, or would take longer than searching.
        """
        steps = (30 + table.length // _ENTRIES_PER_STEP) * len(self._requests.alternatives)
        try:
            if steps > _STEPS_OF_A_SEARCH * len(rows) or self._reaches_beyond_table(table.tracker, limit):
                return None
            offers = self._offers(table, rows, limit)
        except OutOfSteps:
            return None
        limit.charge(steps)
        settled = table.listed[rows]
        for offer in (each for request in offers for each in request):
            if offer.needs_search is not None:
                settled &= table.count_by_row(offer.needs_search)[rows] == 0
        possible, certain, points = _count(offers, table, rows)
        return settled & (certain | ~possible), certain, points

    def _offers(self, table: DeviceTable, rows: Ints, limit: StepLimit) -> list[list[_Offer]]:
        table.update(rows, limit)
        if self._numbering is not table.numbering:
            self._numbering = table.numbering
            self._needs = [list(map(_Needs, request)) for request in self._requests.by_request]
        self._shapes = len(table.shapes.samples)
        return [[needs.offer(table, limit) for needs in request] for request in self._needs]

    def _reaches_beyond_table(self, tracker: DeviceTracker, limit: StepLimit) -> bool:
        """Whether a network-attached device might be picked."""
        if self._network_version != tracker.network_version:
            self._network_version = tracker.network_version
            self._network_devices = [device for each in tracker.network_slices() for device in each.devices]
            limit.charge(len(self._network_devices) // 10)
        while self._network_devices:
            device = self._network_devices[-1]
            for alternative in self._requests.alternatives:
                limit.search(alternative.steps_for(device))
                if alternative.selects(device, limit):
                    return True
            self._network_devices.pop()
        return False


def _count(offers: list[list[_Offer]], table: DeviceTable, rows: Ints) -> tuple[Mask, Mask, Ints]:
    """Where the requests might be met, where it is certain how, and the points for that."""
    possible, certain = np.ones(len(rows), np.bool_), np.ones(len(rows), np.bool_)
    points = np.zeros(len(rows), np.int64)
    for position, request in enumerate(offers):
        unmet = possible
        for offer in request:
            count, with_room = offer.alternative.request.count or 0, table.count_by_row(offer.has_room)[rows]
            first = unmet & (with_room >= count)
            if taken := _most_taken(offer, offers[:position]):
                certain &= ~first | (with_room >= count + taken)
            if offer.alternative.points:
                points += first * offer.alternative.points
            unmet = unmet ^ first
        possible = possible ^ unmet
    return possible, certain & possible, points


def _most_taken(offer: _Offer, earlier: list[list[_Offer]]) -> int:
    """How many of the devices with room for it the earlier requests might take, whole or in part."""
    return sum(
        max(
            bool((each.has_room & offer.has_room).any()) * (each.alternative.request.count or 0)
            for each in request
        )
        for request in earlier
    )
