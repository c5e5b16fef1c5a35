"""Volumes, claims and the objects that describe CSI drivers, as far as scheduling is concerned."""

from scheduler.model.resource import Object
from scheduler.model.selectors import EVERYTHING, NodeSelector, NodeSelectorTerm, Selector
from scheduler.model.storage_migration import Attachable
from scheduler.model.wire import Value

SELECTED_NODE = "volume.kubernetes.io/selected-node"
ANYWHERE = NodeSelector((NodeSelectorTerm(),))


class ClaimRef(Value, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""
    """Empty if a user has set the volume aside for whichever claim has that name."""

    def names(self, claim: "PersistentVolumeClaim") -> bool:
        return (self.namespace, self.name) == (claim.namespace, claim.name) and self.uid in ("", claim.uid)


class Stored(Object, kw_only=True):
    """What volumes and claims have in common."""

    revision: str
    """The resourceVersion again, which makes every version an event: a writer waits to see its write."""
    terminating: bool
    storage_class: str
    size: int
    """In bytes: a volume's capacity, or a claim's request."""
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str


class PersistentVolume(Stored, kw_only=True):
    available: bool
    claim_ref: ClaimRef | None
    affinity: NodeSelector
    attachable: Attachable | None
    in_tree_plugin: str = ""
    migrated_affinity: NodeSelector | None = None
    """Holds in place of `affinity` on nodes that list the in-tree plugin as migrated."""

    @property
    def free(self) -> bool:
        return self.available and self.claim_ref is None and not self.terminating


class PersistentVolumeClaim(Stored, kw_only=True):
    volume_name: str
    bound: bool
    """The volume controller has completed the binding."""
    lost: bool
    selected_node: str | None
    controller_uid: str | None
    selector: Selector = EVERYTHING


class StorageClass(Object, kw_only=True):
    provisioner: str
    waits_for_consumer: bool
    allowed_topologies: NodeSelector

    @property
    def provisions(self) -> bool:
        return self.provisioner not in ("", "kubernetes.io/no-provisioner")


class CSINode(Object, kw_only=True):
    drivers: frozenset[str]
    limits: dict[str, int]
    """How many volumes each driver can attach. A driver with no limit is absent."""
    migrated_plugins: frozenset[str]


class CSIDriver(Object, kw_only=True):
    reports_capacity: bool
    must_be_installed: bool
    """Pods with its volumes may go only to nodes whose CSINode lists it."""


class CSIStorageCapacity(Object, kw_only=True):
    storage_class: str
    topology: NodeSelector
    size: int
    """The largest volume that can be made, in bytes, or -1 if that is not known."""
    available: int
    """The space that is left, in bytes. It is `size` if the driver reports only that."""


class VolumeAttachment(Object, kw_only=True):
    attacher: str
    node_name: str
    volume_name: str
