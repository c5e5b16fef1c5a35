"""Pools, as one node sees them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.framework import Node
from scheduler.model.declared_features import OPTIONAL_NODE_OPERATIONS
from scheduler.model.device_capacity import CounterId
from scheduler.model.device_slices import Device, ResourceSlice

UNDECLARED = f"devices with skipNodeOperations need a node that declares {OPTIONAL_NODE_OPERATIONS}"
"""Among a device's `unsupported`, as such a node sees it."""


class SharedCounters(NamedTuple):
    """A counter set, and every device of its pool that consumes from it, whichever nodes reach that."""

    values: dict[CounterId, int]
    consumers: list[Device]


class Pool(NamedTuple):
    """One that is incomplete or invalid has no devices."""

    name: str
    devices: tuple[Device, ...] = ()
    counter_sets: tuple[SharedCounters, ...] = ()
    """Those that its devices consume from."""
    incomplete: bool = False
    invalid: str = ""
    """Why it is."""
    has_binding_conditions: bool = False
    network_id: int = 0
    """Zero for a local pool. Nodes that see the same network-attached pool see the same positive number.

    It is negative, and the node's own, if the node has a pool with both local and network-attached slices.
    """

    @property
    def order(self) -> tuple[bool, tuple[str, ...]]:
        """Pools are tried by name, but those whose devices make a pod wait come last."""
        return self.has_binding_conditions, self.name.partition("/")

    @property
    def steps_to_count(self) -> int:
        """What it takes to work out its free counters."""
        return sum(2 + len(each.consumers) // 2 for each in self.counter_sets)


class Generation:
    """The newest of some slices of one pool."""

    def __init__(self, slices: Sequence[ResourceSlice]) -> None:
        self.number = max(each.generation for each in slices)
        self.slices = sorted(
            (each for each in slices if each.generation == self.number), key=lambda s: s.name
        )

    @property
    def is_complete(self) -> bool:
        return len(self.slices) == self.slices[0].slice_count

    @cached_property
    def counter_sets(self) -> dict[str, SharedCounters]:
        sets = {
            each.name: SharedCounters({(each.name, name): value for name, value in each.counters}, [])
            for published in self.slices
            for each in published.counter_sets
        }
        for device in (device for each in self.slices for device in each.devices):
            for name in device.counter_sets & sets.keys():
                sets[name].consumers.append(device)
        return sets

    @cached_property
    def counter_problem(self) -> str:
        """What makes the pool invalid, if its counters do."""
        if name := _repeated(each.name for published in self.slices for each in published.counter_sets):
            return f"duplicate counter set name {name}"
        for consumption in dict.fromkeys(device.counters for each in self.slices for device in each.devices):
            for (set_name, name), _ in sorted(consumption):
                if set_name not in self.counter_sets:
                    return f"counter set {set_name} not found"
                if (set_name, name) not in self.counter_sets[set_name].values:
                    return f"counter {name} not found in counter set {set_name}"
        return ""


def pools_of(
    slices: Iterable[ResourceSlice], node: Node, whole_pool: Callable[[str], Generation]
) -> tuple[Pool, ...]:
    """The pools of the slices that reach a node, in the order in which they are tried.

    `whole_pool` gives a pool by its name, with the slices that do not reach the node.
    """
    by_pool: dict[str, list[ResourceSlice]] = {}
    for each in slices:
        by_pool.setdefault(each.pool_name, []).append(each)
    pools = []
    for name, own in by_pool.items():
        reached = Generation(own)
        whole = reached if reached.is_complete else whole_pool(name)
        if whole.number == reached.number:  # Or else the pool has moved to other nodes.
            pools.append(_pool(name, reached.slices, whole, node))
    return tuple(sorted(pools, key=lambda pool: pool.order))


def _pool(name: str, reached: list[ResourceSlice], whole: Generation, node: Node) -> Pool:
    if not whole.is_complete:
        return Pool(name, incomplete=True)
    if repeated := _repeated(device.id.name for each in reached for device in each.devices):
        return Pool(name, invalid=f"duplicate device name {repeated}")
    if whole.counter_problem:
        return Pool(name, invalid=whole.counter_problem)
    devices = tuple(
        replace(device, unsupported=(*device.unsupported, UNDECLARED))
        if device.skip_node_operations and not can_skip_operations(node)
        else device
        for each in reached
        for device in each.devices
        if not each.per_device_node_selection or device.node_selection.includes(node.name, node.labels)
    )
    set_names = {set_name for device in devices if device.counters for set_name in device.counter_sets}
    return Pool(
        name,
        devices,
        tuple(whole.counter_sets[set_name] for set_name in sorted(set_names)),
        has_binding_conditions=any(device.binding_conditions for each in reached for device in each.devices),
    )


def can_skip_operations(node: Node) -> bool:
    return OPTIONAL_NODE_OPERATIONS in node.declared_features


def _repeated(names: Iterable[str]) -> str:
    return next((name for name, count in Counter(names).items() if count > 1), "")
