"""The affinity terms of placed pods, indexed by the namespaces and labels that they select."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum, auto
from itertools import combinations
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from msgspec.structs import replace

from scheduler.framework import NodeInfo, Pod
from scheduler.framework.experimental import DenseRowCounts, Ints, RowCounts, SelectorIndex
from scheduler.model.affinity import NO_POD_AFFINITY, PodAffinity, PodTerm
from scheduler.model.selectors import Selector

V = TypeVar("V")

MANY_TERMS = 16
"""From this many terms on, they are indexed, counted together and charged to the decision's budget."""
_OPPOSITE = {"NotIn": "In", "DoesNotExist": "Exists"}
_MAX_NEGATIONS = 3  # Each doubles a term's parts.


class Role(IntEnum):
    REQUIRES = auto()
    FORBIDS = auto()
    PREFERS = auto()
    DISLIKES = auto()


class _Part(NamedTuple):
    role: Role
    term: PodTerm
    sign: int


class Summand(NamedTuple):
    role: Role
    topology_key: str
    factor: int
    counts: RowCounts


class PlacedTerms:
    """An aggregate. For each distinct term: its holders on each node or, if preferred, their total weight.

    `tenant NotIn (a)` is kept in two parts: all pods, less `tenant In (a)`. Every tenant's term shares the
    first part, and the second can be looked up, so a pod is not tried on each tenant's.
    """

    def __init__(self, in_trial: Callable[[], bool]) -> None:
        self._in_trial = in_trial
        self._counts: dict[_Part, RowCounts] = {}
        self._hard: SelectorIndex[_Part] = SelectorIndex()
        self._soft: SelectorIndex[_Part] = SelectorIndex()
        self._forbidding_keys: Counter[str] = Counter()
        # Holders of many terms that a trial has removed. They stay counted, and are subtracted on reading,
        # so that taking a victim off and putting it back costs nothing for each term.
        self._absent: dict[PodAffinity, RowCounts] = {}

    def __bool__(self) -> bool:
        return bool(self._counts)

    def add(self, pod: Pod, node: NodeInfo) -> None:
        if (affinity := pod.pod_affinity) is NO_POD_AFFINITY:
            return
        absent = self._absent.get(affinity)
        if absent and node.row in absent.by_row:
            absent.add(node.row, -1)
            if not absent:
                del self._absent[affinity]
            return
        self._count(affinity, node.row, 1)
        if len(affinity.forbidden) >= MANY_TERMS:
            _forbidden(affinity)  # Otherwise one preemptor would pay for indexing all its victims.

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        if (affinity := pod.pod_affinity) is NO_POD_AFFINITY:
            return
        if len(_parts(affinity)) >= MANY_TERMS and self._in_trial():
            self._absent.setdefault(affinity, RowCounts()).add(node.row, 1)
        else:
            self._count(affinity, node.row, -1)

    def may_forbid_by(self, topology_key: str) -> bool:
        return topology_key in self._forbidding_keys

    def selecting(self, pod: Pod, namespace_labels: Mapping[str, str], *, forbidding: bool) -> list[Summand]:
        """The forbidding terms that select a pod, or the rest. `summed` makes sense of them."""
        if self._absent and not self._in_trial():
            self._forget_absent()
        index = self._hard if forbidding else self._soft
        if not index:
            return []
        selected = {
            part: self._counts[part]
            for part in index.candidates(pod.labels, pod.namespace, namespace_labels)
            if part.term.selects(pod.namespace, namespace_labels, pod.labels)
        }
        found = [Summand(p.role, p.term.topology_key, p.sign, counts) for p, counts in selected.items()]
        for affinity, rows in self._absent.items():
            weights = _parts(affinity)
            for part in weights.keys() & selected.keys():
                found.append(Summand(part.role, part.term.topology_key, -part.sign * weights[part], rows))
        return found

    def _forget_absent(self) -> None:
        """These were added by a trial too, and so have gone for good."""
        while self._absent:
            affinity, rows = self._absent.popitem()
            for row, holders in rows.by_row.items():
                self._count(affinity, row, -holders)

    def _count(self, affinity: PodAffinity, row: int, holders: int) -> None:
        for part, weight in _parts(affinity).items():
            counts = self._counts.get(part)
            if counts is None:
                counts = self._counts[part] = RowCounts()
                self._file(part)
            counts.add(row, holders * weight)
            if not counts:
                del self._counts[part]
                self._unfile(part)

    def _file(self, part: _Part) -> None:
        term, forbids = part.term, part.role is Role.FORBIDS
        index = self._hard if forbids else self._soft
        index.add(part, term.selector, term.namespaces, term.namespace_selector)
        if forbids:
            self._forbidding_keys[term.topology_key] += 1

    def _unfile(self, part: _Part) -> None:
        key, forbids = part.term.topology_key, part.role is Role.FORBIDS
        (self._hard if forbids else self._soft).remove(part)
        if forbids:
            self._forbidding_keys[key] -= 1
            if not self._forbidding_keys[key]:
                del self._forbidding_keys[key]


def summed(summands: list[Summand], size: int) -> list[tuple[Role, str, RowCounts]]:
    """Role, topology key and counts, none of which is negative or empty. `size` is the node table's."""
    if all(each.factor == 1 for each in summands):
        return [(role, key, counts) for role, key, _, counts in summands]
    totals: dict[tuple[Role, str], Ints] = {}
    for role, key, factor, counts in summands:
        if (role, key) not in totals:
            totals[role, key] = np.zeros(size, np.int64)
        counts.add_to(totals[role, key], factor)
    return [(role, key, DenseRowCounts(total)) for (role, key), total in totals.items() if total.any()]


def terms_that_may_select(
    affinity: PodAffinity, pod: Pod, namespace_labels: Mapping[str, str], *, forbidding: bool
) -> Sequence[PodTerm]:
    """Of one pod's required terms: those of its anti-affinity, or those of its affinity."""
    terms, index = (affinity.forbidden, _forbidden) if forbidding else (affinity.required, _required)
    if len(terms) < MANY_TERMS:
        return terms
    return index(affinity).candidates(pod.labels, pod.namespace, namespace_labels)


def _kept_while_in_use(derive: Callable[[PodAffinity], V]) -> Callable[[PodAffinity], V]:
    """A cache of fixed size would thrash on a cluster with more terms than that."""
    kept: WeakKeyDictionary[PodAffinity, V] = WeakKeyDictionary()

    def lookup(affinity: PodAffinity) -> V:
        found = kept.get(affinity)
        return kept.setdefault(affinity, derive(affinity)) if found is None else found

    return lookup


@_kept_while_in_use
def _required(affinity: PodAffinity) -> SelectorIndex[PodTerm]:
    return _indexed(affinity.required)


@_kept_while_in_use
def _forbidden(affinity: PodAffinity) -> SelectorIndex[PodTerm]:
    return _indexed(affinity.forbidden)


def _indexed(terms: Iterable[PodTerm]) -> SelectorIndex[PodTerm]:
    index: SelectorIndex[PodTerm] = SelectorIndex()
    for term in terms:
        index.add(term, term.selector, term.namespaces, term.namespace_selector)
    return index


@_kept_while_in_use
def _parts(affinity: PodAffinity) -> Mapping[_Part, int]:
    """Weights are positive, so that a count reaches zero only when the part's last holder has gone."""
    terms = [(Role.REQUIRES, 1, term) for term in affinity.required]
    terms += [(Role.FORBIDS, 1, term) for term in affinity.forbidden]
    terms += [(Role.PREFERS if w > 0 else Role.DISLIKES, abs(w), term) for w, term in affinity.preferred if w]
    weights: dict[_Part, int] = {}
    for role, weight, term in terms:
        for sign, positive in _without_negations(term):
            part = _Part(role, positive, sign)
            weights[part] = weights.get(part, 0) + weight
    return weights


def _without_negations(term: PodTerm) -> Iterator[tuple[int, PodTerm]]:
    """Terms with signs, which add up to this one by inclusion and exclusion."""
    rules = term.selector.requirements
    opposites = [
        replace(each, operator=_OPPOSITE[each.operator]) for each in rules if each.operator in _OPPOSITE
    ]
    if not 0 < len(opposites) <= _MAX_NEGATIONS:
        yield 1, term
        return
    others = tuple(each for each in rules if each.operator not in _OPPOSITE)
    for count in range(len(opposites) + 1):
        for chosen in combinations(opposites, count):
            yield (-1) ** count, replace(term, selector=Selector(others + chosen))
