"""Which devices each node reaches, which are allocated, and when either last changed."""

import itertools
from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from scheduler.framework import NODES, Action, Handle, Node
from scheduler.framework.experimental import (
    Event,
    Ints,
    node_table,
    shared_index,
    subscribe,
)
from scheduler.model.device_claims import Allocation
from scheduler.model.device_slices import (
    DEVICE_CLASSES,
    RESOURCE_SLICES,
    DeviceId,
    NodeSelection,
    ResourceSlice,
)
from scheduler.model.device_taint_rules import DEVICE_TAINT_RULE_VERSIONS, DeviceTaintRule
from scheduler.plugins.devices.held_devices import HeldDevices
from scheduler.plugins.devices.limits import StepLimit
from scheduler.plugins.devices.pools import Generation, Pool, can_skip_operations, pools_of
from scheduler.plugins.devices.taint_rules import TaintRules

_MAY_CHANGE_POOLS = Action.ADD | Action.UPDATE_NODE_LABEL | Action.UPDATE_OTHER
_NETWORK = -1  # In place of a row, for all nodes that reach a network-attached pool.


class DeviceTracker:
    """A slice is local if it names its node, and otherwise network-attached."""

    def __init__(self, handle: Handle) -> None:
        slices = handle.watch(RESOURCE_SLICES)
        self._table = node_table(handle)
        self._rules = TaintRules(handle)
        self._by_node = shared_index(handle, slices, "node", lambda each: [each.node_selection.node_name])
        self._by_pool = shared_index(handle, slices, "pool", lambda each: [each.pool])
        self._by_device = shared_index(handle, slices, "device", lambda each: [d.id for d in each.devices])
        self._by_counter_set = shared_index(handle, slices, "counter set", _consumed_counter_sets)
        self._by_sharing = shared_index(
            handle, slices, "sharing", lambda each: [d.allow_multiple_allocations for d in each.devices]
        )
        self._network_ids = itertools.count(1)
        self._pools: dict[int, tuple[Pool, ...]] = {}
        self._network_pools: dict[Hashable, tuple[Pool, ...]] = {}
        self._whole_pools: dict[str, Generation] = {}
        # By pool, the rows that have looked beyond their own slices of it.
        self._readers: dict[str, set[int]] = {}
        self._changed_at: Ints = np.zeros(0, np.int64)
        self._network_use: dict[str, tuple[int, ResourceSlice]] = {}  # Oldest change first.
        self.version = 0
        self.network_version = 0
        """Rises when network-attached devices come, go or change, but not when they are taken or freed."""
        self.held = HeldDevices()
        subscribe(
            handle, self._on_event, to=[NODES, RESOURCE_SLICES, DEVICE_CLASSES, *DEVICE_TAINT_RULE_VERSIONS]
        )

    @property
    def has_shared_devices(self) -> bool:
        return True in self._by_sharing

    def network_slices(self) -> Iterable[ResourceSlice]:
        return self._by_node[""]

    def pools(self, row: int, limit: StepLimit) -> tuple[Pool, ...]:
        if row not in self._pools:
            self._pools[row] = self._find_pools(row, limit)
        return self._pools[row]

    def _find_pools(self, row: int, limit: StepLimit) -> tuple[Pool, ...]:
        node: Node = self._table.nodes_by_row[row]
        local, everywhere = self._by_node[node.name], self._by_node[""]
        limit.charge(sum(2 * len(each.node_selections) for each in everywhere))
        network = [each for each in everywhere if each.reaches(node.name, node.labels)]
        if not network:
            return self._build(local, node, row, limit)
        if not {each.pool_name for each in local}.isdisjoint(each.pool_name for each in network):
            pools = self._build((*local, *network), node, row, limit)
            return tuple(pool._replace(network_id=-1 - row) for pool in pools)
        pools = (*self._build(local, node, row, limit), *self._shared_pools(network, node, limit))
        return tuple(sorted(pools, key=lambda pool: pool.order))

    def _shared_pools(self, network: list[ResourceSlice], node: Node, limit: StepLimit) -> tuple[Pool, ...]:
        """Built once for all nodes that reach the same network-attached devices."""
        reached = bytes(
            selection.includes(node.name, node.labels)
            for each in network
            if each.per_device_node_selection
            for selection in each.node_selections
        )
        limit.charge(len(reached))
        key = tuple(each.name for each in network), reached, can_skip_operations(node)
        if key not in self._network_pools:
            if len(self._network_pools) > self._table.size:  # Some are of nodes that have gone or changed.
                self._network_pools.clear()
            pools = self._build(network, node, _NETWORK, limit)
            self._network_pools[key] = tuple(p._replace(network_id=next(self._network_ids)) for p in pools)
        return self._network_pools[key]

    def _build(
        self, slices: Iterable[ResourceSlice], node: Node, reader: int, limit: StepLimit
    ) -> tuple[Pool, ...]:
        def whole_pool(name: str) -> Generation:
            self._readers.setdefault(name, set()).add(reader)
            return self._whole_pool(name)

        pools = pools_of(map(self._rules.applied_to, slices), node, whole_pool)
        limit.charge(sum(10 + len(pool.devices) + pool.steps_to_count for pool in pools))
        return pools

    def _whole_pool(self, name: str) -> Generation:
        if name not in self._whole_pools:
            driver, _, pool = name.partition("/")
            self._whole_pools[name] = Generation([s for s in self._by_pool[pool] if s.driver == driver])
        return self._whole_pools[name]

    def changed_at(self) -> Ints:
        """By row, the version at which a node's pools or the use of its local devices last changed."""
        if (size := self._table.size) > len(self._changed_at):
            self._changed_at = np.pad(self._changed_at, (0, 2 * size - len(self._changed_at)))
        return self._changed_at[:size]

    def network_use_since(self, version: int) -> Iterator[ResourceSlice]:
        """The network-attached slices whose devices or counters have been taken or freed since then."""
        for changed_at, each in reversed(self._network_use.values()):
            if changed_at <= version:
                return
            yield self._rules.applied_to(each)

    def rows(self, node_selection: NodeSelection) -> Ints:
        if node_selection.node_name:
            return self._table.named((node_selection.node_name,)).indices
        nodes = self._table.all()
        return (
            nodes.indices[nodes.matching(node_selection.selector)]
            if node_selection.selector
            else nodes.indices
        )

    def rows_reached_by(self, published: ResourceSlice) -> Ints:
        """A row may occur more than once."""
        return np.concatenate([np.zeros(0, np.int64), *map(self.rows, published.node_selections)])

    def hold(self, allocation: Allocation) -> None:
        """Count its devices, shares and counters as taken."""
        self.held.count(allocation, 1)
        self._note_use(allocation.held)

    def release(self, allocation: Allocation) -> None:
        """Undo one `hold` of an equal allocation. Neither wakes a pod, so both may be part of a trial."""
        self.held.count(allocation, -1)
        self._note_use(allocation.held)

    def has_conflict(self, allocation: Allocation) -> bool:
        """Whether a held allocation and the others together take more than there is."""
        if any(map(self.held.is_held_twice, allocation.held)):
            return True
        for published in self._slices_with(allocation.held).values():
            pool = self._whole_pool(published.pool_name)
            devices = (each for each in published.devices if each.id in allocation.held)
            if published.generation == pool.number and any(
                self.held.is_overdrawn(device, pool.counter_sets) for device in devices
            ):
                return True
        return False

    def _slices_with(self, devices: Iterable[DeviceId]) -> dict[str, ResourceSlice]:
        return {each.name: each for device in sorted(devices) for each in self._by_device[device]}

    def _note_use(self, devices: Iterable[DeviceId]) -> None:
        affected = self._slices_with(devices)
        for counter_set in [key for each in affected.values() for key in _consumed_counter_sets(each)]:
            affected.update((each.name, each) for each in self._by_counter_set[counter_set])
        for name, each in affected.items():
            self.version += 1
            if not each.node_selection.node_name:
                self._network_use.pop(name, None)
                self._network_use[name] = self.version, each
            elif info := self._table.infos.get(each.node_selection.node_name):
                self.changed_at()[info.row] = self.version

    def _on_event(self, event: Event) -> None:
        if event.resource is NODES and event.action & _MAY_CHANGE_POOLS:
            self._forget([self._table.infos[event.new.name].row])
        elif event.resource is RESOURCE_SLICES:
            for each in filter(None, (event.old, event.new)):
                self._forget_slice(each)
                self._forget_pool(each)
        elif event.resource is DEVICE_CLASSES:
            self._forget_tainted_by(self._rules.of_class((event.new or event.old).name))
        elif isinstance(event.new or event.old, DeviceTaintRule):
            self._forget_tainted_by(filter(None, (event.old, event.new)))

    def _forget_slice(self, published: ResourceSlice) -> None:
        if not published.node_selection.node_name:
            self._forget_network()
            self._network_use.pop(published.name, None)
        self._forget(self.rows_reached_by(published).tolist())

    def _forget_pool(self, changed: ResourceSlice) -> None:
        """A slice can make its pool complete, obsolete or invalid for nodes that it does not reach."""
        self._whole_pools.pop(changed.pool_name, None)
        readers = self._readers.pop(changed.pool_name, set())
        self._forget(list(readers - {_NETWORK}))
        for each in self._by_pool[changed.pool] if _NETWORK in readers else ():
            if not each.node_selection.node_name:
                self._forget_slice(each)

    def _forget_tainted_by(self, rules: Iterable[DeviceTaintRule]) -> None:
        for pool in {rule.selector[1] for rule in rules if rule.selector}:
            if pool is None:
                self._forget_network()
                self._forget(list(range(self._table.size)))
            for each in self._by_pool[pool]:
                self._forget_slice(each)

    def _forget_network(self) -> None:
        self.network_version += 1
        self._network_pools.clear()

    def _forget(self, rows: list[int]) -> None:
        self.version += 1
        changed_at = self.changed_at()
        for row in rows:
            changed_at[row] = self.version
            self._pools.pop(row, None)


def _consumed_counter_sets(published: ResourceSlice) -> list[tuple[str, str]]:
    return [(published.pool_name, name) for name in published.consumed_counter_sets]
