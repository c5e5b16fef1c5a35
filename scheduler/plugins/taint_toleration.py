"""TaintToleration: keeps pods off nodes whose taints they do not tolerate."""

from collections.abc import Iterator
from operator import attrgetter

import numpy as np

from scheduler.framework import (
    MAX_SCORE,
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
from scheduler.framework.experimental import Ints, Reads
from scheduler.model.taints import Toleration, untolerated
from scheduler.plugins.arithmetic import scaled_to_highest

_UNTOLERATED = Status.unresolvable("node(s) had untolerated taint(s)")
_TAINTS = attrgetter("taints")


class TaintToleration(Plugin):
    filter_reads = Reads.NODE

    def hints(self) -> list[Hint]:
        return [
            Hint(NODES, Action.ADD | Action.UPDATE_NODE_TAINT, _became_tolerable),
            Hint(OWN_POD, Action.UPDATE_POD_TOLERATION),
        ]

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        yield repelling(nodes, pod.tolerations), _UNTOLERATED

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | int:
        counts = nodes.cached(
            ("discouraging", pod.tolerations),
            lambda some: some.per_value(
                "taints",
                _TAINTS,
                lambda taints: len(untolerated(taints or (), pod.tolerations, soft=True)),
                np.int64,
            ),
        )
        return MAX_SCORE - scaled_to_highest(counts) if np.count_nonzero(counts) else MAX_SCORE


def repelling(nodes: Nodes, tolerations: tuple[Toleration, ...]) -> Mask:
    return nodes.cached(
        ("repelling", tolerations),
        lambda some: some.per_value(
            "taints", _TAINTS, lambda taints: bool(untolerated(taints or (), tolerations)), np.bool_
        ),
    )


def _became_tolerable(pod: Pod, old: Node | None, new: Node) -> bool:
    was_closed = old is None or bool(untolerated(old.taints, pod.tolerations))
    return was_closed and not untolerated(new.taints, pod.tolerations)
