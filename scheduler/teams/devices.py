"""The devices that pods hold through ResourceClaims, as resources that a quota can limit."""

from collections import Counter
from collections.abc import Iterator

from scheduler.framework import Handle, Pod
from scheduler.model.device_claims import RESOURCE_CLAIMS, ResourceClaim
from scheduler.model.device_slices import DEVICE_CLASSES

SUFFIX = ".deviceclass.resource.k8s.io/devices"
_MOST_IN_A_CLAIM = 32


def claim_keys(pod: Pod) -> set[str]:
    generated = {status.name: status.resource_claim_name for status in pod.resource_claim_statuses}
    names = (claim.resource_claim_name or generated.get(claim.name) for claim in pod.resource_claims)
    return {f"{pod.namespace}/{name}" for name in names if name}


class Devices:
    def __init__(self, handle: Handle) -> None:
        self.claims = handle.watch(RESOURCE_CLAIMS)
        self.classes = handle.watch(DEVICE_CLASSES)

    def of_claim(self, key: str) -> Counter[str]:
        """By device class."""
        claim = self.claims.get(key)
        return _by_class(claim) if claim else Counter()

    def as_resources(self, by_class: Counter[str]) -> Counter[str]:
        resources: Counter[str] = Counter()
        for name, count in by_class.items():
            for resource in self._names(name) if count else ():
                resources[resource] += count
        return resources

    def _names(self, class_name: str) -> Iterator[str]:
        yield class_name + SUFFIX
        if (device_class := self.classes.get(class_name)) and device_class.extended_resource_name:
            yield device_class.extended_resource_name


def _by_class(claim: ResourceClaim) -> Counter[str]:
    """Until a claim is allocated it counts for the most that it could get, as it does in a ResourceQuota."""
    if claim.allocation is not None:
        class_of = {each.name: each.device_class for request in claim.demand.requests for each in request}
        return Counter(class_of[name] for name in claim.allocation.requests if name in class_of)
    total: Counter[str] = Counter()
    for alternatives in claim.demand.requests:
        most: Counter[str] = Counter()
        for each in alternatives:
            most |= Counter({each.device_class: 0 if each.admin_access else each.count or _MOST_IN_A_CLAIM})
        total += most
    return total
