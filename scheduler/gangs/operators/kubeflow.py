"""PyTorchJob and MPIJob. Each replica type is a role."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec
from msgspec import field

from scheduler.framework import Pod, Role, Unstructured, resource
from scheduler.gangs.operators.entry import Count, Entry, Template
from scheduler.model.pod import Membership
from scheduler.model.wire import Wire

PYTORCH_JOBS = resource("kubeflow.org/v1", "PyTorchJob", "pytorchjobs")
MPI_JOBS = resource("kubeflow.org/v2beta1", "MPIJob", "mpijobs")
MPI_JOBS_OF_TRAINING_OPERATOR = resource("kubeflow.org/v1", "MPIJob", "mpijobs")
NAME = "training.kubeflow.org/job-name"
OPERATOR = "training.kubeflow.org/operator-name"
REPLICA_TYPE = "training.kubeflow.org/replica-type"
JOB_ROLE = "training.kubeflow.org/job-role"
LAUNCHER, MASTER, WORKER = "launcher", "master", "worker"
_KINDS = {
    "pytorchjob-controller": PYTORCH_JOBS.kind,
    "mpi-operator": MPI_JOBS.kind,
    "mpijob-controller": MPI_JOBS.kind,
}


class _Replicas(Wire):
    replicas: Count | None = None
    template: Template = field(default_factory=dict)


class _SchedulingPolicy(Wire):
    min_available: Count | None = None


class _RunPolicy(Wire):
    scheduling_policy: _SchedulingPolicy = field(default_factory=_SchedulingPolicy)
    suspend: bool = False


class _ElasticPolicy(Wire):
    min_replicas: Count | None = None


class _Spec(Wire):
    pytorch_replica_specs: dict[str, _Replicas] = field(default_factory=dict)
    mpi_replica_specs: dict[str, _Replicas] = field(default_factory=dict)
    run_policy: _RunPolicy = field(default_factory=_RunPolicy)
    elastic_policy: _ElasticPolicy = field(default_factory=_ElasticPolicy)
    launcher_creation_policy: Literal["", "AtStartup", "WaitForWorkersReady"] = ""


class TrainingJob(Wire):
    spec: _Spec = field(default_factory=_Spec)

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> "TrainingJob":
        return msgspec.convert(manifest, cls)

    def replicas(self) -> list[tuple[str, int, Template]]:
        """Each role with its number of pods, the workers last."""
        spec, found = self.spec, []
        for name, each in (spec.pytorch_replica_specs or spec.mpi_replica_specs).items():
            default = 0 if spec.mpi_replica_specs and name.lower() == WORKER else 1
            found.append((name.lower(), default if each.replicas is None else each.replicas, each.template))
        return sorted(found, key=lambda each: each[0] == WORKER)


def _kind_of(pod: Pod) -> str:
    """The training operator's other kinds have the same labels. An MPI launcher's owner is a Job."""
    if OPERATOR in pod.labels:
        return _KINDS.get(pod.labels[OPERATOR], "")
    if pod.controller and pod.controller.kind != "Job":
        return pod.controller.kind
    return MPI_JOBS.kind if pod.labels.get(JOB_ROLE) in (LAUNCHER, WORKER) else PYTORCH_JOBS.kind


def _entry(*resources: Any) -> Entry:
    kind = resources[0].kind

    def membership(pod: Pod) -> Membership | None:
        if not (name := pod.labels.get(NAME)) or _kind_of(pod) != kind:
            return None
        return Membership(kind, name, (pod.labels.get(REPLICA_TYPE) or pod.labels.get(JOB_ROLE, "")).lower())

    return Entry(kind, NAME, membership, resources, _roles)


def _roles(workload: Unstructured) -> Iterator[Role]:
    """A minimum below the full size goes to the pods without which no other can work."""
    job = TrainingJob.of(workload.raw)
    spec, replicas = job.spec, job.replicas()
    left = spec.run_policy.scheduling_policy.min_available or spec.elastic_policy.min_replicas or 2**32
    has_workers = any(name == WORKER for name, _, _ in replicas)
    is_late = has_workers and spec.launcher_creation_policy == "WaitForWorkersReady"
    for name, count, template in replicas[::-1] if is_late else replicas:
        if is_late and name != WORKER:
            yield Role(name, count, template, after_ready=[WORKER])
        else:
            yield Role(name, min(count, left), template)
            left -= min(count, left)


PYTORCH_ENTRY = _entry(PYTORCH_JOBS)
MPI_ENTRY = _entry(MPI_JOBS, MPI_JOBS_OF_TRAINING_OPERATOR)
