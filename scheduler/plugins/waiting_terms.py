"""Indexes for QueueingHints: the waiting units whose terms may select a pod that has come or gone."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from scheduler.framework import Pod
from scheduler.framework.experimental import LabelIndex, SelectorIndex
from scheduler.model.affinity import PodTerm

LabelsOf = Callable[[str], Mapping[str, str]]
"""Gives a namespace's labels."""


class WaitingTerms:
    def __init__(self, terms_of: Callable[[Pod], Iterable[PodTerm]], labels_of: LabelsOf) -> None:
        self._terms_of = terms_of
        self._labels_of = labels_of
        self._index: SelectorIndex[tuple[Hashable, PodTerm]] = SelectorIndex()
        self._terms: dict[Hashable, Iterable[PodTerm]] = {}

    def add(self, unit: Hashable, pods: Sequence[Pod]) -> None:
        terms = self._terms[unit] = dict.fromkeys(term for pod in pods for term in self._terms_of(pod))
        for term in terms:
            self._index.add((unit, term), term.selector, term.namespaces, term.namespace_selector)

    def remove(self, unit: Hashable) -> None:
        for term in self._terms.pop(unit):
            self._index.remove((unit, term))

    def candidates(self, old: Pod | None, new: Pod | None) -> dict[Hashable, None]:
        return {
            unit: None
            for pod in (old, new)
            if pod and self._index
            for unit, _ in self._index.candidates(pod.labels, pod.namespace, self._labels_of(pod.namespace))
        }


class WaitingForAffinity:
    """A pod matters to those that want it, to those that it kept out, and to those that avoided it."""

    def __init__(self, labels_of: LabelsOf) -> None:
        self._wanting = WaitingTerms(lambda pod: pod.pod_affinity.required, labels_of)
        self._avoiding = WaitingTerms(lambda pod: pod.pod_affinity.forbidden, labels_of)
        self._labels = LabelIndex()
        self._numbers: dict[Hashable, list[int]] = {}
        self._units: dict[int, Hashable] = {}

    def add(self, unit: Hashable, pods: Sequence[Pod]) -> None:
        self._wanting.add(unit, pods)
        self._avoiding.add(unit, pods)
        self._numbers[unit] = [self._labels.add(pod.labels, pod.namespace) for pod in pods]
        self._units.update(dict.fromkeys(self._numbers[unit], unit))

    def remove(self, unit: Hashable) -> None:
        self._wanting.remove(unit)
        self._avoiding.remove(unit)
        for number in self._numbers.pop(unit):
            self._labels.remove(number)
            del self._units[number]

    def candidates(self, old: Pod | None, new: Pod | None) -> Iterable[Hashable] | None:
        found = self._wanting.candidates(old, new) | self._avoiding.candidates(old, None)
        for term in old.pod_affinity.forbidden if old and not new else ():
            numbers = self._labels.select(term.selector, None if term.namespace_selector else term.namespaces)
            if not isinstance(numbers, list):
                return None
            found.update(dict.fromkeys(self._units[number] for number in sorted(numbers)))
        return found
