"""The requests of waiting units as arrays, to find the first that fits some room without visiting each."""

import struct
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from scheduler.cache.nodes import Ints
from scheduler.cache.reservation import demand
from scheduler.framework import Pod
from scheduler.framework.hints import Floats
from scheduler.model.quantity import INT64_MAX
from scheduler.queue.unit import Unit

_ABSENT = INT64_MAX
_ROW = np.dtype(
    [("order", "S80"), ("priority", np.int64), ("namespace", np.int64), ("tried_after", np.int64)]
)


class RequestTable:
    """A gang's row is a lower bound on what it needs. So the table can only rule units out."""

    def __init__(self, urgent: Callable[[Pod], bool]) -> None:
        self._urgent = urgent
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
        # Bytes that sort as the default order does.
        order = struct.pack(">?qQ", not self._urgent(pod), 2**32 - pod.priority, max(int(pod.created), 0))
        priority = max(each.priority for each in samples)
        self._rows[row] = order + pod.key.encode(), priority, hash(pod.namespace), unit.tried_after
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
        self, room: Callable[[str, Ints], Floats | float], event_number: int, namespace: str | None
    ) -> Iterator[Unit]:
        """In order, the units that ask for no more than `room`, and were last tried before that event."""
        fits = self._rows["tried_after"] < event_number
        if namespace is not None:
            fits &= self._rows["namespace"] == hash(namespace)
        rows = fits.nonzero()[0]
        for resource, column in self._requests.items():
            if (requests := column[rows]).any():
                rows = rows[requests <= np.maximum(room(resource, self._rows["priority"][rows]), 0)]
        order = self._rows["order"][rows]
        if len(rows):  # The first is nearly always the only one that is wanted, so the sorting is put off.
            first = rows[order.argmin()]
            yield self._units[first]
            yield from (self._units[row] for row in rows[order.argsort()].tolist() if row != first)

    def _grow(self) -> None:
        size = len(self._rows)
        more = np.zeros(max(size, 64), _ROW)
        more["tried_after"] = _ABSENT
        self._rows = np.concatenate((self._rows, more))
        self._requests = {name: np.pad(column, (0, len(more))) for name, column in self._requests.items()}
        self._free += range(size, len(self._rows))
