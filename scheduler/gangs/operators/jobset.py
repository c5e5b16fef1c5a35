"""JobSet, which is also what a Kubeflow TrainJob runs as. Each replicated Job is a role."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec
from msgspec import field

from scheduler.framework import Pod, Role, Unstructured, resource
from scheduler.gangs.jobs import JOBSET, RESTART_ATTEMPT, ROLE_IN_JOBSET
from scheduler.gangs.operators.entry import Count, Entry, Template, own_annotations
from scheduler.gangs.podgroups import GANG_ANNOTATION
from scheduler.model.pod import Membership
from scheduler.model.wire import Wire

JOBSETS = resource("jobset.x-k8s.io/v1alpha2", JOBSET, "jobsets")
NAME = "jobset.sigs.k8s.io/jobset-name"
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
_FOLLOWERS = "/followers"  # No replicated Job can have a slash in its name.


class _Metadata(Wire):
    annotations: dict[str, str] | None = None


class _PodTemplate(Wire):
    metadata: _Metadata = field(default_factory=_Metadata)


class _JobSpec(Wire):
    parallelism: Count = 1
    completions: Count | None = None
    template: Template = field(default_factory=dict)


class _JobTemplate(_PodTemplate):
    spec: _JobSpec = field(default_factory=_JobSpec)


class _Dependency(Wire):
    name: str
    status: Literal["Ready", "Complete"]


class ReplicatedJob(Wire):
    name: str
    replicas: Count = 1
    template: _JobTemplate = field(default_factory=_JobTemplate)
    depends_on: list[_Dependency] = field(default_factory=list)

    @property
    def pods_per_job(self) -> int:
        spec = self.template.spec
        return spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)


class _StartupPolicy(Wire):
    startup_policy_order: Literal["AnyOrder", "InOrder"] = "AnyOrder"


class _Spec(Wire):
    replicated_jobs: list[ReplicatedJob] = field(default_factory=list)
    startup_policy: _StartupPolicy = field(default_factory=_StartupPolicy)
    suspend: bool = False


class _Status(Wire):
    terminal_state: str = ""
    restarts: Count = 0


class JobSet(Wire):
    metadata: _Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> "JobSet":
        return msgspec.convert(manifest, cls)

    @property
    def is_active(self) -> bool:
        return not (self.spec.suspend or self.status.terminal_state)

    def pod_annotations(self, job: ReplicatedJob) -> dict[str, str]:
        """Those that decide exclusive placement are passed down, and the nearest to the pod wins."""
        pods = msgspec.convert(job.template.spec.template, _PodTemplate)
        passed = {**(self.metadata.annotations or {}), **(job.template.metadata.annotations or {})}
        kept = {key: passed[key] for key in (EXCLUSIVE, BY_NODE_SELECTOR) if key in passed}
        return kept | (pods.metadata.annotations or {})


def exclusive_key(annotations: Mapping[str, str]) -> str:
    """The node label, if the JobSet's webhook refuses a Job's other pods until its first has a node."""
    return "" if BY_NODE_SELECTOR in annotations else annotations.get(EXCLUSIVE, "")


def replicated_job_of(role: str) -> str:
    return role.removesuffix(_FOLLOWERS)


def _membership(pod: Pod) -> Membership | None:
    if not (name := pod.labels.get(NAME)):
        return None
    role = pod.labels.get(ROLE_IN_JOBSET, "")
    index = pod.annotations.get(COMPLETION_INDEX) or pod.labels.get(COMPLETION_INDEX, "0")
    if index != "0" and exclusive_key(pod.annotations):
        role += _FOLLOWERS
    return Membership(JOBSET, name, role, run=pod.labels.get(RESTART_ATTEMPT, ""))


def _roles(workload: Unstructured) -> Iterator[Role]:
    jobset, roles_of = JobSet.of(workload.raw), dict[str, list[str]]()
    in_order = jobset.spec.startup_policy.startup_policy_order == "InOrder"
    for job in jobset.spec.replicated_jobs:
        ready = list(next(reversed(roles_of.values()), ()) if in_order else ())
        complete = list[str]()
        for each in job.depends_on:
            (ready if each.status == "Ready" else complete).extend(roles_of.get(each.name, [each.name]))
        key = exclusive_key(jobset.pod_annotations(job))
        followers = max(job.pods_per_job - 1, 0) * job.replicas if key else 0
        template = job.template.spec.template if jobset.is_active else None
        first = job.pods_per_job * job.replicas - followers
        roles_of[job.name] = [job.name]
        yield Role(job.name, first, template, after_ready=ready, after_complete=complete)
        if key:
            roles_of[job.name].append(job.name + _FOLLOWERS)
            yield Role(job.name + _FOLLOWERS, followers, template, after_ready=[job.name], domain_key=key)


def _annotations(workload: Unstructured) -> Mapping[str, str]:
    """The JobSet is one gang, so what a Job's template says of its gang holds for all of it."""
    own, found = own_annotations(workload), dict[str, str]()
    for job in JobSet.of(workload.raw).spec.replicated_jobs:
        for key, value in (job.template.metadata.annotations or {}).items():
            if key == GANG_ANNOTATION:
                found |= {key: value} if value == "true" else {}
            elif key.startswith("berth.scheduler/"):
                differs = found.setdefault(key, value) != value or own.get(key, value) != value
                if differs and key.endswith("-topology"):
                    raise ValueError(f"it is one gang, and its Jobs differ in {key}")
    return {**found, **own}


ENTRY = Entry(JOBSET, NAME, _membership, (JOBSETS,), _roles, _annotations)
