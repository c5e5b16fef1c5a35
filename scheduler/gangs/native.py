"""Kubernetes' own PodGroup, of scheduling.k8s.io, read into the one form."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

import msgspec

from scheduler.gangs.podgroups import (
    Api,
    Disruption,
    GroupRules,
    pod_group_resource,
)
from scheduler.gangs.topology.terms import NO_TERMS, Dialect, Level, Terms, terms_in
from scheduler.model.wire import Wire

_Fields = dict[str, Any]

_DISRUPTION_MODES = {
    "Pod": Disruption.SINGLE,  # 1.36 has a string, and 1.37 an object with one key.
    "PodGroup": Disruption.ALL,
    "single": Disruption.SINGLE,
    "all": Disruption.ALL,
}
# The API server turns the class into `priority`, and the other two only say where the group came from.
_NOT_NEEDED = ("priorityClassName", "podGroupTemplateRef", "workloadRef")


class _Gang(Wire):
    min_count: Annotated[int, msgspec.Meta(ge=1)]


class _Basic(Wire):
    pass


class _Policy(Wire):
    basic: _Basic | None = None
    gang: _Gang | None = None


class _Topology(Wire):
    key: Annotated[str, msgspec.Meta(min_length=1)]


class _Constraints(Wire):
    topology: list[_Topology] | None = None


class _Spec(Wire):
    scheduling_policy: _Policy
    scheduling_constraints: _Constraints | None = None
    disruption_mode: str | _Fields | None = None
    priority: int | None = None
    preemption_policy: str | None = None


def _rules(fields: _Fields, annotations: dict[str, str]) -> GroupRules:
    spec = msgspec.convert(fields, _Spec)
    policy, disruption = spec.scheduling_policy, _disruption(spec.disruption_mode)
    keys = tuple(each.key for each in (spec.scheduling_constraints or _Constraints()).topology or ())
    own = Terms((Level(Dialect.BERTH, "spec.schedulingConstraints", True, keys),)) if keys else NO_TERMS
    unknown = [
        path for path in _unread(fields, spec, "spec") if path.removeprefix("spec.") not in _NOT_NEEDED
    ]
    if disruption is Disruption.UNKNOWN:
        unknown.append("spec.disruptionMode")
    if spec.preemption_policy not in (None, "Never", "PreemptLowerPriority"):
        unknown.append(f"spec.preemptionPolicy={spec.preemption_policy}")
    if not unknown and (policy.basic is None) == (policy.gang is None):
        raise ValueError("schedulingPolicy needs either `basic` or `gang`")
    return GroupRules(
        min_member=policy.gang.min_count if policy.gang else 0,
        terms=tuple(each for each in (own, terms_in(annotations)) if each is not NO_TERMS),
        # A parent may tie this group's eviction to that of others.
        disruption=Disruption.UNKNOWN if fields.get("parentCompositePodGroupName") else disruption,
        priority=spec.priority,
        may_preempt=spec.preemption_policy != "Never",
        unsupported=f"berth cannot evaluate {', '.join(unknown)}" if unknown else "",
    )


def _disruption(mode: str | _Fields | None) -> Disruption:
    if isinstance(mode, dict):
        chosen = [key for key, options in mode.items() if options is not None]
        if len(chosen) != 1 or mode[chosen[0]]:
            return Disruption.UNKNOWN
        mode = chosen[0]
    return _DISRUPTION_MODES.get(mode or "single", Disruption.UNKNOWN)


def _unread(written: Any, read: Any, path: str) -> Iterator[str]:
    """The fields that decoding has passed over. Any field of this API may restrict placement."""
    if isinstance(read, list):
        for pair in zip(written, read, strict=True):
            yield from _unread(*pair, path)
    elif isinstance(read, Wire):
        known = {each.encode_name: getattr(read, each.name) for each in msgspec.structs.fields(read)}
        for key, value in written.items():
            if key in known:
                yield from _unread(value, known[key], f"{path}.{key}")
            elif value not in (None, "", []):
                yield f"{path}.{key}"


_version = partial(pod_group_resource, Api.NATIVE, rules=_rules)
POD_GROUPS_OF_1_36 = _version("v1alpha2")
NATIVE_POD_GROUPS = (_version("v1beta1"), _version("v1alpha3"), POD_GROUPS_OF_1_36)
"""The newest first. 1.37 may serve the same objects in two versions."""
