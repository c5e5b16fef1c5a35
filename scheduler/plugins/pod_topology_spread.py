"""PodTopologySpread: keeps the numbers of matching pods even across zones, nodes or other domains."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Literal

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from scheduler.framework import (
    MAX_SCORE,
    NODES,
    OWN_POD,
    PODS,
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
from scheduler.framework.experimental import (
    IndexedHint,
    Ints,
    PodCounts,
    PodQuery,
    RowCounts,
    by_keys,
    current_budget,
    node_table,
)
from scheduler.model.affinity import PodTerm, SpreadConstraint, WireSpreadConstraint
from scheduler.model.selecting import SERVICES, PodOwner
from scheduler.model.selectors import NOTHING, Selector
from scheduler.plugins.arithmetic import quotient, rounded
from scheduler.plugins.default_spread import CONTROLLERS, DefaultSelectors
from scheduler.plugins.node_affinity import selected_by, selects
from scheduler.plugins.node_labels import changed_labels, labels_selected_on
from scheduler.plugins.taint_toleration import has_untolerated_taint, tolerates_all
from scheduler.plugins.waiting_terms import WaitingTerms

_HOSTNAME = "kubernetes.io/hostname"
_SYSTEM_DEFAULTS = (
    SpreadConstraint(_HOSTNAME, 3, False, NOTHING),
    SpreadConstraint("topology.kubernetes.io/zone", 5, False, NOTHING),
)
_TAINTS = " taints"  # Indexed as one more label. No real key has a space.
_MANY_CONSTRAINTS = 16  # Fewer are too cheap to charge to the decision's budget.
_STEPS_PER_CONSTRAINT = 3
_SKEWED = Status.unschedulable("node(s) didn't match pod topology spread constraints")
_NO_LABEL = Status.unresolvable(f"{_SKEWED.message} (missing required label)")


class PodTopologySpreadArgs(msgspec.Struct, rename="camel"):
    defaulting_type: Literal["System", "List"] = "System"
    default_constraints: tuple[WireSpreadConstraint, ...] = ()

    def __post_init__(self) -> None:
        constraints = self.default_constraints
        if constraints and self.defaulting_type == "System":
            raise ValueError("defaultConstraints needs defaultingType: List")
        if len({(each.topology_key, each.when_unsatisfiable) for each in constraints}) < len(constraints):
            raise ValueError("two defaultConstraints have the same topologyKey and whenUnsatisfiable")
        for constraint in constraints:
            if constraint.max_skew < 1 or not constraint.topology_key:
                raise ValueError("each of defaultConstraints needs a topologyKey and a positive maxSkew")
            if constraint.min_domains is not None and constraint.min_domains < 1:
                raise ValueError("minDomains in defaultConstraints must be positive")
            if constraint.label_selector is not None:
                raise ValueError("defaultConstraints take no labelSelector: each pod's own is worked out")


class PodTopologySpread(Plugin):
    args: PodTopologySpreadArgs

    def setup(self) -> None:
        self._table = node_table(self.handle)
        self._counts = self.handle.aggregate(PodCounts)
        self._by_system = self.args.defaulting_type == "System"
        listed = tuple(constraint.to_constraint() for constraint in self.args.default_constraints)
        self._defaults = _SYSTEM_DEFAULTS if self._by_system else listed
        self._default_selectors = DefaultSelectors(self.handle) if self._defaults else None

    def hints(self) -> list[Hint]:
        pod_actions = Action.ADD | Action.DELETE | Action.UPDATE_POD_LABEL | Action.UPDATE_POD_TERMINATING
        node_actions = Action.ADD | Action.DELETE | Action.UPDATE_NODE_LABEL | Action.UPDATE_NODE_TAINT
        by_selector = partial(WaitingTerms, self._as_terms, lambda namespace: {})
        by_label = by_keys(self._read_of_nodes, _changed_of_node)
        owners = (SERVICES, *CONTROLLERS) if any(each.hard for each in self._defaults) else ()
        return [
            IndexedHint(PODS, pod_actions, self._count_changed, index=by_selector),
            IndexedHint(NODES, node_actions, self._domain_changed, index=by_label),
            Hint(OWN_POD, Action.UPDATE_POD_LABEL | Action.UPDATE_POD_TOLERATION | Action.UPDATE_OTHER),
            *(IndexedHint(each, Action.ALL, _default_changed, same_namespace=True) for each in owners),
        ]

    # Filter

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        return None if self._constraints(pod, hard=True) else Status.skip()

    def _depends_on(self, pod: Pod, other: Pod) -> bool:
        if len(pod.spread) >= _MANY_CONSTRAINTS:
            current_budget(self.handle).spent += _STEPS_PER_CONSTRAINT * len(pod.spread)
        return self._count_changed(pod, other, None)

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        constraints = self._constraints(pod, hard=True)
        keys = tuple(constraint.topology_key for constraint in constraints)
        undecided = np.ones(len(nodes), np.bool_)
        for constraint in constraints:
            label, counted = self._table.label(constraint.topology_key), self._counted(pod, constraint, keys)
            totals = label.totals(self._matches(pod, constraint).column(self._table.size) * counted)
            domains = totals[label.held_by(counted)]
            least = domains.min() if len(domains) >= constraint.min_domains else 0
            most = least + constraint.max_skew - constraint.selector.matches(pod.labels)
            ids = label.ids[nodes.rows]
            unlabelled = undecided & (ids == 0)
            skewed = undecided & ~unlabelled & (totals > most)[ids]
            yield unlabelled, _NO_LABEL
            yield skewed, _SKEWED
            undecided &= ~(unlabelled | skewed)
            if not np.count_nonzero(undecided):
                return

    # Score

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | int | None:
        constraints = self._constraints(pod, hard=False)
        if not constraints:
            return None
        # Under the system's defaults a node may lack a key, as many clusters have no zones.
        keys_optional = self._by_system and not pod.spread
        keys = () if keys_optional else tuple(constraint.topology_key for constraint in constraints)
        labelled = nodes.cached(("labelled", keys), lambda some: _labelled(some, keys))
        ranked = nodes if labelled.all() else nodes[labelled]
        if not ranked:
            return 0
        raw_score = np.zeros(len(ranked))
        for constraint in constraints:
            raw_score += self._raw_score(pod, constraint, keys, ranked)
        raw = rounded(raw_score)
        lowest, highest = int(raw.min()), int(raw.max())
        scores = np.zeros(len(nodes), np.int64)
        scores[labelled] = quotient(MAX_SCORE * (highest + lowest - raw), highest) if highest else MAX_SCORE
        return scores

    def _raw_score(
        self, pod: Pod, constraint: SpreadConstraint, keys: tuple[str, ...], nodes: Nodes
    ) -> NDArray[np.float64]:
        label = self._table.label(constraint.topology_key)
        ids, per_node = label.ids[nodes.rows], self._matches(pod, constraint).column(self._table.size)
        if constraint.topology_key == _HOSTNAME:
            counts, domains = per_node[nodes.rows], len(nodes)
        else:
            totals, held = (
                label.totals(per_node * self._counted(pod, constraint, keys)),
                label.held_by(nodes.rows),
            )
            if (empty := label.id_of.get("")) is not None:  # A missing label and an empty one are one domain.
                totals[empty] += totals[0]
                held[empty] |= not ids.all()
                domains = int(np.count_nonzero(held))
            else:
                domains = int(np.count_nonzero(held)) + (not ids.all())
            counts = totals[ids]
        raw_score = counts * math.log(domains + 2) + (constraint.max_skew - 1)
        return raw_score if keys else raw_score * (ids > 0)

    # Counting

    def _constraints(self, pod: Pod, *, hard: bool) -> list[SpreadConstraint]:
        if pod.spread:
            return [_with_label_keys(each, pod) for each in pod.spread if each.hard == hard]
        defaults = [each for each in self._defaults if each.hard == hard]
        if not defaults or self._default_selectors is None:
            return []
        selector = self._default_selectors.selector(pod)
        return [replace(each, selector=selector) for each in defaults] if selector.requirements else []

    def _matches(self, pod: Pod, constraint: SpreadConstraint) -> RowCounts:
        return self._counts.of(_query(pod, constraint))

    def _counted(self, pod: Pod, constraint: SpreadConstraint, keys: tuple[str, ...]) -> Mask:
        """The rows whose pods count: nodes that have every key and pass the inclusion policies."""
        selection = (
            (pod.node_selector, pod.node_affinity.required) if constraint.honor_node_affinity else None
        )
        tolerations = pod.tolerations if constraint.honor_node_taints else None

        def counted(nodes: Nodes) -> Mask:
            mask = _labelled(nodes, keys)
            if selection is not None:
                mask &= selected_by(pod, nodes)
            if tolerations is not None:
                mask &= ~has_untolerated_taint(nodes, tolerations)
            return mask

        return self._table.derived(("counted", keys, selection, tolerations), counted)

    # Hints

    def _count_changed(self, pod: Pod, old: Pod | None, new: Pod | None) -> bool:
        queries = (_query(pod, constraint) for constraint in self._constraints(pod, hard=True))
        return any(bool(old and query.matches(old)) != bool(new and query.matches(new)) for query in queries)

    def _domain_changed(self, pod: Pod, old: Node | None, new: Node | None) -> bool:
        constraints = self._constraints(pod, hard=True)
        return _standing(pod, constraints, old) != _standing(pod, constraints, new)

    def _as_terms(self, pod: Pod) -> list[PodTerm]:
        own = frozenset((pod.namespace,))
        return [PodTerm(each.topology_key, each.selector, own) for each in self._constraints(pod, hard=True)]

    def _read_of_nodes(self, pod: Pod) -> list[str]:
        constraints = self._constraints(pod, hard=True)
        keys = [each.topology_key for each in constraints] + labels_selected_on(pod)
        return [*keys, _TAINTS] if any(each.honor_node_taints for each in constraints) else keys


def _standing(pod: Pod, constraints: list[SpreadConstraint], node: Node | None) -> object:
    """All that the filter reads of a node: its domains, and whether its pods count. None without a key."""
    if node is None or not all(each.topology_key in node.labels for each in constraints):
        return None
    return (
        [node.labels[each.topology_key] for each in constraints],
        any(each.honor_node_affinity for each in constraints) and selects(pod, node),
        any(each.honor_node_taints for each in constraints) and tolerates_all(pod.tolerations, node.taints),
    )


def _changed_of_node(old: Node | None, new: Node | None) -> list[str] | None:
    if old is None or new is None:
        return None
    return changed_labels(old, new) + ([_TAINTS] if old.taints != new.taints else [])


def _labelled(nodes: Nodes, keys: tuple[str, ...]) -> Mask:
    mask = np.ones(len(nodes), np.bool_)
    for key in keys:
        mask &= nodes.label_is(key)
        if not np.count_nonzero(mask):
            break
    return mask


def _with_label_keys(constraint: SpreadConstraint, pod: Pod) -> SpreadConstraint:
    own = {key: pod.labels[key] for key in constraint.match_label_keys if key in pod.labels}
    return replace(constraint, selector=constraint.selector & Selector.of(own)) if own else constraint


def _query(pod: Pod, constraint: SpreadConstraint) -> PodQuery:
    """An empty selector counts no pod here, although it matches every one."""
    selector = constraint.selector if constraint.selector.requirements else NOTHING
    return PodQuery(selector, frozenset((pod.namespace,)), count_terminating=False)


def _default_changed(pod: Pod, old: PodOwner | None, new: PodOwner | None) -> bool:
    return not pod.spread and any(each is not None and each.namespace == pod.namespace for each in (old, new))
