"""NodeAffinity: `nodeSelector`, and required and preferred node affinity."""

from collections.abc import Iterator

import msgspec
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
from scheduler.framework.experimental import IndexedHint, Ints, Reads, by_keys
from scheduler.model.affinity import NO_NODE_AFFINITY, WireNodeAffinity
from scheduler.model.selectors import NOTHING, NodeSelector, NodeSelectorTerm
from scheduler.plugins.arithmetic import scaled_to_highest
from scheduler.plugins.node_labels import changed_labels, labels_read_by, labels_selected_on

_ENFORCED = Status.unresolvable("node(s) didn't match scheduler-enforced node affinity")
_MISMATCH = Status.unresolvable("node(s) didn't match Pod's node affinity/selector")
_CONFLICT = Status.unresolvable("pod affinity terms conflict")
_CACHE_TERMS_UP_TO = 16  # More would push other pods' columns out of the cache.


class NodeAffinityArgs(msgspec.Struct, rename="camel"):
    added_affinity: WireNodeAffinity | None = None

    def __post_init__(self) -> None:
        added = self.added_affinity or WireNodeAffinity()
        required = added.required.node_selector_terms or [] if added.required else []
        for term in [*required, *(preferred.preference for preferred in added.preferred or ())]:
            rules = (*(term.match_expressions or ()), *(term.match_fields or ()))
            if rules and term.to_term().labels is NOTHING:
                listed = ", ".join(f"{rule.key} {rule.operator} {list(rule.values or ())}" for rule in rules)
                raise ValueError(f"addedAffinity has a term that is not valid: {listed}")


class NodeAffinity(Plugin):
    args: NodeAffinityArgs
    filter_reads = Reads.NODE

    def setup(self) -> None:
        self._added = self.args.added_affinity.to_affinity() if self.args.added_affinity else NO_NODE_AFFINITY

    def hints(self) -> list[Hint]:
        added = labels_read_by(self._added.required)
        by_label = by_keys(
            lambda pod: labels_selected_on(pod) + added, lambda old, new: old and changed_labels(old, new)
        )
        return [
            IndexedHint(NODES, Action.ADD | Action.UPDATE_NODE_LABEL, self._newly_matches, index=by_label),
            Hint(OWN_POD, Action.UPDATE_OTHER, _selection_changed),
        ]

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | frozenset[str] | None:
        required = pod.node_affinity.required
        if required is None:
            return None if pod.node_selector.requirements or self._added.required else Status.skip()
        names = required.named_nodes()
        return _CONFLICT if names is not None and not names else names

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        mismatch = ~selected_by(pod, nodes)
        if self._added.required is not None:
            allowed = nodes.matching(self._added.required)
            yield ~allowed, _ENFORCED
            mismatch &= allowed
        yield mismatch, _MISMATCH

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | None:
        preferred = self._added.preferred + pod.node_affinity.preferred
        if not preferred:
            return None
        return scaled_to_highest(
            nodes.cached(("preferred", preferred), lambda some: _weights(preferred, some))
        )

    def _rules_out(self, pod: Pod, node: Node) -> bool:
        return not self._matches(pod, node)

    def _newly_matches(self, pod: Pod, old: Node | None, new: Node) -> bool:
        return self._matches(pod, new) and not (old and self._matches(pod, old))

    def _matches(self, pod: Pod, node: Node) -> bool:
        return selects(pod, node) and _meets(node, self._added.required)


def selects(pod: Pod, node: Node) -> bool:
    """`selected_by` for one node, which need not be in the table."""
    return pod.node_selector.matches(node.labels) and _meets(node, pod.node_affinity.required)


def _meets(node: Node, required: NodeSelector | None) -> bool:
    return required is None or required.matches(node.name, node.labels)


def selected_by(pod: Pod, nodes: Nodes) -> Mask:
    """The nodes that meet the pod's own selector and required affinity."""
    required = pod.node_affinity.required
    if required is None:
        return nodes.matching(pod.node_selector)
    selected = nodes.matching(required)
    return selected & nodes.matching(pod.node_selector) if pod.node_selector.requirements else selected


def _weights(preferred: tuple[tuple[int, NodeSelectorTerm], ...], nodes: Nodes) -> Ints:
    total = np.zeros(len(nodes), np.int64)
    for weight, term in preferred:
        total += weight * (
            nodes.matching(term) if len(preferred) <= _CACHE_TERMS_UP_TO else nodes.evaluate(term)
        )
    return total


def _selection_changed(pod: Pod, old: Pod, new: Pod) -> bool:
    return (old.node_selector, old.node_affinity) != (new.node_selector, new.node_affinity)
