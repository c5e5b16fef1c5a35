"""When the placed pods will be gone, in arrays, and so when nodes will have room for something."""

import math
from collections.abc import Callable, Mapping
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from scheduler.cache.nodes import Ints, Mask, Nodes
from scheduler.cache.reservation import Respected, total_demand
from scheduler.framework import NodeInfo, Pod
from scheduler.framework.hints import Floats
from scheduler.framework.shared_state import SharedState
from scheduler.teams.sizes import Sizes

OVERDUE_AFTER = 30.0
"""Seconds past its end after which a pod is taken to have none. A kubelet needs a moment to report an end."""

_MOST_RESOURCES = 16


class Need(NamedTuple):
    """Room for some equal pods."""

    amounts: Mapping[str, int]
    pods: int
    rows: Ints
    """The nodes that could take one if they were empty."""
    domains: Ints | None = None
    """For each of those nodes, if the pods must all be in one."""


class Opening(NamedTuple):
    time: float
    """0 if the room is free already."""
    rows: Ints
    counts: Ints
    """How many of the pods go to each. A row may be listed more than once."""


class Endings:
    """Each matrix has a row for each node. Its columns are for now, and for after each of the node's endings.

    Rows are worked out again only when their nodes have changed. It must not be used inside a trial.
    """

    def __init__(self, shared: SharedState, sizes: Sizes, end_of: Callable[[Pod], float]) -> None:
        self._table = shared.cache.table
        self._clock = shared.clock
        self._sizes = sizes
        self._end_of = end_of
        self.forget()

    def forget(self) -> None:
        """Any pod's end may have changed."""
        self._version = -1
        self._pods: dict[int, list[tuple[float, Pod]]] = {}
        self._times: Floats = np.zeros((0, 1))
        self._freed: dict[str, Floats] = {}
        self._next_expiry = math.inf

    def on(self, info: NodeInfo) -> list[tuple[float, Pod]]:
        """The pods that have an end, with it, the first first."""
        overdue, ends = (
            self._clock.now() - OVERDUE_AFTER,
            ((self._end_of(pod), pod) for pod in info.pods.values()),
        )
        return sorted((each for each in ends if overdue < each[0] < math.inf), key=itemgetter(0))

    def has_room_before(self, time: float, info: NodeInfo, amounts: Mapping[str, int]) -> bool:
        """For one node, without the cost of the arrays. It may say yes wrongly for devices."""
        assert info.node is not None
        offered = info.node.allocatable
        staying = total_demand(pod for pod in info.pods.values() if self._end_of(pod) >= time)
        return all(
            staying[name] + amount <= offered[name] for name, amount in amounts.items() if offered.get(name)
        )

    @property
    def are_known(self) -> bool:
        """Whether any pod has an end."""
        self._refresh()
        return bool(self._pods)

    def earliest(
        self, need: Need, respected: Respected | None = None, preferred: Mask | None = None
    ) -> Opening | None:
        """None if pods with no end are in the way. Of equally early nodes, the `preferred` rows are taken."""
        copies = self._copies(need, respected)
        copies[:, 1:] -= copies[:, :-1].copy()
        nodes, columns = copies.nonzero()
        rows, gains = need.rows[nodes], copies[nodes, columns]
        keys = [*([] if preferred is None else [~preferred[rows]]), times := self._times[rows, columns]]
        order = np.lexsort(keys if need.domains is None else [*keys, need.domains[nodes]])
        totals, firsts = gains[order].cumsum(), np.zeros(len(order), np.int64)
        if need.domains is not None:
            domains = need.domains[nodes][order]
            firsts = domains.searchsorted(domains)
            totals -= (totals - gains[order])[firsts]
        enough = (totals >= need.pods).nonzero()[0]
        if not len(enough):
            return None
        last = enough[times[order[enough]].argmin()]
        chosen = order[firsts[last] : last + 1]
        counts = gains[chosen].astype(np.int64)
        counts[-1] -= int(totals[last]) - need.pods
        return Opening(times.item(order[last]), rows[chosen], counts)

    def first_openings(self, need: Need) -> Floats:
        """For each of its nodes, when one of the pods would fit there."""
        has_room = self._copies(need, None) > 0
        return np.where(has_room[:, -1], self._times[need.rows, has_room.argmax(axis=1)], np.inf)

    def free_over_time(self, resource: str, rows: Ints) -> tuple[Floats, Floats]:
        """The times at which more comes free on these nodes, beginning with 0, and the total from each on."""
        self._refresh()
        times, steps = self._times[rows, 1:], np.diff(self._freed_of(resource)[rows])
        times, steps = times[steps > 0], steps[steps > 0]
        order, free = times.argsort(), np.maximum(self._free(resource, rows), 0).sum()
        return np.concatenate(((0,), times[order])), np.concatenate(((free,), steps[order])).cumsum()

    def _copies(self, need: Need, respected: Respected | None) -> Floats:
        self._refresh()
        copies = np.full((len(need.rows), self._times.shape[1]), float(need.pods))
        for resource, amount in need.amounts.items():
            free = self._free(resource, need.rows)
            if respected:
                free -= Nodes(self._table, need.rows).reserved(resource, respected)
            if free.min(initial=np.inf) < amount * need.pods:
                np.minimum(
                    copies, (self._freed_of(resource)[need.rows] + free[:, np.newaxis]) / amount, out=copies
                )
        np.floor(np.maximum(copies, 0, out=copies), out=copies)
        return copies

    def _free(self, resource: str, rows: Ints) -> Floats:
        offered, used = self._sizes.on_nodes(resource)
        return np.subtract(offered[rows], used[rows], dtype=np.float64)

    def _freed_of(self, resource: str) -> Floats:
        if resource not in self._freed:
            if len(self._freed) == _MOST_RESOURCES:
                self._freed.clear()
            self._freed[resource] = np.zeros(self._times.shape)
            for row in self._pods:
                self._write_freed(resource, row)
        return self._freed[resource]

    def _write_freed(self, resource: str, row: int) -> None:
        sizes = (self._sizes.of(pod).get(resource, resource == "pods") for _, pod in self._pods.get(row, ()))
        totals = list(accumulate(sizes, initial=0.0))
        self._freed[resource][row] = totals + totals[-1:] * (self._times.shape[1] - len(totals))

    def _refresh(self) -> None:
        table, now = self._table, self._clock.now()
        if self._version == table.version and now < self._next_expiry and len(self._times) == table.size:
            return
        stale = (table.versions[: table.size] > self._version).nonzero()[0].tolist()
        if now >= self._next_expiry:
            stale += [row for row, pods in self._pods.items() if now >= pods[0][0] + OVERDUE_AFTER]
        for row in stale:
            self._pods.pop(row, None)
            if (info := table.by_row[row]) and (pods := self.on(info)):
                self._pods[row] = pods
        width = max([self._times.shape[1], *(len(self._pods.get(row, ())) + 1 for row in stale)])
        if self._times.shape != (table.size, width):
            self._times, self._freed, stale = np.zeros((table.size, width)), {}, list(self._pods)
        for row in stale:
            times = [0, *(time for time, _ in self._pods.get(row, ()))]
            self._times[row] = times + [math.inf] * (width - len(times))
            for resource in self._freed:
                self._write_freed(resource, row)
        ends = [
            self._pods[row][0][0]
            for row in (self._pods if now >= self._next_expiry else stale)
            if row in self._pods
        ]
        later = self._next_expiry if now < self._next_expiry else math.inf
        self._version, self._next_expiry = (
            table.version,
            min(later, min(ends, default=math.inf) + OVERDUE_AFTER),
        )
