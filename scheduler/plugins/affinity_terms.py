"""The affinity terms of placed pods, indexed by the namespaces and labels that they select."""

from collections.abc import Iterator, Mapping
from enum import IntEnum, auto

from scheduler.framework import NodeInfo, Pod
from scheduler.framework.experimental import RowCounts, SelectorIndex
from scheduler.model.affinity import NO_POD_AFFINITY, PodAffinity, PodTerm
from scheduler.model.memo import memoized


class Role(IntEnum):
    REQUIRES = auto()
    FORBIDS = auto()
    PREFERS = auto()
    DISLIKES = auto()


@memoized
def in_namespace(affinity: PodAffinity, namespace: str) -> PodAffinity:
    """The same rules, with their owner's namespace filled in where it is implied."""
    return PodAffinity(
        tuple(term.in_namespace(namespace) for term in affinity.required),
        tuple(term.in_namespace(namespace) for term in affinity.forbidden),
        tuple((weight, term.in_namespace(namespace)) for weight, term in affinity.preferred),
    )


@memoized
def indexed(terms: tuple[PodTerm, ...]) -> SelectorIndex[PodTerm]:
    """One pod's terms, as `in_namespace` returns them, for matching against many other pods."""
    index: SelectorIndex[PodTerm] = SelectorIndex()
    for term in terms:
        index.add(term, term.selector, term.namespaces, term.namespace_selector)
    return index


class PlacedTerms:
    """An aggregate. For each distinct term: its holders on each node or, if preferred, their total weight."""

    def __init__(self) -> None:
        self._counts: dict[tuple[Role, PodTerm], RowCounts] = {}
        self._hard: SelectorIndex[tuple[Role, PodTerm]] = SelectorIndex()
        self._soft: SelectorIndex[tuple[Role, PodTerm]] = SelectorIndex()

    def __bool__(self) -> bool:
        return bool(self._counts)

    def add(self, pod: Pod, node: NodeInfo) -> None:
        if pod.pod_affinity is not NO_POD_AFFINITY:
            for key, weight in _terms(pod):
                if key not in self._counts:
                    self._counts[key] = RowCounts()
                    term = key[1]
                    self._index(key).add(key, term.selector, term.namespaces, term.namespace_selector)
                self._counts[key].add(node.row, weight)

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        if pod.pod_affinity is not NO_POD_AFFINITY:
            for key, weight in _terms(pod):
                self._counts[key].add(node.row, -weight)
                if not self._counts[key]:
                    del self._counts[key]
                    self._index(key).remove(key)

    def selecting(
        self, pod: Pod, namespace_labels: Mapping[str, str], *, forbidding: bool
    ) -> list[tuple[Role, str, RowCounts]]:
        """Role, topology key and counts of the terms that select a pod: the forbidding ones, or the rest."""
        index = self._hard if forbidding else self._soft
        return [
            (role, term.topology_key, self._counts[role, term])
            for role, term in (index.candidates(pod.labels, pod.namespace, namespace_labels) if index else ())
            if term.selects(pod.namespace, namespace_labels, pod.labels)
        ]

    def _index(self, key: tuple[Role, PodTerm]) -> SelectorIndex[tuple[Role, PodTerm]]:
        return self._hard if key[0] is Role.FORBIDS else self._soft


def _terms(pod: Pod) -> Iterator[tuple[tuple[Role, PodTerm], int]]:
    """Weights are positive, so that a count reaches zero only when the term's last holder has gone."""
    affinity = in_namespace(pod.pod_affinity, pod.namespace)
    yield from (((Role.REQUIRES, term), 1) for term in affinity.required)
    yield from (((Role.FORBIDS, term), 1) for term in affinity.forbidden)
    for weight, term in affinity.preferred:
        if weight:
            yield (Role.PREFERS if weight > 0 else Role.DISLIKES, term), abs(weight)
