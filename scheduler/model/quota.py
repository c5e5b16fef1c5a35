"""ElasticQuotas of scheduling.x-k8s.io."""

from typing import Any

import msgspec

from scheduler.model.quantity import parse_amounts
from scheduler.model.resource import Json, Object, Resource
from scheduler.model.wire import ABSENT, Metadata, Quantities, Wire

QUOTA_EXCEEDED = "QuotaExceeded"
"""A PodScheduled reason. More nodes would not help, so it is not `Unschedulable`."""


class ElasticQuota(Object, kw_only=True):
    min: dict[str, int] = {}
    max: dict[str, int] = {}
    """A resource that is not listed has no limit."""
    used: dict[str, Any] = {}
    """`status.used`, as written."""
    unreadable: str = ""


class _Spec(Wire):
    min: Quantities | None = None
    max: Quantities | None = None


class _Status(Wire):
    used: dict[str, Any] | None = None


class _Quota(Wire):
    metadata: Metadata
    spec: msgspec.Raw = ABSENT
    status: _Status | None = None


def _decode(json: Json) -> ElasticQuota:
    quota = msgspec.json.decode(json, type=_Quota)
    known = {**quota.metadata.identity(), "used": (quota.status and quota.status.used) or {}}
    try:
        spec = msgspec.json.decode(quota.spec, type=_Spec | None) or _Spec()
        return ElasticQuota(**known, min=parse_amounts(spec.min or {}), max=parse_amounts(spec.max or {}))
    except ValueError as error:  # A CRD without a schema lets anything in.
        return ElasticQuota(**known, unreadable=str(error))


def format_amount(resource: str, amount: int) -> str:
    """As a quantity, in the largest unit that keeps it whole."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and (resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")):
        for power, suffix in ((4, "Ti"), (3, "Gi"), (2, "Mi"), (1, "Ki")):
            if not amount % 1024**power:
                return f"{amount // 1024**power}{suffix}"
    return str(amount)


ELASTIC_QUOTAS = Resource("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "elasticquotas", _decode)
