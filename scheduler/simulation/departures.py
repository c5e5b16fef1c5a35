"""Takes pods off the input's nodes before a simulation starts, with what their claims hold."""

from collections.abc import Sequence

from scheduler.framework import PODS
from scheduler.model.device_claims import RESOURCE_CLAIMS
from scheduler.model.storage_decoding import CLAIMS, STORAGE_CLASSES
from scheduler.simulation.objects import Cause, Entry, Eviction, Manifest, Objects, controller_of, dig


def evict(objects: Objects, pods: Sequence[Entry], cause: Cause, *, replaced: bool) -> None:
    """A replacement waits for a node, under the name of the pod that it replaces."""
    for pod in pods:
        if node := pod.node_name:
            objects.evictions.append(Eviction(pod.namespace, pod.name, node, cause, replaced))
        _delete_ephemeral_volumes(objects, pod)
        if replaced:
            pod.manifest = created_again(pod, keeps_age=cause == "repack")
        else:
            objects.remove(pod)
    if pods:
        _release_devices(objects, {(pod.namespace, pod.name) for pod in pods})


def created_again(pod: Entry, *, keeps_age: bool = False) -> Manifest:
    """The pod as its controller would create it, with whatever admission added to it the first time."""
    dropped = ("resourceVersion",) if keeps_age else ("resourceVersion", "creationTimestamp")
    return {key: pod.manifest[key] for key in ("apiVersion", "kind")} | {
        "metadata": {key: value for key, value in pod.metadata.items() if key not in dropped},
        "spec": {key: value for key, value in pod.spec.items() if key != "nodeName"},
    }


def _delete_ephemeral_volumes(objects: Objects, pod: Entry) -> None:
    """Where a provisioner would not wait for the new pod, the old volume stands in for the new one."""
    for volume in pod.spec.get("volumes", ()):
        name = f"{pod.name}-{volume.get('name')}"
        if "ephemeral" in volume and (claim := objects.get(CLAIMS, name, pod.namespace)):
            its_class = objects.get(STORAGE_CLASSES, claim.spec.get("storageClassName", ""))
            if its_class and its_class.manifest.get("volumeBindingMode") == "WaitForFirstConsumer":
                objects.remove(claim)


def _release_devices(objects: Objects, gone: set[tuple[str, str]]) -> None:
    for claim in objects.of(RESOURCE_CLAIMS):
        kind, owner = controller_of(claim)
        consumers = dig(claim.manifest, "status").get("reservedFor") or []
        staying = [each for each in consumers if (claim.namespace, each.get("name")) not in gone]
        if kind == PODS.kind and (claim.namespace, owner) in gone:
            objects.remove(claim)
        elif len(staying) < len(consumers):
            status = claim.manifest["status"] | {"reservedFor": staying} if staying else {}
            claim.manifest = claim.manifest | {"status": status}
