"""Nodes and pods as plain manifests, which a test may change further."""

from collections.abc import Mapping
from typing import Any

from scheduler.config.profile import DEFAULT_NAME

Quantity = str | int | float


def node(
    name: str,
    *,
    cpu: Quantity = 4,
    memory: Quantity = "16Gi",
    allocatable: Mapping[str, Quantity] | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    spec: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """A Ready node with its hostname label, and room for 110 pods. `allocatable` adds other resources."""
    resources = _quantities({"cpu": cpu, "memory": memory, "pods": 110, **(allocatable or {})})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": _metadata(name, {"kubernetes.io/hostname": name, **(labels or {})}, annotations),
        "spec": dict(spec or {}),
        "status": {
            "capacity": dict(resources),
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def pod(
    name: str,
    *,
    namespace: str = "default",
    requests: Mapping[str, Quantity] | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    priority: int = 0,
    node: str | None = None,
    spec: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """A pod of one container. It waits for berth, unless it is on a `node` already."""
    container = {"name": "main", "image": "main", "resources": {"requests": _quantities(requests or {})}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {**_metadata(name, labels, annotations), "namespace": namespace},
        "spec": {
            "schedulerName": DEFAULT_NAME,
            "priority": priority,
            "containers": [container],
            **({"nodeName": node} if node else {}),
            **(spec or {}),
        },
    }


def _metadata(
    name: str, labels: Mapping[str, str] | None, annotations: Mapping[str, str] | None
) -> dict[str, Any]:
    return {"name": name, "labels": dict(labels or {}), "annotations": dict(annotations or {})}


def _quantities(resources: Mapping[str, Quantity]) -> dict[str, str]:
    return {name: str(amount) for name, amount in resources.items()}
