"""Which volumes and claims are free: what the watches report, minus what berth has assumed since.

    free ──Reserve──→ assumed ──PreBind's write──→ written ──the watch shows a later version──→ confirmed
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
from scheduler.plugins.volumes.pool import Pool
from scheduler.plugins.volumes.storage_table import Capacities, selected

ObjectKey = tuple[str, str]
"""An object's kind, and its key in the store."""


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


def _key_of(obj: Stored) -> ObjectKey:
    return (VOLUMES if isinstance(obj, PersistentVolume) else CLAIMS).kind, obj.key


class AssumeCache:
    """Shared by all profiles. Only Reserve adds assumptions."""

    def __init__(self, stores: Stores) -> None:
        self.stores = stores
        self.table = node_table(stores.handle)
        self.pools: dict[str, Pool] = {}
        self.capacities: dict[str, Capacities] = {}
        self._assumed: dict[ObjectKey, _Assumption] = {}
        self._assumed_volumes: dict[str, set[str]] = {}
        """By the claim's UID."""
        self._waiting: dict[ObjectKey, set[asyncio.Event]] = {}
        self._migrated = LazyColumns(stores.handle, self._migrated_plugins)
        for volume in stores.volumes:
            self._add_to_pool(volume)
        for capacity in stores.capacities:
            self._on_capacity(Event(STORAGE_CAPACITIES, Action.ADD, None, capacity))
        subscribe(stores.handle, self._on_event, to=[VOLUMES, CLAIMS, NODES, STORAGE_CAPACITIES, CSI_NODES])

    # Reading

    def reaching(self, volume: PersistentVolume, nodes: Nodes) -> Mask:
        """The nodes that can use a bound volume."""
        reached = selected(volume.affinity, nodes)
        if volume.migrated_affinity is None:
            return reached
        migrated = self._migrated.read(volume.in_tree_plugin, nodes) > 0
        return np.where(migrated, selected(volume.migrated_affinity, nodes), reached)

    def selected_node(self, claim: PersistentVolumeClaim) -> str | None:
        assumption = self._assumed.get(_key_of(claim))
        return assumption.node_name if assumption else claim.selected_node

    def prebound(self, claim: PersistentVolumeClaim) -> list[PersistentVolume]:
        """The volumes whose `claimRef` names this claim, and those assumed for it."""
        named = self.stores.volumes_by_claim[claim.namespace, claim.name]
        assumed = map(self.stores.volumes.get, self._assumed_volumes.get(claim.uid, ()))
        return [each for each in named if each.claim_ref and each.claim_ref.names(claim)] + [
            each for each in assumed if each
        ]

    def is_assumed_for_another(self, volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
        assumption = self._assumed.get(_key_of(volume))
        return assumption is not None and assumption.claim.uid != claim.uid

    async def wait_for_change(self, keys: Iterable[ObjectKey]) -> None:
        """Wait until the cache shows a change to one of these."""
        changed, keys = asyncio.Event(), set(keys)
        for key in keys:
            self._waiting.setdefault(key, set()).add(changed)
        try:
            await changed.wait()
        finally:
            for key in keys:
                self._waiting[key].remove(changed)
                if not self._waiting[key]:
                    del self._waiting[key]

    # Assuming. `obj` is the volume that the claim gets, or the claim itself if it is to be provisioned.

    def assume(self, obj: Stored, claim: PersistentVolumeClaim, pod: Pod, node_name: str) -> None:
        if _is_taken(obj):
            return
        assumption = self._assumed.setdefault(_key_of(obj), _Assumption(claim, node_name))
        assumption.pods.add(pod.uid)
        if isinstance(obj, PersistentVolume):
            self._assumed_volumes.setdefault(assumption.claim.uid, set()).add(obj.name)
            self._remove_from_pool(obj)

    def mark_written(self, obj: Stored) -> None:
        """PreBind has updated `obj`. The assumption now lasts until the watch shows the update."""
        key = _key_of(obj)
        if assumption := self._assumed.get(key):
            store = self.stores.volumes if isinstance(obj, PersistentVolume) else self.stores.claims
            latest = store.get(obj.key)
            assumption.written = latest is not None and latest.revision == obj.revision

    def release(self, obj: Stored, pod: Pod) -> bool:
        """Whether this has freed anything. Pods that share a claim share its assumption."""
        key = _key_of(obj)
        assumption = self._assumed.get(key)
        if assumption is None or pod.uid not in assumption.pods:
            return False
        assumption.pods.remove(pod.uid)
        if assumption.pods or assumption.written:
            return False
        self._forget(key)
        if isinstance(obj, PersistentVolume) and (latest := self.stores.volumes.get(obj.name)):
            self._add_to_pool(latest)
        return True

    def _forget(self, key: ObjectKey) -> None:
        claim = self._assumed.pop(key).claim
        if key[0] == VOLUMES.kind:
            self._assumed_volumes[claim.uid].remove(key[1])
            if not self._assumed_volumes[claim.uid]:
                del self._assumed_volumes[claim.uid]

    # Following the watches

    def _on_event(self, event: Event) -> None:
        resource, action, old, new = event
        if resource is VOLUMES or resource is CLAIMS:
            key = _key_of(old or new)
            assumption = self._assumed.get(key)
            if assumption and (new is None or assumption.written or _is_taken(new)):
                self._forget(key)
            if resource is VOLUMES and old:
                self._remove_from_pool(old)
            if resource is VOLUMES and new:
                self._add_to_pool(new)
            self._notify(key)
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

    def _add_to_pool(self, volume: PersistentVolume) -> None:
        if volume.free and _key_of(volume) not in self._assumed:
            if volume.storage_class not in self.pools:
                self.pools[volume.storage_class] = Pool(self.table)
            self.pools[volume.storage_class].put(volume)

    def _remove_from_pool(self, volume: PersistentVolume) -> None:
        if pool := self.pools.get(volume.storage_class):
            pool.discard(volume.key)
            if not pool:
                del self.pools[volume.storage_class]

    def _notify(self, key: ObjectKey) -> None:
        for changed in self._waiting.get(key, ()):
            changed.set()

    def _migrated_plugins(self, info: NodeInfo) -> dict[Hashable, int]:
        csi_node = self.stores.csi_nodes.get(info.name)
        return dict.fromkeys(csi_node.migrated_plugins if csi_node else (), 1)


def _is_taken(obj: Stored) -> bool:
    if isinstance(obj, PersistentVolume):
        return obj.claim_ref is not None
    assert isinstance(obj, PersistentVolumeClaim)
    return obj.selected_node is not None or bool(obj.volume_name)
