"""Which of a workload's pods were made from another template than the one that it has now.

A dump has the API server's defaults, a manifest lacks them, and a snapshot leaves out what may be secret. So
two templates are never simply compared for equality.
"""

from typing import Any

from scheduler.model.quantity import parse_nanos
from scheduler.model.selecting import REPLICA_SETS
from scheduler.simulation.objects import Entry, Manifest, Objects, controller_of, dig
from scheduler.simulation.scrubbing import scrubbed

_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
_AMOUNTS = ("requests", "limits", "overhead", "sizeLimit")
# The API server fills in none of these, so one that only the old template has was removed.
_NEVER_DEFAULTED = (
    "affinity",
    "hostNetwork",
    "nodeSelector",
    "priorityClassName",
    "resourceClaims",
    "resources",
    "runtimeClassName",
    "schedulingGates",
    "tolerations",
    "topologySpreadConstraints",
)


def outdated(objects: Objects, workload: Entry, pods: list[Entry]) -> list[Entry]:
    """A pod is judged by the best evidence: its ReplicaSet, the workload's dump, or else its own spec."""
    template, before = workload.spec["template"], dig(workload.before or {}, "spec", "template")
    has_changed = bool(before) and differ(before, template)
    by_replica_set: dict[str, bool] = {}

    def is_outdated(pod: Entry) -> bool:
        kind, name = controller_of(pod)
        if kind != REPLICA_SETS.kind:
            is_dumped = before or workload.stored
            return has_changed or _lags(pod, workload) or (not is_dumped and departs(pod, template))
        if name not in by_replica_set:
            owner = objects.get(REPLICA_SETS, name, pod.namespace)
            if not owner or not owner.stored or not dig(owner.spec, "template"):
                return has_changed if before else departs(pod, template)
            by_replica_set[name] = differ(owner.spec["template"], template)
        return by_replica_set[name]

    return [pod for pod in pods if is_outdated(pod)]


def differ(old: Manifest, new: Manifest) -> bool:
    """`old` is from a dump."""
    restarts = [dig(each, "metadata", "annotations").get(_RESTARTED_AT) for each in (old, new)]
    if restarts[1] not in (None, restarts[0]):
        return True
    if _is_scrubbed(old):
        old, new = scrubbed(old, built_in=True), scrubbed(new, built_in=True)
    return not (_is_part_of(new, old) and _is_part_of(_removable(old), _removable(new)))


def may_differ_unseen(workload: Entry) -> bool:
    """Whether its manifest has fields to which the snapshot has nothing to compare."""
    before, template = dig(workload.before or {}, "spec", "template"), workload.spec["template"]
    return bool(before) and _is_scrubbed(before) and scrubbed(template, built_in=True) != template


def departs(pod: Entry, template: Manifest) -> bool:
    """Admission adds to a pod, so only what the template states counts."""
    spec = dig(template, "spec")
    own = {each.get("name"): each for each in _containers(pod.spec)}
    for container in _containers(spec):
        if (running := own.get(container.get("name"))) is None:
            if pod.stored:
                return True
        elif not _is_part_of(_requests(container), _requests(running), "requests"):
            if pod.stored or _requests(running):
                return True
        elif pod.stored and not _is_within({key: container.get(key) for key in ("image", "ports")}, running):
            return True
    rules = {key: spec.get(key) for key in _NEVER_DEFAULTED if key != "schedulingGates"}
    rules["volumes"] = [each for each in spec.get("volumes", ()) if "persistentVolumeClaim" in each]
    if controller_of(pod)[0] == "DaemonSet":  # Its controller rewrites these.
        rules |= {"tolerations": None, "affinity": dig(spec, "affinity") | {"nodeAffinity": None}}
    elif controller_of(pod)[0] == "StatefulSet":  # A claim template replaces the volume of its name.
        del rules["volumes"]
    return pod.stored and not _is_within(rules, pod.spec)


def _lags(pod: Entry, workload: Entry) -> bool:
    """Whether a dump was taken in the middle of a StatefulSet's or a DaemonSet's rollout."""
    labels = dig(pod.metadata, "labels")
    if workload.manifest["kind"] == "StatefulSet":
        own, latest = (
            labels.get("controller-revision-hash"),
            dig(workload.manifest, "status").get("updateRevision"),
        )
    else:
        own = labels.get("pod-template-generation")
        latest = dig(workload.metadata, "annotations").get("deprecated.daemonset.template.generation")
    return bool(own and latest and own != latest)


def _containers(spec: Manifest) -> list[Manifest]:
    return [*spec.get("containers", ()), *spec.get("initContainers", ())]


def _requests(container: Manifest) -> Manifest:
    return dig(container, "resources", "limits") | dig(container, "resources", "requests")


def _is_scrubbed(template: Manifest) -> bool:
    """Every container of a whole dump has this default."""
    return not any("imagePullPolicy" in each for each in dig(template, "spec").get("containers", ()))


def _removable(template: Manifest) -> Manifest:
    spec, labels = dig(template, "spec"), dig(template, "metadata", "labels")
    return {key: spec.get(key) for key in _NEVER_DEFAULTED} | {
        "labels": {key: value for key, value in labels.items() if not key.endswith("pod-template-hash")},
        "containers": [
            {"name": each.get("name"), "requests": _requests(each), "ports": len(each.get("ports", ()))}
            for each in _containers(spec)
        ],
        "volumes": len(spec.get("volumes", ())),
    }


def _is_within(part: Any, whole: Any, field: str = "") -> bool:
    """As `_is_part_of`, but the lists of `whole` may have further items."""
    if isinstance(part, list):
        items = whole if isinstance(whole, list) else ()
        return all(any(_is_within(each, item) for item in items) for each in part)
    if isinstance(part, dict) and field not in _AMOUNTS:
        whole = whole if isinstance(whole, dict) else {}
        return all(_is_within(value, whole.get(key), key) for key, value in part.items())
    return _is_part_of(part, whole, field)


def _is_part_of(part: Any, whole: Any, field: str = "") -> bool:
    """Whether `whole` says all that `part` says. The API server drops empty values."""
    if not part:
        return True
    if isinstance(part, dict):
        whole = whole if isinstance(whole, dict) else {}
        inherited = field if field in _AMOUNTS else ""
        return all(_is_part_of(value, whole.get(key), inherited or key) for key, value in part.items())
    if isinstance(part, list):
        return isinstance(whole, list) and len(part) == len(whole) and all(map(_is_part_of, part, whole))
    if field in _AMOUNTS:
        try:
            return parse_nanos(part) == parse_nanos(str(whole))
        except ValueError:
            pass
    return str(part) == str(whole)
