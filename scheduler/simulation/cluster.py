"""From the objects of the input to the cluster that they would become, and into a scheduler."""

from collections.abc import Collection, Container, Iterator
from datetime import UTC, datetime, timedelta

import msgspec

from scheduler.config.profile import DEFAULT_NAME
from scheduler.framework import NODES, PODS, Node
from scheduler.gangs.native import NATIVE_POD_GROUPS
from scheduler.model.device_slices import RESOURCE_SLICES
from scheduler.model.selecting import NAMESPACES
from scheduler.simulation.admission import Admission
from scheduler.simulation.claims import complete_claims
from scheduler.simulation.cron_jobs import start_cron_jobs
from scheduler.simulation.kinds import watched_by
from scheduler.simulation.memory import MemoryCluster
from scheduler.simulation.objects import Entry, Objects, blank, dig, is_active
from scheduler.simulation.operators.expansion import Operators
from scheduler.simulation.progress import Progress, unshown
from scheduler.simulation.workloads import Expansion

_HOSTNAME = "kubernetes.io/hostname"
_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_LAST = datetime(9999, 1, 1, tzinfo=UTC)
_LOADED_AT_A_TIME = 1000
_SETTLED_AFTER = 10.0  # Seconds after the newest pod, by when controllers have made what they were going to.


def complete(objects: Objects, *, every_wave: bool = False, rollouts: bool = True) -> None:
    """Do what the API server and the controllers would. Raises `InputError`."""
    for entry in objects:
        if not entry.origin.document.is_plain_json:
            _check_encoding(entry)
    start_cron_jobs(objects)
    nodes = [_default_node(entry) for entry in objects.of(NODES)]
    operators = Operators(objects)
    operators.expand()
    Expansion(objects, nodes, every_wave=every_wave, rollouts=rollouts).run()
    operators.admit_pods()
    admission = Admission(objects)
    for pod in objects.of(PODS):
        admission.admit(pod)
        if pod.replaces:
            admission.admit(pod.replaces)
    for kind in NATIVE_POD_GROUPS:
        for group in objects.of(kind):
            admission.admit_group(group)
    complete_claims(objects)
    _complete_namespaces(objects)
    _date_new_objects(objects)
    objects.notes += _gaps(objects, nodes)


def populate(scheduler: MemoryCluster, objects: Objects, progress: Progress = unshown) -> None:
    """Pods come last, and one that names no profile of the config is given to `main_profile`."""
    profiles = scheduler.frameworks
    scheduler.cache.put_kubernetes_version(objects.kubernetes_version)
    at_odds = _at_odds_with_their_group(objects, profiles)
    scheduler.clock.advance_to(_latest_creation(objects).timestamp() + _SETTLED_AFTER)
    for kind in sorted(watched_by(scheduler), key=lambda kind: kind == PODS):
        entries = existing_pods(objects) if kind == PODS else objects.of(kind)
        for done, entry in enumerate(entries):
            if not done % _LOADED_AT_A_TIME:
                progress(done, len(entries), f"Loading {kind.plural}")
            if not entry.refusal:
                create(scheduler, entry, keeps_scheduler=bool(at_odds) and entry.metadata["uid"] in at_odds)


def existing_pods(objects: Objects) -> list[Entry]:
    """Those that are there before any rollout begins."""
    pods = (pod.replaces if pod.held else pod for pod in objects.of(PODS))
    return [pod for pod in pods if pod]


def create(scheduler: MemoryCluster, entry: Entry, *, keeps_scheduler: bool = False) -> None:
    """Raises `InputError`."""
    manifest, profiles = entry.outline, scheduler.frameworks
    is_pod = manifest["kind"] == PODS.kind
    if is_pod and not keeps_scheduler and entry.field("spec", "schedulerName") not in profiles:
        manifest = entry.with_scheduler(main_profile(profiles))
    try:
        scheduler.apply(manifest)
    except ValueError as error:
        raise entry.origin.error(f"{entry}: {error}") from None
    pod = scheduler.cache.pods.get(entry.key) if is_pod and not entry.stored else None
    if pod and pod.unreadable:
        raise entry.origin.error(f"{entry}: {pod.unreadable}")


def _at_odds_with_their_group(objects: Objects, profiles: Container[str]) -> set[str]:
    """By UID, the pods that keep their scheduler, since a native PodGroup that has several is refused."""
    groups: dict[tuple[str, str], dict[str, str]] = {}
    for pod in objects.of(PODS):
        if (
            (group := pod.field("spec", "schedulingGroup"))
            and (name := group.get("podGroupName"))
            and is_active(pod)
        ):
            scheduler_name = pod.spec.get("schedulerName") or "default-scheduler"
            groups.setdefault((pod.namespace, name), {})[pod.metadata["uid"]] = scheduler_name
    at_odds = set[str]()
    for names in groups.values():
        simulated = min(names.values(), key=lambda name: (name not in profiles, name))
        at_odds.update(uid for uid, name in names.items() if name != simulated)
    return at_odds


def main_profile(names: Collection[str]) -> str:
    return DEFAULT_NAME if DEFAULT_NAME in names else next(iter(names))


def _check_encoding(entry: Entry) -> None:
    try:
        msgspec.json.encode(entry.manifest)
    except UnicodeError:
        raise entry.origin.error("a string holds half of a surrogate pair") from None


def _gaps(objects: Objects, nodes: list[Node]) -> Iterator[str]:
    """What a real cluster would have and the input lacks, where that changes the result."""
    if not nodes:
        yield "The input has no nodes. Add some, such as from `kubectl get nodes -o yaml`."
        return
    devices = (device for each in objects.of(RESOURCE_SLICES) for device in each.spec.get("devices") or ())
    if any(device.get("bindingConditions") for device in devices):
        yield "Pods that would wait for the binding conditions of their devices count as placed."
    if closed := [node.name for node in nodes if "pods" not in node.allocatable]:
        yield f"No pod fits a node without `pods` in status.allocatable, such as {closed[0]}."
    pods, names = objects.of(PODS), {"", *(node.name for node in nodes)}
    unlabelled = [node.name for node in nodes if _HOSTNAME not in node.labels]
    if unlabelled and any(_HOSTNAME.encode() in msgspec.json.encode(pod.outline.get("spec")) for pod in pods):
        yield f"Pods go by the label {_HOSTNAME}, which some nodes lack, such as {unlabelled[0]}."
    if stray := next((pod for pod in pods if pod.node_name not in names), None):
        yield f"Pods are bound to nodes that the input lacks, such as {stray.namespace}/{stray.name}."


def _default_node(entry: Entry) -> Node:
    status = dig(entry.manifest, "status")
    if "allocatable" not in status:
        entry.manifest = entry.manifest | {"status": status | {"allocatable": dig(status, "capacity")}}
    try:
        return NODES.decode(msgspec.json.encode(entry.manifest))
    except ValueError as error:
        raise entry.origin.error(f"{entry}: {error}") from None


def _complete_namespaces(objects: Objects) -> None:
    for name, origin in {entry.metadata.get("namespace"): entry.origin for entry in objects}.items():
        if name and not objects.get(NAMESPACES, name):
            objects.put(Entry(blank(NAMESPACES, name), origin))
    for entry in objects.of(NAMESPACES):
        entry.metadata["labels"] = dig(entry.metadata, "labels") | {"kubernetes.io/metadata.name": entry.name}


def _date_new_objects(objects: Objects) -> None:
    """They are all created at once, after every pod of the input."""
    now = (_latest_creation(objects) + timedelta(seconds=1)).isoformat()
    for entry in objects:
        entry.metadata.setdefault("creationTimestamp", now)


def _latest_creation(objects: Objects) -> datetime:
    stamps = {pod.metadata.get("creationTimestamp") for pod in objects.of(PODS)}
    return min(max((datetime.fromisoformat(stamp) for stamp in stamps if stamp), default=_EPOCH), _LAST)
