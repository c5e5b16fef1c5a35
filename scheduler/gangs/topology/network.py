"""The domains that the nodes are in."""

from collections.abc import Collection

from scheduler.cache.cache import Cache
from scheduler.cache.table import Categories
from scheduler.framework import Handle, Mask, Node, Nodes, Store
from scheduler.gangs.topology.levels import Domain, Keys
from scheduler.gangs.topology.objects import (
    HYPER_NODES,
    KAI_TOPOLOGIES,
    KUEUE_TOPOLOGIES,
    NETWORK_RESOURCES,
    HyperNode,
    TopologyObject,
)
from scheduler.gangs.topology.tiers import Tiers, is_tier


class Network:
    """It knows only of labels until `watch` is called."""

    kai: Store[TopologyObject]
    kueue: list[Store[TopologyObject]]
    _hyper_nodes: Store[HyperNode]

    def __init__(self, cache: Cache) -> None:
        self._table = cache.table
        self._tiers: tuple[int, Tiers] | None = None

    def watch(self, handle: Handle) -> None:
        self.kai, self._hyper_nodes = handle.watch(KAI_TOPOLOGIES), handle.watch(HYPER_NODES)
        self.kueue = [handle.watch(each) for each in KUEUE_TOPOLOGIES]
        handle._shared.optional_reads |= NETWORK_RESOURCES

    @property
    def version(self) -> int:
        """Rises with every change to an object that describes the network."""
        return self.kai.version + self._hyper_nodes.version + sum([each.version for each in self.kueue])

    @property
    def tiers(self) -> Tiers:
        if self._tiers is None or self._tiers[0] != self._hyper_nodes.version:
            self._tiers = self._hyper_nodes.version, Tiers(self._hyper_nodes)
        return self._tiers[1]

    # One node

    def value(self, node: Node, key: str) -> str | None:
        return self.tiers.domain(node, key) if is_tier(key) else node.labels.get(key)

    def path(self, node: Node, keys: Keys) -> tuple[str, ...]:
        """Its values at these levels, down to the first at which it has none."""
        values = []
        for key in keys:
            if (value := self.value(node, key)) is None:
                break
            values.append(value)
        return tuple(values)

    def domain(self, node: Node | None, keys: Keys) -> Domain | None:
        """None for no levels, or if the node is in no domain at one of them."""
        path = self.path(node, keys) if node else ()
        return Domain(keys, path) if keys and len(path) == len(keys) else None

    def place(self, node: Node, keys: Keys) -> Domain:
        """By those of the levels at which the node is in a domain."""
        known = {key: value for key in keys if (value := self.value(node, key)) is not None}
        return Domain(tuple(known), tuple(known.values()))

    # All nodes

    def domains(self, keys: Keys) -> Categories:
        """Its values are those of `Domain`. The id 0 is for nodes that are in none."""

        def extract(node: Node) -> tuple[str, ...] | None:
            path = self.path(node, keys)
            return path if len(path) == len(keys) else None

        revision = self._hyper_nodes.version if any(map(is_tier, keys)) else 0
        return self._table.categories(("domains", keys, revision), extract)

    def are_in(self, nodes: Nodes, keys: Keys, paths: Collection[tuple[str, ...]]) -> Mask:
        domains = self.domains(keys)
        ids = domains.ids[nodes.rows]
        if len(paths) == 1:
            is_in: Mask = ids == domains.id_of.get(next(iter(paths)), -1)
            return is_in
        wanted = domains.held_by(slice(0))
        wanted[[domains.id_of[path] for path in paths if path in domains.id_of]] = True
        return wanted[ids]

    def within(self, nodes: Nodes, domain: Domain | None) -> Nodes:
        return nodes if domain is None else nodes[self.are_in(nodes, domain.keys, (domain.values,))]
