"""The devices that a search has picked so far, and what they leave for its next pick."""

from collections.abc import Hashable, Iterator
from operator import le, sub
from typing import NamedTuple

from scheduler.model.device_capacity import CounterId
from scheduler.model.device_slices import Device, DeviceId
from scheduler.plugins.devices.held_devices import HeldDevices
from scheduler.plugins.devices.limits import StepLimit
from scheduler.plugins.devices.pools import Pool
from scheduler.plugins.devices.requests import Alternative


class DeviceResult(NamedTuple):
    alternative: Alternative
    device: Device


class Picks:
    def __init__(self, held: HeldDevices, limit: StepLimit) -> None:
        self._held = held
        self._limit = limit
        self.results: list[DeviceResult] = []
        self._claims_of: dict[DeviceId, tuple[int, ...]] = {}
        self._free_capacity: dict[DeviceId, tuple[int, ...]] = {}
        self._free_counters: dict[str, dict[CounterId, int]] = {}
        self._values: dict[Hashable, list[Hashable]] = {}  # For each constraint, those of its picks.

    def is_taken(self, alternative: Alternative, device: Device) -> bool:
        """Admin access may have a device of the pod's earlier claims, but not one of its own."""
        claims = self._claims_of.get(device.id)
        if not claims or device.allow_multiple_allocations:
            return False
        return not alternative.request.admin_access or alternative.claim in claims

    def has_capacity(self, alternative: Alternative, device: Device) -> bool:
        share = alternative.share_of(device)
        return share is not None and (not share or all(map(le, share, self._capacity(device))))

    def has_counters(self, device: Device, pool: Pool) -> bool:
        if not self._consumes_counters(device):
            return True
        self._limit.search(2 + len(device.counters) // 4)
        free = self._counters(pool)
        return all(amount <= free[counter] for counter, amount in device.counters)

    def meets_constraints(self, alternative: Alternative, device: Device) -> bool:
        for key, constraint in alternative.constraints:
            value, others = device.properties.attribute(constraint.attribute), self._values.get(key)
            if value is None or (others and (value in others) == constraint.distinct):
                return False
        return True

    def taking(self, alternative: Alternative, device: Device, pool: Pool) -> Iterator[bool]:
        """Yields once, with the pick in place."""
        self._limit.search(8 + 3 * len(alternative.constraints) + len(device.counters) // 2)
        claims, capacity = self._claims_of.get(device.id, ()), self._capacity(device)
        counters = device.counters if self._consumes_counters(device) else frozenset()
        self.results.append(DeviceResult(alternative, device))
        self._claims_of[device.id] = (*claims, alternative.claim)
        self._free_capacity[device.id] = tuple(map(sub, capacity, alternative.share_of(device) or ()))
        for counter, amount in counters:
            self._counters(pool)[counter] -= amount
        for key, constraint in alternative.constraints:
            self._values.setdefault(key, []).append(device.properties.attribute(constraint.attribute))
        yield True
        self.results.pop()
        self._claims_of[device.id], self._free_capacity[device.id] = claims, capacity
        for counter, amount in counters:
            self._counters(pool)[counter] += amount
        for key, _ in alternative.constraints:
            self._values[key].pop()

    def state_of(self, device: Device) -> Hashable:
        return self._claims_of.get(device.id, ()), self._capacity(device)

    def _consumes_counters(self, device: Device) -> bool:
        """Of a device's shares, only the first does."""
        if not device.counters or not device.allow_multiple_allocations:
            return bool(device.counters)
        return device.id not in self._held and not self._claims_of.get(device.id)

    def _capacity(self, device: Device) -> tuple[int, ...]:
        if not device.consumable:
            return ()
        return self._free_capacity.get(device.id) or self._held.free_capacity(device)

    def _counters(self, pool: Pool) -> dict[CounterId, int]:
        if pool.name not in self._free_counters:
            self._limit.search(pool.steps_to_count)
            self._free_counters[pool.name] = self._held.free_counters(pool.counter_sets)
        return self._free_counters[pool.name]
