"""Writes to a ResourceClaim, as data."""

from typing import Any

from scheduler.framework import Write, WriteError
from scheduler.model.device_claims import RESOURCE_CLAIMS, ResourceClaim

FINALIZER = "resource.kubernetes.io/delete-protection"
DEALLOCATED: dict[str, Any] = {"allocation": None, "reservedFor": None, "devices": None}


class ClaimChanged(Exception):
    """The claim is no longer what the decision rested on."""


def patch(claim: ResourceClaim, status: dict[str, Any] | None = None, **metadata: Any) -> Write:
    """It succeeds only on this version of the claim."""
    metadata = {"uid": claim.uid, "resourceVersion": claim.resource_version, **metadata}
    body = {"metadata": metadata, "status": status} if status else {"metadata": metadata}
    return Write("patch", RESOURCE_CLAIMS, body, claim.name, claim.namespace, "status" if status else "")


def deletion(claim: ResourceClaim) -> list[Write]:
    """Writes that remove the claim whichever arrives first, so they name no version."""
    options = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": claim.uid}}
    writes = (
        [] if claim.terminating else [Write("delete", RESOURCE_CLAIMS, options, claim.name, claim.namespace)]
    )
    if FINALIZER not in claim.finalizers:
        return writes
    metadata = {"uid": claim.uid, "finalizers": [each for each in claim.finalizers if each != FINALIZER]}
    return [Write("patch", RESOURCE_CLAIMS, {"metadata": metadata}, claim.name, claim.namespace), *writes]


def is_in_doubt(error: WriteError) -> bool:
    return error.code == 0 or error.code >= 500
