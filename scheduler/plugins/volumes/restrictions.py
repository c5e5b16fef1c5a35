"""VolumeRestrictions: inline disks that pods on one node cannot share, and ReadWriteOncePod claims."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from scheduler.framework import (
    NODES,
    PODS,
    Action,
    CycleState,
    Hint,
    Mask,
    NodeInfo,
    Nodes,
    Plugin,
    Pod,
    Status,
)
from scheduler.framework.experimental import (
    IndexedHint,
    Reads,
    RowCounts,
    by_keys,
    node_table,
)
from scheduler.model.storage_decoding import CLAIMS
from scheduler.plugins.volumes.claims import (
    ClaimUsers,
    claim_keys,
    claim_names,
    named_claims,
    not_found,
    own_claim_hint,
)

_DISK_TAKEN = Status.unschedulable("node(s) had no available disk")
_CLAIM_TAKEN = Status.unschedulable(
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)


class Mount(NamedTuple):
    disk: tuple[object, ...]
    read_only: bool

    def conflicting(self) -> list["Mount"]:
        """The mounts that cannot be on one node with this one."""
        writer = Mount(self.disk, False)
        return [writer] if self.read_only else [writer, Mount(self.disk, True)]


def mounts_of(pod: Pod) -> Iterator[Mount]:
    for volume in pod.volumes:
        source, spec = volume.source, volume.spec
        read_only = bool(spec.get("readOnly"))
        match source:
            case "awsElasticBlockStore":  # Not even readers can share one.
                yield Mount((source, spec.get("volumeID")), False)
            case "gcePersistentDisk":
                yield Mount((source, spec.get("pdName")), read_only)
            case "iscsi":
                yield Mount((source, spec.get("iqn")), read_only)
            case "rbd":  # One monitor in common means the same Ceph cluster.
                for monitor in spec.get("monitors") or ():
                    yield Mount((source, monitor, spec.get("pool") or "rbd", spec.get("image")), read_only)


class MountedDisks:
    """An aggregate: the pods on each node that mount each inline disk."""

    def __init__(self) -> None:
        self.users: dict[Mount, RowCounts] = {}

    def add(self, pod: Pod, node: NodeInfo) -> None:
        if pod.volumes:
            for mount in mounts_of(pod):
                self.users.setdefault(mount, RowCounts()).add(node.row, 1)

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        if pod.volumes:
            for mount in mounts_of(pod):
                self.users[mount].add(node.row, -1)
                if not self.users[mount]:
                    del self.users[mount]


class VolumeRestrictions(Plugin):
    filter_reads = Reads.PODS

    def setup(self) -> None:
        self._claims = self.handle.watch(CLAIMS)

    def hints(self) -> list[Hint]:
        return [
            Hint(NODES, Action.ADD),
            IndexedHint(
                PODS, Action.DELETE, _was_conflicting, index=by_keys(_used, lambda gone, _: _used(gone))
            ),
            own_claim_hint(Action.ADD),
        ]

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not pod.volumes:
            return Status.skip()
        for name in named_claims(pod):
            if self._claims.get(name, pod.namespace) is None:
                return not_found("persistentvolumeclaim", name)
        return None if any(mounts_of(pod)) or self._claim_is_taken(pod) else Status.skip()

    def _depends_on(self, pod: Pod, other: Pod) -> bool:
        return bool(other.volumes)

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        clashing = np.zeros(len(nodes), np.bool_)
        for rival in _conflicting_pods(pod):
            if users := self.handle.aggregate(MountedDisks).users.get(rival):
                clashing |= users.column(node_table(self.handle).size)[nodes.rows] > 0
        yield clashing, _DISK_TAKEN
        if self._claim_is_taken(pod):
            yield ~clashing, _CLAIM_TAKEN

    def _claim_is_taken(self, pod: Pod) -> bool:
        return any(
            self.handle.aggregate(ClaimUsers).rows(claim)
            for name in named_claims(pod)
            if (claim := self._claims.get(name, pod.namespace)) and "ReadWriteOncePod" in claim.access_modes
        )


def _conflicting_pods(pod: Pod) -> set[Mount]:
    return {rival for mount in mounts_of(pod) for rival in mount.conflicting()}


def _used(pod: Pod) -> list[Hashable]:
    return [*claim_keys(pod), *(mount.disk for mount in mounts_of(pod))]


def _was_conflicting(pod: Pod, gone: Pod, _: None) -> bool:
    if not gone.volumes:
        return False
    if gone.namespace == pod.namespace and not set(named_claims(pod)).isdisjoint(claim_names(gone)):
        return True
    return not _conflicting_pods(pod).isdisjoint(mounts_of(gone))
