"""Finding a pod's ResourceClaims, and what rules them out on every node."""

from collections.abc import Iterator

from scheduler.framework import Handle, Pod, Status
from scheduler.framework.experimental import extended_resource_classes, kubernetes_version, shared_index
from scheduler.model.device_claims import RESOURCE_CLAIMS, ResourceClaim
from scheduler.model.device_slices import API_VERSION, DEVICE_CLASSES
from scheduler.plugins.devices.assume_cache import AssumeCache
from scheduler.plugins.devices.claim_writes import FINALIZER
from scheduler.plugins.devices.extended_claims import ExtendedRequests, owner_of
from scheduler.plugins.devices.unallocated import Unallocated

_MAX_RESERVED_FOR = 256


def claim_names(pod: Pod) -> Iterator[tuple[str, bool]]:
    """Each claim's name, which is empty until it has been generated, and whether it is from a template."""
    generated = {status.name: status.resource_claim_name for status in pod.resource_claim_statuses}
    for claim in pod.resource_claims:
        if claim.resource_claim_name:
            yield claim.resource_claim_name, False
        elif (name := generated.get(claim.name, "")) is not None:  # A status with no name needs no claim.
            yield name, True


def not_created(pod: Pod) -> Status:
    return Status.unresolvable(f'pod "{pod.key}": ResourceClaim not created yet')


class PodClaims:
    def __init__(self, handle: Handle, assume_cache: AssumeCache) -> None:
        self._handle = handle
        self._claims = handle.watch(RESOURCE_CLAIMS)
        self._classes = handle.watch(DEVICE_CLASSES)
        self._by_owner = shared_index(handle, self._claims, "extended resources of", owner_of)
        self._extended_resources = extended_resource_classes(handle)
        self._assume_cache = assume_cache

    def lacks_generated_claim(self, pod: Pod) -> bool:
        return any(
            generated and not self._claims.get(name, pod.namespace) for name, generated in claim_names(pod)
        )

    def of(self, pod: Pod) -> list[ResourceClaim] | Status:
        """The claims that the pod lists, or why one of them is missing."""
        claims = self._find(pod)
        if isinstance(claims, Status) and not self._classes:
            return Status.unresolvable(f"{claims.message} (the cluster has no DeviceClass of {API_VERSION})")
        return claims

    def _find(self, pod: Pod) -> list[ResourceClaim] | Status:
        claims: dict[str, ResourceClaim] = {}
        for name, generated in claim_names(pod):
            if not name:
                return not_created(pod)
            claim = self._claims.get(name, pod.namespace)
            if claim is None:
                return Status.unresolvable(f'could not find ResourceClaim "{pod.namespace}/{name}"')
            if claim.terminating:
                return Status.unresolvable(f'resourceclaim "{name}" is being deleted')
            if generated and (claim.controller is None or claim.controller.uid != pod.uid):
                text = f"ResourceClaim {claim.key} was not created for pod {pod.key} (pod is not owner)"
                return Status.unresolvable(text)
            claims[name] = claim
        return list(claims.values())

    def extended_requests(self, pod: Pod) -> ExtendedRequests | None:
        classes = self._extended_resources
        asks = any(amount and resource in classes for resource, amount in pod.requests.items())
        return ExtendedRequests(pod, classes, kubernetes_version(self._handle)) if asks else None

    def leftovers(self, pod: Pod) -> list[ResourceClaim]:
        """The claims that earlier attempts have made for the pod's extended resources."""
        return [
            claim
            for claim in self._by_owner[pod.uid]
            if claim.namespace == pod.namespace and (not claim.terminating or FINALIZER in claim.finalizers)
        ]

    def unallocated(self, pod: Pod) -> Unallocated | None:
        """None if the pod's claims rule it out on every node."""
        claims = self.of(pod)
        if isinstance(claims, Status) or any(self.problem(claim, pod) for claim in claims):
            return None
        claims = [claim for claim in claims if self._assume_cache.allocation(claim) is None]
        has_its_claim = any(claim.allocation for claim in self.leftovers(pod))
        return Unallocated(claims, None if has_its_claim else self.extended_requests(pod))

    def problem(self, claim: ResourceClaim, pod: Pod) -> str | None:
        """What rules the claim out on every node."""
        if self._assume_cache.allocation(claim):
            others = self._assume_cache.consumers(claim) - {pod.uid}
            return "resourceclaim in use" if len(others) >= _MAX_RESERVED_FOR else None
        if claim.demand.unsupported:
            return f"berth cannot evaluate {', '.join(claim.demand.unsupported)} in claim {claim.key}"
        for alternatives in claim.demand.requests:
            for request in alternatives:
                if self._classes.get(request.device_class) is None:
                    return f"request {request.name}: device class {request.device_class} does not exist"
        return None
