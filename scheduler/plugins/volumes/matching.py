"""How a pod's waiting claims would be served on each node: by a volume that exists, or by a new one."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from scheduler.framework import Mask, Nodes
from scheduler.framework.experimental import Ints
from scheduler.model.storage import PersistentVolume, PersistentVolumeClaim, Stored
from scheduler.plugins.volumes.ledger import Ledger
from scheduler.plugins.volumes.offers import selected
from scheduler.plugins.volumes.pool import NO_VOLUME, Pool


class Choice(NamedTuple):
    claim: PersistentVolumeClaim
    volume: PersistentVolume | None
    """None if one is to be provisioned."""

    @property
    def target(self) -> Stored:
        """The object that is assumed, and then written."""
        return self.volume or self.claim


def is_compatible(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    """What even a volume that was set aside for the claim must meet."""
    return (
        volume.size >= claim.size
        and not volume.terminating
        and (volume.storage_class, volume.volume_mode, volume.attributes_class)
        == (claim.storage_class, claim.volume_mode, claim.attributes_class)
    )


@dataclass(slots=True)
class _Prospect:
    """What there is for one claim. It has at most one of `node_name`, `set_aside` and `pool`."""

    claim: PersistentVolumeClaim
    node_name: str | None = None
    set_aside: PersistentVolume | None = None
    pool: tuple[Pool, Ints] | None = None

    def matched(self, nodes: Nodes) -> Mask:
        if self.set_aside:
            return selected(self.set_aside.affinity, nodes)
        if self.pool:
            matched: Mask = self.pool[1][nodes.rows] != NO_VOLUME
            return matched
        return np.zeros(len(nodes), np.bool_)

    def choice(self, node: Nodes) -> Choice:
        if not self.matched(node)[0]:
            return Choice(self.claim, None)
        return Choice(
            self.claim, self.pool[0][int(self.pool[1][node.rows][0])] if self.pool else self.set_aside
        )


class Matching:
    """Worked out once for all nodes. It is void once the ledger changes."""

    def __init__(self, ledger: Ledger, claims: Iterable[PersistentVolumeClaim]) -> None:
        self._ledger = ledger
        self._largest: dict[str, Ints] = {}
        # Claims that are being provisioned come first, and then the smallest.
        self._prospects: list[_Prospect] = []
        open_claims = []
        for claim in claims:
            if (node_name := ledger.selected_node(claim)) is not None:
                self._prospects.append(_Prospect(claim, node_name))
            else:
                open_claims.append(claim)
        for claim in sorted(open_claims, key=attrgetter("size")):
            self._prospects.append(self._prospect(claim))

    def _prospect(self, claim: PersistentVolumeClaim) -> _Prospect:
        if volumes := [each for each in self._ledger.set_aside(claim) if is_compatible(each, claim)]:
            return _Prospect(claim, set_aside=min(volumes, key=attrgetter("name")))
        if pool := self._ledger.pools.get(claim.storage_class):
            taken = [each.pool[1] for each in self._prospects if each.pool and each.pool[0] is pool]
            return _Prospect(claim, pool=(pool, pool.smallest(claim, taken)))
        return _Prospect(claim)

    def failures(self, nodes: Nodes) -> tuple[Mask, Mask]:
        """The nodes on which the first claim to fail gets no volume, and those on which it lacks space."""
        unserved, cramped = np.zeros((2, len(nodes)), np.bool_)
        for prospect in self._prospects:
            if prospect.node_name is not None:
                unserved |= ~np.isin(nodes.indices, self._ledger.table.named((prospect.node_name,)).indices)
        for prospect in self._prospects:
            wanting = ~(unserved | cramped | prospect.matched(nodes))
            allowed = self._provisionable(prospect, nodes)
            unserved |= wanting & ~allowed
            if (largest := self._largest_volume(prospect.claim)) is not None:
                cramped |= wanting & allowed & (largest[nodes.rows] < prospect.claim.size)
        return unserved, cramped

    def choices(self, node: Nodes) -> list[Choice]:
        """For one node that has no failure."""
        return [prospect.choice(node) for prospect in self._prospects]

    def _provisionable(self, prospect: _Prospect, nodes: Nodes) -> Mask:
        storage_class = self._ledger.stores.classes.get(prospect.claim.storage_class)
        # A volume that berth has assumed for the claim will be its volume, wherever the next pod goes.
        assumed = prospect.set_aside is not None and prospect.set_aside.claim_ref is None
        if assumed or storage_class is None or not storage_class.provisions:
            return np.zeros(len(nodes), np.bool_)
        return nodes.matching(storage_class.allowed_topologies)

    def _largest_volume(self, claim: PersistentVolumeClaim) -> Ints | None:
        """None if the class's driver does not report its capacity."""
        ledger, name = self._ledger, claim.storage_class
        storage_class = ledger.stores.classes.get(name)
        driver = ledger.stores.drivers.get(storage_class.provisioner) if storage_class else None
        if driver is None or not driver.reports_capacity:
            return None
        if name not in self._largest:
            capacities = ledger.capacities.get(name)
            self._largest[name] = capacities.largest() if capacities else np.full(ledger.table.size, -1)
        return self._largest[name]
