"""NodeUnschedulable: a cordoned node takes only pods that tolerate the cordon."""

from collections.abc import Iterator

import numpy as np

from scheduler.framework import (
    NODES,
    OWN_POD,
    Action,
    CycleState,
    Hint,
    Mask,
    Node,
    Nodes,
    Plugin,
    Pod,
    Status,
)
from scheduler.framework.experimental import Reads, node_table
from scheduler.model.taints import Taint, untolerated

_CORDON = (Taint("node.kubernetes.io/unschedulable", effect="NoSchedule"),)
_CORDONED = Status.unresolvable("node(s) were unschedulable")


class NodeUnschedulable(Plugin):
    filter_reads = Reads.NODE

    def setup(self) -> None:
        self._table = node_table(self.handle)

    def hints(self) -> list[Hint]:
        return [
            Hint(NODES, Action.ADD | Action.UPDATE_NODE_TAINT, _became_schedulable),
            Hint(OWN_POD, Action.UPDATE_POD_TOLERATION, lambda _, old, new: _tolerates_cordon(new)),
        ]

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        if self._table.cordoned_count and not _tolerates_cordon(pod):
            yield nodes.cached("cordoned", _cordoned), _CORDONED

    def _rules_out(self, pod: Pod, node: Node) -> bool:
        return node.unschedulable and not _tolerates_cordon(pod)


def _cordoned(nodes: Nodes) -> Mask:
    return np.array([node.unschedulable for node in nodes], np.bool_)


def _tolerates_cordon(pod: Pod) -> bool:
    return not untolerated(_CORDON, pod.tolerations)


def _became_schedulable(pod: Pod, old: Node | None, new: Node) -> bool:
    return not new.unschedulable and (old is None or old.unschedulable)
