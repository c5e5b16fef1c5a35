"""A LeaderWorkerSet's StatefulSets: one of leaders, and one of workers for each leader."""

import hashlib

from scheduler.framework import PODS
from scheduler.gangs.operators import leader_worker_set as lws
from scheduler.model.selecting import STATEFUL_SETS
from scheduler.simulation.objects import Entry, Manifest, blank, dig, owned_by
from scheduler.simulation.operators.children import Children, keep_exclusive, labelled, required

_POD_INDEX = "apps.kubernetes.io/pod-index"


def expand(children: Children, workload: Entry) -> None:
    objects, spec = children.objects, lws.LeaderWorkerSet.of(workload.manifest).spec
    group, name = spec.leader_worker_template, workload.name
    annotations = {lws.SIZE: str(group.size)}
    if key := dig(workload.metadata, "annotations").get(lws.EXCLUSIVE):
        annotations[lws.EXCLUSIVE] = key
    claims = dig(workload.spec, "leaderWorkerTemplate").get("volumeClaimTemplates", [])

    def stateful_set(template: Manifest, labels: Manifest, **fields: object) -> Manifest:
        pods = {"selector": {"matchLabels": labels}, "template": labelled(template, labels, annotations)}
        return {"metadata": {"labels": labels}, "spec": pods | {"volumeClaimTemplates": claims} | fields}

    children.allow(workload, spec.replicas)
    worker = required(workload, group.worker_template, "workerTemplate")
    leader = required(workload, group.leader_template or worker, "leaderTemplate")
    labels = {lws.NAME: name, lws.REVISION: _hash(name)[:10]}
    leaders = children.add(
        STATEFUL_SETS, name, workload, stateful_set(leader, labels | {lws.WORKER_INDEX: "0"})
    )
    leaders.manifest = leaders.manifest | {"spec": leaders.spec | {"replicas": spec.replicas}}
    for index in range(spec.replicas if group.size > 1 else 0):
        own = f"{name}-{index}"
        if objects.get(STATEFUL_SETS, own, workload.namespace):
            continue
        pod = objects.get(PODS, own, workload.namespace)
        made_from = pod.manifest if pod else dig(leaders.spec, "template")
        revision = {k: v for k, v in dig(made_from, "metadata", "labels").items() if k == lws.REVISION}
        own_labels = {lws.NAME: name} | revision | _of_group(workload.namespace, own, str(index))
        template = stateful_set(worker, own_labels, replicas=group.size - 1, ordinals={"start": 1})
        workers = children.add(STATEFUL_SETS, own, workload, template)
        planned = blank(PODS, own, workload.namespace, uid=f"Pod/{workload.namespace}/{own}")
        workers.metadata["ownerReferences"] = owned_by(pod or Entry(planned, workload.origin))


def admit(pod: Entry) -> None:
    """What LeaderWorkerSet's webhook does to a new pod."""
    labels = dig(pod.metadata, "labels")
    if lws.NAME not in labels or _POD_INDEX not in labels:
        return
    is_leader = labels.get(lws.WORKER_INDEX) == "0"
    added = _of_group(pod.namespace, pod.name, labels[_POD_INDEX]) if is_leader else {}
    pod.metadata["labels"] = {lws.WORKER_INDEX: labels[_POD_INDEX]} | added | labels
    if (key := dig(pod.metadata, "annotations").get(lws.EXCLUSIVE)) and lws.GROUP_KEY in pod.metadata[
        "labels"
    ]:
        keep_exclusive(pod, lws.GROUP_KEY, key, is_leader=is_leader)


def _of_group(namespace: str, leader: str, index: str) -> Manifest:
    return {lws.GROUP_INDEX: index, lws.GROUP_KEY: _hash(f"{namespace}/{leader}")}


def _hash(text: str) -> str:
    return hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()
