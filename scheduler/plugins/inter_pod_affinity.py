"""InterPodAffinity: pods that want to be near, or away from, other pods."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import chain
from typing import Annotated

import msgspec
import numpy as np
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
    Bounded,
    IndexedHint,
    Ints,
    NamespaceSet,
    PodCounts,
    PodQuery,
    Reads,
    RowCounts,
    WeightedQueries,
    by_keys,
    current_budget,
    intersection,
    key_bytes,
    node_table,
    repelling_reserved_pods,
    shared_instance,
)
from scheduler.model.affinity import PodTerm
from scheduler.model.resource import Object
from scheduler.model.selecting import NAMESPACES
from scheduler.model.selectors import Selector, changed_keys
from scheduler.plugins.affinity_terms import (
    MANY_TERMS,
    PlacedTerms,
    Role,
    Summand,
    summed,
    terms_that_may_select,
)
from scheduler.plugins.namespace_selection import NamespaceSelection
from scheduler.plugins.node_labels import changed_labels
from scheduler.plugins.waiting_terms import WaitingForAffinity

_AFFINITY = Status.unresolvable("node(s) didn't match pod affinity rules")
_ANTI_AFFINITY = Status.unschedulable("node(s) didn't match pod anti-affinity rules")
_EXISTING = Status.unschedulable("node(s) didn't satisfy existing pods anti-affinity rules")
_STEPS_PER_TERM = 5
_ANY_NAMESPACE = "*"


class InterPodAffinityArgs(msgspec.Struct, rename="camel"):
    hard_pod_affinity_weight: Annotated[int, msgspec.Meta(ge=0, le=100)] = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class InterPodAffinity(Plugin):
    args: InterPodAffinityArgs
    filter_reads = Reads.PODS

    def setup(self) -> None:
        self._table = node_table(self.handle)
        self._counts = self.handle.aggregate(PodCounts)
        self._placed = self.handle.aggregate(PlacedTerms, lambda: PlacedTerms(lambda: self.handle.in_trial))
        self._namespaces = self.handle.watch(NAMESPACES)
        self._selection = shared_instance(
            self.handle, NamespaceSelection, lambda: NamespaceSelection(self.handle)
        )
        self._combined: Bounded[Hashable, list[tuple[int, str, WeightedQueries]]] = Bounded(
            64, max_bytes=8 * 2**20
        )
        self._weights = {
            Role.REQUIRES: self.args.hard_pod_affinity_weight,
            Role.PREFERS: 1,
            Role.DISLIKES: -1,
        }

    def hints(self) -> list[Hint]:
        return [
            IndexedHint(
                PODS,
                Action.ADD | Action.DELETE | Action.UPDATE_POD_LABEL,
                self._pod_changed,
                index=partial(WaitingForAffinity, self._labels_of),
            ),
            IndexedHint(
                NODES,
                Action.ADD | Action.DELETE | Action.UPDATE_NODE_LABEL,
                self._domain_changed,
                index=by_keys(_topology_keys, self._changed_topology_keys),
            ),
            IndexedHint(
                NAMESPACES,
                Action.ALL,
                self._namespace_changed,
                index=by_keys(_namespaces_read_by, lambda old, new: ((old or new).name, _ANY_NAMESPACE)),
            ),
            Hint(OWN_POD, Action.UPDATE_POD_LABEL),
        ]

    # Filter

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if pod.pod_affinity.required or pod.pod_affinity.forbidden or self._existing_anti_affinity(pod):
            return None
        # Pods that have room reserved are not among the placed, and their anti-affinity counts too.
        nominees = repelling_reserved_pods(self.handle)
        return (
            None if any(self._anti_affinity_selects(nominee, pod) for nominee in nominees) else Status.skip()
        )

    def _depends_on(self, pod: Pod, other: Pod) -> bool:
        affinity, theirs = pod.pod_affinity, self._candidates(other, pod, forbidding=True)
        self._charge(len(affinity.required) + len(affinity.forbidden) + len(theirs))
        return (
            self._any_selects(self._candidates(pod, other, forbidding=False), other)
            or self._anti_affinity_selects(pod, other)
            or self._any_selects(theirs, pod)
        )

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        affinity = pod.pod_affinity
        rejected = np.zeros(len(nodes), np.bool_)
        if affinity.required:
            rejected = ~self._satisfies_affinity(pod, affinity.required, nodes)
            yield rejected, _AFFINITY
        own = self._own_rules(tuple((1, term) for term in affinity.forbidden))
        forbidding = self._forbidding(pod)
        self._charge(len(affinity.required) + len(affinity.forbidden) + len(forbidding))
        theirs = [(1, key, counts) for _, key, counts in summed(forbidding, self._table.size)]
        for status, rules in ((_ANTI_AFFINITY, own), (_EXISTING, theirs)):
            if columns := self._by_topology_key(rules):
                clash = (self._sum_over_domains(columns, nodes) > 0) & ~rejected
                yield clash, status
                rejected = rejected | clash

    def _satisfies_affinity(self, pod: Pod, terms: tuple[PodTerm, ...], nodes: Nodes) -> Mask:
        wanted = self._matches(terms).column(self._table.size)
        keys = {term.topology_key for term in terms}
        if not all(map(self._table.has_label, keys)):
            return np.zeros(len(nodes), np.bool_)
        if not any(self._in_some_domain(key, wanted) for key in keys) and self._selects_all(terms, pod):
            # The first of a group of pods with affinity to each other may go wherever the keys exist.
            return reduce(np.logical_and, [nodes.label_is(key) for key in keys])
        return reduce(np.logical_and, [self._in_domain(key, wanted, nodes) > 0 for key in keys])

    def _existing_anti_affinity(self, pod: Pod) -> list[tuple[Role, str, RowCounts]]:
        return summed(self._forbidding(pod), self._table.size) if self._placed else []

    def _forbidding(self, pod: Pod) -> list[Summand]:
        return self._placed.selecting(pod, self._labels_of(pod.namespace), forbidding=True)

    # Score

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | int | None:
        preferred = pod.pod_affinity.preferred
        if not preferred and (not self._placed or self.args.ignore_preferred_terms_of_existing_pods):
            return None
        theirs = self._placed.selecting(pod, self._labels_of(pod.namespace), forbidding=False)
        if not preferred and not theirs:
            return None
        placed = (
            (self._weights[role], key, counts) for role, key, counts in summed(theirs, self._table.size)
        )
        columns = self._by_topology_key(chain(self._own_rules(preferred), placed))
        if not columns:
            return None
        total = self._sum_over_domains(columns, nodes)
        lowest, highest = total[total.argmin()], total[total.argmax()]
        if lowest == highest:
            return 0
        scores: Ints = (MAX_SCORE * ((total - lowest) / (highest - lowest))).astype(np.int64)
        return scores

    # Counting

    def _charge(self, terms: int) -> None:
        if terms >= MANY_TERMS:
            current_budget(self.handle).spent += _STEPS_PER_TERM * terms

    def _own_rules(self, terms: tuple[tuple[int, PodTerm], ...]) -> Iterator[tuple[int, str, RowCounts]]:
        queries: Iterable[tuple[int, str, PodQuery | WeightedQueries]]
        if len(terms) >= MANY_TERMS:
            queries = self._combine(terms)
        else:
            queries = [
                (weight, term.topology_key, PodQuery(term.selector, self._namespaces_of(term)))
                for weight, term in terms
            ]
        for weight, key, query in queries:
            if self._table.has_label(key):
                yield weight, key, self._counts.of(query)

    def _combine(self, terms: tuple[tuple[int, PodTerm], ...]) -> list[tuple[int, str, WeightedQueries]]:
        """One query for each sign and topology key, so that no count is negative."""
        cache_key = terms, self._namespaces.version
        combined = self._combined.get(cache_key)
        if combined is None:
            parts: dict[tuple[int, str], list[tuple[int, Selector, NamespaceSet | None]]] = {}
            for weight, term in terms:
                part = abs(weight), term.selector, self._namespaces_of(term)
                parts.setdefault((1 if weight > 0 else -1, term.topology_key), []).append(part)
            combined = [(sign, key, WeightedQueries(tuple(each))) for (sign, key), each in parts.items()]
            self._combined.put(cache_key, combined, key_bytes(combined))
        return combined

    def _by_topology_key(self, rules: Iterable[tuple[int, str, RowCounts]]) -> dict[str, Ints]:
        """Weighted counts for each node, summed. Only for keys that put a counted pod in some domain."""
        columns: dict[str, Ints] = {}
        for weight, key, counts in rules:
            if key in columns:
                counts.add_to(columns[key], weight)
            elif weight and counts and self._table.has_label(key):
                column = counts.column(self._table.size)
                if self._in_some_domain(key, column):
                    columns[key] = weight * column
        return columns

    def _sum_over_domains(self, columns: dict[str, Ints], nodes: Nodes) -> NDArray[np.float64]:
        return reduce(np.add, (self._in_domain(key, column, nodes) for key, column in columns.items()))

    def _matches(self, terms: tuple[PodTerm, ...]) -> RowCounts:
        """The placed pods that all of these terms select."""
        limits = [each for each in map(self._namespaces_of, terms) if each is not None]
        namespaces = reduce(intersection, limits) if limits else None
        return self._counts.of(PodQuery(Selector.all_of(term.selector for term in terms), namespaces))

    def _namespaces_of(self, term: PodTerm) -> NamespaceSet | None:
        selector = term.namespace_selector
        if selector is None:
            return term.namespaces
        if not selector.requirements:
            return None
        return self._selection.matching(selector, term.namespaces)

    def _in_domain(self, key: str, column: Ints, nodes: Nodes) -> NDArray[np.float64]:
        """For each node, the total over its domain. A node that lacks the key is in no domain."""
        label = self._table.label(key)
        totals = label.totals(column)
        totals[0] = 0
        return totals[label.ids[nodes.rows]]

    def _in_some_domain(self, key: str, column: Ints) -> bool:
        return bool(self._table.label(key).ids @ column)  # Neither has a negative element.

    def _labels_of(self, namespace: str) -> Mapping[str, str]:
        found = self._namespaces.get(namespace)
        return found.labels if found else {}

    def _selects(self, term: PodTerm, pod: Pod | None) -> bool:
        return pod is not None and term.selects(pod.namespace, self._labels_of(pod.namespace), pod.labels)

    def _selects_all(self, terms: tuple[PodTerm, ...], pod: Pod | None) -> bool:
        return all(self._selects(term, pod) for term in terms)

    def _anti_affinity_selects(self, holder: Pod, pod: Pod) -> bool:
        return self._any_selects(self._candidates(holder, pod, forbidding=True), pod)

    def _any_selects(self, terms: Iterable[PodTerm], pod: Pod) -> bool:
        return any(self._selects(term, pod) for term in terms)

    def _candidates(self, holder: Pod, pod: Pod, *, forbidding: bool) -> Sequence[PodTerm]:
        labels = self._labels_of(pod.namespace)
        return terms_that_may_select(holder.pod_affinity, pod, labels, forbidding=forbidding)

    # Hints

    def _pod_changed(self, pod: Pod, old: Pod | None, new: Pod | None) -> bool:
        affinity = pod.pod_affinity
        if required := affinity.required:
            was_wanted, is_wanted = self._selects_all(required, old), self._selects_all(required, new)
            # A matching pod's deletion helps too, if this pod then is the first of its group.
            if was_wanted != is_wanted and (is_wanted or self._selects_all(required, pod)):
                return True
        forbidden = self._candidates(pod, old, forbidding=True) if old else ()
        if any(self._selects(term, old) and not self._selects(term, new) for term in forbidden):
            return True
        return old is not None and new is None and self._anti_affinity_selects(old, pod)

    def _domain_changed(self, pod: Pod, old: Node | None, new: Node | None) -> bool:
        if old is None:
            return True
        keys = _topology_keys(pod) + self._keys_of_reserved_pods(old)
        keys += [key for _, key, _ in self._existing_anti_affinity(pod)]
        return changed_keys(old.labels, new.labels if new else {}, keys)

    def _changed_topology_keys(self, old: Node | None, new: Node | None) -> list[str] | None:
        """None if the change may help a pod that has no term with such a key itself."""
        if old is None:
            return None
        keys = changed_labels(old, new)
        others = set(self._keys_of_reserved_pods(old))
        return None if any(key in others or self._placed.may_forbid_by(key) for key in keys) else keys

    def _keys_of_reserved_pods(self, node: Node) -> list[str]:
        info = self._table.infos.get(node.name)
        pods = info.reserved_pods() if info else ()
        return [term.topology_key for each in pods for term in each.pod_affinity.forbidden]

    def _namespace_changed(self, pod: Pod, old: Object | None, new: Object | None) -> bool:
        if any(each is not None and each.name == pod.namespace for each in (old, new)):
            return True  # Placed pods' terms may select it.
        selectors = (
            term.namespace_selector for term in pod.pod_affinity.required + pod.pod_affinity.forbidden
        )
        return any(
            bool(old and selector.matches(old.labels)) != bool(new and selector.matches(new.labels))
            for selector in selectors
            if selector is not None
        )


def _topology_keys(pod: Pod) -> list[str]:
    return [term.topology_key for term in pod.pod_affinity.required + pod.pod_affinity.forbidden]


def _namespaces_read_by(pod: Pod) -> list[str]:
    terms = pod.pod_affinity.required + pod.pod_affinity.forbidden
    return [_ANY_NAMESPACE if any(term.namespace_selector for term in terms) else pod.namespace]
