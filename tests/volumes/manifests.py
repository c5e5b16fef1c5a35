"""Manifests of storage objects. Any other keyword is a field of the spec."""

from tests.harness import objects
from tests.parity.dice import HOSTNAME

DRIVER = "disk.example.com"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
COMPLETED = {"pv.kubernetes.io/bind-completed": "yes"}
MIGRATED = "storage.alpha.kubernetes.io/migrated-plugins"


def _storage(kind, metadata, **fields):
    return {"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": metadata, **fields}


def within(key, *values):
    rule = {"key": key, "operator": "In", "values": list(values)}
    return {"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}}


def volume(name, size="1Gi", *, on=None, source=None, metadata=None, phase="Available", **spec):
    """Of the class `shelf`; `on` is the one node that can reach it."""
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, **(metadata or {})},
        "spec": {
            "storageClassName": "shelf",
            "capacity": {"storage": size},
            "accessModes": ["ReadWriteOnce"],
            **(source or {"csi": {"driver": DRIVER, "volumeHandle": name}}),
            **({"nodeAffinity": within(HOSTNAME, on)} if on else {}),
            **spec,
        },
        **({"status": {"phase": phase}} if phase else {}),
    }


def claim(name, size="1Gi", *, bound_to=None, metadata=None, **spec):
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {
            "name": name,
            "namespace": "default",
            **({"annotations": COMPLETED} if bound_to else {}),
            **(metadata or {}),
        },
        "spec": {
            "storageClassName": "shelf",
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": size}},
            **({"volumeName": bound_to} if bound_to else {}),
            **spec,
        },
    }


def reference(claim_name, **fields):
    return {"namespace": "default", "name": claim_name, **fields}


def bound_pair(name, *, modes=("ReadWriteOnce",), **options):
    """A volume and its claim, both of this name."""
    return [
        volume(name, phase="Bound", claimRef=reference(name), accessModes=list(modes), **options),
        claim(name, bound_to=name, accessModes=list(modes)),
    ]


def storage_class(name="shelf", provisioner=NO_PROVISIONER, mode="WaitForFirstConsumer", **fields):
    return _storage("StorageClass", {"name": name}, provisioner=provisioner, volumeBindingMode=mode, **fields)


def csi_node(name, limits, migrated=()):
    """A limit of None lists the driver without one."""
    drivers = [
        {"name": driver, "nodeID": name, **({} if count is None else {"allocatable": {"count": count}})}
        for driver, count in limits.items()
    ]
    annotations = {MIGRATED: ",".join(migrated)} if migrated else {}
    return _storage("CSINode", {"name": name, "annotations": annotations}, spec={"drivers": drivers})


def csi_driver(name=DRIVER, *, reports_capacity=True):
    return _storage("CSIDriver", {"name": name}, spec={"storageCapacity": reports_capacity})


def capacity(name, class_name, **fields):
    metadata = {"name": name, "namespace": "default"}
    return _storage("CSIStorageCapacity", metadata, storageClassName=class_name, **fields)


def attachment(name, node_name, volume_name, attacher=DRIVER):
    spec = {"attacher": attacher, "nodeName": node_name, "source": {"persistentVolumeName": volume_name}}
    return _storage("VolumeAttachment", {"name": name}, spec=spec)


def mount(claim_name):
    return {"persistentVolumeClaim": {"claimName": claim_name}}


def pod(name, *sources, **options):
    """Each source is a claim's name, or a volume without its name."""
    volumes = [
        {"name": f"v{number}", **(mount(source) if isinstance(source, str) else source)}
        for number, source in enumerate(sources)
    ]
    return objects.pod(name, volumes=volumes, **options)
