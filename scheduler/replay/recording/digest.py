"""Tells the changes that matter to scheduling from heartbeats and progress reports."""

import hashlib
from typing import Any

import msgspec

from scheduler.framework import PODS
from scheduler.simulation.kinds import JOBS, WORKLOADS
from scheduler.simulation.objects import Manifest, dig

_BOOKKEEPING = frozenset({"resourceVersion", "generation", "finalizers"})
_HEARTBEATS = frozenset(
    {
        "lastHeartbeatTime",
        "lastProbeTime",
        "lastTransitionTime",
        "lastUpdateTime",
        "observedGeneration",
        "renewTime",
    }
)
# The part of the status that matters. Of any other kind, such as one that a plugin watches, all of it does.
_STATUS_FIELDS: dict[str, tuple[str, ...]] = {
    "Node": ("allocatable", "conditions", "declaredFeatures", "images"),
    "Pod": ("phase", "startTime", "resourceClaimStatuses", "extendedResourceClaimStatus"),
    "PodDisruptionBudget": ("disruptionsAllowed", "disruptedPods"),
    "Queue": ("state",),
    "ResourceClaim": ("allocation", "reservedFor"),
    **dict.fromkeys(("ElasticQuota", "PodGroup", "Service", "Team", *(kind.kind for kind in WORKLOADS)), ()),
}


def digest(manifest: Manifest) -> bytes:
    """Equal for two versions of an object if a replay needs only the first."""
    return hashlib.blake2b(msgspec.json.encode(_essence(manifest), order="sorted"), digest_size=16).digest()


def _essence(manifest: Manifest) -> Manifest:
    metadata = {key: value for key, value in manifest["metadata"].items() if key not in _BOOKKEEPING}
    status, fields = manifest.get("status") or {}, _STATUS_FIELDS.get(manifest["kind"])
    if fields is not None and isinstance(status, dict):
        status = {field: status.get(field) for field in fields}
    if manifest["kind"] == JOBS.kind and "activeDeadlineSeconds" in dig(manifest, "spec"):
        status = {"startTime": dig(manifest, "status").get("startTime")}  # The deadline counts from it.
    if manifest["kind"] == PODS.kind:  # What a resize leaves it, and whether it is evicted.
        pod = PODS.decode(msgspec.json.encode(manifest))
        status |= {"requests": pod.requests, "disrupted": pod.disrupted, "preempted": pod.preempted}
    spec = _steady(dig(manifest, "spec")) if manifest["kind"] == "Lease" else manifest.get("spec")
    return manifest | {"metadata": metadata, "spec": spec, "status": _steady(status)}


def _steady(value: Any) -> Any:
    if isinstance(value, list):
        return [_steady(item) for item in value]
    if isinstance(value, dict):
        return {key: _steady(inner) for key, inner in value.items() if key not in _HEARTBEATS}
    return value
