"""When to retry a pod that VolumeBinding has rejected."""

from collections.abc import Container, Hashable, Iterator

from scheduler.framework import NODES, PODS, Action, Hint, Node, Pod
from scheduler.framework.experimental import IndexedHint, by_keys, shared_index
from scheduler.model.storage import (
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from scheduler.model.storage_decoding import (
    CSI_DRIVERS,
    CSI_NODES,
    STORAGE_CAPACITIES,
    STORAGE_CLASSES,
    VOLUMES,
)
from scheduler.plugins.node_labels import changed_labels, labels_read_by
from scheduler.plugins.volumes.assume_cache import Stores
from scheduler.plugins.volumes.claims import ClaimUsers, claims_of, own_claim_hint
from scheduler.plugins.volumes.matching import is_compatible


class BindingHints:
    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        handle = stores.handle
        self._by_node_label: list[Container[str]] = [
            shared_index(handle, stores.volumes, "node label", _labels_read_by_volume),
            shared_index(
                handle, stores.classes, "node label", lambda c: labels_read_by(c.allowed_topologies)
            ),
            shared_index(handle, stores.capacities, "node label", lambda c: labels_read_by(c.topology)),
        ]

    def all(self) -> list[Hint]:
        by_volume = by_keys(self._awaited, _offered_by_volume)
        by_class = by_keys(self._classes, lambda _, new: (new.name,))
        by_capacity = by_keys(self._classes, lambda _, new: (new.storage_class,))
        by_freed_class = by_keys(self._classes, lambda gone, _: self._classes_assumed_for(gone))
        added_or_updated = Action.ADD | Action.UPDATE
        return [
            IndexedHint(NODES, Action.ADD | Action.UPDATE_NODE_LABEL, concerns=self._may_reach_other_storage),
            own_claim_hint(added_or_updated),
            IndexedHint(VOLUMES, Action.ALL, self._volume_matters, index=by_volume),
            IndexedHint(STORAGE_CLASSES, added_or_updated, self._is_wanted_class, index=by_class),
            IndexedHint(STORAGE_CAPACITIES, added_or_updated, self._has_space, _has_grown, index=by_capacity),
            IndexedHint(CSI_DRIVERS, Action.UPDATE | Action.DELETE, self._has_unbound, _stopped_reporting),
            IndexedHint(CSI_NODES, Action.ALL, concerns=_migration_changed),
            IndexedHint(PODS, Action.DELETE, self._had_assumed_storage, index=by_freed_class),
        ]

    def _may_reach_other_storage(self, old: Node | None, new: Node) -> bool:
        return old is None or any(
            key in read for key in changed_labels(old, new) for read in self._by_node_label
        )

    def _classes(self, pod: Pod) -> set[str]:
        return {claim.storage_class for claim in self._unbound(pod)}

    def _awaited(self, pod: Pod) -> Iterator[Hashable]:
        for claim in claims_of(pod, self._stores.claims):
            yield "volume", claim.volume_name
            if not claim.bound:
                yield "class", claim.storage_class
                yield "claim", claim.namespace, claim.name

    def _unbound(self, pod: Pod) -> list[PersistentVolumeClaim]:
        return [claim for claim in claims_of(pod, self._stores.claims) if not claim.bound]

    def _volume_matters(self, pod: Pod, old: PersistentVolume | None, new: PersistentVolume | None) -> bool:
        versions = [volume for volume in (old, new) if volume]
        for claim in claims_of(pod, self._stores.claims):
            if claim.volume_name == versions[0].name:
                return True
            if claim.bound or all(volume.storage_class != claim.storage_class for volume in versions):
                continue
            if new and new.free and is_compatible(new, claim):
                return True
            if any(volume.claim_ref and volume.claim_ref.names(claim) for volume in versions):
                return True
            # It may have been assumed for the claim.
            if self._stores.handle.aggregate(ClaimUsers).rows(claim):
                return True
        return False

    def _is_wanted_class(self, pod: Pod, _: StorageClass | None, new: StorageClass) -> bool:
        return new.name in self._classes(pod)

    def _has_space(self, pod: Pod, old: CSIStorageCapacity | None, new: CSIStorageCapacity) -> bool:
        return any(
            claim.storage_class == new.storage_class and _size_before(old, new) < claim.size <= new.size
            for claim in self._unbound(pod)
        )

    def _has_unbound(self, pod: Pod, old: object, new: object) -> bool:
        return bool(self._unbound(pod))

    def _had_assumed_storage(self, pod: Pod, gone: Pod, _: None) -> bool:
        wanted, freed = self._classes(pod), self._classes_assumed_for(gone)
        return bool(wanted if freed is None else wanted.intersection(freed))

    def _classes_assumed_for(self, gone: Pod) -> list[str] | None:
        """None if one of its claims has since been deleted, which may have been of any class."""
        claims = claims_of(gone, self._stores.claims)
        return None if len(claims) < len(gone.volumes) else [claim.storage_class for claim in claims]


def _labels_read_by_volume(volume: PersistentVolume) -> list[str]:
    return labels_read_by(volume.affinity) + labels_read_by(volume.migrated_affinity)


def _offered_by_volume(old: PersistentVolume | None, new: PersistentVolume | None) -> Iterator[Hashable]:
    """Only a volume that names no claim can be free, or have been assumed."""
    for volume in filter(None, (old, new)):
        yield "volume", volume.name
        ref = volume.claim_ref
        yield ("claim", ref.namespace, ref.name) if ref else ("class", volume.storage_class)


def _size_before(old: CSIStorageCapacity | None, new: CSIStorageCapacity) -> int:
    return old.size if old and old.topology == new.topology else -1


def _has_grown(old: CSIStorageCapacity | None, new: CSIStorageCapacity) -> bool:
    return _size_before(old, new) < new.size


def _stopped_reporting(old: CSIDriver, new: CSIDriver | None) -> bool:
    return old.reports_capacity and not (new and new.reports_capacity)


def _migration_changed(old: CSINode | None, new: CSINode | None) -> bool:
    before, after = (csi_node.migrated_plugins if csi_node else frozenset() for csi_node in (old, new))
    return before != after
