"""Pools, as one node sees them."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from scheduler.framework import Node
from scheduler.model.device_slices import Device, ResourceSlice


class Pool(NamedTuple):
    name: str
    devices: tuple[Device, ...]
    incomplete: bool
    duplicate: str
    """A device name that occurs twice, which makes the pool invalid."""
    network_id: int = 0
    """Zero for a local pool. Nodes that see the same network-attached pool see the same positive number.

    It is negative, and the node's own, if the node has a pool with both local and network-attached slices.
    """


def pools_of(slices: Iterable[ResourceSlice], node: Node) -> tuple[Pool, ...]:
    """The newest generation of each pool, out of the slices that reach a node, in a fixed order."""
    by_pool: dict[tuple[str, str], list[ResourceSlice]] = {}
    for each in sorted(slices, key=lambda each: (each.driver, each.pool, -each.generation, each.name)):
        newest = by_pool.setdefault((each.driver, each.pool), [])
        if not newest or newest[0].generation == each.generation:
            newest.append(each)
    return tuple(_pool(newest, node) for newest in by_pool.values())


def _pool(slices: list[ResourceSlice], node: Node) -> Pool:
    first = slices[0]
    names = Counter(device.id.name for each in slices for device in each.devices)
    return Pool(
        f"{first.driver}/{first.pool}",
        tuple(
            device
            for each in slices
            for device in each.devices
            if not each.per_device_node_selection or device.node_selection.includes(node.name, node.labels)
        ),
        len(slices) != first.slice_count,
        next((name for name, count in names.items() if count > 1), ""),
    )
