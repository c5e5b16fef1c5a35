"""The operators' workloads, and pods as those operators make them. Nothing here comes from berth."""

from scheduler.config import parse_config
from scheduler.loading import registry_with
from tests.gangs.support import Offline
from tests.harness.objects import IMAGE, node, pod

GPU = "nvidia.com/gpu"
JOBSET = "jobset.x-k8s.io/v1alpha2"
LWS = "leaderworkerset.x-k8s.io/v1"
JOBSET_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
LWS_EXCLUSIVE = "leaderworkerset.sigs.k8s.io/exclusive-topology"
GANG = {"berth.scheduler/gang": "true"}
NO_GANG = {"berth.scheduler/gang": "false"}


def nodes(*names, gpus=8, **labels):
    return [node(name, cpu=64, extra={GPU: gpus}, labels=labels) for name in names]


def under_preset(*manifests, plugins=(), preset="gpu"):
    registry = registry_with(plugins)
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": each.__name__} for each in plugins]}}}
    config = parse_config({"profiles": [profile]}, registry.catalog(), preset=preset)
    return Offline(*manifests, config=config, registry=registry)


def template(gpus=8, metadata=None, **spec):
    """With limits alone, as most are written."""
    resources = {"limits": {GPU: gpus}} if gpus else {}
    containers = [{"name": "node", "image": IMAGE, "resources": resources}]
    return {"metadata": metadata or {}, "spec": {"schedulerName": "berth", "containers": containers, **spec}}


def workload(api_version, kind, name, spec, annotations=None):
    metadata = {"name": name, "namespace": "default", "annotations": annotations or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def owners(api_version, kind, name):
    return [
        {"apiVersion": api_version, "kind": kind, "name": name, "uid": f"default/{name}", "controller": True}
    ]


def member(name, gpus, labels, owner=None, annotations=None, **fields):
    metadata = {"annotations": annotations or {}, "ownerReferences": owners(*owner) if owner else []}
    return pod(name, requests={GPU: gpus} if gpus else {}, labels=labels, metadata=metadata, **fields)


def ended(manifest, node_name="a", phase="Succeeded"):
    return manifest | {"spec": manifest["spec"] | {"nodeName": node_name}, "status": {"phase": phase}}


# JobSet


def replicated(name, replicas=1, pods=1, gpus=8, *, after=None, annotations=None, completions=None, **spec):
    """`after` maps names to `Ready` or `Complete`."""
    job = {"parallelism": pods, "completions": completions or pods, "template": template(gpus, **spec)}
    found = {"name": name, "replicas": replicas, "template": {"spec": job}}
    found["template"]["metadata"] = {"annotations": annotations or {}}
    return found | ({"dependsOn": [{"name": k, "status": v} for k, v in after.items()]} if after else {})


def jobset(name, *jobs, annotations=None, **spec):
    return workload(JOBSET, "JobSet", name, {"replicatedJobs": list(jobs), **spec}, annotations)


def _jobset_labels(name, role, attempt):
    labels = {"jobset-name": name, "replicatedjob-name": role, "restart-attempt": str(attempt)}
    return {f"jobset.sigs.k8s.io/{key}": value for key, value in labels.items()}


def _replicated_job(owner, role):
    return next(each for each in owner["spec"]["replicatedJobs"] if each["name"] == role)


def jobset_pods(owner, role, attempt=0, **fields):
    name, job = owner["metadata"]["name"], _replicated_job(owner, role)
    spec, made = job["template"]["spec"], []
    gpus = spec["template"]["spec"]["containers"][0]["resources"].get("limits", {}).get(GPU, 0)
    key = owner["metadata"]["annotations"].get(JOBSET_EXCLUSIVE)
    for number in range(job["replicas"]):
        child = f"{name}-{role}-{number}"
        for index in range(spec["parallelism"]):
            annotations = {"batch.kubernetes.io/job-completion-index": str(index)}
            annotations |= {JOBSET_EXCLUSIVE: key} if key else {}
            labels = _jobset_labels(name, role, attempt) | {"jobset.sigs.k8s.io/job-key": child}
            of_job = ("batch/v1", "Job", child)
            made.append(
                member(f"{child}-{index}{'r' * attempt}", gpus, labels, of_job, annotations, **fields)
            )
    return made


def child_job(owner, role, number=0, attempt=0, **status):
    name, written = owner["metadata"]["name"], _replicated_job(owner, role)["template"]
    spec = written["spec"] | {"template": template(0, restartPolicy="Never")}
    job = workload("batch/v1", "Job", f"{name}-{role}-{number}", spec, written["metadata"]["annotations"])
    job["metadata"]["labels"] = _jobset_labels(name, role, attempt)
    job["metadata"]["ownerReferences"] = owners(JOBSET, "JobSet", name)
    return job | ({"status": status} if status else {})


# LeaderWorkerSet


def leader_worker_set(name, size, *, replicas=1, leader_gpus=8, annotations=None, workers=None, **spec):
    group = {"size": size, "leaderTemplate": template(leader_gpus), "workerTemplate": workers or template()}
    spec = {"replicas": replicas, "leaderWorkerTemplate": group, **spec}
    return workload(LWS, "LeaderWorkerSet", name, spec, annotations)


def lws_pods(name, size, group=0, *, leader_gpus=8, revision="1", annotations=None, **fields):
    made = []
    for index in range(size):
        labels = {
            "name": name,
            "group-index": group,
            "worker-index": index,
            "template-revision-hash": revision,
        }
        labels = {f"leaderworkerset.sigs.k8s.io/{key}": str(value) for key, value in labels.items()}
        own = {"leaderworkerset.sigs.k8s.io/size": str(size), **(annotations or {})}
        leader = f"{name}-{group}"
        owner = ("apps/v1", "StatefulSet", leader if index else name)
        gpus = 8 if index else leader_gpus
        made.append(member(f"{leader}-{index}" if index else leader, gpus, labels, owner, own, **fields))
    return made


# Kubeflow


def pytorch_job(name, workers, annotations=None, **spec):
    replicas = {"Worker": {"replicas": workers, "template": template()}, "Master": {"template": template()}}
    return workload(
        "kubeflow.org/v1", "PyTorchJob", name, {"pytorchReplicaSpecs": replicas, **spec}, annotations
    )


def pytorch_pods(name, workers, kind="PyTorchJob", **fields):
    made = []
    for role, index in [("master", 0), *(("worker", index) for index in range(workers))]:
        labels = {"job-name": name, "replica-type": role, "operator-name": f"{kind.lower()}-controller"}
        labels = {f"training.kubeflow.org/{key}": value for key, value in labels.items()}
        made.append(member(f"{name}-{role}-{index}", 8, labels, ("kubeflow.org/v1", kind, name), **fields))
    return made


def mpi_job(name, workers, launcher_gpus=0, **spec):
    replicas = {
        "Launcher": {"replicas": 1, "template": template(launcher_gpus)},
        "Worker": {"replicas": workers, "template": template()},
    }
    return workload("kubeflow.org/v2beta1", "MPIJob", name, {"mpiReplicaSpecs": replicas, **spec})


def mpi_pods(name, workers, launcher_gpus=0):
    """The launcher comes last."""

    def labels(role):
        own = {"job-name": name, "job-role": role, "operator-name": "mpi-operator"}
        return {f"training.kubeflow.org/{key}": value for key, value in own.items()}

    owner, job = ("kubeflow.org/v2beta1", "MPIJob", name), ("batch/v1", "Job", f"{name}-launcher")
    made = [member(f"{name}-worker-{index}", 8, labels("worker"), owner) for index in range(workers)]
    return [*made, member(f"{name}-launcher-0", launcher_gpus, labels("launcher"), job)]


# Ray


def ray_cluster(name, *groups, **spec):
    groups = [{"groupName": "gpu", "template": template(), **each} for each in groups]
    spec = {"headGroupSpec": {"template": template(0)}, "workerGroupSpecs": groups, **spec}
    return workload("ray.io/v1", "RayCluster", name, spec)


def ray_pods(name, workers):
    def labels(node_type, group):
        return {"ray.io/cluster": name, "ray.io/node-type": node_type, "ray.io/group": group}

    owner = ("ray.io/v1", "RayCluster", name)
    made = [member(f"{name}-gpu-worker-{n}", 8, labels("worker", "gpu"), owner) for n in range(workers)]
    return [member(f"{name}-head-0", 0, labels("head", "headgroup"), owner), *made]


# Kueue


def kueue_pods(name, count, total=None, **annotations):
    labels = {"kueue.x-k8s.io/pod-group-name": name}
    own = {"pod-group-total-count": str(total or count)} | annotations
    own = {f"kueue.x-k8s.io/{key.replace('_', '-')}": value for key, value in own.items()}
    return [member(f"{name}-{n}", 8, labels, None, own) for n in range(count)]


def three_nodes_each():
    """By kind, a workload named `w` that needs three nodes of eight GPUs, and then its pods."""
    job = jobset("w", replicated("driver"), replicated("workers", replicas=2))
    return {
        "JobSet": [job, *jobset_pods(job, "driver"), *jobset_pods(job, "workers")],
        "LeaderWorkerSet": [leader_worker_set("w", 3), *lws_pods("w", 3)],
        "PyTorchJob": [pytorch_job("w", 2), *pytorch_pods("w", 2)],
        "MPIJob": [mpi_job("w", 3), *mpi_pods("w", 3)],
        "RayCluster": [ray_cluster("w", {"replicas": 3}), *ray_pods("w", 3)],
        "Kueue group": kueue_pods("w", 3),
    }
