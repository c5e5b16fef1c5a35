"""NodeVolumeLimits: a node must have the CSI drivers of its volumes, and no more than those can attach."""

from collections.abc import Iterator

import numpy as np

from scheduler.framework import NODES, PODS, Action, CycleState, Hint, Mask, Nodes, Plugin, Pod, Status
from scheduler.framework.experimental import (
    Reads,
    shared_index,
)
from scheduler.model.storage import CSIDriver, PersistentVolume, PersistentVolumeClaim
from scheduler.model.storage_decoding import (
    CLAIMS,
    CSI_DRIVERS,
    CSI_NODES,
    STORAGE_CLASSES,
    VOLUME_ATTACHMENTS,
    VOLUMES,
)
from scheduler.model.storage_migration import Attachable
from scheduler.plugins.volumes.attached import Attachables, AttachedVolumes
from scheduler.plugins.volumes.claims import ClaimUsers, claim_names, is_own_claim

_TOO_MANY = Status.unschedulable("node(s) exceed max volume count")


class NodeVolumeLimits(Plugin):
    filter_reads = Reads.PODS

    def setup(self) -> None:
        self._attachables = Attachables(self.handle)
        self._required_drivers = shared_index(
            self.handle,
            self.handle.watch(CSI_DRIVERS),
            "required",
            lambda driver: (driver.name,) if driver.must_be_installed else (),
        )

    def hints(self) -> list[Hint]:
        return [
            Hint(NODES, Action.ADD),
            Hint(CSI_NODES),
            Hint(CSI_DRIVERS, Action.UPDATE | Action.DELETE, _is_no_longer_required),
            Hint(PODS, Action.DELETE, lambda pod, gone, _: bool(gone.volumes)),
            Hint(PODS, Action.ADD, self._brings_a_wanted_volume),
            Hint(VOLUME_ATTACHMENTS, Action.DELETE),
            Hint(CLAIMS, Action.ALL, self._claim_leads_elsewhere),
            Hint(VOLUMES, Action.ALL, self._volume_counts_otherwise),
            Hint(STORAGE_CLASSES, Action.ADD | Action.DELETE),
        ]

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        return None if pod.volumes and (self._checked(pod) or self._missing(pod)) else Status.skip()

    def _depends_on(self, pod: Pod, other: Pod) -> bool:
        return bool(other.volumes)

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        if missing := self._missing(pod):
            yield np.ones(len(nodes), np.bool_), missing
        elif wanted := self._checked(pod):
            attached = self.handle.aggregate(AttachedVolumes, lambda: AttachedVolumes(self._attachables))
            refused = np.zeros(len(nodes), np.bool_)  # A node gets one reason, as in kube-scheduler.
            for volume in wanted:
                if volume.driver in self._required_drivers:
                    lacking = attached.without_driver(volume, nodes) & ~refused
                    yield (
                        lacking,
                        Status.unresolvable(f"{volume.driver} CSI driver is not installed on the node"),
                    )
                    refused |= lacking
            yield attached.overfilled(wanted, nodes) & ~refused, _TOO_MANY

    def _checked(self, pod: Pod) -> list[Attachable]:
        """The pod's volumes whose driver has a limit on some node, or must be installed."""
        return [
            each
            for each in self._attachables.of_pod(pod)
            if each.driver in self._attachables.limited_drivers or each.driver in self._required_drivers
        ]

    def _missing(self, pod: Pod) -> Status | None:
        for name in claim_names(pod):
            if self._attachables.claims.get(name, pod.namespace) is None:
                cause = f'persistentvolumeclaim "{name}" not found'
                return Status.unresolvable(f"looking up PVC {pod.namespace}/{name}: {cause}")
        return None

    def _brings_a_wanted_volume(self, pod: Pod, _: None, placed: Pod) -> bool:
        """A volume that is on the node already takes no further slot."""
        if not placed.volumes:
            return False
        brought = {each.handle for each in self._attachables.of_pod(placed)}
        return any(each.handle in brought for each in self._attachables.of_pod(pod))

    def _claim_leads_elsewhere(
        self, pod: Pod, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim | None
    ) -> bool:
        if old and new and (old.volume_name, old.storage_class) == (new.volume_name, new.storage_class):
            return False
        return any(self._counts(pod, claim) for claim in (old, new) if claim)

    def _volume_counts_otherwise(
        self, pod: Pod, old: PersistentVolume | None, new: PersistentVolume | None
    ) -> bool:
        if old and new and old.attachable == new.attachable:
            return False
        attachables = self._attachables
        return any(
            volume.name in attachables.attachments_by_volume
            or any(self._counts(pod, claim) for claim in attachables.claims_by_volume[volume.name])
            for volume in (old, new)
            if volume
        )

    def _counts(self, pod: Pod, claim: PersistentVolumeClaim) -> bool:
        return is_own_claim(pod, None, claim) or bool(self.handle.aggregate(ClaimUsers).rows(claim))


def _is_no_longer_required(pod: Pod, old: CSIDriver, new: CSIDriver | None) -> bool:
    return old.must_be_installed and not (new and new.must_be_installed)
