"""An operator's workload, trimmed to what its gang needs."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from scheduler.framework import PODS, Pod, Role, Unstructured
from scheduler.gangs.operators.entry import Entry, PodSet
from scheduler.gangs.podgroups import GANG_ANNOTATION, group_of
from scheduler.model import wire
from scheduler.model.resource import Json, Object, Resource

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Owner(Object, kw_only=True):
    kind: str
    api_version: str
    created: float
    annotations: dict[str, str]
    pod_sets: tuple[PodSet, ...] = ()
    problem: str = ""
    """Why its gang cannot be judged, if it cannot."""


class _Envelope(wire.Wire):
    metadata: wire.Metadata


def decode_owner(entry: Entry, resource: Resource[Unstructured], json: Json) -> Owner:
    meta, whole = msgspec.json.decode(json, type=_Envelope).metadata, resource.decode(json)
    owner = Owner(
        **meta.identity(),
        kind=entry.kind,
        api_version=resource.api_version,
        created=wire.epoch_seconds(meta.creation_timestamp) if meta.creation_timestamp else 0.0,
        annotations=wire.decode_annotations(meta.annotations),
    )
    try:
        annotations = {key: value for key, value in entry.annotations(whole).items() if key != _LAST_APPLIED}
        owner = replace(owner, annotations=annotations)
        return replace(owner, pod_sets=_pod_sets(list(entry.roles(whole))))
    except ValueError as error:  # A newer operator may have more ways to create its pods late.
        return replace(owner, problem=f"berth cannot tell its members: {error}")


def _pod_sets(roles: Sequence[Role]) -> tuple[PodSet, ...]:
    any_late = any(role.after_ready or role.after_complete for role in roles)
    pod_sets: dict[str, PodSet] = {}
    for role in roles:
        if role.name in pod_sets:
            raise ValueError(f'two are named "{role.name}"')
        ready, complete = frozenset(role.after_ready), frozenset(role.after_complete)
        if unknown := (ready | complete).difference(pod_sets):
            raise ValueError(f'"{role.name}" waits for "{min(unknown)}", which does not come before it')
        template = msgspec.convert(role.template or {}, _Template)
        size = role.count if _joins(template) else 0
        pod = _pod_of(template) if any_late and role.template else None
        pod_sets[role.name] = PodSet(role.name, size, pod, ready, complete, role.domain_key)
    return tuple(pod_sets.values())


class _Metadata(wire.Wire):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Template(wire.Wire):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    spec: dict[str, Any] = msgspec.field(default_factory=dict)


def _joins(template: _Template) -> bool:
    """Not if its pods stay out, or name a PodGroup. The others would then wait for them for ever."""
    pod = Pod(name="", labels=template.metadata.labels or {}, annotations=template.metadata.annotations or {})
    has_group = group_of(pod) or template.spec.get("schedulingGroup")
    return not has_group and pod.annotations.get(GANG_ANNOTATION) != "false"


class _Resources(wire.Wire):
    requests: wire.Quantities | None = None
    limits: wire.Quantities | None = None


def _pod_of(template: _Template) -> Pod | None:
    spec = dict(template.spec)
    for key in ("containers", "initContainers"):
        spec[key] = list(map(_with_requests, msgspec.convert(spec.get(key) or [], list[dict[str, Any]])))
    pod = PODS.decode(msgspec.json.encode({"metadata": {"name": ""}, "spec": spec}))
    return None if pod.unreadable else replace(pod, json=b"")


def _with_requests(container: Mapping[str, Any]) -> dict[str, Any]:
    """The API server defaults a pod's requests to its limits, and not a template's."""
    resources = msgspec.convert(container.get("resources") or {}, _Resources)
    return {**container, "resources": {"requests": (resources.limits or {}) | (resources.requests or {})}}
