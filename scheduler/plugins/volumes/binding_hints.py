"""When to retry a pod that VolumeBinding has rejected."""

from scheduler.framework import NODES, PODS, Action, Hint, Pod
from scheduler.model.storage import (
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from scheduler.model.storage_decoding import (
    CLAIMS,
    CSI_DRIVERS,
    CSI_NODES,
    STORAGE_CAPACITIES,
    STORAGE_CLASSES,
    VOLUMES,
)
from scheduler.plugins.volumes.assume_cache import Stores
from scheduler.plugins.volumes.claims import ClaimUsers, claims_of, is_own_claim
from scheduler.plugins.volumes.matching import is_compatible


class BindingHints:
    def __init__(self, stores: Stores) -> None:
        self._stores = stores

    def all(self) -> list[Hint]:
        return [
            Hint(NODES, Action.ADD | Action.UPDATE_NODE_LABEL),
            Hint(CLAIMS, Action.ADD | Action.UPDATE, is_own_claim),
            Hint(VOLUMES, Action.ALL, self._volume_matters),
            Hint(STORAGE_CLASSES, Action.ADD | Action.UPDATE, self._is_wanted_class),
            Hint(STORAGE_CAPACITIES, Action.ADD | Action.UPDATE, self._has_space),
            Hint(CSI_DRIVERS, Action.UPDATE | Action.DELETE, self._stopped_reporting),
            Hint(CSI_NODES, Action.ALL, _migration_changed),
            Hint(PODS, Action.DELETE, self._had_assumed_storage),
        ]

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
        return any(claim.storage_class == new.name for claim in self._unbound(pod))

    def _has_space(self, pod: Pod, old: CSIStorageCapacity | None, new: CSIStorageCapacity) -> bool:
        before = old.size if old and old.topology == new.topology else -1
        return any(
            claim.storage_class == new.storage_class and before < claim.size <= new.size
            for claim in self._unbound(pod)
        )

    def _stopped_reporting(self, pod: Pod, old: CSIDriver, new: CSIDriver | None) -> bool:
        return old.reports_capacity and not (new and new.reports_capacity) and bool(self._unbound(pod))

    def _had_assumed_storage(self, pod: Pod, gone: Pod, _: None) -> bool:
        if not gone.volumes:
            return False
        wanted = {claim.storage_class for claim in self._unbound(pod)}
        if not wanted:
            return False
        # What was assumed for a claim that has since been deleted may be of any class.
        claims = claims_of(gone, self._stores.claims)
        return len(claims) < len(gone.volumes) or any(claim.storage_class in wanted for claim in claims)


def _migration_changed(pod: Pod, old: CSINode | None, new: CSINode | None) -> bool:
    before, after = (csi_node.migrated_plugins if csi_node else frozenset() for csi_node in (old, new))
    return before != after
