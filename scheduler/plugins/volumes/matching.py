"""How a pod's waiting claims would be served on each node: by a volume that exists, or by a new one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from scheduler.framework import Mask, Nodes
from scheduler.framework.experimental import Ints
from scheduler.model.storage import PersistentVolume, PersistentVolumeClaim, Stored
from scheduler.plugins.volumes.assume_cache import AssumeCache
from scheduler.plugins.volumes.pool import NO_VOLUME, Pool
from scheduler.plugins.volumes.storage_table import selected


class Choice(NamedTuple):
    claim: PersistentVolumeClaim
    volume: PersistentVolume | None
    """None if one is to be provisioned."""

    @property
    def target(self) -> Stored:
        """The object that is assumed, and then written."""
        return self.volume or self.claim


class Supply(NamedTuple):
    """The storage that one claim would draw on at each node, in bytes. It is -1 where there is none."""

    claim: PersistentVolumeClaim
    volume_size: Ints
    """Of the existing volume that it would get."""
    available: Ints
    """What the provisioner reports as left."""


def is_compatible(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    """These conditions apply even to a volume that is pre-bound to the claim."""
    return (
        volume.size >= claim.size
        and not volume.terminating
        and (volume.storage_class, volume.volume_mode, volume.attributes_class)
        == (claim.storage_class, claim.volume_mode, claim.attributes_class)
    )


@dataclass(slots=True)
class _ClaimOptions:
    """What one claim could get. It has at most one of `node_name`, `prebound` and `pool`."""

    claim: PersistentVolumeClaim
    node_name: str | None = None
    prebound: PersistentVolume | None = None
    pool: tuple[Pool, Ints] | None = None

    def matched(self, nodes: Nodes) -> Mask:
        if self.prebound:
            return selected(self.prebound.affinity, nodes)
        if self.pool:
            matched: Mask = self.pool[1][nodes.rows] != NO_VOLUME
            return matched
        return np.zeros(len(nodes), np.bool_)

    def volume_size(self, nodes: Nodes) -> Ints:
        if self.pool:
            sizes = self.pool[0].sizes(self.pool[1][nodes.rows])
            return np.where(self.matched(nodes), sizes, -1)
        return np.where(self.matched(nodes), self.prebound.size if self.prebound else -1, -1)

    def choice(self, node: Nodes) -> Choice:
        if not self.matched(node)[0]:
            return Choice(self.claim, None)
        return Choice(
            self.claim, self.pool[0][int(self.pool[1][node.rows][0])] if self.pool else self.prebound
        )


class Matching:
    """Worked out once for all nodes. It is invalid once the assume cache changes."""

    def __init__(self, assume_cache: AssumeCache, claims: Iterable[PersistentVolumeClaim]) -> None:
        self._assume_cache = assume_cache
        self._largest: dict[str, Ints] = {}
        # Claims that are being provisioned come first, and then the smallest.
        self._options: list[_ClaimOptions] = []
        open_claims = []
        for claim in claims:
            if (node_name := assume_cache.selected_node(claim)) is not None:
                self._options.append(_ClaimOptions(claim, node_name))
            else:
                open_claims.append(claim)
        unmatched: dict[str, list[_ClaimOptions]] = {}
        for claim in sorted(open_claims, key=attrgetter("size")):
            volumes = [each for each in assume_cache.prebound(claim) if is_compatible(each, claim)]
            self._options.append(
                _ClaimOptions(claim, prebound=min(volumes, key=attrgetter("name"), default=None))
            )
            if not volumes:
                unmatched.setdefault(claim.storage_class, []).append(self._options[-1])
        for storage_class, of_class in unmatched.items():
            if pool := assume_cache.pools.get(storage_class):
                for options, slots in zip(
                    of_class, pool.smallest(each.claim for each in of_class), strict=True
                ):
                    options.pool = pool, slots

    def failures(self, nodes: Nodes) -> tuple[Mask, Mask]:
        """The nodes on which the first claim to fail gets no volume, and those on which it lacks space."""
        lacks_volume, lacks_space = np.zeros((2, len(nodes)), np.bool_)
        for options in self._options:
            if options.node_name is not None:
                lacks_volume |= ~np.isin(
                    nodes.indices, self._assume_cache.table.named((options.node_name,)).indices
                )
        for options in self._options:
            unmatched = ~(lacks_volume | lacks_space | options.matched(nodes))
            allowed = self._provisionable(options, nodes)
            lacks_volume |= unmatched & ~allowed
            if (largest := self._largest_volume(options.claim)) is not None:
                lacks_space |= unmatched & allowed & (largest[nodes.rows] < options.claim.size)
        return lacks_volume, lacks_space

    def choices(self, node: Nodes) -> list[Choice]:
        """For one node that has no failure."""
        return [options.choice(node) for options in self._options]

    def supplies(self, nodes: Nodes) -> Iterator[Supply]:
        """For nodes that have no failure."""
        for options in self._options:
            claim, available = options.claim, np.full(len(nodes), -1)
            capacities = self._assume_cache.capacities.get(claim.storage_class)
            if capacities and self._reports_capacity(claim):
                available = capacities.most_available(claim.size)[nodes.rows]
            yield Supply(claim, options.volume_size(nodes), available)

    def _provisionable(self, options: _ClaimOptions, nodes: Nodes) -> Mask:
        storage_class = self._assume_cache.stores.classes.get(options.claim.storage_class)
        # A volume that berth has assumed for the claim will be its volume, wherever the next pod goes.
        assumed = options.prebound is not None and options.prebound.claim_ref is None
        if assumed or storage_class is None or not storage_class.provisions:
            return np.zeros(len(nodes), np.bool_)
        return nodes.matching(storage_class.allowed_topologies)

    def _largest_volume(self, claim: PersistentVolumeClaim) -> Ints | None:
        """None if the class's driver does not report its capacity."""
        if not self._reports_capacity(claim):
            return None
        assume_cache, name = self._assume_cache, claim.storage_class
        if name not in self._largest:
            capacities = assume_cache.capacities.get(name)
            self._largest[name] = capacities.largest() if capacities else np.full(assume_cache.table.size, -1)
        return self._largest[name]

    def _reports_capacity(self, claim: PersistentVolumeClaim) -> bool:
        stores = self._assume_cache.stores
        storage_class = stores.classes.get(claim.storage_class)
        driver = stores.drivers.get(storage_class.provisioner) if storage_class else None
        return driver is not None and driver.reports_capacity
