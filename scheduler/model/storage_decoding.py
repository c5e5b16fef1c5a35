"""From the JSON of storage objects to the model."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw, field

from scheduler.model.quantity import INT64_MAX, amount, parse_nanos
from scheduler.model.resource import Json, Resource
from scheduler.model.selectors import (
    EVERYTHING,
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    Requirement,
    WireNodeSelector,
    WireNodeSelectorTerm,
    to_selector,
)
from scheduler.model.storage import (
    ANYWHERE,
    SELECTED_NODE,
    ClaimRef,
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from scheduler.model.storage_migration import MIGRATIONS, Attachable, in_tree_attachable, migrated_affinity
from scheduler.model.wire import (
    ABSENT,
    Metadata,
    Quantities,
    Wire,
    decode_annotations,
    decode_controller,
    intern,
    shared,
)

_Quantity = str | int | float
_Source = dict[str, Any] | None


def _bytes(quantity: _Quantity) -> int:
    return max(0, min(amount("storage", parse_nanos(quantity)), INT64_MAX))


# Volumes and claims


class _Affinity(Wire):
    required: WireNodeSelector | None = None


class _Csi(Wire):
    driver: str = ""
    volume_handle: str = ""


class _StoredSpec(Wire):
    storage_class_name: str | None = None
    access_modes: Raw = ABSENT
    volume_mode: str | None = None
    volume_attributes_class_name: str | None = None


class _VolumeSpec(_StoredSpec):
    capacity: Quantities | None = None
    claim_ref: ClaimRef | None = None
    node_affinity: Raw = ABSENT
    csi: _Csi | None = None
    aws_elastic_block_store: _Source = None
    azure_disk: _Source = None
    cinder: _Source = None
    gce_persistent_disk: _Source = None
    portworx_volume: _Source = None


class _Resources(Wire):
    requests: Quantities | None = None


class _ClaimSpec(_StoredSpec):
    resources: _Resources = field(default_factory=_Resources)
    selector: LabelSelector | None = None
    volume_name: str = ""


class _Status(Wire):
    phase: str | None = None


class _Volume(Wire):
    metadata: Metadata
    spec: _VolumeSpec = field(default_factory=_VolumeSpec)
    status: _Status = field(default_factory=_Status)


class _Claim(Wire):
    metadata: Metadata
    spec: _ClaimSpec = field(default_factory=_ClaimSpec)
    status: _Status = field(default_factory=_Status)


_IN_TREE = [
    (f.name, f.encode_name) for f in msgspec.structs.fields(_VolumeSpec) if f.encode_name in MIGRATIONS
]
_decode_volume = msgspec.json.Decoder(_Volume).decode
_decode_claim = msgspec.json.Decoder(_Claim).decode
_decode_access_modes: Callable[[Raw], frozenset[str]] = shared(list[str], frozenset, frozenset())
_decode_affinity: Callable[[Raw], NodeSelector] = shared(
    _Affinity, lambda affinity: affinity.required.to_selector() if affinity.required else ANYWHERE, ANYWHERE
)


def _stored(metadata: Metadata, spec: _StoredSpec, sizes: Quantities | None) -> dict[str, Any]:
    """The fields of `Stored`."""
    annotations = decode_annotations(metadata.annotations)
    storage_class = annotations.get("volume.beta.kubernetes.io/storage-class", spec.storage_class_name or "")
    return {
        **metadata.identity(),
        "revision": metadata.resource_version,
        "terminating": metadata.deletion_timestamp is not None,
        "storage_class": intern(storage_class),
        "size": _bytes((sizes or {}).get("storage", 0)),
        "access_modes": _decode_access_modes(spec.access_modes),
        "volume_mode": intern(spec.volume_mode or "Filesystem"),
        "attributes_class": spec.volume_attributes_class_name or "",
    }


def _volume(json: Json) -> PersistentVolume:
    volume = _decode_volume(json)
    spec = volume.spec
    fields = _stored(volume.metadata, spec, spec.capacity)
    affinity = _decode_affinity(spec.node_affinity)
    attachable = Attachable(intern(spec.csi.driver), spec.csi.volume_handle) if spec.csi else None
    for attribute, source in _IN_TREE:
        if (in_tree := getattr(spec, attribute)) is not None:
            migration = MIGRATIONS[source]
            attachable = in_tree_attachable(source, in_tree, fields["labels"])
            fields["in_tree_plugin"] = migration.plugin
            if migration.zone_key:
                fields["migrated_affinity"] = migrated_affinity(
                    affinity, fields["labels"], migration.zone_key
                )
    return PersistentVolume(
        **fields,
        # The API server always sets a phase. A manifest has none, and its volume would become Available.
        available=volume.status.phase in ("Available", None),
        claim_ref=spec.claim_ref,
        affinity=affinity,
        attachable=attachable,
    )


def _claim(json: Json) -> PersistentVolumeClaim:
    claim = _decode_claim(json)
    spec, annotations = claim.spec, decode_annotations(claim.metadata.annotations)
    controller = decode_controller(claim.metadata.owner_references)
    return PersistentVolumeClaim(
        **_stored(claim.metadata, spec, spec.resources.requests),
        volume_name=spec.volume_name,
        bound=bool(spec.volume_name) and "pv.kubernetes.io/bind-completed" in annotations,
        lost=claim.status.phase == "Lost",
        selected_node=annotations.get(SELECTED_NODE),
        controller_uid=controller.uid if controller else None,
        selector=EVERYTHING if spec.selector is None else to_selector(spec.selector),
    )


# storage.k8s.io


class _TopologyRule(Wire):
    key: str
    values: tuple[str, ...] | None = None


class _Topology(Wire):
    match_label_expressions: list[_TopologyRule] | None = None

    def to_term(self) -> NodeSelectorTerm:
        rules = tuple(Requirement(rule.key, "In", rule.values) for rule in self.match_label_expressions or ())
        return WireNodeSelectorTerm(rules).to_term()


class _Class(Wire):
    metadata: Metadata
    provisioner: str = ""
    volume_binding_mode: str | None = None
    allowed_topologies: list[_Topology] | None = None


def _class(json: Json) -> StorageClass:
    wire = msgspec.json.decode(json, type=_Class)
    terms = tuple(topology.to_term() for topology in wire.allowed_topologies or ())
    return StorageClass(
        **wire.metadata.identity(),
        provisioner=wire.provisioner,
        waits_for_consumer=wire.volume_binding_mode == "WaitForFirstConsumer",
        allowed_topologies=NodeSelector(terms) if terms else ANYWHERE,
    )


class _Allocatable(Wire):
    count: int | None = None


class _NodeDriver(Wire):
    name: str
    allocatable: _Allocatable | None = None


class _CSINodeSpec(Wire):
    drivers: list[_NodeDriver] | None = None


class _CSINode(Wire):
    metadata: Metadata
    spec: _CSINodeSpec = field(default_factory=_CSINodeSpec)


def _csi_node(json: Json) -> CSINode:
    wire = msgspec.json.decode(json, type=_CSINode)
    migrated = decode_annotations(wire.metadata.annotations).get(
        "storage.alpha.kubernetes.io/migrated-plugins"
    )
    return CSINode(
        **wire.metadata.identity(),
        drivers=frozenset(intern(driver.name) for driver in wire.spec.drivers or ()),
        limits={
            intern(driver.name): driver.allocatable.count
            for driver in wire.spec.drivers or ()
            if driver.allocatable and driver.allocatable.count is not None
        },
        migrated_plugins=frozenset(map(intern, migrated.split(",")) if migrated else ()),
    )


class _DriverSpec(Wire):
    storage_capacity: bool | None = None
    prevent_pod_scheduling_if_missing: bool | None = None


class _Driver(Wire):
    metadata: Metadata
    spec: _DriverSpec = field(default_factory=_DriverSpec)


def _driver(json: Json) -> CSIDriver:
    wire = msgspec.json.decode(json, type=_Driver)
    return CSIDriver(
        **wire.metadata.identity(),
        reports_capacity=bool(wire.spec.storage_capacity),
        must_be_installed=bool(wire.spec.prevent_pod_scheduling_if_missing),
    )


class _Capacity(Wire):
    metadata: Metadata
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: _Quantity | None = None
    maximum_volume_size: _Quantity | None = None


def _capacity(json: Json) -> CSIStorageCapacity:
    wire = msgspec.json.decode(json, type=_Capacity)
    largest = wire.capacity if wire.maximum_volume_size is None else wire.maximum_volume_size
    size = -1 if largest is None else _bytes(largest)
    return CSIStorageCapacity(
        **wire.metadata.identity(),
        storage_class=intern(wire.storage_class_name),
        topology=NodeSelector((NodeSelectorTerm(to_selector(wire.node_topology)),)),
        size=size,
        available=size if wire.capacity is None else _bytes(wire.capacity),
    )


class _AttachmentSource(Wire):
    persistent_volume_name: str | None = None


class _AttachmentSpec(Wire):
    attacher: str = ""
    node_name: str = ""
    source: _AttachmentSource = field(default_factory=_AttachmentSource)


class _Attachment(Wire):
    metadata: Metadata
    spec: _AttachmentSpec = field(default_factory=_AttachmentSpec)


def _attachment(json: Json) -> VolumeAttachment:
    wire = msgspec.json.decode(json, type=_Attachment)
    return VolumeAttachment(
        **wire.metadata.identity(),
        attacher=intern(wire.spec.attacher),
        node_name=intern(wire.spec.node_name),
        volume_name=wire.spec.source.persistent_volume_name or "",
    )


_STORAGE = "storage.k8s.io/v1"
VOLUMES = Resource("v1", "PersistentVolume", "persistentvolumes", _volume)
CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", _claim)
STORAGE_CLASSES = Resource(_STORAGE, "StorageClass", "storageclasses", _class)
CSI_NODES = Resource(_STORAGE, "CSINode", "csinodes", _csi_node)
CSI_DRIVERS = Resource(_STORAGE, "CSIDriver", "csidrivers", _driver)
STORAGE_CAPACITIES = Resource(_STORAGE, "CSIStorageCapacity", "csistoragecapacities", _capacity)
VOLUME_ATTACHMENTS = Resource(_STORAGE, "VolumeAttachment", "volumeattachments", _attachment)
