"""NodeDeclaredFeatures: a pod goes only to nodes whose kubelet has every feature that the pod needs."""

from collections.abc import Iterator

import numpy as np

from scheduler.framework import NODES, Action, CycleState, Hint, Mask, Node, Nodes, Plugin, Pod, Status
from scheduler.framework.experimental import Reads

_LACKING = Status.unresolvable("node(s) didn't match Pod's required features")


class NodeDeclaredFeatures(Plugin):
    filter_reads = Reads.NODE

    def hints(self) -> list[Hint]:
        """What a pod needs follows from fields that cannot be changed, so only a node can help it."""
        return [Hint(NODES, Action.ADD | Action.UPDATE_OTHER, _gained_the_features)]

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        return None if pod.required_features else Status.skip()

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        def lacks_any(declared: frozenset[str] | None) -> bool:
            return not _has_all(declared or frozenset(), pod)

        if pod.required_features:
            yield nodes.per_value("declared features", _declared, lacks_any, np.bool_), _LACKING


def _declared(node: Node) -> frozenset[str]:
    return node.declared_features


def _has_all(declared: frozenset[str], pod: Pod) -> bool:
    return declared.issuperset(pod.required_features)


def _gained_the_features(pod: Pod, old: Node | None, new: Node) -> bool:
    return _has_all(new.declared_features, pod) and not (old and _has_all(old.declared_features, pod))
