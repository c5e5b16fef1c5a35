"""NodeResourcesBalancedAllocation: prefers nodes whose resources would be equally full."""

import msgspec
import numpy as np

from scheduler.framework import MAX_SCORE, CycleState, Nodes, Plugin, Pod
from scheduler.framework.experimental import Ints
from scheduler.model.quantity import INT64_MAX
from scheduler.plugins.resource_weights import CPU_AND_MEMORY, ResourceWeight, scored


class NodeResourcesBalancedAllocationArgs(msgspec.Struct):
    resources: tuple[ResourceWeight, ...] = ()

    def __post_init__(self) -> None:
        if any(resource.weight > 1 for resource in self.resources):
            raise ValueError("the weight of each resource must be 1")
        if len({resource.name for resource in self.resources}) < len(self.resources):
            raise ValueError("a resource is listed twice")


class NodeResourcesBalancedAllocation(Plugin):
    args: NodeResourcesBalancedAllocationArgs

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | None:
        resources = scored(self.args.resources or CPU_AND_MEMORY, pod.requests)
        if not any(request for _, _, request in resources):
            return None
        return nodes.cached(("balance", resources), lambda some: _balance(resources, some), reads_pods=True)


def _balance(resources: tuple[tuple[str, int, int], ...], nodes: Nodes) -> Ints:
    """The order of the floating-point operations decides the last digit, so it is upstream's."""
    offered, fractions = [], []
    for resource, _, request in resources:
        allocatable = nodes.allocatable(resource)
        used = nodes.requested(resource) + float(min(request, INT64_MAX))
        offered.append(allocatable > 0)
        fractions.append(np.minimum(used / np.maximum(allocatable, 1), 1.0))
    if len(resources) == 2:
        deviation = np.abs(fractions[0] - fractions[1]) / 2 * (offered[0] & offered[1])
    else:
        counted, shares = np.array(offered), np.array(fractions)
        count = np.maximum(counted.sum(axis=0), 1)
        mean = sum(shares * counted) / count
        spread = shares.max(axis=0, where=counted, initial=0) - shares.min(axis=0, where=counted, initial=1)
        deviation = np.where(count == 2, spread / 2, np.sqrt(sum((shares - mean) ** 2 * counted) / count))
    scores: Ints = ((1 - deviation) * MAX_SCORE).astype(np.int64)
    return scores
