"""The pods that a drain, a new NoExecute taint or a repacking takes off their nodes."""

from collections.abc import Container, Iterator, Sequence

import msgspec

from scheduler.framework import NODES, PODS
from scheduler.model.selecting import POD_DISRUPTION_BUDGETS, STATEFUL_SETS
from scheduler.model.taints import Taint, Toleration
from scheduler.simulation.departures import evict
from scheduler.simulation.kinds import DAEMON_SETS, DEPLOYMENTS, JOBS, WORKLOADS
from scheduler.simulation.objects import Cause, Entry, Manifest, Objects, controller_of, dig, is_active, some
from scheduler.simulation.what_if.jobs import count_evictions

CORDON = "node.kubernetes.io/unschedulable"
_MIRROR = "kubernetes.io/config.mirror"
_WORKLOADS = {kind.kind: kind for kind in WORKLOADS}


def stays_with_node(pod: Entry) -> bool:
    return controller_of(pod)[0] == DAEMON_SETS.kind or _is_static(pod)


def drain(objects: Objects, nodes: Sequence[Entry]) -> None:
    """As `kubectl drain --ignore-daemonsets --delete-emptydir-data --force`, whatever the budgets say."""
    for node in nodes:
        taints = [each for each in node.spec.get("taints", ()) if each.get("key") != CORDON]
        cordon = {"unschedulable": True, "taints": [*taints, {"key": CORDON, "effect": "NoSchedule"}]}
        node.manifest = node.manifest | {"spec": node.spec | cordon}
    names = {node.name for node in nodes}
    pods = _movable_pods(objects, names)
    for pod in objects.of(PODS):
        is_leaving = pod.node_name in names and not is_active(pod)
        if is_leaving and controller_of(pod)[0] == STATEFUL_SETS.kind:
            objects.remove(pod)  # Its controller replaces it only once it has gone.
    if local := [pod.key for pod in pods if any("emptyDir" in each for each in pod.spec.get("volumes", ()))]:
        objects.notes.append(
            f"kubectl drain needs --delete-emptydir-data for these pods, which lose that data: {some(local)}."
        )
    if pods and not objects.of(POD_DISRUPTION_BUDGETS):
        objects.notes.append("The input has no PodDisruptionBudgets, so none was checked.")
    _evict_and_replace(objects, pods, "drain")


def evict_for_new_taints(objects: Objects) -> None:
    """Only for the taints that a manifest adds to a dumped cluster. Others are taken as a fact."""
    tainted = {node.name: node for node in objects.of(NODES) if _no_execute(node.manifest)}
    pods, left, is_edited = [], [], False
    for pod in objects.of(PODS) if tainted else ():
        if (node := tainted.get(pod.node_name)) and is_active(pod) and not _is_static(pod):
            evicting = {each for each in _no_execute(node.manifest) if not _tolerates_for_ever(pod, each)}
            is_change = node.before or (pod.stored and not node.stored)
            if is_change and evicting.difference(_no_execute(node.before or {})):
                pods.append(pod)
            elif evicting:
                left.append(pod.key)
                # A cluster evicts these at once, so its dump has been edited.
                is_edited |= pod.stored and not all(_toleration(pod, each) for each in evicting)
    if left:
        (objects.warn if is_edited else objects.notes.append)(
            f"These pods were left on their nodes, though a NoExecute taint would evict them: {some(left)}."
            + " To evict them, add the taint in a manifest with no uid." * is_edited
        )
    evict(objects, [pod for pod in pods if stays_with_node(pod)], "taint", replaced=False)
    _evict_and_replace(objects, [pod for pod in pods if not stays_with_node(pod)], "taint")


def repack(objects: Objects) -> None:
    """The pods keep their ages, and so are placed in the order in which they came."""
    running = _movable_pods(objects, {node.name for node in objects.of(NODES)})
    pinned = {
        pod.key for _, owner, own in _by_workload(objects, running) if _names_a_node(owner) for pod in own
    }
    pods = [pod for pod in running if pod.key not in pinned]
    if bare := [pod.key for pod in pods if not controller_of(pod)[0]]:
        objects.notes.append(
            f"These pods were placed anew too, though they have no controller: {some(bare)}."
        )
    evict(objects, pods, "repack", replaced=True)


def _movable_pods(objects: Objects, nodes: Container[str]) -> list[Entry]:
    running = (pod for pod in objects.of(PODS) if pod.node_name in nodes and is_active(pod))
    return [pod for pod in running if not stays_with_node(pod)]


def _by_workload(objects: Objects, pods: Sequence[Entry]) -> Iterator[tuple[str, Entry | None, list[Entry]]]:
    """The kind of their controller, the workload with their template if the input has it, and the pods."""
    by_controller: dict[tuple[str, str, str], list[Entry]] = {}
    for pod in pods:
        by_controller.setdefault((*controller_of(pod), pod.namespace), []).append(pod)
    for (kind, name, namespace), own in by_controller.items():
        owner = objects.get(_WORKLOADS[kind], name, namespace) if kind in _WORKLOADS else None
        if owner is None and (revision := dig(own[0].metadata, "labels").get("pod-template-hash")):
            owner = objects.get(DEPLOYMENTS, name.removesuffix(f"-{revision}"), namespace)
        yield kind, owner, own


def _names_a_node(workload: Entry | None) -> bool:
    return bool(workload and dig(workload.spec, "template", "spec").get("nodeName"))


def _evict_and_replace(objects: Objects, pods: Sequence[Entry], cause: Cause) -> None:
    replaced, lost, unsure = list[Entry](), dict[str, list[Entry]](), dict[str, list[str]]()
    for kind, owner, own in _by_workload(objects, pods):
        if not kind:
            lost.setdefault("they have no controller", []).extend(own)
        elif _names_a_node(owner):
            objects.warn(f"The template of {owner} names a node, so its evicted pods would come back to it.")
        elif owner and owner.manifest["kind"] == JOBS.kind:
            failed, why = count_evictions(owner, own)
            lost |= {why: failed} if failed else {}
            keys = {pod.key for pod in failed}
            replaced += [pod for pod in own if pod.key not in keys]
        else:
            replaced += own
            if run_once := [pod.key for pod in own if pod.spec.get("restartPolicy") == "Never"]:
                unsure.setdefault(kind, []).extend(run_once)
            elif kind == JOBS.kind or kind not in _WORKLOADS:
                objects.notes.append(f"The controller of the kind {kind} is taken to replace evicted pods.")
    evict(objects, replaced, cause, replaced=True)
    for kind, run_once in unsure.items():
        objects.warn(
            f"These evicted pods have the restartPolicy Never, so their {kind} may fail, "
            f"though it is taken to replace them: {some(run_once)}."
        )
    for why, own in lost.items():
        objects.warn(f"Nothing would replace these evicted pods, as {why}: {some([pod.key for pod in own])}.")
        evict(objects, own, cause, replaced=False)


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
    toleration = _toleration(pod, taint)
    return toleration is not None and "tolerationSeconds" not in toleration


def _toleration(pod: Entry, taint: Taint) -> Manifest | None:
    """The first that matches is the one that counts."""
    matching = (
        each for each in pod.spec.get("tolerations", ()) if msgspec.convert(each, Toleration).tolerates(taint)
    )
    return next(matching, None)
