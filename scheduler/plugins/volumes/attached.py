"""The volumes that are attached to each node, by CSI driver."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from scheduler.framework import Handle, Mask, NodeInfo, Nodes, Pod
from scheduler.framework.experimental import (
    Event,
    Ints,
    node_table,
    shared_index,
    subscribe,
)
from scheduler.model.storage import PersistentVolume, PersistentVolumeClaim
from scheduler.model.storage_decoding import CLAIMS, CSI_NODES, STORAGE_CLASSES, VOLUME_ATTACHMENTS, VOLUMES
from scheduler.model.storage_migration import MIGRATIONS_BY_PLUGIN, Attachable, in_tree_attachable
from scheduler.plugins.volumes.claims import ClaimUsers, claim_name
from scheduler.plugins.volumes.columns import LazyColumns


class Attachables:
    """Follows pods and VolumeAttachments to their volumes. Make it in a plugin's `setup`."""

    def __init__(self, handle: Handle) -> None:
        self.handle = handle
        self.claims = handle.watch(CLAIMS)
        self.csi_nodes = handle.watch(CSI_NODES)
        self._volumes = handle.watch(VOLUMES)
        self._classes = handle.watch(STORAGE_CLASSES)
        attachments = handle.watch(VOLUME_ATTACHMENTS)
        self.limited_drivers = shared_index(handle, self.csi_nodes, "limited", lambda node: node.limits)
        self.claims_by_volume = shared_index(
            handle, self.claims, "volume", lambda claim: (claim.volume_name,) if claim.volume_name else ()
        )
        self.attachments_by_volume = shared_index(handle, attachments, "volume", lambda a: (a.volume_name,))
        self._attachments_by_node = shared_index(handle, attachments, "node", lambda a: (a.node_name,))

    def of_pod(self, pod: Pod) -> Iterator[Attachable]:
        """Claims that do not exist are ignored."""
        for volume in pod.volumes:
            name = claim_name(pod, volume)
            if name is None:
                attachable = in_tree_attachable(volume.source, volume.spec, {})
            else:
                claim = self.claims.get(name, pod.namespace)
                attachable = self._of_claim(claim) if claim else None
            if attachable:
                yield attachable

    def of_attachments(self, node_name: str) -> Iterator[Attachable]:
        for attachment in self._attachments_by_node[node_name]:
            volume = self._volumes.get(attachment.volume_name)
            if volume and volume.attachable and not volume.in_tree_plugin:
                yield Attachable(attachment.attacher, volume.attachable.handle)

    def _of_claim(self, claim: PersistentVolumeClaim) -> Attachable | None:
        if volume := self._volumes.get(claim.volume_name):
            return volume.attachable
        storage_class = self._classes.get(claim.storage_class)
        if storage_class is None:
            return None
        handle = f"\0{claim.key}"  # For the volume that is yet to be made; no real handle looks like it.
        migration = MIGRATIONS_BY_PLUGIN.get(storage_class.provisioner)
        return migration.attachable(handle) if migration else Attachable(storage_class.provisioner, handle)


class AttachedVolumes:
    """An aggregate. A node is counted again once its pods, or what their claims lead to, have changed."""

    def __init__(self, attachables: Attachables) -> None:
        self._attachables = attachables
        self._handle = handle = attachables.handle
        self._users = handle.aggregate(ClaimUsers)
        self._columns = LazyColumns(handle, self._describe)
        subscribe(
            handle, self._on_event, to=[CLAIMS, VOLUMES, CSI_NODES, VOLUME_ATTACHMENTS, STORAGE_CLASSES]
        )

    def add(self, pod: Pod, node: NodeInfo) -> None:
        if pod.volumes:
            self._columns.touch((node.row,))

    remove = add

    def overfilled(self, wanted: Iterable[Attachable], nodes: Nodes) -> Mask:
        """The nodes on which these volumes would take some driver past its limit."""
        read = self._columns.read
        lacking: dict[tuple[str, str], Mask] = {}
        for driver, handle, if_migrated in wanted:
            counted = read(("mounted", driver, handle), nodes) == 0
            if if_migrated:
                counted &= read(("migrated", if_migrated), nodes) > 0
            lacking[driver, handle] = counted | lacking.get((driver, handle), False)
        added: dict[str, Ints] = {}
        for (driver, _), counted in lacking.items():
            added[driver] = added.get(driver, 0) + counted.astype(np.int64)
        overfilled = np.zeros(len(nodes), np.bool_)
        for driver, count in added.items():
            overfilled |= (count > read(("room", driver), nodes)) & (read(("limited", driver), nodes) > 0)
        return overfilled

    def without_driver(self, wanted: Attachable, nodes: Nodes) -> Mask:
        """The nodes on which this volume would need a driver that their CSINode does not list."""
        lacking: Mask = self._columns.read(("installed", wanted.driver), nodes) == 0
        if wanted.if_migrated:
            lacking &= self._columns.read(("migrated", wanted.if_migrated), nodes) > 0
        return lacking

    def _describe(self, info: NodeInfo) -> dict[Hashable, int]:
        csi_node = self._attachables.csi_nodes.get(info.name)
        if csi_node is None:
            return {}
        numbers: dict[Hashable, int] = {("installed", driver): 1 for driver in csi_node.drivers}
        numbers |= {("migrated", plugin): 1 for plugin in csi_node.migrated_plugins}
        if not csi_node.limits:
            return numbers
        mounted = {
            (driver, handle)
            for pod in info.pods.values()
            if pod.volumes
            for driver, handle, if_migrated in self._attachables.of_pod(pod)
            if driver in csi_node.limits and (not if_migrated or if_migrated in csi_node.migrated_plugins)
        }
        attached = mounted.union(each[:2] for each in self._attachables.of_attachments(info.name))
        numbers |= {("mounted", *volume): 1 for volume in mounted}
        for driver, limit in csi_node.limits.items():
            numbers["limited", driver] = 1
            numbers["room", driver] = max(0, limit - sum(each == driver for each, _ in attached))
        return numbers

    def _on_event(self, event: Event) -> None:
        resource, columns = event.resource, self._columns
        if resource is CLAIMS:
            columns.touch(self._users.rows(event.old or event.new))
        elif resource is VOLUMES:
            self._touch_users(event.old or event.new)
        elif resource is CSI_NODES:
            columns.touch_node((event.old or event.new).name)
        elif resource is VOLUME_ATTACHMENTS:
            for attachment in filter(None, (event.old, event.new)):
                columns.touch_node(attachment.node_name)
        elif resource is STORAGE_CLASSES:
            columns.touch(range(node_table(self._handle).size))

    def _touch_users(self, volume: PersistentVolume) -> None:
        for claim in self._attachables.claims_by_volume[volume.name]:
            self._columns.touch(self._users.rows(claim))
        for attachment in self._attachables.attachments_by_volume[volume.name]:
            self._columns.touch_node(attachment.node_name)
