"""Which devices each node reaches, which are allocated, and when either last changed."""

import itertools
from collections.abc import Hashable, Iterable, Iterator

import numpy as np
from msgspec.structs import replace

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
    DEVICE_TAINT_RULES,
    RESOURCE_SLICES,
    Device,
    DeviceId,
    DeviceTaintRule,
    NodeSelection,
    ResourceSlice,
)
from scheduler.plugins.devices.limits import StepLimit
from scheduler.plugins.devices.pools import Pool, pools_of

_MAY_CHANGE_POOLS = Action.ADD | Action.UPDATE_NODE_LABEL


class DeviceTracker:
    """A slice is local if it names its node, and otherwise network-attached."""

    def __init__(self, handle: Handle) -> None:
        slices = handle.watch(RESOURCE_SLICES)
        self._table = node_table(handle)
        self._rules = handle.watch(DEVICE_TAINT_RULES)
        self._by_node = shared_index(handle, slices, "node", lambda each: [each.node_selection.node_name])
        self._by_pool = shared_index(handle, slices, "pool", lambda each: [each.pool])
        self._by_device = shared_index(handle, slices, "device", lambda each: [d.id for d in each.devices])
        self._rules_by_selector = shared_index(handle, self._rules, "selector", lambda each: [each.selector])
        self._network_ids = itertools.count(1)
        self._pools: dict[int, tuple[Pool, ...]] = {}
        self._network_pools: dict[Hashable, tuple[Pool, ...]] = {}
        self._changed_at: Ints = np.zeros(0, np.int64)
        self._network_use: dict[str, tuple[int, ResourceSlice]] = {}  # Oldest change first.
        self.version = 0
        self.network_version = 0
        """Rises when network-attached devices come, go or change, but not when they are taken or freed."""
        self.held: dict[DeviceId, int] = {}
        """How many allocations hold each device. More than one is a conflict with another scheduler."""
        subscribe(handle, self._on_event)

    def pools(self, row: int, limit: StepLimit) -> tuple[Pool, ...]:
        if row not in self._pools:
            self._pools[row] = self._find_pools(row, limit)
        return self._pools[row]

    def _find_pools(self, row: int, limit: StepLimit) -> tuple[Pool, ...]:
        node: Node = self._table.nodes_by_row[row]
        local, everywhere = self._by_node[node.name], self._by_node[""]
        limit.charge(2 * len(everywhere))
        network = [each for each in everywhere if each.node_selection.includes(node.name, node.labels)]
        if not network:
            return self._build(local, node, limit)
        if not {(each.driver, each.pool) for each in local}.isdisjoint((n.driver, n.pool) for n in network):
            pools = self._build((*local, *network), node, limit)
            return tuple(pool._replace(network_id=-1 - row) for pool in pools)
        pools = (*self._build(local, node, limit), *self._shared_pools(network, node, limit))
        return tuple(sorted(pools, key=lambda pool: pool.name.partition("/")))

    def _shared_pools(self, network: list[ResourceSlice], node: Node, limit: StepLimit) -> tuple[Pool, ...]:
        """Built once for all nodes that reach the same network-attached devices."""
        reached = bytes(
            device.node_selection.includes(node.name, node.labels)
            for each in network
            if each.per_device_node_selection
            for device in each.devices
        )
        limit.charge(len(reached))
        key = tuple(each.name for each in network), reached
        if key not in self._network_pools:
            if len(self._network_pools) > self._table.size:  # Some are of nodes that have gone or changed.
                self._network_pools.clear()
            pools = self._build(network, node, limit)
            self._network_pools[key] = tuple(p._replace(network_id=next(self._network_ids)) for p in pools)
        return self._network_pools[key]

    def _build(self, slices: Iterable[ResourceSlice], node: Node, limit: StepLimit) -> tuple[Pool, ...]:
        pools = pools_of(map(self._tainted, slices), node)
        limit.charge(sum(10 + len(pool.devices) * (6 if self._rules else 1) for pool in pools))
        return pools

    def changed_at(self) -> Ints:
        """By row, the version at which a node's pools or the use of its local devices last changed."""
        if (size := self._table.size) > len(self._changed_at):
            self._changed_at = np.pad(self._changed_at, (0, 2 * size - len(self._changed_at)))
        return self._changed_at[:size]

    def network_use_since(self, version: int) -> Iterator[ResourceSlice]:
        """The network-attached slices whose devices have been taken or freed since then."""
        for changed_at, each in reversed(self._network_use.values()):
            if changed_at <= version:
                return
            yield self._tainted(each)

    def rows(self, node_selection: NodeSelection) -> Ints:
        if node_selection.node_name:
            return self._table.named((node_selection.node_name,)).indices
        nodes = self._table.all()
        return (
            nodes.indices[nodes.matching(node_selection.selector)]
            if node_selection.selector
            else nodes.indices
        )

    def hold(self, allocation: Allocation) -> None:
        """Count its devices, shares and counters as taken."""
        self.count(allocation.held, 1)

    def release(self, allocation: Allocation) -> None:
        """Undo one `hold` of an equal allocation. Neither wakes a pod, so both may be part of a trial."""
        self.count(allocation.held, -1)

    def has_conflict(self, allocation: Allocation) -> bool:
        """Whether a held allocation and the others together take more than there is."""
        return any(self.held[device] > 1 for device in allocation.held)

    def count(self, devices: Iterable[DeviceId], sign: int) -> None:
        """Hold devices or, with -1, let them go."""
        affected: dict[str, ResourceSlice] = {}
        for device in devices:
            before = self.held.pop(device, 0)
            if before + sign:
                self.held[device] = before + sign
            if not before or not before + sign:
                affected.update((each.name, each) for each in self._by_device[device])
        for name, each in affected.items():
            self.version += 1
            if not each.node_selection.node_name:
                self._network_use.pop(name, None)
                self._network_use[name] = self.version, each
            elif info := self._table.infos.get(each.node_selection.node_name):
                self.changed_at()[info.row] = self.version

    def _tainted(self, published: ResourceSlice) -> ResourceSlice:
        if not self._rules:
            return published
        return replace(published, devices=tuple(map(self._with_rules, published.devices)))

    def _with_rules(self, device: Device) -> Device:
        selectors = itertools.product(*((part, None) for part in device.id))
        taints = [rule.taint for selector in selectors for rule in self._rules_by_selector[selector]]
        return replace(device, taints=tuple(dict.fromkeys((*device.taints, *taints)))) if taints else device

    def _on_event(self, event: Event) -> None:
        if event.resource is NODES and event.action & _MAY_CHANGE_POOLS:
            self._forget([self._table.infos[event.new.name].row])
        elif event.resource is RESOURCE_SLICES:
            for each in filter(None, (event.old, event.new)):
                if not each.node_selection.node_name:
                    self._forget_network()
                    self._network_use.pop(each.name, None)
                self._forget(self.rows(each.node_selection).tolist())
        elif event.resource is DEVICE_TAINT_RULES:
            self._forget_network()
            self._forget(self._rows_tainted_by(filter(None, (event.old, event.new))))

    def _rows_tainted_by(self, rules: Iterable[DeviceTaintRule]) -> list[int]:
        rows: list[int] = []
        for selector in (rule.selector for rule in rules if rule.selector):
            if (pool := selector[1]) is None:
                return list(range(self._table.size))
            for selection in {each.node_selection for each in self._by_pool[pool]}:
                rows += self.rows(selection).tolist()
        return rows

    def _forget_network(self) -> None:
        self.network_version += 1
        self._network_pools.clear()

    def _forget(self, rows: list[int]) -> None:
        self.version += 1
        self.changed_at()[rows] = self.version
        for row in rows:
            self._pools.pop(row, None)
