"""PodGroups of scheduling.x-k8s.io and of Volcano, read into one form."""

import re
from typing import Any, NamedTuple

import msgspec
from msgspec import field

from scheduler.model import wire
from scheduler.model.pod import Pod
from scheduler.model.quantity import parse_amounts
from scheduler.model.resource import Json, Object, Resource
from scheduler.model.wire import Metadata, Quantities, Wire

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
GANG_ANNOTATION = "berth.scheduler/gang"
REQUIRED_TOPOLOGY = "berth.scheduler/required-topology"
PREFERRED_TOPOLOGY = "berth.scheduler/preferred-topology"
_VOLCANO_GROUP = "scheduling.k8s.io/group-name"
_VOLCANO_GROUP_TOO = "scheduling.volcano.sh/group-name"
_VOLCANO_TASK = "volcano.sh/task-spec"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# Each kind of workload keeps its pod templates in another place.
_SCHEDULER_NAME = re.compile(r'"schedulerName"\s*:\s*"([^"]+)"')


class GroupRules(Wire):
    min_member: int = 1
    min_by_task: dict[str, int] = {}
    min_resources: dict[str, int] = {}
    topology_key: str = ""
    topology_required: bool = False
    unsupported: str = ""
    """Why the group cannot be judged, if it cannot."""


class PodGroup(Object, kw_only=True):
    created: float = 0.0
    rules: GroupRules
    status: dict[str, Any] = {}
    controller: wire.Owner | None = None
    annotated_for_berth: bool = False
    """It has one of berth's annotations. Operators copy a workload's annotations to its group."""
    scheduler_names: frozenset[str] = frozenset()
    """Those in its workload's manifest, if `kubectl apply` recorded that and the operator copied it here."""


class GroupRef(NamedTuple):
    volcano: bool
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def group_of(pod: Pod) -> GroupRef | None:
    if name := pod.labels.get(GROUP_LABEL):
        return GroupRef(False, pod.namespace, name)
    annotations = pod.annotations
    if annotations and (name := annotations.get(_VOLCANO_GROUP) or annotations.get(_VOLCANO_GROUP_TOO)):
        return GroupRef(True, pod.namespace, name)
    return None


def scheduler_names_in(workload_json: str) -> frozenset[str]:
    return frozenset(_SCHEDULER_NAME.findall(workload_json))


def task_of(pod: Pod) -> str:
    return pod.annotations.get(_VOLCANO_TASK) or pod.labels.get(_VOLCANO_TASK, "")


class _Spec(Wire):
    min_member: int | None = None
    min_task_member: dict[str, int] | None = None
    min_resources: Quantities | None = None
    network_topology: dict[str, Any] | None = None
    sub_group_policy: list[Any] | None = None


class _PodGroup(Wire):
    metadata: Metadata
    spec: msgspec.Raw = wire.ABSENT
    status: dict[str, Any] | None = field(default_factory=dict)


def _decode(json: Json) -> PodGroup:
    group = msgspec.json.decode(json, type=_PodGroup)
    meta = group.metadata
    try:
        spec = msgspec.json.decode(group.spec, type=_Spec | None) or _Spec()
        rules = _rules(spec, wire.decode_annotations(meta.annotations))
    except ValueError as error:  # A CRD without a schema lets anything in.
        rules = GroupRules(unsupported=f"its spec is not valid: {error}")
    created = wire.epoch_seconds(meta.creation_timestamp) if meta.creation_timestamp else 0.0
    annotations = msgspec.json.decode(meta.annotations, type=dict[str, str] | None) or {}
    return PodGroup(
        **meta.identity(),
        created=created,
        rules=rules,
        status=group.status or {},
        controller=wire.decode_controller(meta.owner_references),
        annotated_for_berth=annotations.get(GANG_ANNOTATION) == "true"
        or not annotations.keys().isdisjoint((REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY)),
        scheduler_names=scheduler_names_in(annotations.get(_LAST_APPLIED, "")),
    )


def _rules(spec: _Spec, annotations: dict[str, str]) -> GroupRules:
    minimum = max(spec.min_member or 1, 1)
    by_task = {task: count for task, count in (spec.min_task_member or {}).items() if count > 0}
    unsupported = ""
    if spec.sub_group_policy:
        unsupported = "berth cannot evaluate spec.subGroupPolicy"
    elif spec.network_topology and spec.network_topology.get("mode") != "soft":
        unsupported = "berth cannot evaluate spec.networkTopology"
    # Some operators spell minResources as a ResourceQuota does.
    resources = {
        name.removeprefix("requests."): quantity
        for name, quantity in (spec.min_resources or {}).items()
        if not name.startswith(("limits.", "count/"))
        and "storage" not in name.removesuffix("ephemeral-storage")
    }
    required = annotations.get(REQUIRED_TOPOLOGY, "")
    return GroupRules(
        minimum,
        by_task if sum(by_task.values()) <= minimum else {},  # Volcano's own rule.
        parse_amounts(resources),
        required or annotations.get(PREFERRED_TOPOLOGY, ""),
        bool(required),
        unsupported,
    )


POD_GROUPS = Resource("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups", _decode)
VOLCANO_POD_GROUPS = Resource("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups", _decode)
