"""The requests of waiting units as arrays, to find the first that fits some room without visiting each."""

import struct
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np

from scheduler.cache.nodes import Ints
from scheduler.cache.reservation import demand
from scheduler.framework import Pod
from scheduler.framework.hints import Floats
from scheduler.model.quantity import INT64_MAX
from scheduler.queue.team_order import TeamRanks
from scheduler.queue.unit import Unit

_ABSENT = INT64_MAX
_NUMBERS = ("urgent", "priority", "account", "namespace", "tried_after")
_ROW = np.dtype([("order", "S80"), *((name, np.int64) for name in _NUMBERS)])


class RequestTable:
    """A gang's row is a lower bound on what it needs. So the table can only rule units out."""

    def __init__(self, urgent: Callable[[Pod], bool], teams: TeamRanks) -> None:
        self._urgent = urgent
        self._teams = teams
        self._row_of: dict[Unit, int] = {}
        self._units: dict[int, Unit] = {}
        self._free: list[int] = []
        self._rows = np.zeros(0, _ROW)
        self._requests: dict[str, Floats] = {}
        self._resources_of: dict[int, set[str]] = {}
        self._askers: Counter[str] = Counter()

    def add(self, unit: Unit) -> None:
        if not self._free:
            self._grow()
        row, pod, samples = self._free.pop(), unit.pod, unit.retry.samples or (unit.pod,)
        self._row_of[unit], self._units[row] = row, unit
        # Bytes that sort as the built-in orders do: by priority, and then by a time.
        is_urgent, (_, (_, time, *_)) = self._urgent(pod), unit.policy.sort_key(pod)
        order = struct.pack(">?qd", not is_urgent, 2**32 - pod.priority, max(time, 0)) + pod.key.encode()
        priority, account = max(each.priority for each in samples), self._teams.account_of(pod)
        self._rows[row] = order, is_urgent, priority, account, hash(pod.namespace), unit.tried_after
        requests = unit.retry.requests or {
            resource: min(demand(each, resource) for each in samples)
            for resource in ("pods", *samples[0].requests)
        }
        self._resources_of[row] = set(requests)
        for resource, amount in requests.items():
            self._askers[resource] += 1
            if resource not in self._requests:
                self._requests[resource] = np.zeros(len(self._rows))
            self._requests[resource][row] = min(amount, INT64_MAX)

    def remove(self, unit: Unit) -> None:
        row = self._row_of.pop(unit)
        del self._units[row]
        self._free.append(row)
        self._rows["tried_after"][row] = _ABSENT
        for resource in self._resources_of.pop(row):
            self._requests[resource][row] = 0
            self._askers[resource] -= 1
            if not self._askers[resource]:
                del self._askers[resource], self._requests[resource]

    def fitting(
        self,
        room: Callable[[str, Ints], Floats | float],
        by: Literal["priority", "account"],
        event_number: int,
        namespace: str | None,
    ) -> Iterator[Unit]:
        """In order, the units that ask for no more than `room`, and were last tried before that event."""
        fits = self._rows["tried_after"] < event_number
        if namespace is not None:
            fits &= self._rows["namespace"] == hash(namespace)
        rows = fits.nonzero()[0]
        for resource, column in self._requests.items():
            if (requests := column[rows]).any():
                rows = rows[requests <= np.maximum(room(resource, self._rows[by][rows]), 0)]
        if not len(rows):
            return
        # The first is nearly always the only one that is wanted, so the sorting is put off.
        order, ranks = self._rows["order"], self._ranks(rows)
        tied = rows[ranks == ranks.min()]
        first = tied[order[tied].argmin()]
        yield self._units[first]
        yield from (
            self._units[row] for row in rows[np.lexsort((order[rows], ranks))].tolist() if row != first
        )

    def _ranks(self, rows: Ints) -> Ints:
        if not self._teams.is_counting:
            return np.zeros(len(rows), np.int64)
        ranks = self._teams.ranks(self._rows["account"][rows], self._rows["priority"][rows])
        return np.where(self._rows["urgent"][rows], -INT64_MAX, ranks)

    def _grow(self) -> None:
        size = len(self._rows)
        more = np.zeros(max(size, 64), _ROW)
        more["tried_after"] = _ABSENT
        self._rows = np.concatenate((self._rows, more))
        self._requests = {name: np.pad(column, (0, len(more))) for name, column in self._requests.items()}
        self._free += range(size, len(self._rows))
