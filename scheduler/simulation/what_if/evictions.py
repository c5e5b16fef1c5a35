"""The pods that a drain, a new NoExecute taint or a repacking takes off their nodes."""

from collections.abc import Container, Sequence

import msgspec

from scheduler.framework import NODES, PODS
from scheduler.model.taints import Taint, Toleration
from scheduler.simulation.departures import evict
from scheduler.simulation.kinds import DAEMON_SETS, JOBS, WORKLOADS
from scheduler.simulation.objects import Cause, Entry, Manifest, Objects, controller_of, dig, is_active, some

CORDON = "node.kubernetes.io/unschedulable"
_MIRROR = "kubernetes.io/config.mirror"
_WORKLOADS = {kind.kind: kind for kind in WORKLOADS}
_DEFAULT_BACKOFF_LIMIT = 6


def stays_with_node(pod: Entry) -> bool:
    return controller_of(pod)[0] == DAEMON_SETS.kind or _is_static(pod)


def movable_pods(objects: Objects, nodes: Container[str]) -> list[Entry]:
    running = (pod for pod in objects.of(PODS) if pod.spec.get("nodeName") in nodes and is_active(pod))
    return [pod for pod in running if not stays_with_node(pod)]


def drain(objects: Objects, nodes: Sequence[Entry], pods: Sequence[Entry]) -> None:
    """As `kubectl drain --ignore-daemonsets --force`, with no regard for disruption budgets."""
    for node in nodes:
        taints = [each for each in node.spec.get("taints", ()) if each.get("key") != CORDON]
        cordon = {"unschedulable": True, "taints": [*taints, {"key": CORDON, "effect": "NoSchedule"}]}
        node.manifest = node.manifest | {"spec": node.spec | cordon}
    _evict_and_replace(objects, pods, "drain")


def evict_for_new_taints(objects: Objects) -> None:
    """Only for the taints that a manifest adds to a dumped cluster. Others are taken as a fact."""
    tainted = {node.name: node for node in objects.of(NODES) if _no_execute(node.manifest)}
    pods, left = [], []
    for pod in objects.of(PODS) if tainted else ():
        if (node := tainted.get(pod.spec.get("nodeName", ""))) and is_active(pod) and not _is_static(pod):
            evicting = {each for each in _no_execute(node.manifest) if not _tolerates_for_ever(pod, each)}
            is_change = node.before or (pod.stored and not node.stored)
            if is_change and evicting.difference(_no_execute(node.before or {})):
                pods.append(pod)
            elif evicting:
                left.append(pod.key)
    if left:
        objects.notes.append(
            f"These pods were left on their nodes, though a NoExecute taint would evict them: {some(left)}."
        )
    evict(objects, [pod for pod in pods if stays_with_node(pod)], "taint", replaced=False)
    _evict_and_replace(objects, [pod for pod in pods if not stays_with_node(pod)], "taint")


def repack(objects: Objects) -> None:
    """The pods keep their ages, and so are placed in the order in which they came."""
    pods = movable_pods(objects, {node.name for node in objects.of(NODES)})
    if bare := [pod.key for pod in pods if not controller_of(pod)[0]]:
        objects.notes.append(
            f"These pods were placed anew too, though they have no controller: {some(bare)}."
        )
    evict(objects, pods, "repack", replaced=True)


def _evict_and_replace(objects: Objects, pods: Sequence[Entry], cause: Cause) -> None:
    by_controller: dict[tuple[str, str, str], list[Entry]] = {}
    for pod in pods:
        by_controller.setdefault((*controller_of(pod), pod.namespace), []).append(pod)
    replaced, lost = list[Entry](), dict[str, list[Entry]]()
    for (kind, name, namespace), own in by_controller.items():
        owner = objects.get(_WORKLOADS[kind], name, namespace) if kind in _WORKLOADS else None
        if not kind:
            lost.setdefault("they have no controller", []).extend(own)
        elif owner and dig(owner.spec, "template", "spec").get("nodeName"):
            objects.warn(f"The template of {owner} names a node, so its evicted pods would come back to it.")
        elif owner and kind == JOBS.kind and _would_fail(owner, len(own)):
            lost[f"{owner} would pass its backoffLimit and fail"] = own
            failed = {"conditions": [{"type": "Failed", "status": "True"}]}
            owner.manifest = owner.manifest | {"status": dig(owner.manifest, "status") | failed}
        else:
            replaced += own
            if kind not in _WORKLOADS:
                objects.notes.append(f"The controller of the kind {kind} is taken to replace evicted pods.")
    evict(objects, replaced, cause, replaced=True)
    for why, own in lost.items():
        objects.warn(f"Nothing would replace these evicted pods, as {why}: {some([pod.key for pod in own])}.")
        evict(objects, own, cause, replaced=False)


def _would_fail(job: Entry, evicted: int) -> bool:
    """An evicted pod counts as a failure, unless a policy says otherwise."""
    spec = job.spec
    ignored = (
        condition.get("type")
        for rule in dig(spec, "podFailurePolicy").get("rules", ())
        if rule.get("action") == "Ignore"
        for condition in rule.get("onPodConditions", ())
    )
    if "DisruptionTarget" in ignored or "backoffLimitPerIndex" in spec:
        return False
    failures: int = dig(job.manifest, "status").get("failed", 0) + evicted
    return failures > int(spec.get("backoffLimit", _DEFAULT_BACKOFF_LIMIT))


def _is_static(pod: Entry) -> bool:
    return controller_of(pod)[0] == NODES.kind or _MIRROR in dig(pod.metadata, "annotations")


def _no_execute(node: Manifest) -> list[Taint]:
    taints = dig(node, "spec").get("taints", ())
    return [
        Taint(each.get("key", ""), each.get("value", ""), "NoExecute")
        for each in taints
        if each.get("effect") == "NoExecute"
    ]


def _tolerates_for_ever(pod: Entry, taint: Taint) -> bool:
    """The first toleration that matches is the one that counts."""
    matching = (
        each for each in pod.spec.get("tolerations", ()) if msgspec.convert(each, Toleration).tolerates(taint)
    )
    first = next(matching, None)
    return first is not None and "tolerationSeconds" not in first
