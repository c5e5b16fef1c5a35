"""How many pods on each node match a selector, kept current pod by pod."""

from collections.abc import Iterable
from typing import NamedTuple

from scheduler.cache.bounded import Bounded
from scheduler.cache.node_info import NodeInfo
from scheduler.cache.row_counts import RowCounts
from scheduler.cache.selector_index import SelectorIndex
from scheduler.model.pod import Pod
from scheduler.model.selectors import Selector

_MAX_QUERIES = 2048


class PodQuery(NamedTuple):
    selector: Selector
    namespaces: frozenset[str] | None
    """None is every namespace."""
    count_terminating: bool = True

    def matches(self, pod: Pod) -> bool:
        return (
            (self.namespaces is None or pod.namespace in self.namespaces)
            and (self.count_terminating or not pod.terminating)
            and self.selector.matches(pod.labels)
        )


class _Lookalikes:
    """Placed pods that no query can tell apart, such as one Deployment's. Each query judges them once."""

    __slots__ = ("by_row", "counted_in", "sample")

    def __init__(self, sample: Pod) -> None:
        self.sample = sample
        self.by_row: dict[int, int] = {}
        self.counted_in: list[RowCounts] = []


class PodCounts:
    """An aggregate. A query costs its matches when it is first asked, and next to nothing afterwards."""

    def __init__(self) -> None:
        self._groups: dict[tuple[object, ...], _Lookalikes] = {}
        # Keyed by label, and by namespace for selectors that require no particular label.
        self._groups_by: dict[tuple[str, str] | str, set[_Lookalikes]] = {}
        self._counts: Bounded[PodQuery, RowCounts] = Bounded(_MAX_QUERIES, self._drop)
        self._queries: SelectorIndex[tuple[PodQuery, RowCounts]] = SelectorIndex()

    def of(self, query: PodQuery) -> RowCounts:
        """Ask again for each decision: counts that fall out of use stop being updated."""
        counts = self._counts.get(query)
        if counts is None:
            counts = RowCounts()
            for group in self._matching(query):
                group.counted_in.append(counts)
                for row, count in group.by_row.items():
                    counts.add(row, count)
            self._queries.add((query, counts), query.selector)
            self._counts.put(query, counts)
        return counts

    def add(self, pod: Pod, node: NodeInfo) -> None:
        key = (pod.namespace, pod.terminating, *pod.labels.items())
        group = self._groups.get(key)
        if group is None:
            group = self._groups[key] = _Lookalikes(pod)
            candidates = self._queries.candidates(pod.labels)
            group.counted_in = [counts for query, counts in candidates if query.matches(pod)]
            for entry in _entries(pod):
                self._groups_by.setdefault(entry, set()).add(group)
        self._count(group, node.row, 1)

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        key = (pod.namespace, pod.terminating, *pod.labels.items())
        group = self._groups[key]
        self._count(group, node.row, -1)
        if not group.by_row:
            del self._groups[key]
            for entry in _entries(pod):
                self._groups_by[entry].remove(group)
                if not self._groups_by[entry]:
                    del self._groups_by[entry]

    @staticmethod
    def _count(group: _Lookalikes, row: int, delta: int) -> None:
        if count := group.by_row.pop(row, 0) + delta:
            group.by_row[row] = count
        for counts in group.counted_in:
            counts.add(row, delta)

    def _matching(self, query: PodQuery) -> list[_Lookalikes]:
        anchors = query.selector.anchors()
        entries: Iterable[tuple[str, str] | str] | None = query.namespaces if anchors is None else anchors
        if entries is None:
            return [group for group in self._groups.values() if query.matches(group.sample)]
        groups = (group for entry in entries for group in self._groups_by.get(entry, ()))
        return [group for group in groups if query.matches(group.sample)]

    def _drop(self, query: PodQuery, counts: RowCounts) -> None:
        self._queries.remove((query, counts), query.selector)
        for group in self._matching(query):
            group.counted_in.remove(counts)


def _entries(pod: Pod) -> tuple[tuple[str, str] | str, ...]:
    return (pod.namespace, *pod.labels.items())
