"""When a Job is a gang, and of what size. The controller and `simulate` both go by these rules."""

from typing import Any

import msgspec
from msgspec import field

from scheduler.gangs.podgroups import (
    GANG_ANNOTATION,
    Api,
    GroupRef,
    group_of,
)
from scheduler.gangs.topology.terms import is_about_topology
from scheduler.model.pod import Pod
from scheduler.model.wire import Owner, Wire

JOBSET = "JobSet"
ROLE_IN_JOBSET = "jobset.sigs.k8s.io/replicatedjob-name"
RESTART_ATTEMPT = "jobset.sigs.k8s.io/restart-attempt"
_ENDINGS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")


class Metadata(Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    deletion_timestamp: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner_references: list[Owner] = field(default_factory=list)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def controller(self) -> Owner | None:
        return next((owner for owner in self.owner_references if owner.controller), None)

    @property
    def topology(self) -> dict[str, str]:
        return {key: value for key, value in self.annotations.items() if is_about_topology(key)}


class Described(Wire):
    """Any object, or a template of one."""

    metadata: Metadata = field(default_factory=Metadata)


class _Selector(Wire):
    match_labels: dict[str, str] = field(default_factory=dict)


class _Spec(Wire):
    parallelism: int = 1
    completions: int | None = None
    manual_selector: bool = False
    selector: _Selector = field(default_factory=_Selector)
    template: Described = field(default_factory=Described)


class _Status(Wire):
    active: int = 0
    succeeded: int = 0
    failed_indexes: str = ""
    conditions: list[dict[str, Any]] = field(default_factory=list)


class Job(Described):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)

    @classmethod
    def of(cls, manifest: object) -> "Job":
        return msgspec.convert(manifest, cls)

    @property
    def own_group(self) -> GroupRef:
        return GroupRef(Api.X_K8S, self.metadata.namespace, self.metadata.name)

    @property
    def template_group(self) -> GroupRef | None:
        """The group that its pods name from the start, if any."""
        meta, namespace = self.spec.template.metadata, self.metadata.namespace
        return group_of(Pod(name="", namespace=namespace, labels=meta.labels, annotations=meta.annotations))

    @property
    def is_gang(self) -> bool:
        """By itself. The Jobs of a JobSet are one gang together, which needs no PodGroup."""
        annotated, named = self.metadata.annotations.get(GANG_ANNOTATION) == "true", self.template_group
        return annotated and (named == self.own_group if named else not is_jobset(self.metadata.controller))

    @property
    def is_over(self) -> bool:
        return self.metadata.deletion_timestamp is not None or any(
            each.get("type") in _ENDINGS and each.get("status") == "True" for each in self.status.conditions
        )

    @property
    def full_size(self) -> int:
        completions = self.spec.completions
        return max(
            1, self.spec.parallelism if completions is None else min(self.spec.parallelism, completions)
        )

    def min_member(self, succeeded_members: int) -> int:
        """The full size, unless that many members can no longer come together.

        Succeeded pods count as members only while they exist. Once they are cleaned up, a last wave that is
        smaller than the others would wait for ever.
        """
        return max(1, min(self.full_size, self.left_to_run + succeeded_members))

    @property
    def wanted_at_once(self) -> int:
        """How many pods the Job controller keeps running."""
        no_new_pods = self.spec.completions is None and self.status.succeeded
        return 0 if no_new_pods else min(self.spec.parallelism, self.left_to_run)

    @property
    def left_to_run(self) -> int:
        spec, status = self.spec, self.status
        if spec.completions is not None:
            return spec.completions - status.succeeded - _count(status.failed_indexes)
        # The first success ends the creation of pods.
        return status.active if status.succeeded else spec.parallelism


def is_jobset(owner: Owner | None) -> bool:
    return owner is not None and owner.kind == JOBSET and owner.api_version.startswith("jobset.x-k8s.io/")


def _count(indexes: str) -> int:
    """Of a list such as `1,3-5`."""
    spans = (span.split("-") for span in indexes.split(",") if span)
    return sum(int(span[-1]) - int(span[0]) + 1 for span in spans)
