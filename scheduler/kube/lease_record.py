"""Reading a Lease: for the election, and for those who only ask whether somebody holds it."""

from datetime import datetime
from typing import Any

import msgspec

from scheduler.model.resource import Json, Object, Resource


class LeaseSpec(msgspec.Struct, rename="camel", frozen=True):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    renew_time: datetime | None = None

    @property
    def duration(self) -> int:
        return self.lease_duration_seconds or 0

    def age(self, now: datetime) -> float | None:
        """Seconds since the last renewal, by the holder's clock. None if nobody claims the Lease."""
        if not (self.holder_identity and self.renew_time and self.duration):
            return None
        return (now - self.renew_time).total_seconds()


class Lease(Object, kw_only=True):
    """`metadata` and `raw_spec` are whole, so that an update preserves what others have put there."""

    metadata: dict[str, Any]
    raw_spec: dict[str, Any]
    spec: LeaseSpec

    @property
    def holder(self) -> str:
        return self.spec.holder_identity or ""


class _Document(msgspec.Struct):
    metadata: dict[str, Any]
    spec: dict[str, Any] = {}


def _decode(data: Json) -> Lease:
    document = msgspec.json.decode(data, type=_Document)
    return Lease(
        name=document.metadata.get("name", ""),
        metadata=document.metadata,
        raw_spec=document.spec,
        spec=msgspec.convert(document.spec, LeaseSpec),
    )


LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases", _decode)
