"""The types of the fields that a simulation reads, so that a fault is found at its line.

A shape is a scalar type, a tuple of the allowed words, `[SHAPE]` for a list, or a mapping from keys to
shapes in which `*` stands for any key. Fields that no shape names pass unchecked.
"""

import functools
from datetime import datetime
from enum import Enum
from types import GenericAlias
from typing import Annotated, Any, NamedTuple

import msgspec

from scheduler.config.documents import Document
from scheduler.config.errors import FieldError, show, suggest
from scheduler.model.gpus import is_gpu
from scheduler.model.quantity import NANO, parse_nanos


class _Scalar(Enum):
    TEXT = "a string"
    INTEGER = "a whole number"
    COUNT = "a whole number that is not negative"
    FLAG = "true or false"
    QUANTITY = "a quantity (such as 500m, 2 or 1.5Gi)"
    TIME = "a time (such as 2030-01-31T12:00:00Z)"


_TEXT, _INTEGER, _COUNT, _FLAG, _QUANTITY, _TIME = _Scalar
_Shape = dict[str, Any]
_STRICT_SCALARS = {
    _INTEGER: Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)],
    _COUNT: Annotated[int, msgspec.Meta(ge=0, lt=2**31)],
    _FLAG: bool,
    _QUANTITY: Annotated[str, msgspec.Meta(pattern=r"\A[0-9]{1,30}(?:[KMGTPE]i|[mkMGTPE])?\Z")],
    _TIME: Annotated[datetime, msgspec.Meta(tz=True)],
}

_STRINGS = {"*": _TEXT}
_AMOUNTS = {"*": _QUANTITY}
_COUNTED_AMOUNTS = {"*": _QUANTITY}  # Of extended resources, only whole numbers.
_RESOURCES = {"requests": _COUNTED_AMOUNTS, "limits": _COUNTED_AMOUNTS}
_EFFECT = ("", "NoSchedule", "PreferNoSchedule", "NoExecute")
_OPERATOR = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
_METADATA = {
    "name": _TEXT,
    "generateName": _TEXT,
    "namespace": _TEXT,
    "uid": _TEXT,
    "resourceVersion": _TEXT,
    "generation": _COUNT,
    "creationTimestamp": _TIME,
    "deletionTimestamp": _TIME,
    "labels": _STRINGS,
    "annotations": _STRINGS,
    "ownerReferences": [{"kind": _TEXT, "name": _TEXT, "uid": _TEXT, "controller": _FLAG}],
}
_REQUIREMENTS = [{"key": _TEXT, "operator": _OPERATOR, "values": [_TEXT]}]
_SELECTOR = {"matchLabels": _STRINGS, "matchExpressions": _REQUIREMENTS}
_NODE_TERM = {"matchExpressions": _REQUIREMENTS, "matchFields": _REQUIREMENTS}
_NODE_SELECTOR = {"nodeSelectorTerms": [_NODE_TERM]}
_POD_TERM = {
    "topologyKey": _TEXT,
    "labelSelector": _SELECTOR,
    "namespaces": [_TEXT],
    "namespaceSelector": _SELECTOR,
    "matchLabelKeys": [_TEXT],
    "mismatchLabelKeys": [_TEXT],
}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_POD_TERMS = {REQUIRED: [_POD_TERM], PREFERRED: [{"weight": _COUNT, "podAffinityTerm": _POD_TERM}]}
_TOLERATIONS = [
    {"key": _TEXT, "operator": ("", "Equal", "Exists", "Gt", "Lt"), "value": _TEXT, "effect": _EFFECT}
]
_CONTAINER = {
    "name": _TEXT,
    "image": _TEXT,
    "resources": _RESOURCES,
    "ports": [{"containerPort": _COUNT, "hostPort": _COUNT}],
    "restartPolicyRules": [{"action": _TEXT}],
    "volumeMounts": [{"bindMountOptions": [_TEXT]}],
}
_CLAIM = {
    "metadata": _METADATA,
    "spec": {
        "accessModes": [_TEXT],
        "storageClassName": _TEXT,
        "volumeName": _TEXT,
        "resources": _RESOURCES,
        "selector": _SELECTOR,
    },
    "status": {},
}
# The API server stores a device's quantities even if they are negative, so only their decoders judge them.
_DEVICE_REQUEST = {"deviceClassName": _TEXT, "count": _COUNT, "capacity": {"requests": _STRINGS}}
_REQUEST_POLICY = {
    "default": _TEXT,
    "validValues": [_TEXT],
    "validRange": dict.fromkeys(("min", "max", "step"), _TEXT),
}
_COUNTERS = {"*": {"value": _TEXT}}
_DEVICE_TAINT = {"key": _TEXT, "value": _TEXT, "effect": ("None", "NoSchedule", "NoExecute")}
_DEVICE = {
    "name": _TEXT,
    "allowMultipleAllocations": _FLAG,
    "capacity": {"*": {"value": _TEXT, "requestPolicy": _REQUEST_POLICY}},
    "consumesCounters": [{"counterSet": _TEXT, "counters": _COUNTERS}],
    "taints": [_DEVICE_TAINT],
}
_SLICE_SPEC = {
    "nodeName": _TEXT,
    "nodeSelector": _NODE_SELECTOR,
    "pool": {"name": _TEXT, "resourceSliceCount": _COUNT},
    "devices": [_DEVICE],
    "sharedCounters": [{"name": _TEXT, "counters": _COUNTERS}],
}
_RULE_SELECTOR = dict.fromkeys(("driver", "pool", "device", "deviceClassName"), _TEXT)
_RESOURCE_CLAIM = {
    "metadata": _METADATA,
    "spec": {"devices": {"requests": [{"exactly": _DEVICE_REQUEST, "firstAvailable": [_DEVICE_REQUEST]}]}},
    "status": {"reservedFor": [{"name": _TEXT}]},
}
_POD = {
    "metadata": _METADATA,
    "spec": {
        "schedulerName": _TEXT,
        "nodeName": _TEXT,
        "priority": _INTEGER,
        "priorityClassName": _TEXT,
        "runtimeClassName": _TEXT,
        "hostNetwork": _FLAG,
        "hostUsers": _FLAG,
        "containers": [_CONTAINER],
        "initContainers": [_CONTAINER],
        "resources": _RESOURCES,
        "overhead": _COUNTED_AMOUNTS,
        "nodeSelector": _STRINGS,
        "affinity": {
            "nodeAffinity": {
                REQUIRED: _NODE_SELECTOR,
                PREFERRED: [{"weight": _COUNT, "preference": _NODE_TERM}],
            },
            "podAffinity": _POD_TERMS,
            "podAntiAffinity": _POD_TERMS,
        },
        "topologySpreadConstraints": [
            {
                **_POD_TERM,
                "maxSkew": _COUNT,
                "minDomains": _COUNT,
                "whenUnsatisfiable": ("DoNotSchedule", "ScheduleAnyway"),
            }
        ],
        "tolerations": _TOLERATIONS,
        "schedulingGroup": {"podGroupName": _TEXT},
        "schedulingGates": [{"name": _TEXT}],
        "volumes": [
            {
                "name": _TEXT,
                "image": {"reference": _TEXT},
                "persistentVolumeClaim": {"claimName": _TEXT},
                "ephemeral": {"volumeClaimTemplate": _CLAIM},
            }
        ],
        "resourceClaims": [{"name": _TEXT, "resourceClaimName": _TEXT, "resourceClaimTemplateName": _TEXT}],
    },
    "status": {
        "phase": _TEXT,
        "conditions": [{"type": _TEXT}],
        "resourceClaimStatuses": [{"name": _TEXT, "resourceClaimName": _TEXT}],
        "extendedResourceClaimStatus": {"resourceClaimName": _TEXT},
    },
}


def _workload(**spec: Any) -> _Shape:
    return {
        "spec": {"replicas": _COUNT, "selector": _SELECTOR, "template": _POD, **spec},
        "status": {"succeeded": _COUNT, "failed": _COUNT, "conditions": [{"type": _TEXT, "status": _TEXT}]},
    }


_NATIVE_GROUP = {
    "schedulingPolicy": {"basic": {}, "gang": {"minCount": _COUNT}},
    "schedulingConstraints": {"topology": [{"key": _TEXT}]},
    "priority": _INTEGER,
    "priorityClassName": _TEXT,
}
_JOB = _workload(
    parallelism=_COUNT,
    completions=_COUNT,
    suspend=_FLAG,
    scheduling=_NATIVE_GROUP,
    backoffLimit=_COUNT,
    podFailurePolicy={"rules": [{"onPodConditions": [{"type": _TEXT}]}]},
)
_ROLLING = {"maxSurge": _TEXT, "maxUnavailable": _TEXT}
_UPDATES = {"type": ("", "RollingUpdate", "OnDelete"), "rollingUpdate": {**_ROLLING, "partition": _COUNT}}
_LIMIT = dict.fromkeys(("default", "defaultRequest", "max", "min"), _AMOUNTS)
_SCHEMAS: dict[str, _Shape] = {
    "Pod": _POD,
    "Container": _CONTAINER,  # These two are parts of operators' workloads.
    "ResourceRequirements": _RESOURCES,
    "Node": {
        "spec": {"unschedulable": _FLAG, "taints": [{"key": _TEXT, "value": _TEXT, "effect": _EFFECT}]},
        "status": {
            "capacity": _COUNTED_AMOUNTS,
            "allocatable": _COUNTED_AMOUNTS,
            "conditions": [{"status": _TEXT}],
            "declaredFeatures": [_TEXT],
        },
    },
    "Deployment": _workload(
        paused=_FLAG, strategy={"type": ("", "RollingUpdate", "Recreate"), "rollingUpdate": _ROLLING}
    ),
    "Rollout": _workload(paused=_FLAG, strategy={"canary": _ROLLING}, workloadRef={"name": _TEXT}),
    "ReplicaSet": _workload(),
    "ReplicationController": _workload(selector=_STRINGS),
    "StatefulSet": _workload(
        ordinals={"start": _COUNT}, volumeClaimTemplates=[_CLAIM], updateStrategy=_UPDATES
    ),
    "DaemonSet": _workload(updateStrategy=_UPDATES),
    "Job": _JOB,
    "CronJob": {"spec": {"suspend": _FLAG, "jobTemplate": {"metadata": _METADATA, "spec": _JOB["spec"]}}},
    "Service": {"spec": {"selector": _STRINGS}},
    "PodDisruptionBudget": {
        "spec": {"selector": _SELECTOR},
        "status": dict.fromkeys(("disruptionsAllowed", "currentHealthy", "desiredHealthy"), _COUNT),
    },
    "PriorityClass": {"value": _INTEGER, "globalDefault": _FLAG, "preemptionPolicy": _TEXT},
    "RuntimeClass": {
        "overhead": {"podFixed": _COUNTED_AMOUNTS},
        "scheduling": {"nodeSelector": _STRINGS, "tolerations": _TOLERATIONS},
    },
    "LimitRange": {"spec": {"limits": [_LIMIT]}},
    "PersistentVolumeClaim": _CLAIM,
    "PersistentVolume": {
        "spec": {
            "accessModes": [_TEXT],
            "capacity": _AMOUNTS,
            "claimRef": {"name": _TEXT, "namespace": _TEXT},
            "nodeAffinity": {"required": _NODE_SELECTOR},
            "storageClassName": _TEXT,
        },
        "status": {},
    },
    "StorageClass": {"allowedTopologies": [{"matchLabelExpressions": _REQUIREMENTS}]},
    "CSIDriver": {"spec": {"storageCapacity": _FLAG, "preventPodSchedulingIfMissing": _FLAG}},
    "CSIStorageCapacity": {"capacity": _QUANTITY, "maximumVolumeSize": _QUANTITY, "nodeTopology": _SELECTOR},
    "ResourceClaim": _RESOURCE_CLAIM,
    "ResourceClaimTemplate": {"spec": _RESOURCE_CLAIM},
    "ResourceSlice": {"spec": _SLICE_SPEC},
    "DeviceTaintRule": {"spec": {"deviceSelector": _RULE_SELECTOR, "taint": _DEVICE_TAINT}},
    "PodGroup": {"spec": {"minMember": _COUNT, "minResources": _AMOUNTS, **_NATIVE_GROUP}},
    "ElasticQuota": {"spec": {"min": _AMOUNTS, "max": _AMOUNTS}},
}


class _Source(NamedTuple):
    document: Document
    stored: bool
    slips: dict[str, str]


def conform(
    manifest: dict[str, Any], kind: str | None, document: Document, *, stored: bool
) -> dict[str, str]:
    """Change in place: unquoted numbers become the strings that were meant, and null fields go.

    With no `kind`, only the metadata. A `stored` object may hold words of a newer Kubernetes, which are
    for the core to check. Returns the keys that look misspelt, each with the field that was meant.
    Raises `FieldError`.
    """
    if stored and is_in_order(manifest, kind):
        return {}
    source = _Source(document, stored, {})
    _conform_fields(manifest, {"metadata": _METADATA, **_SCHEMAS.get(kind or "", {})}, source)
    return source.slips


def is_in_order(manifest: dict[str, Any], kind: str | None) -> bool:
    """Whether every field that has a shape is as the API server writes it. This is many times faster."""
    try:
        msgspec.convert(manifest, _strict_kind(kind))
    except (msgspec.ValidationError, UnicodeError):
        return False
    return True


@functools.cache
def _strict_kind(kind: str | None) -> Any:
    return _strict({"metadata": _METADATA, **_SCHEMAS.get(kind or "", {})})


def _strict(shape: Any) -> Any:
    if isinstance(shape, list):
        return GenericAlias(list, _strict(shape[0]))
    if not isinstance(shape, dict):
        return _STRICT_SCALARS.get(shape, str)
    if "*" in shape:
        return GenericAlias(dict, (str, _strict(shape["*"])))
    return msgspec.defstruct("Shape", [(key, _strict(each), None) for key, each in shape.items()], gc=False)


def _conform_fields(mapping: dict[str, Any], shape: _Shape, source: _Source) -> None:
    anything = shape.get("*")
    for key, value in list(mapping.items()):
        inner = anything or shape.get(key)
        if value is None and anything is _TEXT:
            mapping[key] = ""
        elif value is None:
            del mapping[key]
        elif inner is not None and not (inner is _TEXT and type(value) is str):
            _conform(mapping, key, inner, source)
            if shape is _COUNTED_AMOUNTS and (problem := fraction_problem(key, mapping[key])):
                raise FieldError((key,), problem)
        elif inner is None and not source.stored:
            source.slips.update((key, field) for field in shape if _stem(field) == _stem(key))


def fraction_problem(resource: str, quantity: str) -> str:
    """Why the API server would refuse this amount, which it first rounds up to thousandths."""
    if "/" not in resource or "kubernetes.io/" in resource or -parse_nanos(quantity) % NANO < NANO // 1000:
        return ""
    advice = "; a part of a GPU takes a ResourceClaim (see docs/gpus.md)" if is_gpu(resource) else ""
    return f"an extended resource must be an integer, got {show(quantity)}{advice}"


@functools.lru_cache(maxsize=1024)
def _stem(key: str) -> str:
    """Alike for spellings that differ in case, separators or a plural, as no two fields of one object do."""
    return key.casefold().replace("_", "").replace("-", "").removesuffix("s")


def _conform(parent: Any, key: str | int, shape: Any, source: _Source) -> None:
    value = parent[key]
    try:
        if isinstance(shape, dict):
            if not isinstance(value, dict):
                raise FieldError((), f"expected a mapping, got {show(value)}")
            _conform_fields(value, shape, source)
        elif isinstance(shape, list):
            if not isinstance(value, list):
                raise FieldError((), f"expected a list, got {show(value)}")
            for index in range(len(value)):
                _conform(value, index, shape[0], source)
        elif isinstance(shape, tuple):
            if value not in shape and not (source.stored and isinstance(value, str)):
                raise FieldError((), f"unknown value {show(value)}{suggest(str(value), filter(None, shape))}")
        else:
            text = source.document.spelling(parent, key) if isinstance(value, int | float) else value
            parent[key] = _scalar(value, text, shape)
    except FieldError as error:
        raise FieldError((key, *error.path), error.cause) from None


def _scalar(value: Any, text: Any, kind: _Scalar) -> Any:
    try:
        if not isinstance(text, str):
            raise ValueError
        if kind is _TEXT:
            return text
        if kind is _QUANTITY and not isinstance(value, bool) and parse_nanos(value) >= 0:
            return str(value)
        if kind is _FLAG and (isinstance(value, bool) or text in ("true", "false")):
            return value in (True, "true")
        if kind is _TIME and datetime.fromisoformat(text).tzinfo:
            return text
        if kind in (_INTEGER, _COUNT) and not isinstance(value, bool):
            number = int(value)
            if number == float(value) and (number >= 0 or kind is _INTEGER) and -(2**31) <= number < 2**31:
                return number
    except (ValueError, OverflowError):
        pass
    raise FieldError((), f"expected {kind.value}, got {show(value)}")
