"""NodeVolumeLimits: a node must have the CSI drivers of its volumes, and no more than those can attach."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from scheduler.framework import NODES, PODS, Action, CycleState, Hint, Mask, Nodes, Plugin, Pod, Status
from scheduler.framework.experimental import (
    IndexedHint,
    Reads,
    by_keys,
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
from scheduler.plugins.volumes.claims import ClaimUsers, claim_keys, claim_names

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
        by_handle = by_keys(self._handles, lambda _, placed: self._handles(placed))
        by_claim = by_keys(claim_keys, self._claims_that_lead_elsewhere)
        by_volume = by_keys(claim_keys, self._claims_of_changed_volume)
        return [
            Hint(NODES, Action.ADD),
            Hint(CSI_NODES),
            IndexedHint(CSI_DRIVERS, Action.UPDATE | Action.DELETE, concerns=_is_no_longer_required),
            IndexedHint(PODS, Action.DELETE, concerns=lambda gone, _: bool(gone.volumes)),
            IndexedHint(PODS, Action.ADD, self._brings_a_wanted_volume, index=by_handle),
            Hint(VOLUME_ATTACHMENTS, Action.DELETE),
            IndexedHint(CLAIMS, Action.ALL, _has_one_of(self._claims_that_lead_elsewhere), index=by_claim),
            IndexedHint(VOLUMES, Action.ALL, _has_one_of(self._claims_of_changed_volume), index=by_volume),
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
        return not set(self._handles(placed)).isdisjoint(self._handles(pod))

    def _handles(self, pod: Pod) -> list[str]:
        return [each.handle for each in self._attachables.of_pod(pod)]

    def _claims_that_lead_elsewhere(
        self, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim | None
    ) -> list[str] | None:
        if old and new and (old.volume_name, old.storage_class) == (new.volume_name, new.storage_class):
            return []
        return self._unless_in_use([claim for claim in (old, new) if claim])

    def _claims_of_changed_volume(
        self, old: PersistentVolume | None, new: PersistentVolume | None
    ) -> list[str] | None:
        volume = old or new
        if volume is None or (old and new and old.attachable == new.attachable):
            return []
        if volume.name in self._attachables.attachments_by_volume:
            return None
        return self._unless_in_use(self._attachables.claims_by_volume[volume.name])

    def _unless_in_use(self, claims: Collection[PersistentVolumeClaim]) -> list[str] | None:
        """Their keys. None if one counts on some node, since its change may then free a slot for any pod."""
        users = self.handle.aggregate(ClaimUsers)
        return None if any(map(users.rows, claims)) else [claim.key for claim in claims]


def _has_one_of(changed: Callable[[Any, Any], list[str] | None]) -> Callable[[Pod, Any, Any], bool]:
    def when(pod: Pod, old: Any, new: Any) -> bool:
        keys = changed(old, new)
        return keys is None or not set(keys).isdisjoint(claim_keys(pod))

    return when


def _is_no_longer_required(old: CSIDriver, new: CSIDriver | None) -> bool:
    return old.must_be_installed and not (new and new.must_be_installed)
