"""What allocations have taken: whole devices, shares of devices, and through either, counters."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from scheduler.model.device_capacity import CounterId
from scheduler.model.device_claims import Allocation
from scheduler.model.device_slices import Device, DeviceId
from scheduler.plugins.devices.pools import SharedCounters

K = TypeVar("K")


class HeldDevices:
    """Allocations are counted as they are written, so they stay right when a driver changes its slices."""

    def __init__(self) -> None:
        self._whole: dict[DeviceId, int] = {}
        self._shares: dict[DeviceId, int] = {}
        self._consumed: dict[DeviceId, dict[str, int]] = {}

    def count(self, allocation: Allocation, sign: int) -> None:
        """Add an allocation or, with -1, take it away."""
        for device in allocation.held.difference([share.device for share in allocation.shares]):
            _add(self._whole, device, sign)
        for device, amounts in allocation.shares:
            _add(self._shares, device, sign)
            consumed = self._consumed.setdefault(device, {})
            for name, amount in amounts:
                _add(consumed, name, sign * max(amount, 0))
            if device not in self._shares:
                del self._consumed[device]

    def __contains__(self, device: DeviceId) -> bool:
        """Whether any of it is held."""
        return device in self._whole or device in self._shares

    def is_taken(self, device: Device) -> bool:
        """Whether nobody else may have any of it. That includes one with shares that is no longer shared."""
        return device.id in self._whole or (
            device.id in self._shares and not device.allow_multiple_allocations
        )

    def free_capacity(self, device: Device) -> tuple[int, ...]:
        """What is left of each of its `consumable` capacities."""
        consumed = self._consumed.get(device.id, {})
        return tuple([each.value - consumed.get(each.name, 0) for each in device.consumable])

    def free_counters(self, counter_sets: Iterable[SharedCounters]) -> dict[CounterId, int]:
        """A device consumes its counters once, however many shares it has."""
        free: dict[CounterId, int] = {}
        for values, consumers in counter_sets:
            free.update(values)
            for device in consumers:
                if device.id in self:
                    for counter, amount in device.counters:
                        if counter in values:
                            free[counter] -= amount
        return free

    def is_held_twice(self, device: DeviceId) -> bool:
        """Whether one allocation has all of it, and another has it too."""
        return self._whole.get(device, 0) + (device in self._shares) > 1

    def is_overdrawn(self, device: Device, counter_sets: Mapping[str, SharedCounters]) -> bool:
        """Whether one of its capacities or counters is below zero."""
        free = self.free_counters(counter_sets[name] for name in device.counter_sets & counter_sets.keys())
        return any(each < 0 for each in self.free_capacity(device)) or any(
            free.get(counter, 0) < 0 for counter, _ in device.counters
        )


def _add(totals: dict[K, int], key: K, amount: int) -> None:
    if total := totals.pop(key, 0) + amount:
        totals[key] = total
