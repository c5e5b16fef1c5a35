"""The score of DynamicResources: a node that gives a pod its earlier alternatives is preferred."""

from collections.abc import Callable, Sequence

from scheduler.framework.experimental import Ints
from scheduler.model.device_claims import Allocation, ResourceClaim
from scheduler.plugins.arithmetic import scaled_to_highest
from scheduler.plugins.devices.filter_cache import FilterCache
from scheduler.plugins.devices.requests import AllocationError, points_for


def alternative_scores(
    claims: Sequence[ResourceClaim],
    allocation_of: Callable[[ResourceClaim], Allocation | None],
    filter_cache: FilterCache,
    rows: Ints,
    steps_per_node: int,
) -> Ints | None:
    """From 0 to 100, for nodes that have passed Filter. None if the pod has no choice left to make."""
    unallocated = [claim for claim in claims if allocation_of(claim) is None]
    if not any(len(alternatives) > 1 for claim in unallocated for alternatives in claim.demand.requests):
        return None
    try:
        points = filter_cache.points(unallocated, rows, steps_per_node)
    except AllocationError:  # Filter is disabled, or would have said so. Reserve will.
        return None
    # These are the same on every node, but they make the other points count for less.
    earned = sum(_earned(claim, allocation) for claim in claims if (allocation := allocation_of(claim)))
    return scaled_to_highest(points + earned)


def _earned(claim: ResourceClaim, allocation: Allocation) -> int:
    return sum(
        points_for(request, index)
        for alternatives in claim.demand.requests
        for index, request in enumerate(alternatives)
        if request.name in allocation.requests
    )
