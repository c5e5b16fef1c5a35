"""A set of nodes in array form."""

import hashlib
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scheduler.cache.node_info import NodeInfo
from scheduler.cache.reservation import Respected
from scheduler.model.node import Node
from scheduler.model.quantity import INT64_MAX
from scheduler.model.selectors import NodeSelector, NodeSelectorTerm, Requirement, Selector, parse_int64

if TYPE_CHECKING:
    from scheduler.cache.table import NodeTable

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]

# Up to this many nodes are judged directly, so that the cost does not depend on the cluster's size.
_FEW = 8
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # Odd, so multiplying by it permutes the 64-bit integers.


def name_hash(name: str) -> int:
    """The same in every process, unlike `hash`."""
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest())


class Adjustments(NamedTuple):
    """What `Nodes.free` takes into account beyond the placed pods, without the cost of a trial."""

    respected: Respected | None = None
    freed: Callable[[str], Ints] | None = None
    """For a resource, a column of what evictions would give back."""


_UNADJUSTED = Adjustments()


class Nodes:
    """The nodes that a filter or a score is asked about.

    Each array has one element per node, in the order of iteration, and is read-only. The object is
    valid only during the call that it was passed to.
    """

    __slots__ = ("_adjustments", "_indices", "_table", "rows")

    def __init__(
        self,
        table: "NodeTable",
        indices: Ints,
        adjustments: Adjustments = _UNADJUSTED,
        *,
        contiguous: bool = False,
    ) -> None:
        self._table = table
        self._indices = indices
        self._adjustments = adjustments
        self.rows: slice | Ints = slice(0, len(indices)) if contiguous else indices
        """Picks these nodes out of a column of the node table. Experimental."""

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[Node]:
        return map(self._table.nodes_by_row.__getitem__, self._indices.tolist())

    @overload
    def __getitem__(self, which: int | np.integer) -> Node: ...
    @overload
    def __getitem__(self, which: Mask | Ints | slice) -> "Nodes": ...
    def __getitem__(self, which: int | np.integer | Mask | Ints | slice) -> "Node | Nodes":
        """The node at a position, or the nodes that a mask, an array of positions or a slice picks."""
        if isinstance(which, int | np.integer):
            node: Node = self._table.nodes_by_row[self._indices.item(which)]
            return node
        if isinstance(which, np.ndarray) and which.dtype.kind == "b" and which.shape == self._indices.shape:
            which = which.nonzero()[0]  # Indexing by a mask takes twice as long.
            if isinstance(self.rows, slice):
                return Nodes(self._table, which, self._adjustments)
        return Nodes(self._table, self._indices[which], self._adjustments)

    def allocatable(self, resource: str) -> Ints:
        """Millicores for `cpu`, else whole units; 0 where a node lacks the resource."""
        return self._pick(self._table.allocatable(resource))

    def requested(self, resource: str) -> Ints:
        """The total over each node's pods. `pods` is their number."""
        return self._pick(self._table.requested(resource))

    def free(self, resource: str) -> Ints:
        """Allocatable less requested and, in a filter, less reserved room. May be negative."""
        table, (respected, freed) = self._table, self._adjustments
        free: Ints = table.allocatable(resource)[self.rows] - table.requested(resource)[self.rows]
        if freed is not None:
            free += freed(resource)[self.rows]
        if respected is None:
            return free
        reserved = self.reserved(resource, respected)
        np.maximum(free, reserved - INT64_MAX, out=free)  # So that the difference cannot wrap.
        free -= reserved
        return free

    @property
    def mask(self) -> Mask:
        """Which of `Handle.all_nodes()` these are."""
        chosen = np.zeros(self._table.size, np.bool_)
        chosen[self.rows] = True
        return chosen[self._table.all().rows]

    def label_is(self, key: str, *values: str) -> Mask:
        """Which nodes have this label with one of these values or, given none, with any value."""
        return self._satisfying(Requirement(key, "In" if values else "Exists", values))

    # The methods below serve the core and the built-in plugins, and are experimental.

    @property
    def indices(self) -> Ints:
        """The row of each node."""
        return self._indices

    def infos(self) -> list[NodeInfo]:
        by_row: list[Any] = self._table.by_row
        return [by_row[row] for row in self._indices.tolist()]

    def versions(self) -> Ints:
        """A number for each node that is new whenever it, its pods or its reservations change."""
        return self._table.versions[self.rows]

    def reserved(self, resource: str, respected: Respected) -> Ints:
        def compute(nodes: Nodes, by: Respected) -> Ints:
            amounts = (info.reserved(resource, by) if info.reservations else 0 for info in nodes.infos())
            return np.array([min(amount, INT64_MAX) for amount in amounts], np.int64)

        if len(self) <= _FEW:
            return compute(self, respected)
        # A column is kept for each set of large exempt reservations. The rows of small ones are then redone.
        large = frozenset(each for each in respected.exempt if len(each.places) > _FEW)

        def where_reserved(nodes: Nodes) -> Ints:
            some, amounts = nodes.with_reservations(respected.priority), np.zeros(self._table.size, np.int64)
            amounts[some.rows] = compute(some, Respected(respected.priority, large))
            return amounts[nodes.rows]

        column: Ints = self._table.derived(
            ("reserved", resource, respected.priority, frozenset(each.serial for each in large)),
            where_reserved,
            reads_pods=True,
        )
        if small := [each for each in respected.exempt if each not in large]:
            redone = self._table.named(name for each in small for name in each.places)
            column = column.copy()
            column[redone.rows] = compute(redone, respected)
        return column[self.rows]

    def with_reservations(self, priority: int) -> "Nodes":
        """Those on which room is reserved at this priority or above."""

        def compute(nodes: Nodes) -> Mask:
            held = (any(each.priority >= priority for each in info.reservations) for info in nodes.infos())
            return np.fromiter(held, np.bool_, len(nodes))

        return self[self.cached(("has reservations", priority), compute, reads_pods=True)]

    def respecting(self, respected: Respected | None) -> "Nodes":
        return self._with(self._adjustments._replace(respected=respected))

    def after_freeing(self, freed: Callable[[str], Ints] | None) -> "Nodes":
        return self._with(self._adjustments._replace(freed=freed))

    def shuffled_for(self, name: str) -> "Nodes":
        """In an order that looks random, and depends only on this name and the nodes' names."""
        return self[self.lots(name).argsort()]

    def lots(self, name: str) -> NDArray[np.uint64]:
        """A hash of this name and each node's. The lowest wins a tie."""
        lots = self._table.hashes[self.rows] ^ np.uint64(name_hash(name))
        lots *= _MIXER
        return lots

    def cached(
        self, key: Hashable, compute: Callable[["Nodes"], NDArray[Any]], *, reads_pods: bool = False
    ) -> NDArray[Any]:
        """`compute(self)`, cached by `NodeTable.derived` if there are many nodes and the key recurs."""
        if len(self._indices) > _FEW:
            column = self._table.derived_if_wanted_before(key, compute, reads_pods=reads_pods)
            if column is not None:
                return column[self.rows]
        return compute(self)

    def per_value(
        self, name: Hashable, extract: Callable[[Node], Any], judge: Callable[[Any], Any], dtype: DTypeLike
    ) -> NDArray[Any]:
        """`judge(extract(node))` for each node, with one call of `judge` per distinct value, and for None."""
        if len(self._indices) <= _FEW:
            return np.array([judge(extract(node)) for node in self], dtype)
        categories = self._table.categories(name, extract)
        return np.array([judge(value) for value in categories.values], dtype)[categories.ids[self.rows]]

    def matching(self, selector: Selector | NodeSelectorTerm | NodeSelector) -> Mask:
        return self.cached(selector, lambda nodes: nodes.evaluate(selector))

    def evaluate(self, selector: Selector | NodeSelectorTerm | NodeSelector) -> Mask:
        """As `matching`, but not cached."""
        if isinstance(selector, Selector):
            selector = NodeSelectorTerm(selector)
        if len(self._indices) <= _FEW:
            return np.array([selector.matches(node.name, node.labels) for node in self], np.bool_)
        if isinstance(selector, NodeSelector):
            mask = np.zeros(len(self), np.bool_)
            for term in selector.terms:
                mask |= self.evaluate(term)
            return mask
        mask = np.ones(len(self), np.bool_)
        for requirement in selector.labels.requirements:
            mask &= self._satisfying(requirement)
        for requirement in selector.name:
            named = np.zeros(self._table.size, np.bool_)
            named[self._table.named(requirement.values or ()).rows] = True
            mask &= named[self.rows] if requirement.operator == "In" else ~named[self.rows]
        return mask

    def _satisfying(self, requirement: Requirement) -> Mask:
        if not self._table.has_label(requirement.key):
            return np.full(len(self), requirement.admits(None))
        if requirement.operator in ("Gt", "Lt"):
            return self._comparing(requirement)
        label = self._table.label(requirement.key)
        # Only a missing label and the listed values can be judged unlike the rest.
        admitted = np.full(len(label.values), requirement.operator in ("NotIn", "Exists"))
        admitted[0] = requirement.admits(None)
        if requirement.operator in ("In", "NotIn"):
            for value in requirement.values or ():
                if value in label.id_of:
                    admitted[label.id_of[value]] = requirement.operator == "In"
        return admitted.take(label.ids[self.rows])

    def _comparing(self, requirement: Requirement) -> Mask:
        key, greater = requirement.key, requirement.operator == "Gt"
        bound = parse_int64(requirement.values[0] if requirement.values else None)
        if bound is None:
            return np.zeros(len(self), np.bool_)
        failing = -INT64_MAX - 1 if greater else INT64_MAX  # Stands in for a label that is no number.

        def numbers(nodes: Nodes) -> Ints:
            labelled, column = nodes.label_is(key), np.full(len(nodes), failing)
            parsed = (parse_int64(node.labels[key]) for node in nodes[labelled])
            column[labelled] = [failing if number is None else number for number in parsed]
            return column

        column = self._table.derived(("label as number", key, greater), numbers)[self.rows]
        return column > bound if greater else column < bound

    def _with(self, adjustments: Adjustments) -> "Nodes":
        return Nodes(self._table, self._indices, adjustments, contiguous=isinstance(self.rows, slice))

    def _pick(self, column: Ints) -> Ints:
        picked = column[self.rows]
        picked.flags.writeable = False  # A slice shares the table's memory.
        return picked
