"""What the nodes have and use of each resource, as the scores for resources see it."""

from collections.abc import Iterable

import numpy as np

from scheduler.framework import Handle
from scheduler.framework.experimental import Ints, NodeTable, devices_of, node_table


class WithDevices:
    """Reads like the node table. Where devices serve a resource, their numbers stand in for it."""

    def __init__(self, table: NodeTable, counts: dict[str, tuple[Ints, Ints]]) -> None:
        self._table = table
        self._allocatable: dict[str, Ints] = {}
        self._requested: dict[str, Ints] = {}
        self.largest_allocatable = dict(table.largest_allocatable)
        for resource, (devices, allocated) in counts.items():
            offered = table.allocatable(resource)[: table.size]
            self._allocatable[resource] = np.where(offered > 0, offered, devices)
            self._requested[resource] = np.where(
                offered > 0, table.requested(resource)[: table.size], allocated
            )
            self.largest_allocatable[resource] = int(self._allocatable[resource].max())

    def all_offer(self, resource: str) -> bool:
        return resource not in self._allocatable and self._table.all_offer(resource)

    def allocatable(self, resource: str) -> Ints:
        return self._allocatable.get(resource, self._table.allocatable(resource))

    def requested(self, resource: str) -> Ints:
        return self._requested.get(resource, self._table.requested(resource))

    def non_zero_requested(self, resource: str) -> Ints:
        return self._requested.get(resource, self._table.non_zero_requested(resource))


Amounts = NodeTable | WithDevices


def with_devices(handle: Handle, resources: Iterable[tuple[str, int, int]]) -> WithDevices | None:
    """None if devices serve none of the scored resources. Scores by devices must not be cached by row."""
    devices = devices_of(handle)
    if devices is None or not devices.classes:
        return None
    served = [(name, devices.classes[name]) for name, _, _ in resources if name in devices.classes]
    counts = {name: devices.counts.of(class_name) for name, class_name in served}
    return WithDevices(node_table(handle), counts) if counts else None
