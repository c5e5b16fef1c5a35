"""The node table: a row per node, and columns that make a filter a mask and a score a vector."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.bounded import Bounded, key_bytes
from scheduler.cache.node_info import NodeInfo
from scheduler.cache.nodes import Ints, Mask, Nodes, name_hash
from scheduler.cache.resource_columns import ResourceColumns
from scheduler.cache.status_changes import SkipsStatusChanges
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.quantity import INT64_MAX

# One below what oversized requests saturate to, so that such a request fits nowhere.
_MAX_ALLOCATABLE = INT64_MAX - 1
_MAX_KEY_BYTES = 16 * 2**20


class Categories:
    """One property of the nodes, such as a label, as small integers. Id 0 is None, and rows with no node."""

    def __init__(self) -> None:
        self.ids: Ints = np.zeros(0, np.int64)
        self.values: list[Any] = [None]
        self.id_of: dict[Hashable, int] = {None: 0}

    def intern(self, value: Hashable) -> int:
        number = self.id_of.get(value)
        if number is None:
            number = self.id_of[value] = len(self.values)
            self.values.append(value)
        return number

    def totals(self, column: Ints) -> NDArray[Any]:
        """A column's sum over the rows of each id, as whole numbers in floats."""
        return np.bincount(self.ids, column, len(self.values))

    def held_by(self, rows: Mask | Ints | slice) -> Mask:
        """Which ids, 0 aside, occur in these rows."""
        held = np.zeros(len(self.values), np.bool_)
        held[self.ids[rows]] = True
        held[0] = False
        return held


class _Derived:
    """A computed column, correct as of one version of the table."""

    __slots__ = ("categories", "values", "version")

    def __init__(self) -> None:
        self.values: NDArray[Any] | None = None
        self.version = -1
        self.categories: Categories | None = None


class _Changes:
    """When each row last changed in some respect, and the columns that depend on that."""

    def __init__(self, limit: int) -> None:
        self.version = 0
        self.changed_at: Ints = np.zeros(0, np.int64)
        self.columns: Bounded[Hashable, _Derived] = Bounded(limit, max_bytes=_MAX_KEY_BYTES)
        self._latest_row = 0

    def touch(self, row: int) -> None:
        self.version += 1
        self.changed_at[row] = self.version
        self._latest_row = row

    def since(self, version: int) -> Ints:
        """The rows that have changed. Between two replicas that is one row, and needs no search."""
        if version == self.version - 1:
            return np.array((self._latest_row,))
        return (self.changed_at > version).nonzero()[0]

    def column(self, key: Hashable) -> _Derived:
        return self.columns.get(key) or self.columns.put(key, _Derived(), key_bytes(key))


class NodeTable(SkipsStatusChanges):
    """A name keeps its row for as long as it has a `NodeInfo`. Freed rows are used again."""

    def __init__(self) -> None:
        self.infos: dict[str, NodeInfo] = {}
        self.by_row: list[NodeInfo | None] = []
        self.nodes_by_row: list[Any] = []
        """The `Node` of each row, or None."""
        self.largest_allocatable: dict[str, int] = {}
        """An upper bound per resource on offer, for choosing arithmetic that cannot overflow."""
        self.node_count = 0
        self.tainted_count = 0
        self.cordoned_count = 0
        self.image_holders: Counter[str] = Counter()
        """How many nodes have each image."""
        self._label_holders: dict[str, set[int]] = {}
        self._free_rows: list[int] = []
        self._capacity = 0
        self._present: Mask = np.zeros(0, np.bool_)
        self._hashes: NDArray[np.uint64] = np.zeros(0, np.uint64)
        self._allocatable = ResourceColumns()
        self._requested = ResourceColumns()
        self._non_zero: dict[str, Ints] = dict.fromkeys(("cpu", "memory"), np.zeros(0, np.int64))
        self._node_changes = _Changes(limit=1024)
        self._any_changes = _Changes(limit=128)
        self._all: Nodes | None = None
        self._grow(16)

    # Reading. Every column is indexed by row, is at least `size` long, and must not be written to.

    @property
    def size(self) -> int:
        """The number of rows, with or without a node."""
        return len(self.by_row)

    @property
    def present(self) -> Mask:
        return self._present[: self.size]

    @property
    def hashes(self) -> NDArray[np.uint64]:
        return self._hashes

    @property
    def versions(self) -> Ints:
        return self._any_changes.changed_at

    @property
    def version(self) -> int:
        """The highest of `versions`."""
        return self._any_changes.version

    @property
    def nodes_version(self) -> int:
        """Rises whenever a node object changes in more than a heartbeat."""
        return self._node_changes.version

    def allocatable(self, resource: str) -> Ints:
        return self._allocatable.column(resource)

    def all_offer(self, resource: str) -> bool:
        """Whether every node has some of the resource."""
        return len(self._allocatable.rows(resource)) == self.node_count

    def requested(self, resource: str) -> Ints:
        return self._requested.column(resource)

    def non_zero_requested(self, resource: str) -> Ints:
        return self._non_zero[resource] if resource in self._non_zero else self.requested(resource)

    def all(self) -> Nodes:
        if self._all is None:
            rows = np.flatnonzero(self.present)
            self._all = Nodes(self, rows, contiguous=len(rows) == self.size)
        return self._all

    def named(self, names: Iterable[str]) -> Nodes:
        """Those of these nodes that exist."""
        infos = (self.infos.get(name) for name in names)
        return Nodes(self, np.array(sorted({info.row for info in infos if info and info.node}), np.int64))

    def derived(
        self, key: Hashable, compute: Callable[[Nodes], NDArray[Any]], *, reads_pods: bool = False
    ) -> NDArray[Any]:
        """A column of `size` rows that is kept under `key`, and recomputed only where nodes have changed.

        `compute` must judge each node by itself, or with `reads_pods` by its pods and reservations too.
        Rows with no node are zero. The result is valid until the table next changes.
        """
        changes = self._any_changes if reads_pods else self._node_changes
        return self._refresh(changes, changes.column(key), compute)

    def derived_if_wanted_before(
        self, key: Hashable, compute: Callable[[Nodes], NDArray[Any]], *, reads_pods: bool
    ) -> NDArray[Any] | None:
        """As `derived`, but None the first time, so that a key that is used only once costs no column."""
        changes = self._any_changes if reads_pods else self._node_changes
        if column := changes.columns.get(key):
            return self._refresh(changes, column, compute)
        changes.column(key)
        return None

    def categories(
        self, key: Hashable, extract: Callable[[Node], Hashable], holders: Collection[int] | None = None
    ) -> Categories:
        """`extract` gives None for every node whose row is not among the `holders`."""
        column = self._node_changes.column(key)
        if column.categories is None or len(column.categories.values) > 2 * self.size + 16:
            column.categories, column.values = Categories(), None  # Drops values that no node has any more.
        categories = column.categories

        def compute(nodes: Nodes) -> Ints:
            if holders is None or len(holders) >= len(nodes):
                return np.array([categories.intern(extract(node)) for node in nodes], np.int64)
            ids, rows = np.zeros(self.size, np.int64), sorted(holders)
            ids[rows] = [categories.intern(extract(self.nodes_by_row[row])) for row in rows]
            return ids[nodes.rows]

        categories.ids = self._refresh(self._node_changes, column, compute)
        return categories

    def label(self, key: str) -> Categories:
        if key not in self._label_holders:  # A pod may name thousands of such keys, so they share a column.
            return self.categories("missing label", lambda _: None, ())
        return self.categories(("label", key), lambda node: node.labels.get(key), self._label_holders[key])

    def has_label(self, key: str) -> bool:
        """Whether any node has it."""
        return key in self._label_holders

    def _refresh(
        self, changes: _Changes, column: _Derived, compute: Callable[[Nodes], NDArray[Any]]
    ) -> NDArray[Any]:
        size, values = self.size, column.values
        if values is None:
            nodes = self.all()
            fresh = compute(nodes)
            values = np.zeros(self._capacity, fresh.dtype)
            values[nodes.rows] = fresh
        elif column.version != changes.version:
            stale = changes.since(column.version)
            if self.node_count < size:
                values[stale] = 0
                stale = stale[self._present[stale]]
            values[stale] = compute(Nodes(self, stale))
        column.values, column.version = values, changes.version
        return values[:size]

    # Writing, for the cache alone.

    def info(self, name: str) -> NodeInfo:
        """The name's `NodeInfo`, made if need be."""
        info = self.infos.get(name)
        if info is None:
            if self._free_rows:
                row = heapq.heappop(self._free_rows)
            else:
                row = self.size
                self.by_row.append(None)
                self.nodes_by_row.append(None)
                if row == self._capacity:
                    self._grow(2 * self._capacity)
            info = self.infos[name] = self.by_row[row] = NodeInfo(name, row)
            self._hashes[row] = name_hash(name)
            self._all = None
        return info

    def release_if_unused(self, info: NodeInfo) -> None:
        if info.node is None and not info.pods and not info.reservations:
            del self.infos[info.name]
            self.by_row[info.row] = None
            heapq.heappush(self._free_rows, info.row)

    def set_node(self, info: NodeInfo, node: Node | None, *, changed: bool = True) -> None:
        row, old = info.row, info.node
        info.node = self.nodes_by_row[row] = node
        if not changed:
            return
        _count_keys(self.image_holders, old.images if old else {}, node.images if node else {})
        self._set_labels(row, old.labels if old else {}, node.labels if node else {})
        self.tainted_count += bool(node and node.taints) - bool(old and old.taints)
        self.cordoned_count += bool(node and node.unschedulable) - bool(old and old.unschedulable)
        if self._present[row] != (node is not None):
            self._present[row] = node is not None
            self.node_count += 1 if node else -1
            self._all = None
        self._set_allocatable(row, old.allocatable if old else {}, node.allocatable if node else {})
        self._node_changes.touch(row)
        self._any_changes.touch(row)

    def add(self, pod: Pod, node: NodeInfo) -> None:
        node.pods[pod.uid] = pod
        self._count(pod, node, 1)

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        del node.pods[pod.uid]
        self._count(pod, node, -1)

    def refresh(self, pod: Pod, node: NodeInfo) -> None:
        node.pods[pod.uid] = pod
        self.touch(node)  # Derived columns may read any field.

    def touch(self, info: NodeInfo) -> None:
        """Mark columns that read pods as stale in this row."""
        self._any_changes.touch(info.row)

    def _count(self, pod: Pod, info: NodeInfo, sign: int) -> None:
        # Totals are exact Python integers and only their copies in the columns saturate,
        # so removing an oversized pod restores the true total.
        row, totals = info.row, info.requested
        for resource, amount in {"pods": 1, **pod.requests}.items():
            total = totals.pop(resource, 0) + sign * amount
            if total:
                totals[resource] = total
            self._requested.set(resource, row, total if total < INT64_MAX else INT64_MAX)
        for resource, column in self._non_zero.items():
            total = info.non_zero[resource] + sign * pod.non_zero_requests.get(resource, 0)
            info.non_zero[resource] = total
            column[row] = total if total < INT64_MAX else INT64_MAX
        self._any_changes.touch(row)

    def _set_allocatable(self, row: int, old: Mapping[str, int], new: Mapping[str, int]) -> None:
        largest = self.largest_allocatable
        for resource in () if old is new else {**old, **new}:
            amount = new.get(resource, 0)
            self._allocatable.set(resource, row, max(0, min(amount, _MAX_ALLOCATABLE)))
            if self._allocatable.rows(resource):
                largest[resource] = max(largest.get(resource, 0), amount)
            else:
                largest.pop(resource, None)

    def _set_labels(self, row: int, old: Mapping[str, str], new: Mapping[str, str]) -> None:
        for key in new.keys() - old.keys():
            self._label_holders.setdefault(key, set()).add(row)
        for key in old.keys() - new.keys():
            self._label_holders[key].remove(row)
            if not self._label_holders[key]:
                del self._label_holders[key]

    def _grow(self, capacity: int) -> None:
        def grown(column: NDArray[Any]) -> NDArray[Any]:
            return np.pad(column, (0, capacity - len(column)))

        self._capacity = capacity
        self._present, self._hashes = grown(self._present), grown(self._hashes)
        self._non_zero = {resource: grown(column) for resource, column in self._non_zero.items()}
        self._allocatable.resize(capacity)
        self._requested.resize(capacity)
        for changes in (self._node_changes, self._any_changes):
            changes.changed_at = grown(changes.changed_at)
            changes.columns.clear()


def _count_keys(holders: Counter[str], old: Mapping[str, object], new: Mapping[str, object]) -> None:
    if old is new or not (old or new):
        return
    holders.update(new.keys() - old.keys())
    for key in old.keys() - new.keys():
        holders[key] -= 1
        if not holders[key]:
            del holders[key]
