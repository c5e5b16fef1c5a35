"""What storage is free: what the watches report, less what berth has assumed since.

    free ──Reserve──→ assumed ──PreBind's write──→ written ──the watch shows a later version──→ settled
      ↑──last Unreserve──┘

The watch also ends an assumption when it shows the object taken or deleted. Nothing here outlives the
process, and nothing needs to: every write names the version that it was decided on.
"""

import asyncio
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np

from scheduler.framework import NODES, Action, Handle, Mask, NodeInfo, Nodes, Pod
from scheduler.framework.experimental import (
    Event,
    node_table,
    shared_index,
    subscribe,
)
from scheduler.model.storage import PersistentVolume, PersistentVolumeClaim, Stored
from scheduler.model.storage_decoding import (
    CLAIMS,
    CSI_DRIVERS,
    CSI_NODES,
    STORAGE_CAPACITIES,
    STORAGE_CLASSES,
    VOLUMES,
)
from scheduler.plugins.volumes.columns import LazyColumns
from scheduler.plugins.volumes.offers import Capacities, selected
from scheduler.plugins.volumes.pool import Pool

Subject = tuple[str, str]
"""A kind and a key."""


class Stores:
    """What VolumeBinding reads. Make it in the plugin's `setup`."""

    def __init__(self, handle: Handle) -> None:
        self.handle = handle
        self.claims = handle.watch(CLAIMS)
        self.volumes = handle.watch(VOLUMES)
        self.classes = handle.watch(STORAGE_CLASSES)
        self.csi_nodes = handle.watch(CSI_NODES)
        self.drivers = handle.watch(CSI_DRIVERS)
        self.capacities = handle.watch(STORAGE_CAPACITIES)
        self.volumes_by_claim = shared_index(
            handle,
            self.volumes,
            "claim",
            lambda v: [(v.claim_ref.namespace, v.claim_ref.name)] if v.claim_ref else [],
        )


@dataclass(slots=True)
class _Assumption:
    """A volume goes to this claim, or a claim is provisioned for this node."""

    claim: PersistentVolumeClaim
    node_name: str
    pods: set[str] = field(default_factory=set)
    written: bool = False


def _subject(obj: Stored) -> Subject:
    return (VOLUMES if isinstance(obj, PersistentVolume) else CLAIMS).kind, obj.key


class Ledger:
    """One for all profiles. Pods enter it through Reserve alone."""

    def __init__(self, stores: Stores) -> None:
        self.stores = stores
        self.table = node_table(stores.handle)
        self.pools: dict[str, Pool] = {}
        self.capacities: dict[str, Capacities] = {}
        self._assumed: dict[Subject, _Assumption] = {}
        self._assumed_volumes: dict[str, set[str]] = {}
        """By the claim's UID."""
        self._waiting: dict[Subject, set[asyncio.Event]] = {}
        self._migrated = LazyColumns(stores.handle, self._migrated_plugins)
        for volume in stores.volumes:
            self._offer(volume)
        for capacity in stores.capacities:
            self._on_capacity(Event(STORAGE_CAPACITIES, Action.ADD, None, capacity))
        subscribe(stores.handle, self._on_event)

    # Reading

    def reaching(self, volume: PersistentVolume, nodes: Nodes) -> Mask:
        """The nodes that can use a bound volume."""
        reached = selected(volume.affinity, nodes)
        if volume.migrated_affinity is None:
            return reached
        migrated = self._migrated.read(volume.in_tree_plugin, nodes) > 0
        return np.where(migrated, selected(volume.migrated_affinity, nodes), reached)

    def selected_node(self, claim: PersistentVolumeClaim) -> str | None:
        assumption = self._assumed.get(_subject(claim))
        return assumption.node_name if assumption else claim.selected_node

    def set_aside(self, claim: PersistentVolumeClaim) -> list[PersistentVolume]:
        """The volumes that are meant for this claim."""
        named = self.stores.volumes_by_claim[claim.namespace, claim.name]
        assumed = map(self.stores.volumes.get, self._assumed_volumes.get(claim.uid, ()))
        return [each for each in named if each.claim_ref and each.claim_ref.names(claim)] + [
            each for each in assumed if each
        ]

    def is_assumed_for_another(self, volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
        assumption = self._assumed.get(_subject(volume))
        return assumption is not None and assumption.claim.uid != claim.uid

    async def change(self, subjects: Iterable[Subject]) -> None:
        """Wait until the cache shows a change to one of these."""
        changed, subjects = asyncio.Event(), set(subjects)
        for subject in subjects:
            self._waiting.setdefault(subject, set()).add(changed)
        try:
            await changed.wait()
        finally:
            for subject in subjects:
                self._waiting[subject].remove(changed)
                if not self._waiting[subject]:
                    del self._waiting[subject]

    # Assuming. `obj` is the volume that the claim gets, or the claim itself if it is to be provisioned.

    def assume(self, obj: Stored, claim: PersistentVolumeClaim, pod: Pod, node_name: str) -> None:
        if _is_taken(obj):
            return
        assumption = self._assumed.setdefault(_subject(obj), _Assumption(claim, node_name))
        assumption.pods.add(pod.uid)
        if isinstance(obj, PersistentVolume):
            self._assumed_volumes.setdefault(assumption.claim.uid, set()).add(obj.name)
            self._withdraw(obj)

    def wrote_over(self, obj: Stored) -> None:
        """This version has been replaced. The assumption now lasts until the watch shows that."""
        subject = _subject(obj)
        if assumption := self._assumed.get(subject):
            store = self.stores.volumes if isinstance(obj, PersistentVolume) else self.stores.claims
            latest = store.get(obj.key)
            assumption.written = latest is not None and latest.revision == obj.revision

    def release(self, obj: Stored, pod: Pod) -> bool:
        """Whether this has freed anything. Pods that share a claim share its assumption."""
        subject = _subject(obj)
        assumption = self._assumed.get(subject)
        if assumption is None or pod.uid not in assumption.pods:
            return False
        assumption.pods.remove(pod.uid)
        if assumption.pods or assumption.written:
            return False
        self._forget(subject)
        if isinstance(obj, PersistentVolume) and (latest := self.stores.volumes.get(obj.name)):
            self._offer(latest)
        return True

    def _forget(self, subject: Subject) -> None:
        claim = self._assumed.pop(subject).claim
        if subject[0] == VOLUMES.kind:
            self._assumed_volumes[claim.uid].remove(subject[1])
            if not self._assumed_volumes[claim.uid]:
                del self._assumed_volumes[claim.uid]

    # Following the watches

    def _on_event(self, event: Event) -> None:
        resource, action, old, new = event
        if resource is VOLUMES or resource is CLAIMS:
            subject = _subject(old or new)
            assumption = self._assumed.get(subject)
            if assumption and (new is None or assumption.written or _is_taken(new)):
                self._forget(subject)
            if resource is VOLUMES and old:
                self._withdraw(old)
            if resource is VOLUMES and new:
                self._offer(new)
            self._notify(subject)
        elif resource is NODES:
            if action & (Action.ADD | Action.UPDATE_NODE_LABEL):
                self._touch(self.table.infos[new.name].row)
            self._notify((NODES.kind, (old or new).name))
        elif resource is STORAGE_CAPACITIES:
            self._on_capacity(event)
        elif resource is CSI_NODES:
            self._migrated.touch_node((old or new).name)

    def _touch(self, row: int) -> None:
        for pool in self.pools.values():
            pool.touch(row)
        for capacities in self.capacities.values():
            capacities.touch(row)

    def _on_capacity(self, event: Event) -> None:
        old, new = event.old, event.new
        if new:
            if new.storage_class not in self.capacities:
                self.capacities[new.storage_class] = Capacities(self.table)
            self.capacities[new.storage_class].put(new)
        moved = old and (new is None or new.storage_class != old.storage_class)
        if moved and (capacities := self.capacities.get(old.storage_class)):
            capacities.discard(old.key)
            if not capacities:
                del self.capacities[old.storage_class]

    def _offer(self, volume: PersistentVolume) -> None:
        if volume.free and _subject(volume) not in self._assumed:
            if volume.storage_class not in self.pools:
                self.pools[volume.storage_class] = Pool(self.table)
            self.pools[volume.storage_class].put(volume)

    def _withdraw(self, volume: PersistentVolume) -> None:
        if pool := self.pools.get(volume.storage_class):
            pool.discard(volume.key)
            if not pool:
                del self.pools[volume.storage_class]

    def _notify(self, subject: Subject) -> None:
        for changed in self._waiting.get(subject, ()):
            changed.set()

    def _migrated_plugins(self, info: NodeInfo) -> dict[Hashable, int]:
        csi_node = self.stores.csi_nodes.get(info.name)
        return dict.fromkeys(csi_node.migrated_plugins if csi_node else (), 1)


def _is_taken(obj: Stored) -> bool:
    if isinstance(obj, PersistentVolume):
        return obj.claim_ref is not None
    assert isinstance(obj, PersistentVolumeClaim)
    return obj.selected_node is not None or bool(obj.volume_name)
