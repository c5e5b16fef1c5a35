"""TaintToleration: keeps pods off nodes whose taints they do not tolerate."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import product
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
from scheduler.framework.experimental import IndexedHint, Ints, KeyIndex, Reads, node_table
from scheduler.model.taints import Taint, Toleration, TolerationIndex, untolerated
from scheduler.plugins.arithmetic import scaled_to_highest

_UNTOLERATED = Status.unresolvable("node(s) had untolerated taint(s)")
_TAINTS = attrgetter("taints")
_INDEX_FROM = 16


class TaintToleration(Plugin):
    filter_reads = Reads.NODE

    def setup(self) -> None:
        self._table = node_table(self.handle)

    def hints(self) -> list[Hint]:
        return [
            IndexedHint(
                NODES,
                Action.ADD | Action.UPDATE_NODE_TAINT,
                _became_tolerable,
                _is_new_or_lost_a_taint,
                index=_ByToleration,
            ),
            Hint(OWN_POD, Action.UPDATE_POD_TOLERATION),
        ]

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        if self._table.tainted_count:
            yield has_untolerated_taint(nodes, pod.tolerations), _UNTOLERATED

    def _rules_out(self, pod: Pod, node: Node) -> bool:
        return not tolerates_all(pod.tolerations, node.taints)

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | int:
        if not self._table.tainted_count:
            return MAX_SCORE
        counts = nodes.cached(
            ("untolerated soft taints", pod.tolerations),
            lambda some: _count_untolerated(some, pod.tolerations, soft=True),
        )
        return MAX_SCORE - scaled_to_highest(counts) if np.count_nonzero(counts) else MAX_SCORE


def has_untolerated_taint(nodes: Nodes, tolerations: tuple[Toleration, ...]) -> Mask:
    return nodes.cached(
        ("untolerated taints", tolerations),
        lambda some: _count_untolerated(some, tolerations, soft=False) > 0,
    )


def _count_untolerated(nodes: Nodes, tolerations: tuple[Toleration, ...], *, soft: bool) -> Ints:
    judge = partial(untolerated, tolerations=tolerations, soft=soft)
    if len(tolerations) > _INDEX_FROM:
        judge = partial(TolerationIndex(tolerations).untolerated, soft=soft)
    return nodes.per_value("taints", _TAINTS, lambda taints: len(judge(taints)) if taints else 0, np.int64)


def tolerates_all(tolerations: tuple[Toleration, ...], taints: Sequence[Taint]) -> bool:
    if min(len(tolerations), len(taints)) > _INDEX_FROM:
        return not TolerationIndex(tolerations).untolerated(taints)
    return not untolerated(taints, tolerations)


def _became_tolerable(pod: Pod, old: Node | None, new: Node) -> bool:
    was_untolerated = old is None or not tolerates_all(pod.tolerations, _lost_taints(old, new))
    return was_untolerated and tolerates_all(pod.tolerations, new.taints)


def _is_new_or_lost_a_taint(old: Node | None, new: Node) -> bool:
    return old is None or not tolerates_all((), _lost_taints(old, new))


def _lost_taints(old: Node, new: Node) -> list[Taint]:
    return list(set(old.taints).difference(new.taints))


class _ByToleration(KeyIndex):
    """The keys are a toleration's key, effect and value. The value is None unless it must be equal."""

    def __init__(self) -> None:
        super().__init__(
            lambda pod: [
                (each.key, each.effect, each.value if each.operator in ("", "Equal") else None)
                for each in pod.tolerations
            ]
        )

    def candidates(self, old: Node | None, new: Node) -> Iterable[Hashable] | None:
        left = None
        for taint in untolerated(new.taints, ()):
            tolerating = self.having_any(product((taint.key, ""), (taint.effect, ""), (taint.value, None)))
            left = list(tolerating if left is None else filter(tolerating.__contains__, left))
            if not left:
                break
        return left
