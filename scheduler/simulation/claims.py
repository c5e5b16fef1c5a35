"""Volume and device claims, as their controllers make them and the API server completes them."""

from scheduler.framework import PODS
from scheduler.model.device_claims import RESOURCE_CLAIMS
from scheduler.model.quantity import parse_nanos
from scheduler.model.storage_decoding import CLAIMS, STORAGE_CLASSES, VOLUMES
from scheduler.simulation.kinds import RESOURCE_CLAIM_TEMPLATES
from scheduler.simulation.objects import Entry, Manifest, Objects, blank, dig, owned_by, selector_of

_DEFAULT_CLASS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)
_LEGACY_CLASS = "volume.beta.kubernetes.io/storage-class"


def complete_claims(objects: Objects) -> None:
    for pod in objects.of(PODS):
        if not pod.node_name and not pod.refusal:
            _claim_ephemeral_volumes(objects, pod)
            _claim_devices(objects, pod)
    for claim in objects.of(RESOURCE_CLAIMS):
        _default_requests(claim)
    _reserve_for_bound_pods(objects)
    _default_storage(objects)
    _bind_immediately(objects)


def claim_from(template: Manifest, name: str, owner: Entry, objects: Objects, *, owned: bool) -> None:
    """Make a PersistentVolumeClaim, unless there is one of that name."""
    if not objects.get(CLAIMS, name, owner.namespace):
        metadata = _inherited(template) | ({"ownerReferences": owned_by(owner)} if owned else {})
        claim = blank(CLAIMS, name, owner.namespace, **metadata) | {"spec": dig(template, "spec")}
        objects.put(Entry(claim, owner.origin))


def _inherited(template: Manifest) -> Manifest:
    return {key: dig(template, "metadata", key) for key in ("labels", "annotations")}


def _claim_ephemeral_volumes(objects: Objects, pod: Entry) -> None:
    for volume in pod.spec.get("volumes", ()):
        if template := dig(volume, "ephemeral", "volumeClaimTemplate"):
            claim_from(template, f"{pod.name}-{volume.get('name')}", pod, objects, owned=True)


def _claim_devices(objects: Objects, pod: Entry) -> None:
    made = {each.get("name") for each in dig(pod.manifest, "status").get("resourceClaimStatuses", ())}
    for wish in pod.spec.get("resourceClaims", ()):
        template_name, own_name = wish.get("resourceClaimTemplateName", ""), wish.get("name", "")
        template = objects.get(RESOURCE_CLAIM_TEMPLATES, template_name, pod.namespace)
        if template is None or own_name in made:
            continue
        name = f"{pod.name}-{own_name}"
        while objects.get(RESOURCE_CLAIMS, name, pod.namespace):
            name += "-x"
        metadata = _inherited(template.spec) | {"ownerReferences": owned_by(pod)}
        claim = blank(RESOURCE_CLAIMS, name, pod.namespace, **metadata) | {"spec": dig(template.spec, "spec")}
        objects.put(Entry(claim, template.origin))
        statuses = pod.own().setdefault("status", {}).setdefault("resourceClaimStatuses", [])
        statuses.append({"name": own_name, "resourceClaimName": name})


def _reserve_for_bound_pods(objects: Objects) -> None:
    """A manifest that was written by hand cannot know the UID of a pod that uses its claim."""
    for pod in (pod for pod in objects.of(PODS) if not pod.stored):
        listed = (
            *pod.spec.get("resourceClaims", ()),
            *dig(pod.manifest, "status").get("resourceClaimStatuses", ()),
        )
        extended = dig(pod.manifest, "status", "extendedResourceClaimStatus")
        for each in (*listed, extended) if pod.node_name else ():
            claim = objects.get(RESOURCE_CLAIMS, each.get("resourceClaimName", ""), pod.namespace)
            if claim and dig(claim.manifest, "status", "allocation"):
                status = claim.own()["status"]
                others = [other for other in status.get("reservedFor") or () if other.get("name") != pod.name]
                status["reservedFor"] = [
                    *others,
                    {"resource": "pods", "name": pod.name, "uid": pod.metadata["uid"]},
                ]


def _default_requests(claim: Entry) -> None:
    for request in dig(claim.own(), "spec", "devices").get("requests", ()):
        for option in filter(None, [request.get("exactly"), *request.get("firstAvailable", ())]):
            if option.setdefault("allocationMode", "ExactCount") == "ExactCount":
                option["count"] = option.get("count") or 1


def _default_storage(objects: Objects) -> None:
    defaults = []
    for each in objects.of(STORAGE_CLASSES):
        each.manifest.setdefault("volumeBindingMode", "Immediate")
        if any(dig(each.metadata, "annotations").get(key) == "true" for key in _DEFAULT_CLASS):
            defaults.append(each)
    newest = max(
        defaults, key=lambda each: (not each.stored, each.metadata.get("creationTimestamp", "")), default=None
    )
    for kind, phase in ((CLAIMS, "Pending"), (VOLUMES, "Available")):
        for each in objects.of(kind):
            if each.stored:
                continue
            spec = each.own().setdefault("spec", {})
            spec.setdefault("volumeMode", "Filesystem")
            each.manifest.setdefault("status", {}).setdefault("phase", phase)
            if kind is CLAIMS and newest and _LEGACY_CLASS not in dig(each.metadata, "annotations"):
                spec.setdefault("storageClassName", newest.name)


def _bind_immediately(objects: Objects) -> None:
    """Bind new claims that wait for no pod to volumes of the input. None is provisioned: where is unknown."""
    free = [each for each in objects.of(VOLUMES) if dig(each.manifest, "status").get("phase") == "Available"]
    free.sort(key=lambda volume: ("claimRef" not in volume.spec, _storage(dig(volume.spec, "capacity"))))
    for claim in sorted(objects.of(CLAIMS), key=lambda claim: "volumeName" not in claim.spec):
        if claim.stored or claim.manifest["status"]["phase"] != "Pending":
            continue
        storage_class = objects.get(STORAGE_CLASSES, _class_of(claim))
        waits = storage_class is not None and storage_class.manifest["volumeBindingMode"] != "Immediate"
        if waits and not claim.spec.get("volumeName"):
            continue
        if volume := next((volume for volume in free if _serves(volume, claim)), None):
            free.remove(volume)
            reference = {"namespace": claim.namespace, "name": claim.name, "uid": claim.metadata["uid"]}
            volume.own()["spec"]["claimRef"] = reference
            claim.manifest["spec"]["volumeName"] = volume.name
            claim.metadata.setdefault("annotations", {})["pv.kubernetes.io/bind-completed"] = "yes"
            volume.manifest["status"]["phase"] = claim.manifest["status"]["phase"] = "Bound"


def _serves(volume: Entry, claim: Entry) -> bool:
    holder = dig(volume.spec, "claimRef")
    return (
        claim.spec.get("volumeName", "") in ("", volume.name)
        and (not holder or (holder.get("namespace"), holder.get("name")) == (claim.namespace, claim.name))
        and _class_of(volume) == _class_of(claim)
        and volume.spec.get("volumeMode") == claim.spec["volumeMode"]
        and set(claim.spec.get("accessModes", ())) <= set(volume.spec.get("accessModes", ()))
        and _storage(dig(volume.spec, "capacity")) >= _storage(dig(claim.spec, "resources", "requests"))
        and selector_of(claim).matches(dig(volume.metadata, "labels"))
    )


def _class_of(entry: Entry) -> str:
    return str(dig(entry.metadata, "annotations").get(_LEGACY_CLASS, entry.spec.get("storageClassName", "")))


def _storage(amounts: Manifest) -> int:
    return parse_nanos(amounts.get("storage", 0))
