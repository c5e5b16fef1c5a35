"""Prefer the node where the GPUs that are left over suit the sizes of pod that this cluster runs."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.framework import MAX_SCORE, CycleState, NodeInfo, Nodes, Plugin, Pod

GPU = "nvidia.com/gpu"


class GpuSizes:
    """How many placed pods ask for each number of GPUs."""

    def __init__(self) -> None:
        self.counts: Counter[int] = Counter()

    def add(self, pod: Pod, node: NodeInfo) -> None:
        self.counts[pod.requests.get(GPU, 0)] += 1

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        self.counts[pod.requests.get(GPU, 0)] -= 1


class Fragmentation(Plugin):
    fractional_scores = True  # A rare size makes a small difference, which should still count.

    def setup(self) -> None:
        self.sizes = self.handle.aggregate(GpuSizes)

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> NDArray[Any] | None:
        counts = {size: count for size, count in self.sizes.counts.items() if size and count}
        if not counts or not (wanted := pod.requests.get(GPU, 0)):
            return None
        before = nodes.free(GPU)
        # For each size, how many more GPUs pods of that size could not use, once this pod is there.
        lost = sum(count * ((before - wanted) % size - before % size) for size, count in counts.items())
        most = sum(count * size for size, count in counts.items())
        return np.asarray(MAX_SCORE * (most - lost) / (2 * most))
