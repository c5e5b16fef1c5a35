"""The resources that a score looks at, shared by NodeResourcesFit and NodeResourcesBalancedAllocation."""

from collections.abc import Iterable, Mapping
from typing import Annotated

import msgspec

_ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")


class ResourceWeight(msgspec.Struct, frozen=True):
    name: str
    weight: Annotated[int, msgspec.Meta(ge=0, le=100)] = 1
    """0 means 1."""


CPU_AND_MEMORY = (ResourceWeight("cpu"), ResourceWeight("memory"))


def scored(
    resources: Iterable[ResourceWeight], requests: Mapping[str, int]
) -> tuple[tuple[str, int, int], ...]:
    """Name, weight and the pod's request. Other resources count only for pods that ask for them."""
    return tuple(
        [
            (resource.name, resource.weight or 1, request)
            for resource in resources
            if (request := requests.get(resource.name, 0)) or resource.name in _ALWAYS_SCORED
        ]
    )
