"""Which devices each node reaches, which are held, and when either last changed."""

from collections.abc import Iterable, Iterator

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
from scheduler.model.device_slices import (
    DEVICE_TAINT_RULES,
    RESOURCE_SLICES,
    DeviceId,
    NodeSelection,
    ResourceSlice,
)
from scheduler.plugins.devices.pools import Pool, pools_of

_MOVES = Action.ADD | Action.UPDATE_NODE_LABEL


class DeviceTracker:
    """A slice is local if it names its node, and otherwise network-attached."""

    def __init__(self, handle: Handle) -> None:
        slices = handle.watch(RESOURCE_SLICES)
        self._table = node_table(handle)
        self._rules = handle.watch(DEVICE_TAINT_RULES)
        self._by_node = shared_index(handle, slices, "node", lambda each: [each.node_selection.node_name])
        self._by_device = shared_index(handle, slices, "device", lambda each: [d.id for d in each.devices])
        self._pools: dict[int, tuple[Pool, ...]] = {}
        self._network_pools: dict[tuple[str, ...], tuple[Pool, ...]] = {}
        self._changed_at: Ints = np.zeros(0, np.int64)
        self._network_use: dict[str, tuple[int, ResourceSlice]] = {}  # Oldest change first.
        self.version = 0
        self.network_version = 0
        """Rises when network-attached devices come, go or change, but not when they are taken or freed."""
        self.held: dict[DeviceId, int] = {}
        """How many allocations hold each device. More than one is a conflict with another scheduler."""
        subscribe(handle, self._on_event)

    def pools(self, row: int) -> tuple[Pool, ...]:
        """Nodes that reach the same network-attached slices, and no others, get the same object."""
        if row not in self._pools:
            node: Node = self._table.nodes_by_row[row]
            network = [
                each for each in self._by_node[""] if each.node_selection.includes(node.name, node.labels)
            ]
            local = self._by_node[node.name]
            if local or any(each.per_device_node_selection for each in network):
                self._pools[row] = pools_of(map(self._tainted, (*local, *network)), node)
            else:
                names = tuple(each.name for each in network)
                if names not in self._network_pools:
                    self._network_pools[names] = pools_of(map(self._tainted, network), node)
                self._pools[row] = self._network_pools[names]
        return self._pools[row]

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
        devices = tuple(
            replace(each, taints=(*each.taints, *(r.taint for r in self._rules if r.applies_to(each.id))))
            for each in published.devices
        )
        return replace(published, devices=devices)

    def _on_event(self, event: Event) -> None:
        if event.resource is NODES and event.action & _MOVES:
            self._forget([self._table.infos[event.new.name].row])
        elif event.resource is RESOURCE_SLICES:
            for each in filter(None, (event.old, event.new)):
                if not each.node_selection.node_name:
                    self._forget_network()
                    self._network_use.pop(each.name, None)
                self._forget(self.rows(each.node_selection).tolist())
        elif event.resource is DEVICE_TAINT_RULES:
            self._forget_network()
            self._forget(list(range(self._table.size)))

    def _forget_network(self) -> None:
        self.network_version += 1
        self._network_pools.clear()

    def _forget(self, rows: list[int]) -> None:
        self.version += 1
        self.changed_at()[rows] = self.version
        for row in rows:
            self._pools.pop(row, None)
