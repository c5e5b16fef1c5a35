"""Finds what a newer Kubernetes has added to a pod's placement rules: any field or operator that is new."""

from collections.abc import Iterator
from typing import Any

import msgspec

from scheduler.model.memo import memoized

# A shape is a dict of the known fields, a tuple of the known values, or None for anything.
# A list has the shape of its items.
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_LABEL_SELECTOR = {
    "matchLabels": None,
    "matchExpressions": {"key": None, "operator": _SET_OPERATORS, "values": None},
}
_NODE_TERM = {
    "matchExpressions": {"key": None, "operator": (*_SET_OPERATORS, "Gt", "Lt"), "values": None},
    "matchFields": {"key": ("metadata.name",), "operator": ("In", "NotIn"), "values": None},
}
_POD_TERM = {
    "labelSelector": _LABEL_SELECTOR,
    "namespaceSelector": _LABEL_SELECTOR,
    **dict.fromkeys(("namespaces", "topologyKey", "matchLabelKeys", "mismatchLabelKeys")),
}
_POD_TERMS = {_REQUIRED: _POD_TERM, _PREFERRED: None}
_SHAPES = {
    "spec.affinity": {
        "nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": _NODE_TERM}, _PREFERRED: None},
        "podAffinity": _POD_TERMS,
        "podAntiAffinity": _POD_TERMS,
    },
    "spec.tolerations": {
        "operator": ("", "Equal", "Exists", "Gt", "Lt"),
        "effect": ("", "NoSchedule", "PreferNoSchedule", "NoExecute"),
        **dict.fromkeys(("key", "value", "tolerationSeconds")),
    },
    # The values here are checked as the constraint is decoded.
    "spec.topologySpreadConstraints": {
        "labelSelector": _LABEL_SELECTOR,
        **dict.fromkeys(("topologyKey", "maxSkew", "whenUnsatisfiable", "minDomains", "matchLabelKeys")),
        **dict.fromkeys(("nodeAffinityPolicy", "nodeTaintsPolicy")),
    },
}
_POD_LEVEL_RESOURCES = ("cpu", "memory")


@memoized
def unknown_rules(affinity: bytes, tolerations: bytes, spread: bytes, resources: bytes) -> tuple[str, ...]:
    """Their paths, given the JSON of these four fields of the pod's spec."""
    found = [
        path
        for (root, shape), json in zip(_SHAPES.items(), (affinity, tolerations, spread), strict=True)
        for path in _unknown_paths(shape, msgspec.json.decode(json), root)
    ]
    found += [
        f"spec.resources.requests.{name}"
        for name in (msgspec.json.decode(resources) or {}).get("requests") or ()
        if name not in _POD_LEVEL_RESOURCES and not name.startswith("hugepages-")
    ]
    return tuple(dict.fromkeys(found))


def _unknown_paths(shape: Any, value: Any, path: str) -> Iterator[str]:
    if shape is None or value is None:
        return
    if isinstance(value, list):
        for item in value:
            yield from _unknown_paths(shape, item, path)
    elif isinstance(shape, tuple):
        if value not in shape:
            yield f"{path}={value}"
    else:
        for name, part in value.items():
            if name in shape:
                yield from _unknown_paths(shape[name], part, f"{path}.{name}")
            elif part is not None:
                yield f"{path}.{name}"
