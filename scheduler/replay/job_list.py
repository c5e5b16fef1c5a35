"""The pods and the PodGroup that a row of a trace stands for."""

from functools import partial

from scheduler.config.profile import DEFAULT_NAME
from scheduler.framework import PODS
from scheduler.gangs.podgroups import GROUP_LABEL, POD_GROUPS
from scheduler.gangs.topology.terms import PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY
from scheduler.model.job_settings import MOVABLE, TEAM_LABEL, TIME_LIMIT
from scheduler.replay import shares
from scheduler.replay.timeline import Job, JobPod, rounded
from scheduler.replay.traces.rows import Row
from scheduler.simulation.objects import Manifest, blank
from scheduler.simulation.schemas import REQUIRED

GPU_MODEL = "nvidia.com/gpu.product"


def job_of(row: Row, default_namespace: str, *, by_claims: bool) -> Job:
    """With `by_claims`, its GPUs are devices."""
    namespace = row.namespace or default_namespace
    # A key is a namespace and a name with a slash between them. Escaping keeps different names different.
    name = row.name.replace("%", "%25").replace("/", "%2F")
    topology = {REQUIRED_TOPOLOGY: row.required_topology, PREFERRED_TOPOLOGY: row.preferred_topology}
    group = None
    if row.pods > 1 or any(topology.values()):
        annotations = {key: value for key, value in topology.items() if value}
        # The input may have a PodGroup of the job's name.
        group = blank(POD_GROUPS, f"{name}%job", namespace, annotations=annotations)
        group["spec"] = {"minMember": row.pods}
    pods = partial(_pods, row, name, namespace, group, by_claims)
    gpus = rounded(row.pods * row.milligpus / 1000)
    return Job(row.name, namespace, row.team, row.submit, pods, row.pods, group, gpus)


def _pods(row: Row, name: str, namespace: str, group: Manifest | None, by_claims: bool) -> list[JobPod]:
    labels = {TEAM_LABEL: row.team} if row.team else {}
    if group:
        labels[GROUP_LABEL] = group["metadata"]["name"]
    annotations = {} if row.time_limit is None else {TIME_LIMIT: f"{rounded(row.time_limit)}s"}
    if row.movable is not None:
        annotations[MOVABLE] = str(row.movable).lower()
    # The replay replaces evicted pods as a controller would, and only a pod that has one can be moved.
    owner = {"apiVersion": "berth.scheduler/v1alpha1", "kind": "TraceJob", "name": name, "controller": True}
    metadata = {"labels": labels, "annotations": annotations} | (
        {} if group else {"ownerReferences": [owner]}
    )
    spec, pods = _spec(row, by_claims), []
    for number in range(row.pods):
        own, uid = f"{name}-{number}" if row.pods > 1 else name, f"{name}%{number}"
        manifest = blank(PODS, own, namespace, uid=uid, **metadata) | {"spec": spec}
        claims = []
        if by_claims and row.milligpus:
            claims.append(shares.claim(uid, namespace, row.milligpus))
            manifest["spec"] = spec | shares.using(uid)
        pods.append(JobPod(manifest, row.submit, row.duration, claims=claims))
    return pods


def _spec(row: Row, by_claims: bool) -> Manifest:
    amounts = {
        "cpu": row.millicpus and f"{row.millicpus}m",
        "memory": row.memory and str(row.memory),
        shares.GPU: not by_claims and row.milligpus and str(row.milligpus // 1000),
    }
    requests = {resource: amount for resource, amount in amounts.items() if amount}
    spec: Manifest = {
        "schedulerName": DEFAULT_NAME,
        "priority": row.priority,
        "terminationGracePeriodSeconds": 0,
        "containers": [{"name": "job", "resources": {"requests": requests}}],
    }
    if row.milligpus:  # As the admission plugin ExtendedResourceToleration gives it.
        spec["tolerations"] = [{"key": shares.GPU, "operator": "Exists", "effect": "NoSchedule"}]
    if row.gpu_models:
        term = {"matchExpressions": [{"key": GPU_MODEL, "operator": "In", "values": row.gpu_models}]}
        spec["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
    return spec
