"""The devices that pods hold through ResourceClaims, as resources that a quota can limit."""

from collections import Counter
from collections.abc import Iterator

from scheduler.cache.extended_resources import IMPLICIT_PREFIX, resource_names
from scheduler.framework import Handle, Pod
from scheduler.framework.devices import QUOTA_SUFFIX
from scheduler.framework.experimental import extended_resource_classes
from scheduler.model.device_claims import RESOURCE_CLAIMS, ResourceClaim
from scheduler.model.device_slices import DEVICE_CLASSES

_MOST_IN_A_CLAIM = 32


def class_named_by(resource: str) -> str | None:
    """For the two names that are made from a class's own."""
    if resource.endswith(QUOTA_SUFFIX):
        return resource.removesuffix(QUOTA_SUFFIX)
    return resource.removeprefix(IMPLICIT_PREFIX) if resource.startswith(IMPLICIT_PREFIX) else None


class Devices:
    def __init__(self, handle: Handle) -> None:
        self.claims = handle.watch(RESOURCE_CLAIMS)
        self.classes = handle.watch(DEVICE_CLASSES)
        self.extended_resources = extended_resource_classes(handle)
        self._nodes = handle.nodes

    def of_claim(self, key: str) -> Counter[str]:
        """By device class."""
        claim = self.claims.get(key)
        return by_class(claim) if claim else Counter()

    def not_offered(self, pod: Pod) -> dict[str, int]:
        """Its requests for devices that no device plugin serves. For a waiting pod, that may be all."""
        node = self._nodes.get(pod.node_name)
        offered = node.allocatable if node else {}
        return {name: n for name, n in pod.requests.items() if "/" in name and n and not offered.get(name)}

    def as_resources(self, by_class: Counter[str]) -> Counter[str]:
        resources: Counter[str] = Counter()
        for name, count in by_class.items():
            for resource in self.names(name) if count else ():
                resources[resource] += count
        return resources

    def under_other_names(self, not_offered: dict[str, int]) -> Counter[str]:
        """Such requests count under their own names already, and their claims are not counted again."""
        resources: Counter[str] = Counter()
        for requested, count in not_offered.items():
            if count and (name := self.extended_resources.get(requested)):
                resources.update({each: count for each in self.names(name) if each != requested})
        return resources

    def names(self, class_name: str) -> Iterator[str]:
        """Those under which a device of the class counts."""
        yield class_name + QUOTA_SUFFIX
        if device_class := self.classes.get(class_name):
            yield from resource_names(device_class)


def by_class(claim: ResourceClaim) -> Counter[str]:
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


def allocation_differs(old: ResourceClaim | None, new: ResourceClaim | None) -> bool:
    return not (old and new and old.allocation == new.allocation)
