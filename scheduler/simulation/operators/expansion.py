"""Runs the operators: before the built-in controllers, and their webhooks after them."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec

from scheduler.framework import PODS, Pod
from scheduler.gangs.operators import kubeflow, ray
from scheduler.gangs.operators.jobset import JOBSETS
from scheduler.gangs.operators.leader_worker_set import LEADER_WORKER_SETS
from scheduler.gangs.operators.table import Table
from scheduler.gangs.podgroups import group_of
from scheduler.model.resource import Resource
from scheduler.model.wire import Wire
from scheduler.simulation.kinds import JOBS
from scheduler.simulation.mentions import applied
from scheduler.simulation.objects import Entry, Manifest, Objects, controller_of, dig, is_active
from scheduler.simulation.operators import jobsets, leader_worker_sets
from scheduler.simulation.operators.children import (
    Children,
    check_templates,
    has_changed_pods,
    labelled,
    required,
)
from scheduler.simulation.operators.kinds import OPERATOR_KINDS, RAY_JOBS, RAY_SERVICES, TRAIN_JOBS

_ENDINGS = ("Succeeded", "Complete", "Completed", "Failed")
_AUTOSCALER_SIZE = {"cpu": "500m", "memory": "512Mi"}


class Operators:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._children = Children(objects)
        self._ray_pods: Counter[tuple[str, str, str]] | None = None

    def expand(self) -> None:
        """Raises `InputError`."""
        objects, children = self._objects, self._children
        objects.notes += _missing_owners(objects)
        expanders: dict[Resource[Any], Callable[[Entry], None]] = {
            TRAIN_JOBS: partial(jobsets.expand_train_job, children),
            RAY_JOBS: partial(self._ray_cluster_of, "rayClusterSpec"),
            RAY_SERVICES: partial(self._ray_cluster_of, "rayClusterConfig"),
            JOBSETS: partial(jobsets.expand_jobset, children),
            LEADER_WORKER_SETS: partial(leader_worker_sets.expand, children),
            kubeflow.PYTORCH_JOBS: partial(self._training_job, "pytorchjob-controller"),
            kubeflow.MPI_JOBS: partial(self._training_job, "mpi-operator"),
            kubeflow.MPI_JOBS_OF_TRAINING_OPERATOR: partial(self._training_job, "mpijob-controller"),
            ray.RAY_CLUSTERS: self._ray_cluster,
        }
        for kind in OPERATOR_KINDS:
            for workload in objects.of(kind):
                check_templates(workload)
        for kind, expand in expanders.items():  # Those that make other operators' workloads come first.
            for workload in objects.of(kind):
                try:
                    if self._is_active(workload):
                        expand(workload)
                except msgspec.ValidationError as error:
                    raise workload.origin.error(f"{workload}: {error}") from None

    def admit_pods(self) -> None:
        if self._objects.of(JOBSETS) or self._objects.of(LEADER_WORKER_SETS):
            for pod in self._objects.of(PODS):
                if not pod.stored and not pod.node_name:
                    jobsets.admit(pod)
                    leader_worker_sets.admit(pod)

    def _is_active(self, workload: Entry) -> bool:
        state = msgspec.convert(workload.manifest, _State)
        reached = {each.type for each in state.status.conditions if each.status == "True"}
        reached.add(state.status.job_deployment_status)
        if "deletionTimestamp" in workload.metadata or not reached.isdisjoint(_ENDINGS):
            if workload.before:
                self._objects.warn(f"{workload} has the name of one that has ended, so it makes no pods.")
            return False
        is_suspended = state.spec.suspend or state.spec.run_policy.suspend
        if is_suspended and not workload.stored:
            self._objects.notes.append(f"{workload} is suspended, so it makes no pods.")
        elif workload.before and has_changed_pods(workload):
            self._children.warn_of_kept_pods(workload)
        elif workload.before:
            self._objects.notes.append(
                f"{workload} gets the pods that it lacks, and keeps those that it has."
            )
        return not is_suspended

    def _training_job(self, operator: str, workload: Entry) -> None:
        replicas = kubeflow.TrainingJob.of(workload.manifest).replicas()
        if not replicas:
            raise workload.origin.error(f"{workload} has no replica specs")
        is_mpi, has_master = operator.startswith("mpi"), replicas[0][0] == kubeflow.MASTER
        for role, count, template in replicas:
            self._children.allow(workload, count)
            labels = {kubeflow.OPERATOR: operator, kubeflow.NAME: workload.name}
            labels |= {kubeflow.JOB_ROLE if operator == "mpi-operator" else kubeflow.REPLICA_TYPE: role}
            template = labelled(required(workload, template, role), labels)
            name = f"{workload.name}-{role}"
            if role == kubeflow.LAUNCHER and operator == "mpi-operator":
                self._children.add(JOBS, name, workload, {"spec": {"template": template}})
                continue
            for index in range(count):
                own = {"training.kubeflow.org/replica-index": str(index)}
                if not is_mpi and (role == kubeflow.MASTER or (index == 0 and not has_master)):
                    own[kubeflow.JOB_ROLE] = kubeflow.MASTER
                pod_name = name if role == kubeflow.LAUNCHER else f"{name}-{index}"
                self._children.add(PODS, pod_name, workload, labelled(template, own))

    def _ray_cluster_of(self, field: str, workload: Entry) -> None:
        owned = {(each.namespace, *controller_of(each)): each for each in self._objects.of(ray.RAY_CLUSTERS)}
        if existing := owned.get((workload.namespace, workload.manifest["kind"], workload.name)):
            if existing.stored and not workload.stored and isinstance(spec := workload.spec.get(field), dict):
                existing.before, existing.stored = existing.manifest, False
                existing.manifest = applied(existing.manifest, {"spec": spec})
            return
        if workload.spec.get("clusterSelector"):
            self._objects.notes.append(f"{workload} runs on an existing RayCluster, so it makes none.")
            return
        cluster = {"metadata": workload.metadata, "spec": workload.spec.get(field)}
        self._children.add(ray.RAY_CLUSTERS, f"{workload.name}-raycluster", workload, cluster)

    def _ray_cluster(self, workload: Entry) -> None:
        spec = ray.RayCluster.of(workload.manifest).spec
        head = required(workload, spec.head_group_spec.template, "headGroupSpec")
        if spec.enable_in_tree_autoscaling:
            resources = dig(workload.spec, "autoscalerOptions", "resources") or {"requests": _AUTOSCALER_SIZE}
            sidecar = {"name": "autoscaler", "resources": resources}
            head = head | {"spec": head["spec"] | {"containers": [*head["spec"]["containers"], sidecar]}}
        self._ray_group(workload, "head", ray.HEAD_GROUP, head, 1)
        for group in spec.worker_group_specs:
            template = required(workload, group.template, group.group_name)
            self._ray_group(workload, "worker", group.group_name, template, group.pods(group.replicas))

    def _ray_group(
        self, workload: Entry, node_type: str, group: str, template: Manifest, wanted: int
    ) -> None:
        if self._ray_pods is None:
            self._ray_pods = Counter(
                (pod.namespace, labels[ray.NAME], labels.get(ray.GROUP, ""))
                for pod in self._objects.of(PODS)
                if ray.NAME in (labels := dig(pod.metadata, "labels")) and is_active(pod)
            )
        missing = max(wanted - self._ray_pods[workload.namespace, workload.name, group], 0)
        self._children.allow(workload, missing)
        labels = {
            ray.NAME: workload.name,
            ray.GROUP: group,
            ray.NODE_TYPE: node_type,
            "ray.io/is-ray-node": "yes",
        }
        stem = f"{workload.name}-head" if node_type == "head" else f"{workload.name}-{group}-worker"
        names = (f"{stem}-{number}" for number in itertools.count())
        free = (name for name in names if not self._objects.get(PODS, name, workload.namespace))
        for name in itertools.islice(free, missing):
            self._children.add(PODS, name, workload, labelled(template, labels))


class _RunPolicy(Wire):
    suspend: bool = False


class _Spec(_RunPolicy):
    run_policy: _RunPolicy = msgspec.field(default_factory=_RunPolicy)
    autoscaler_options: dict[str, object] | None = None


class _Condition(Wire):
    type: str = ""
    status: str = ""


class _Status(Wire):
    conditions: list[_Condition] = msgspec.field(default_factory=list)
    job_deployment_status: str = ""


class _State(Wire):
    """What any of the kinds may say of whether it should have pods."""

    spec: _Spec
    status: _Status = msgspec.field(default_factory=_Status)


def _missing_owners(objects: Objects) -> Iterator[str]:
    table, missing = Table(), set[str]()
    for entry in objects.of(PODS):
        if entry.node_name or not is_active(entry):
            continue
        pod = Pod(
            name="", labels=dig(entry.metadata, "labels"), annotations=dig(entry.metadata, "annotations")
        )
        if not (member := table.membership(pod)) or table[member.kind].sized_by_pod or group_of(pod):
            continue
        if not any(objects.get(kind, member.name, entry.namespace) for kind in table[member.kind].resources):
            missing.add(f"{member.kind} {entry.namespace}/{member.name}")
    if missing:
        others = f" and {len(missing) - 1:,} more like it" if len(missing) > 1 else ""
        yield f"The input lacks {min(missing)}{others}, whose pods are therefore placed as no gang."
