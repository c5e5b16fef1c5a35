"""NodeName: a pod that names its node fits no other."""

from collections.abc import Iterator

import numpy as np

from scheduler.framework import NODES, Action, CycleState, Hint, Mask, Nodes, Plugin, Pod, Status
from scheduler.framework.experimental import Reads

_MISMATCH = Status.unresolvable("node(s) didn't match the requested node name")


class NodeName(Plugin):
    filter_reads = Reads.NODE

    def hints(self) -> list[Hint]:
        return [Hint(NODES, Action.ADD, lambda pod, _, node: node.name == pod.node_name)]

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        if pod.node_name:
            yield np.array([node.name != pod.node_name for node in nodes]), _MISMATCH
