"""NodeResourcesBalancedAllocation: prefers nodes whose resources would be equally full."""

from functools import partial

import msgspec
import numpy as np
from numpy.typing import NDArray

from scheduler.framework import MAX_SCORE, CycleState, Mask, Nodes, Plugin, Pod
from scheduler.framework.experimental import (
    Ints,
    kubernetes_version,
    node_table,
)
from scheduler.model.quantity import INT64_MAX
from scheduler.plugins.resource_weights import CPU_AND_MEMORY, ResourceWeight, scored
from scheduler.plugins.scored_amounts import Amounts, with_devices

_Requests = tuple[tuple[str, int, int], ...]  # Each resource, with its weight and the pod's request.
_HALF = MAX_SCORE // 2


class NodeResourcesBalancedAllocationArgs(msgspec.Struct):
    resources: tuple[ResourceWeight, ...] = ()

    def __post_init__(self) -> None:
        if any(resource.weight > 1 for resource in self.resources):
            raise ValueError("the weight of each resource must be 1")
        if len({resource.name for resource in self.resources}) < len(self.resources):
            raise ValueError("a resource is listed twice")


class NodeResourcesBalancedAllocation(Plugin):
    args: NodeResourcesBalancedAllocationArgs

    def setup(self) -> None:
        self._table = node_table(self.handle)

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | None:
        resources = scored(self.args.resources or CPU_AND_MEMORY, pod.requests)
        if not any(request for _, _, request in resources):
            return None
        score = self._change if kubernetes_version(self.handle) >= (1, 36) else self._balance
        if amounts := with_devices(self.handle, resources):
            return score(amounts, resources, nodes)
        return nodes.cached(
            (score.__name__, resources), partial(score, self._table, resources), reads_pods=True
        )

    def _change(self, table: Amounts, resources: _Requests, nodes: Nodes) -> Ints:
        """From 50 to 100, and 75 if the pod leaves the balance as it is."""
        nothing = tuple((resource, weight, 0) for resource, weight, _ in resources)
        gain = self._balance(table, resources, nodes) - self._balance(table, nothing, nodes)
        scores: Ints = _HALF + (_HALF + gain) // 2
        return scores

    def _balance(self, table: Amounts, resources: _Requests, nodes: Nodes) -> Ints:
        """The order of the floating-point operations decides the last digit, so it is upstream's."""
        fractions = []
        universal = all(table.all_offer(resource) for resource, _, _ in resources)
        for resource, _, request in resources:
            allocatable = table.allocatable(resource)[nodes.rows]
            used = table.requested(resource)[nodes.rows] + float(min(request, INT64_MAX))
            used /= allocatable if universal else np.maximum(allocatable, 1)
            fractions.append(np.minimum(used, 1.0, out=used))
        if universal and len(resources) == 2:
            deviation = np.abs(fractions[0] - fractions[1]) * 0.5
        else:
            offered = np.array([table.allocatable(resource)[nodes.rows] > 0 for resource, _, _ in resources])
            deviation = _deviation(np.array(fractions), offered)
        scores: Ints = ((1 - deviation) * MAX_SCORE).astype(np.int64)
        return scores


def _deviation(fractions: NDArray[np.float64], offered: Mask) -> NDArray[np.float64]:
    """For each node, over the resources that it has. Both arrays are resource by node."""
    count = np.maximum(offered.sum(axis=0), 1)
    mean = sum(fractions * offered) / count
    spread = fractions.max(axis=0, where=offered, initial=0) - fractions.min(axis=0, where=offered, initial=1)
    variance: NDArray[np.float64] = sum((fractions - mean) ** 2 * offered) / count
    return np.where(count == 2, spread / 2, np.sqrt(variance))
