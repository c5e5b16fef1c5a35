"""Laying members out over the levels, by arithmetic on arrays.

A scope takes the narrowest domain that holds it, and of those the tightest. Within that it fills the roomiest
domains of the next level until the rest fits one, and the rest takes the tightest. So it spans as few domains
as it can, and leaves large ones whole. Members go in the order given, so neighbours stay neighbours.
"""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.nodes import Ints
from scheduler.framework import Pod
from scheduler.framework.budget import Budget
from scheduler.gangs.topology.homes import Homes
from scheduler.gangs.topology.levels import Keys, Scope

Floats = NDArray[np.float64]

_DOMAINS_TRIED = 8  # At each level, for a part whose members or parts may not fit where its total does.
_STEPS = 20
_NODES_PER_STEP = 200
_LARGE = 2.0**40  # More than any domain has room for.


class Room:
    """How many members of each shape fit each node. Nodes go by position, the one to fill first first."""

    def __init__(self, places: Floats, idle: Floats | None, free: Floats, demands: Floats) -> None:
        """`places` and `idle` are by shape and node, `free` by resource and node.

        `idle` is given if some of the places are yet to be freed, and counts those that are free now.
        """
        self.places = np.minimum(places, 2.0**20)
        self._allowed = self.places.copy()
        self._in_use = None if idle is None else np.maximum(self.places - idle, 0)
        self._free = free
        self._demands = demands

    def idle(self, shape: int, nodes: Ints) -> Floats | None:
        if self._in_use is None:
            return None
        idle: Floats = np.maximum(self.places[shape, nodes] - self._in_use[shape, nodes], 0)
        return idle

    def take(self, shape: int, nodes: Ints, counts: Floats) -> None:
        if len(self.places) == 1:
            self.places[0, nodes] -= counts
            return
        self._allowed[shape, nodes] -= counts
        self._free[:, nodes] -= np.outer(self._demands[shape], counts)
        for other, demand in enumerate(self._demands):
            fitting = self._free[demand > 0][:, nodes] // demand[demand > 0, np.newaxis]
            most = np.minimum(self._allowed[other, nodes], fitting.min(axis=0, initial=np.inf))
            self.places[other, nodes] = np.maximum(most, 0)


class Numbering(NamedTuple):
    """The domains at some levels, numbered from 1 in the order of their names."""

    of_nodes: Ints
    """0 for a node that is in none."""
    of_paths: dict[tuple[str, ...], int]


class _Run(NamedTuple):
    """Members of one shape that may go anywhere in their scope's domain."""

    shape: int
    pods: list[Pod]


@dataclass
class _Part:
    scope: Scope
    items: "list[_Run | _Part]" = field(default_factory=list)
    counts: Counter[int] = field(default_factory=Counter)
    """Of all its members, by shape."""

    @property
    def shape(self) -> int:
        return min(self.counts)


class _Queue:
    def __init__(self, part: _Part) -> None:
        self.scope = part.scope
        self.items = deque(part.items)
        self.counts = dict(part.counts)


class _Taken(NamedTuple):
    shape: int
    nodes: Ints
    counts: Floats
    pods: list[Pod]


class Layout:
    """Good for one call of `of`."""

    def __init__(
        self, room: Room, numbering: Callable[[Keys], Numbering], names: Ints, homes: Homes, budget: Budget
    ) -> None:
        """`names` ranks the nodes by name."""
        self._room = room
        self._numbering = numbering
        self._names = names
        self._homes = homes
        self._budget = budget
        self._taken: list[_Taken] = []

    def of(self, members: Sequence[tuple[Pod, int]], depth: int) -> list[tuple[Pod, int]]:
        """From each member's shape to its node, for as many as fit. A part is left out whole.

        The largest shape is 0. All nodes share the gang's first `depth` levels.
        """
        queue, nodes = _Queue(self._tree(members)), np.arange(len(self._names))
        while queue.items and not self._budget.runs_out():
            self._fill(queue, nodes, depth, is_outermost=True)
            if queue.items:
                self._drop(queue)
        pods = [pod for each in self._taken for pod in each.pods]
        positions = [
            node for each in self._taken for node in each.nodes.repeat(each.counts.astype(int)).tolist()
        ]
        return list(zip(pods, positions, strict=True))

    def _tree(self, members: Sequence[tuple[Pod, int]]) -> _Part:
        topology, parts = self._homes.topology, dict[tuple[int, Scope], _Part]()
        root = _Part(Scope(topology.levels))
        for pod, shape in members:
            part = root
            for scope in topology.parts_of(pod):
                part.counts[shape] += 1
                if (inner := parts.get((id(part), scope))) is None:
                    inner = parts[id(part), scope] = _Part(scope)
                    part.items.append(inner)
                part = inner
            part.counts[shape] += 1
            if part.items and isinstance(last := part.items[-1], _Run) and last.shape == shape:
                last.pods.append(pod)
            else:
                part.items.append(_Run(shape, [pod]))
        for part in (root, *parts.values()):
            part.items.sort(key=self._least_choice_first)
        return root

    def _least_choice_first(self, item: _Run | _Part) -> tuple[bool, int, int]:
        if isinstance(item, _Run):
            return True, item.shape, 0
        return self._homes.required(item.scope) is None, item.shape, -item.counts.total()

    def _fill(self, queue: _Queue, nodes: Ints, depth: int, *, is_outermost: bool = False) -> None:
        """Place items from the front of the queue on these nodes, until one does not fit."""
        keys = queue.scope.levels.keys[: depth + 1]
        numbering = self._numbering(keys) if depth < len(keys) else None
        near, filled = self._homes.paths(queue.scope, depth + 1), dict[int, list[int]]()
        while queue.items:
            head = queue.items[0]
            if numbering is not None:
                least = head.counts[head.shape] if isinstance(head, _Part) else 1
                costs = self._costs(numbering, nodes, head.shape, least, queue.counts[head.shape], near)
                costs[filled.setdefault(head.shape, [])] = np.inf
                if costs[number := int(costs.argmin())] < np.inf:
                    filled[head.shape].append(number)
                    self._fill(queue, nodes[numbering.of_nodes[nodes] == number], depth + 1)
                    continue
            if not self._place_head(queue, nodes, may_spread=is_outermost):
                return

    def _place_head(self, queue: _Queue, nodes: Ints, *, may_spread: bool) -> bool:
        """Whether all of it fitted. What did not stays at the front."""
        head = queue.items[0]
        if isinstance(head, _Part):
            if fitted := self._place_part(head, nodes, may_spread=may_spread):
                self._drop(queue)
            return fitted
        count = self._place_run(head, nodes)
        queue.counts[head.shape] -= count
        queue.items.popleft()
        if count < len(head.pods):
            queue.items.appendleft(_Run(head.shape, head.pods[count:]))
        return count == len(head.pods)

    @staticmethod
    def _drop(queue: _Queue) -> None:
        head = queue.items.popleft()
        for shape, count in (
            head.counts.items() if isinstance(head, _Part) else [(head.shape, len(head.pods))]
        ):
            queue.counts[shape] -= count

    def _place_run(self, run: _Run, nodes: Ints) -> int:
        self._budget.spent += _STEPS + len(nodes) // _NODES_PER_STEP
        places = self._room.places[run.shape, nodes]
        counts = np.minimum(places, len(run.pods) - places.cumsum() + places)
        used = (counts > 0).nonzero()[0]
        used = used[self._names[nodes[used]].argsort()]
        total = int(counts[used].sum())
        self._room.take(run.shape, nodes[used], counts[used])
        self._taken.append(_Taken(run.shape, nodes[used], counts[used], run.pods[:total]))
        return total

    def _place_part(self, part: _Part, nodes: Ints, *, may_spread: bool) -> bool:
        """Without `may_spread` it holds out for its preference too, which other nodes may meet."""
        levels, checkpoint = part.scope.levels, len(self._taken)
        widest = levels.depth if may_spread or levels.depth else len(levels.keys)
        for depth in range(len(levels.keys), widest - 1, -1):
            for some in islice(self._domains_for(part, nodes, depth), _DOMAINS_TRIED):
                self._fill(queue := _Queue(part), some, depth, is_outermost=may_spread)
                if not queue.items:
                    return True
                while len(self._taken) > checkpoint:
                    taken = self._taken.pop()
                    self._room.take(taken.shape, taken.nodes, -taken.counts)
        return False

    def _domains_for(self, part: _Part, nodes: Ints, depth: int) -> Iterator[Ints]:
        """The nodes of each domain that may hold all of it, the tightest first."""
        if not depth:
            yield nodes
            return
        numbering = self._numbering(part.scope.levels.keys[:depth])
        costs, *of_other_shapes = (
            self._costs(numbering, nodes, shape, count, count) for shape, count in sorted(part.counts.items())
        )
        for others in of_other_shapes:
            costs[others == np.inf] = np.inf
        if home := self._homes.home(part.scope, depth):
            costs[np.arange(len(costs)) != numbering.of_paths.get(home.values, 0)] = np.inf
        elif self._homes.required(part.scope):
            return
        while costs[number := int(costs.argmin())] < np.inf:
            costs[number] = np.inf
            yield nodes[numbering.of_nodes[nodes] == number]

    def _costs(
        self,
        numbering: Numbering,
        nodes: Ints,
        shape: int,
        least: int,
        wanted: int,
        near: Collection[tuple[str, ...]] = (),
    ) -> Floats:
        """By domain. The tightest that has room for `wanted` is the lowest, and failing that the roomiest.

        Before that go the domains that are `near`, and those in which least has to be freed.
        """
        size, numbers = len(numbering.of_paths) + 1, numbering.of_nodes[nodes]
        self._budget.spent += _STEPS + (len(nodes) + size) // _NODES_PER_STEP
        room = np.bincount(numbers, self._room.places[shape, nodes], size)
        costs = np.where(room >= wanted, room, _LARGE - room)
        if (idle := self._room.idle(shape, nodes)) is not None:
            costs -= 2 * _LARGE * np.minimum(np.bincount(numbers, idle, size) / wanted, 1)
        if near:
            costs[[numbering.of_paths.get(path, 0) for path in near]] -= 4 * _LARGE
        costs[room < least] = costs[0] = np.inf
        return costs
