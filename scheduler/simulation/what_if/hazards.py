"""What would go wrong in a cluster though the scheduler has no objection. Each function yields warnings."""

from collections.abc import Iterator

from scheduler.cache.cache import Cache
from scheduler.config.errors import nearest
from scheduler.framework import NODES, PODS
from scheduler.model.storage_decoding import CLAIMS, VOLUMES
from scheduler.simulation.objects import Entry, Objects, controller_of, dig, some
from scheduler.simulation.simulation import Result


def misnamed_nodes(objects: Objects) -> Iterator[str]:
    """A manifest that gives a node no size was meant to change one of the dumped nodes."""
    nodes = objects.of(NODES)
    dumped = [node.name for node in nodes if node.stored or node.before]
    for node in nodes if dumped else ():
        if not (node.stored or node.before or dig(node.manifest, "status", "allocatable")):
            meant = nearest(node.name, dumped)
            yield (
                f"The manifest at {node.origin.place()} changes no node, as the cluster has none called "
                f"{node.name}{f'; did you mean {meant}?' if meant else '.'}"
            )


def returning_pods(result: Result) -> Iterator[str]:
    node_of = {each.key: each.node for each in result.placements}
    if back := [
        each.key
        for each in result.evictions
        if each.cause in ("drain", "taint") and node_of.get(each.key) == each.node
    ]:
        yield f"These evicted pods tolerate their node's taints, and would return to it: {some(back)}."


def unplaced_victims(result: Result) -> Iterator[str]:
    """For a what-if, whose question is whether everything goes on running."""
    pending = {each.key for each in result.placements}
    victims = (f"{each.namespace}/{each.name}" for each in result.victims)
    if keys := [key for key in victims if key not in pending]:
        yield f"These pods would be preempted, and this answer has no room for replacements: {some(keys)}."


def rejected_by_kubelets(objects: Objects, cache: Cache) -> Iterator[str]:
    """The new pods of a template that names a node, for which no scheduler checks the room."""
    rejected = []
    for entry in objects.of(PODS):
        if entry.stored or "status" in entry.manifest or not controller_of(entry)[0]:
            continue
        pod = cache.pods.get(entry.key) if entry.node_name else None
        if pod and (node := cache.nodes.get(pod.node_name)):
            requested = cache.table.infos[node.name].requested
            asked = (name for name, amount in pod.requests.items() if amount)
            if any(requested.get(name, 0) > node.allocatable.get(name, 0) for name in asked):
                rejected.append(pod.key)
    if rejected:
        yield f"These pods name a node that lacks room, so its kubelet would reject some: {some(rejected)}."


def shrunk_nodes(objects: Objects, cache: Cache) -> Iterator[str]:
    for entry in objects.of(NODES):
        sizes = [dig(each or {}, "status", "allocatable") for each in (entry.before, entry.manifest)]
        if entry.before and sizes[0] != sizes[1] and (node := cache.nodes.get(entry.name)):
            requested = cache.table.infos[node.name].requested
            changed = (name for name, amount in sizes[1].items() if amount != sizes[0].get(name))
            if short := [name for name in changed if requested.get(name, 0) > node.allocatable.get(name, 0)]:
                yield f"The pods on {node.name} ask for more {', '.join(short)} than its manifest leaves it."


def volumes_held_by_old_pods(objects: Objects, result: Result) -> Iterator[str]:
    """A rollout that may delete no old pod first waits for ever for a volume that is attached elsewhere."""
    node_of = {each.key: each.node for each in result.placements}
    evicted = {each.key for each in result.evictions}
    for plan in objects.rollouts:
        if plan.strategy.unavailable or not plan.new or not (node := node_of.get(plan.new[0].key)):
            continue
        holders = (pod for pod in plan.old if pod.key not in evicted and pod.node_name)
        held = {name for pod in holders if pod.node_name != node for name in _claim_names(pod)}
        for name in sorted(held & _claim_names(plan.new[0])):
            if _attaches_to_one_node(objects, name, plan.workload.namespace):
                yield (
                    f"The rollout of {plan.workload} may stick: {plan.new[0].key} goes to {node}, while an "
                    f"old pod on another node holds the ReadWriteOnce claim {name}."
                )


def _claim_names(pod: Entry) -> set[str]:
    volumes = pod.spec.get("volumes", ())
    return {dig(each, "persistentVolumeClaim").get("claimName", "") for each in volumes} - {""}


def _attaches_to_one_node(objects: Objects, name: str, namespace: str) -> bool:
    claim = objects.get(CLAIMS, name, namespace)
    volume = claim and objects.get(VOLUMES, claim.spec.get("volumeName", ""))
    if volume is None or not volume.spec.keys().isdisjoint(("hostPath", "nfs")):
        return False
    return bool(volume.spec.get("accessModes") == ["ReadWriteOnce"])
