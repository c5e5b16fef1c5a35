"""Among pods of equal priority, the namespace that holds the fewest GPUs goes first.

Use it in the place of PrioritySort.
"""

from collections import Counter

from prometheus_client import Gauge

from scheduler.framework import NodeInfo, Plugin, Pod

GPU = "nvidia.com/gpu"


class GpusByNamespace:
    def __init__(self) -> None:
        self.held: Counter[str] = Counter()

    def add(self, pod: Pod, node: NodeInfo) -> None:
        self.held[pod.namespace] += pod.requests.get(GPU, 0)

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        self.held[pod.namespace] -= pod.requests.get(GPU, 0)


class FairShare(Plugin):
    def setup(self) -> None:
        self.gpus = self.handle.aggregate(GpusByNamespace)
        largest = Gauge("fair_share_largest_gpus", "GPUs of the largest user.", registry=self.handle.metrics)
        largest.set_function(lambda: max(self.gpus.held.values(), default=0))

    def queue_sort_key(self, pod: Pod) -> tuple[int, int, float, str]:
        return -pod.priority, self.gpus.held[pod.namespace], pod.created, pod.key
