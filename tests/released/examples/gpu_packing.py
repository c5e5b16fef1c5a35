"""Fill GPU nodes one after another, so that whole nodes stay free for large jobs. In array form."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.framework import MAX_SCORE, CycleState, Mask, Nodes, Plugin, Pod, Status


@dataclass(frozen=True)
class GpuPackingArgs:
    resource: str = "nvidia.com/gpu"
    exclusive: bool = False
    """Keep pods that need no GPU off the nodes that have one."""


class GpuPacking(Plugin):
    args: GpuPackingArgs

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        if self.args.exclusive and not pod.requests.get(self.args.resource):
            has_gpus = nodes.allocatable(self.args.resource) > 0
            yield has_gpus, Status.unresolvable("node(s) were kept for GPU pods")

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> NDArray[Any]:
        gpus = nodes.allocatable(self.args.resource)
        wanted = pod.requests.get(self.args.resource, 0)
        if not wanted:
            return np.where(gpus > 0, 0, MAX_SCORE)
        return MAX_SCORE * (nodes.requested(self.args.resource) + wanted) / gpus
