"""How many pods on each node match a selector."""

from array import array
from collections import deque
from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np

from scheduler.cache.bounded import Bounded, key_bytes
from scheduler.cache.label_index import LabelIndex
from scheduler.cache.namespace_set import NamespaceSet
from scheduler.cache.node_info import NodeInfo
from scheduler.cache.nodes import Ints, Mask
from scheduler.cache.row_counts import DenseRowCounts, RowCounts
from scheduler.cache.status_changes import SkipsStatusChanges
from scheduler.model.pod import Pod
from scheduler.model.selectors import Selector

_MAX_QUERIES = 2048
_MAX_BYTES = 16 * 2**20
_MAX_CHANGES = 32
_MAX_LABELS_IN_CHANGE = 256
_ADD_EACH_UP_TO = 128


class PodQuery(NamedTuple):
    selector: Selector
    namespaces: NamespaceSet | None
    """None is every namespace."""
    count_terminating: bool = True

    def matches(self, pod: "Pod | _Change") -> bool:
        return (
            (self.namespaces is None or pod.namespace in self.namespaces)
            and (self.count_terminating or not pod.terminating)
            and self.selector.matches(pod.labels)
        )


class WeightedQueries(NamedTuple):
    """Counts each pod by the total weight of the queries that match it. Terminating pods count too."""

    queries: tuple[tuple[int, Selector, NamespaceSet | None], ...]

    def matches(self, pod: "_Change") -> int:
        return sum(
            weight
            for weight, selector, namespaces in self.queries
            if (namespaces is None or pod.namespace in namespaces) and selector.matches(pod.labels)
        )


class _Change(msgspec.Struct, gc=False):
    namespace: str
    labels: Mapping[str, str]
    terminating: bool
    row: int
    delta: int


class _Result:
    __slots__ = ("counts", "key_bytes", "version")

    def __init__(self, counts: RowCounts, version: int, key_bytes: int) -> None:
        self.counts = counts
        self.version = version
        self.key_bytes = key_bytes


class PodCounts(SkipsStatusChanges):
    """An aggregate. Placing a pod costs the same however many queries there are.

    Pods with equal namespace and labels form a *group*, which a query judges once. A *cell* counts the
    pods of one group on one node, with the terminating ones in a cell of their own. A query that is asked
    again catches up on the latest changes, or is counted afresh if it has missed too many.
    """

    def __init__(self) -> None:
        self._index = LabelIndex()
        self._groups: dict[tuple[object, ...], int] = {}
        # By group, and then by position: twice the row, plus one for terminating pods.
        self._cells: dict[int, dict[int, int]] = {}
        self._cell_group, self._cell_position, self._cell_count = array("q"), array("q"), array("d")
        self._free_cells: list[int] = []
        self._version = 0
        self._changes: deque[_Change] = deque(maxlen=_MAX_CHANGES)
        self._results: Bounded[PodQuery | WeightedQueries, _Result] = Bounded(
            _MAX_QUERIES, max_bytes=_MAX_BYTES
        )

    def of(self, query: PodQuery | WeightedQueries) -> RowCounts:
        """Valid until a pod is next added or removed."""
        result = self._results.get(query)
        if result is None:
            result = _Result(self._count(query), self._version, key_bytes(query))
        elif result.version == self._version:
            return result.counts
        elif (missed := self._version - result.version) > len(self._changes):
            result.counts = self._count(query)
        else:
            for change in islice(reversed(self._changes), missed):
                if weight := query.matches(change):
                    result.counts.add(change.row, weight * change.delta)
        result.version = self._version
        return self._results.put(query, result, result.key_bytes + result.counts.nbytes).counts

    def add(self, pod: Pod, node: NodeInfo) -> None:
        key = (pod.namespace, *pod.labels.items())
        group = self._groups.get(key)
        if group is None:
            group = self._groups[key] = self._index.add(pod.labels, pod.namespace)
            self._cells[group] = {}
        cells, position = self._cells[group], 2 * node.row + pod.terminating
        cell = cells.get(position)
        if cell is None:
            cell = cells[position] = self._new_cell(group, position)
        self._cell_count[cell] += 1
        self._record(pod, node.row, 1)

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        key = (pod.namespace, *pod.labels.items())
        group = self._groups[key]
        cells, position = self._cells[group], 2 * node.row + pod.terminating
        self._cell_count[cells[position]] -= 1
        if not self._cell_count[cells[position]]:
            self._free_cells.append(cells.pop(position))
        if not cells:
            del self._groups[key], self._cells[group]
            self._index.remove(group)
        self._record(pod, node.row, -1)

    def _new_cell(self, group: int, position: int) -> int:
        if self._free_cells:
            cell = self._free_cells.pop()
            self._cell_group[cell], self._cell_position[cell] = group, position
            return cell
        self._cell_group.append(group)
        self._cell_position.append(position)
        self._cell_count.append(0)
        return len(self._cell_count) - 1

    def _record(self, pod: Pod, row: int, delta: int) -> None:
        self._version += 1
        if len(pod.labels) > _MAX_LABELS_IN_CHANGE:  # Too large to keep after the pod has gone.
            self._changes.clear()
        else:
            self._changes.append(_Change(pod.namespace, pod.labels, pod.terminating, row, delta))

    def _count(self, query: PodQuery | WeightedQueries) -> RowCounts:
        if isinstance(query, WeightedQueries):
            return self._count_in_arrays(self._weigh_groups(query), count_terminating=True)
        groups = self._index.select(query.selector, query.namespaces)
        if not isinstance(groups, list):
            return self._count_in_arrays(groups, query.count_terminating)
        matched = [self._cells[group] for group in groups]
        if sum(map(len, matched)) > _ADD_EACH_UP_TO:
            mask = np.zeros(len(self._cell_group), np.bool_)  # There were never more groups than cells.
            mask[groups] = True
            return self._count_in_arrays(mask, query.count_terminating)
        counts = RowCounts()
        for cells in matched:
            for position, cell in cells.items():
                if query.count_terminating or not position % 2:
                    counts.add(position // 2, int(self._cell_count[cell]))
        return counts

    def _weigh_groups(self, query: WeightedQueries) -> Ints:
        weights = np.zeros(len(self._cell_group), np.int64)
        for weight, selector, namespaces in query.queries:
            groups = self._index.select(selector, namespaces)
            if not isinstance(groups, list):
                weights[: len(groups)] += weight * groups
            elif groups:
                weights[groups] += weight
        return weights

    def _count_in_arrays(self, groups: Mask | Ints, count_terminating: bool) -> RowCounts:
        weights = np.frombuffer(self._cell_count) * groups.take(np.frombuffer(self._cell_group, np.int64))
        totals = np.bincount(np.frombuffer(self._cell_position, np.int64), weights)
        column, terminating = totals[::2].astype(np.int64), totals[1::2]
        if count_terminating:
            column[: len(terminating)] += terminating.astype(np.int64)
        return DenseRowCounts(column)
