"""A TrainJob's JobSet, and a JobSet's Jobs."""

import copy
import hashlib
from typing import Any

import msgspec
from msgspec import field

from scheduler.gangs.jobs import RESTART_ATTEMPT, ROLE_IN_JOBSET
from scheduler.gangs.operators import jobset
from scheduler.gangs.operators.entry import Count
from scheduler.gangs.operators.jobset import JOBSETS, JobSet, ReplicatedJob
from scheduler.model.wire import Quantities, Wire
from scheduler.simulation.kinds import JOBS
from scheduler.simulation.objects import Entry, Manifest, dig
from scheduler.simulation.operators.children import Children, keep_exclusive, labelled, required
from scheduler.simulation.operators.kinds import CLUSTER_RUNTIMES, RUNTIMES

_JOB_KEY = "jobset.sigs.k8s.io/job-key"
_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
_OVERRIDES = ("podSpecOverrides", "podTemplateOverrides", "runtimePatches")


class _RuntimeRef(Wire):
    name: str
    kind: str = CLUSTER_RUNTIMES.kind


class _Resources(Wire, omit_defaults=True):
    requests: Quantities | None = None
    limits: Quantities | None = None


class _Trainer(Wire):
    num_nodes: Count | None = None
    resources_per_node: _Resources | None = None


class _TrainJob(Wire):
    runtime_ref: _RuntimeRef
    trainer: _Trainer = field(default_factory=_Trainer)
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)


class _Policy(Wire):
    num_nodes: Count = 1
    mpi: dict[str, Any] | None = None


class _Template(Wire):
    metadata: dict[str, dict[str, str]] = field(default_factory=dict)
    spec: Manifest = field(default_factory=dict)


class _Runtime(Wire):
    ml_policy: _Policy = field(default_factory=_Policy)
    template: _Template = field(default_factory=_Template)


def expand_train_job(children: Children, workload: Entry) -> None:
    objects, job = children.objects, msgspec.convert(workload.spec, _TrainJob)
    if existing := objects.get(JOBSETS, workload.name, workload.namespace):
        if existing.stored and not workload.stored:
            children.warn_of_kept_pods(workload)
        return
    ref = job.runtime_ref
    is_local = ref.kind == RUNTIMES.kind
    found = objects.get(RUNTIMES if is_local else CLUSTER_RUNTIMES, ref.name, workload.namespace * is_local)
    if found is None:
        objects.warn(f'{workload} makes no pods, since the input lacks its {ref.kind} "{ref.name}".')
        return
    runtime = msgspec.convert(copy.deepcopy(found.spec), _Runtime)
    template = {"metadata": runtime.template.metadata, "spec": runtime.template.spec}
    JobSet.of(template)  # For its errors.
    for each in runtime.template.spec.get("replicatedJobs", ()):
        _size_for_training(each, job.trainer, runtime.ml_policy)
    passed_over = [f"spec.{key}" for key in _OVERRIDES if workload.spec.get(key)]
    passed_over += ["the podGroupPolicy of its runtime"] * bool(found.spec.get("podGroupPolicy"))
    if passed_over:
        objects.warn(f"The pods of {workload} are made without {' and '.join(passed_over)}.")
    children.add(JOBSETS, workload.name, workload, labelled(template, job.labels, job.annotations))


def _size_for_training(replicated: Manifest, trainer: _Trainer, policy: _Policy) -> None:
    template, nodes = dig(replicated, "template"), trainer.num_nodes or policy.num_nodes
    launcher_is_node = bool(policy.mpi and policy.mpi.get("runLauncherAsNode"))
    is_trainer = dig(template, "metadata", "labels").get(_STEP) == "trainer"
    if replicated["name"] == "node" if policy.mpi is not None else is_trainer:
        pods = max(nodes - launcher_is_node, 1)
        replicated["replicas"] = 1
        dig(template, "spec").update(parallelism=pods, completions=pods)
    for container in dig(template, "spec", "template", "spec").get("containers", ()):
        trains = container.get("name") == "node" or (launcher_is_node and container.get("name") == "launcher")
        if trains and trainer.resources_per_node:
            container["resources"] = dig(container, "resources") | msgspec.to_builtins(
                trainer.resources_per_node
            )


class _JobsStatus(Wire):
    name: str
    succeeded: Count = 0


def expand_jobset(children: Children, workload: Entry) -> None:
    """Jobs that wait only for others to be ready are made at once, since they will all run together."""
    parsed = JobSet.of(workload.manifest)
    listed = dig(workload.manifest, "status").get("replicatedJobsStatus", [])
    succeeded = {each.name: each.succeeded for each in msgspec.convert(listed, list[_JobsStatus])}
    jobs = parsed.spec.replicated_jobs
    unfinished = {job.name for job in jobs if succeeded.get(job.name, 0) < job.replicas}
    postponed, first_index = list[str](), 0
    for job, written in zip(jobs, workload.spec.get("replicatedJobs", ()), strict=True):
        if any(
            e.name in postponed or (e.status == "Complete" and e.name in unfinished) for e in job.depends_on
        ):
            postponed.append(job.name)
        else:
            children.allow(workload, job.replicas)
            for index in range(job.replicas):
                name = f"{workload.name}-{job.name}-{index}"
                labels = _labels(workload, parsed, job, name, index, first_index)
                children.add(JOBS, name, workload, _job(workload, parsed, job, written, name, labels))
        first_index += job.replicas
    if postponed:
        (children.objects.notes.append if workload.stored else children.objects.warn)(
            f"{workload} creates {', '.join(postponed)} only after other Jobs have completed, "
            "so those pods are not simulated."
        )


def _labels(
    workload: Entry, parsed: JobSet, job: ReplicatedJob, name: str, index: int, first: int
) -> Manifest:
    numbers = {
        "replicatedjob-replicas": job.replicas,
        "global-replicas": sum(each.replicas for each in parsed.spec.replicated_jobs),
        "job-index": index,
        "job-global-index": first + index,
    }
    return {
        jobset.NAME: workload.name,
        ROLE_IN_JOBSET: job.name,
        RESTART_ATTEMPT: str(parsed.status.restarts),
        _JOB_KEY: hashlib.sha1(f"{workload.namespace}/{name}".encode(), usedforsecurity=False).hexdigest(),
        **{f"jobset.sigs.k8s.io/{key}": str(number) for key, number in numbers.items()},
    }


def _job(
    workload: Entry, parsed: JobSet, job: ReplicatedJob, written: Manifest, name: str, labels: Manifest
) -> Manifest:
    template, annotations = dig(written, "template"), parsed.pod_annotations(job)
    pods = labelled(required(workload, job.template.spec.template, job.name), labels, labels | annotations)
    if jobset.EXCLUSIVE in annotations and jobset.BY_NODE_SELECTOR in annotations:
        own_nodes = {"alpha.jobset.sigs.k8s.io/namespaced-job": f"{workload.namespace}_{name}"}
        toleration = {
            "key": "alpha.jobset.sigs.k8s.io/no-schedule",
            "operator": "Exists",
            "effect": "NoSchedule",
        }
        pods["spec"] = pods["spec"] | {
            "nodeSelector": dig(pods["spec"], "nodeSelector") | own_nodes,
            "tolerations": [*pods["spec"].get("tolerations", ()), toleration],
        }
    spec = {"completionMode": "Indexed"} | dig(template, "spec") | {"template": pods, "suspend": False}
    return labelled(template, labels, labels) | {"spec": spec}


def admit(pod: Entry) -> None:
    """What JobSet's webhook does to a new pod."""
    annotations = dig(pod.metadata, "annotations")
    if _JOB_KEY in dig(pod.metadata, "labels") and (key := jobset.exclusive_key(annotations)):
        is_leader = annotations.get(jobset.COMPLETION_INDEX, "0") == "0"
        keep_exclusive(pod, _JOB_KEY, key, is_leader=is_leader, namespaceSelector={})
