"""`status.reservedFor` of the input's allocated claims, as PreBind and the claim controller keep it.

berth's own allocations are never written offline. They stay assumed until their pods are gone.
"""

from collections.abc import Iterator
from typing import Any

from scheduler.cache.cache import Cache
from scheduler.framework import Pod, Write
from scheduler.framework.devices import claim_keys, claims_by_consumer
from scheduler.model.device_claims import RESOURCE_CLAIMS, ResourceClaim


def after_binding(cache: Cache, pod: Pod) -> Iterator[Write]:
    for claim in filter(None, map(cache.store(RESOURCE_CLAIMS).get, sorted(claim_keys(pod)))):
        if claim.allocation and not claim.is_reserved_for(pod.uid):
            consumer = {"resource": "pods", "name": pod.name, "uid": pod.uid}
            yield _patch(claim, {"reservedFor": [*claim.reserved_for, consumer]})


def after_deletion(cache: Cache, pod: Pod) -> Iterator[Write]:
    for claim in list(claims_by_consumer(cache)[pod.uid]):
        others = [each for each in claim.reserved_for if each.get("uid") != pod.uid]
        yield _patch(
            claim, {"reservedFor": others} if others else dict.fromkeys(("reservedFor", "allocation"))
        )


def _patch(claim: ResourceClaim, status: dict[str, Any]) -> Write:
    return Write("patch", RESOURCE_CLAIMS, {"status": status}, claim.name, claim.namespace, "status")
