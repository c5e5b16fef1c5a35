"""VolumeZone: a bound volume's zone and region labels."""

from collections.abc import Iterator

import numpy as np

from scheduler.framework import NODES, Action, CycleState, Hint, Mask, Node, Nodes, Plugin, Pod, Status
from scheduler.framework.experimental import IndexedHint, Reads, by_keys
from scheduler.model.selectors import changed_keys
from scheduler.model.storage import PersistentVolume, PersistentVolumeClaim
from scheduler.model.storage_decoding import CLAIMS, STORAGE_CLASSES, VOLUMES
from scheduler.model.storage_migration import BETA_REGION, BETA_ZONE, REGION, ZONE, ZONE_SEPARATOR
from scheduler.plugins.volumes.claims import claims_of, named_claims, not_found, own_claim_hint

_ZONE_CONFLICT = Status.unresolvable("node(s) had no available volume zone")
# Each label, and the one that stands in for it on a node that lacks it.
_LABELS = {BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION}

_Zones = frozenset[tuple[str, tuple[str, ...]]]


class VolumeZone(Plugin):
    filter_reads = Reads.NODE

    def setup(self) -> None:
        self._claims = self.handle.watch(CLAIMS)
        self._volumes = self.handle.watch(VOLUMES)
        self._classes = self.handle.watch(STORAGE_CLASSES)

    def hints(self) -> list[Hint]:
        by_volume = by_keys(
            lambda pod: [claim.volume_name for claim in claims_of(pod, self._claims)],
            lambda _, new: (new.name,),
        )
        return [
            IndexedHint(NODES, Action.ADD | Action.UPDATE_NODE_LABEL, concerns=_is_new_or_moved),
            own_claim_hint(Action.ADD | Action.UPDATE),
            IndexedHint(VOLUMES, Action.ADD | Action.UPDATE, self._own_volume_moved, index=by_volume),
            Hint(STORAGE_CLASSES, Action.ADD, lambda pod, old, new: new.waits_for_consumer),
        ]

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        zones = self._zones(pod) if pod.volumes else None
        if isinstance(zones, Status):
            return zones
        return None if zones else Status.skip()

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        zones = self._zones(pod)
        if isinstance(zones, Status):
            yield np.ones(len(nodes), np.bool_), zones
        else:
            yield (
                nodes.cached(("outside volume zones", zones), lambda some: _outside(zones, some)),
                _ZONE_CONFLICT,
            )

    def _zones(self, pod: Pod) -> _Zones | Status:
        zones = []
        for name in named_claims(pod):
            claim = self._claims.get(name, pod.namespace)
            if claim is None:
                return not_found("persistentvolumeclaim", name)
            if not claim.volume_name:
                if refusal := self._unless_waiting(claim):
                    return refusal
                continue
            volume = self._volumes.get(claim.volume_name)
            if volume is None:
                return not_found("persistentvolume", claim.volume_name)
            for label in _LABELS.keys() & volume.labels.keys():
                values = tuple(volume.labels[label].split(ZONE_SEPARATOR))
                if all(values):  # A malformed label says nothing.
                    zones.append((label, values))
        return frozenset(zones)

    def _unless_waiting(self, claim: PersistentVolumeClaim) -> Status | None:
        if not claim.storage_class:
            return Status.unresolvable("PersistentVolumeClaim had no pv name and storageClass name")
        storage_class = self._classes.get(claim.storage_class)
        if storage_class is None:
            return not_found("storageclass.storage.k8s.io", claim.storage_class)
        return (
            None if storage_class.waits_for_consumer else Status.unresolvable("PersistentVolume had no name")
        )

    def _own_volume_moved(self, pod: Pod, old: PersistentVolume | None, new: PersistentVolume) -> bool:
        if old and old.labels == new.labels:
            return False
        return any(claim.volume_name == new.name for claim in claims_of(pod, self._claims))


def _is_new_or_moved(old: Node | None, new: Node) -> bool:
    return old is None or changed_keys(old.labels, new.labels, _LABELS)


def _outside(zones: _Zones, nodes: Nodes) -> Mask:
    """A node with none of the labels is taken to be in a cluster of one zone, and passes."""
    labelled = {label: nodes.label_is(label) for label in _LABELS}
    outside = np.zeros(len(nodes), np.bool_)
    for label, values in zones:
        outside |= ~np.where(
            labelled[label], nodes.label_is(label, *values), nodes.label_is(_LABELS[label], *values)
        )
    outside &= np.any(list(labelled.values()), axis=0)
    return outside
