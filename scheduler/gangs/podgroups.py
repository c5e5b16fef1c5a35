"""The one form of a PodGroup, and how those of scheduling.x-k8s.io and of Volcano are read into it."""

import re
from collections.abc import Callable, Mapping
from enum import Enum, StrEnum, auto
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec import field

from scheduler.gangs.topology.levels import NO_TOPOLOGY, Topology
from scheduler.gangs.topology.terms import (
    NO_TERMS,
    PREFERRED_TOPOLOGY,
    REQUIRED_TOPOLOGY,
    Terms,
    terms_in,
    terms_in_spec,
)
from scheduler.model import wire
from scheduler.model.job_settings import NO_SETTINGS, JobSettings, job_settings
from scheduler.model.pod import Pod
from scheduler.model.quantity import parse_amounts
from scheduler.model.resource import Json, Object, Resource
from scheduler.model.wire import Metadata, Quantities, Wire

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
GANG_ANNOTATION = "berth.scheduler/gang"
DEFAULT_QUEUE = "default"
_VOLCANO_GROUP = "scheduling.k8s.io/group-name"
_VOLCANO_GROUP_TOO = "scheduling.volcano.sh/group-name"
_VOLCANO_TASK = "volcano.sh/task-spec"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# Each kind of workload keeps its pod templates in another place.
_SCHEDULER_NAME = re.compile(r'"schedulerName"\s*:\s*"([^"]+)"')


class Api(StrEnum):
    """The API groups that have a kind PodGroup. Their objects may have equal names."""

    X_K8S = "scheduling.x-k8s.io"
    VOLCANO = "scheduling.volcano.sh"
    NATIVE = "scheduling.k8s.io"
    WORKLOAD = "berth.scheduler"
    """No server has these. berth derives them from operators' workloads."""


class Disruption(Enum):
    """Which other members go when one is evicted."""

    BELOW_MINIMUM = auto()
    """All of them, if too few would be left."""
    ALL = auto()
    SINGLE = auto()
    UNKNOWN = auto()
    """berth cannot tell, so it evicts no member."""


class LateMembers(NamedTuple):
    """Members of one role that have no node yet, and that their operator creates only after others."""

    role: str
    pod: Pod
    """What their template makes."""
    number: int
    domain_key: str = ""
    """If set, each member of `leader_role` is followed by `per_leader` of them into its domain."""
    leader_role: str = ""
    per_leader: int = 0


class GroupRules(Wire):
    min_member: int = 1
    """0 for a group that is no gang."""
    min_by_task: dict[str, int] = {}
    min_resources: dict[str, int] = {}
    terms: tuple[Terms, ...] = ()
    """What the group itself says about topology."""
    topology: Topology = NO_TOPOLOGY
    """What that comes to, with its pods' terms. Only the groups that `Members` gives have it."""
    unsupported: str = ""
    """Why the group cannot be judged, if it cannot."""
    disruption: Disruption = Disruption.BELOW_MINIMUM
    priority: int | None = None
    may_preempt: bool = True
    late: tuple[LateMembers, ...] = ()


class GroupRef(NamedTuple):
    api: Api
    namespace: str
    name: str
    kind: str = "PodGroup"
    part: str = ""
    run: str = ""
    """These three are a `Membership`'s."""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.own_name}"

    @property
    def own_name(self) -> str:
        return f"{self.name}-{self.part}" if self.part else self.name

    @property
    def title(self) -> str:
        """For messages, such as `JobSet "vision/train"`."""
        return f'{self.kind} "{self}"'


class PodGroup(Object, kw_only=True):
    ref: GroupRef
    api_version: str
    created: float = 0.0
    generation: int = 0
    rules: GroupRules
    settings: JobSettings = NO_SETTINGS
    status: dict[str, Any] = {}
    controller: wire.Owner | None = None
    annotated_for_berth: bool = False
    """It has one of berth's annotations. Operators copy a workload's annotations to its group."""
    scheduler_names: frozenset[str] = frozenset()
    """Those in its workload's manifest, if `kubectl apply` recorded that and the operator copied it here."""


def group_of(pod: Pod) -> GroupRef | None:
    """The group with which the pod is decided. One that it names goes before that of its workload."""
    if name := pod.labels.get(GROUP_LABEL):
        return GroupRef(Api.X_K8S, pod.namespace, name)
    annotations = pod.annotations
    if annotations and (name := annotations.get(_VOLCANO_GROUP) or annotations.get(_VOLCANO_GROUP_TOO)):
        return GroupRef(Api.VOLCANO, pod.namespace, name)
    if pod.scheduling_group:
        return native_group_of(pod)
    if member := pod.membership:
        return GroupRef(Api.WORKLOAD, pod.namespace, member.name, member.kind, member.part, member.run)
    return None


def native_group_of(pod: Pod) -> GroupRef | None:
    return GroupRef(Api.NATIVE, pod.namespace, pod.scheduling_group) if pod.scheduling_group else None


def groups_of(pod: Pod) -> tuple[GroupRef, ...]:
    """`group_of`, and then its native PodGroup if that is another. The rules of both hold."""
    ref = group_of(pod)
    if ref is None:
        return ()
    native = native_group_of(pod)
    return (ref,) if native is None or native == ref else (ref, native)


def scheduler_names_in(workload_json: str) -> frozenset[str]:
    return frozenset(_SCHEDULER_NAME.findall(workload_json))


def asks_for_gang(annotations: Mapping[str, str]) -> bool:
    has_topology = REQUIRED_TOPOLOGY in annotations or PREFERRED_TOPOLOGY in annotations
    return has_topology or annotations.get(GANG_ANNOTATION) == "true"


def task_of(pod: Pod) -> str:
    if pod.membership and (ref := group_of(pod)) and ref.api is Api.WORKLOAD:
        return pod.membership.role
    return pod.annotations.get(_VOLCANO_TASK) or pod.labels.get(_VOLCANO_TASK, "")


class _PodGroup(Wire):
    metadata: Metadata
    spec: msgspec.Raw = wire.ABSENT
    status: dict[str, Any] | None = field(default_factory=dict)


ReadRules = Callable[[dict[str, Any], dict[str, str]], GroupRules]
"""From a PodGroup's spec and annotations. It may raise `ValueError`."""


def pod_group_resource(api: Api, version: str, rules: ReadRules) -> Resource[PodGroup]:
    api_version = f"{api}/{version}"
    return Resource(api_version, "PodGroup", "podgroups", partial(_decode, api, api_version, rules))


def _decode(api: Api, api_version: str, read_rules: ReadRules, json: Json) -> PodGroup:
    group = msgspec.json.decode(json, type=_PodGroup)
    meta, queue = group.metadata, ""
    try:
        spec = msgspec.json.decode(group.spec, type=dict[str, Any] | None) or {}
        queue = str(spec.get("queue") or (DEFAULT_QUEUE if api is Api.VOLCANO else ""))
        rules = read_rules(spec, wire.decode_annotations(meta.annotations))
    except ValueError as error:  # A CRD without a schema lets anything in.
        rules = GroupRules(unsupported=f"its spec is not valid: {error}")
    created = wire.epoch_seconds(meta.creation_timestamp) if meta.creation_timestamp else 0.0
    annotations = msgspec.json.decode(meta.annotations, type=dict[str, str] | None) or {}
    return PodGroup(
        **meta.identity(),
        ref=GroupRef(api, meta.namespace, meta.name),
        api_version=api_version,
        created=created,
        generation=meta.generation,
        rules=rules,
        settings=job_settings(wire.decode_labels(meta.labels), annotations, queue),
        status=group.status or {},
        controller=wire.decode_controller(meta.owner_references),
        annotated_for_berth=asks_for_gang(annotations),
        scheduler_names=scheduler_names_in(annotations.get(_LAST_APPLIED, "")),
    )


class _Spec(Wire):
    min_member: int | None = None
    min_task_member: dict[str, int] | None = None
    min_resources: Quantities | None = None


def rules_of(fields: dict[str, Any], annotations: dict[str, str]) -> GroupRules:
    spec = msgspec.convert(fields, _Spec)
    minimum = max(spec.min_member or 1, 1)
    by_task = {task: count for task, count in (spec.min_task_member or {}).items() if count > 0}
    # Some operators spell minResources as a ResourceQuota does.
    resources = {
        name.removeprefix("requests."): quantity
        for name, quantity in (spec.min_resources or {}).items()
        if not name.startswith(("limits.", "count/"))
        and "storage" not in name.removesuffix("ephemeral-storage")
    }
    return GroupRules(
        minimum,
        by_task if sum(by_task.values()) <= minimum else {},  # Volcano's own rule.
        parse_amounts(resources),
        tuple(each for each in (terms_in_spec(fields), terms_in(annotations)) if each is not NO_TERMS),
    )


POD_GROUPS = pod_group_resource(Api.X_K8S, "v1alpha1", rules_of)
VOLCANO_POD_GROUPS = pod_group_resource(Api.VOLCANO, "v1beta1", rules_of)
