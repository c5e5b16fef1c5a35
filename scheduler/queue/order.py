"""Which unit goes next."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from scheduler.queue.heap import Heap
from scheduler.queue.unit import Unit

# Steps that refused retries may use up while new units wait. Past that, the two take turns.
_RETRY_ALLOWANCE = 50_000
_KEYS_ASKED = 32
_RESORTED_PER_ARRIVAL = 256


@dataclass(eq=False)
class _Workload:
    units: Heap[Unit] = field(default_factory=Heap)
    arrivals: int = 0
    """Since all its keys were last asked for at one moment."""


class ChangingOrder(Heap[Unit]):
    """For a sort key that changes while units wait, such as a team's share.

    Asking for every key before every decision would be quadratic. The pods of one workload are taken to keep
    their order among themselves, so only the first of each workload is asked again. Beyond a few dozen
    workloads they are asked in turns, and the order lags by a few decisions.
    """

    def __init__(self, current_key: Callable[[Unit], Any]) -> None:
        super().__init__()
        self._current_key = current_key
        self._workloads: dict[Hashable, _Workload] = {}
        self._workload_of: dict[Unit, Hashable] = {}
        self._firsts: Heap[Hashable] = Heap()

    def __len__(self) -> int:
        return len(self._workload_of)

    def __contains__(self, item: Unit) -> bool:
        return item in self._workload_of

    def __iter__(self) -> Iterator[Unit]:
        return iter(self._workload_of)

    def push(self, item: Unit, key: Any) -> None:
        self.discard(item)
        name = self._workload_of[item] = _workload_name(item)
        workload = self._workloads.setdefault(name, _Workload())
        workload.units.push(item, key)
        workload.arrivals += 1
        if workload.units.peek() is item:
            self._firsts.push(name, key)

    def discard(self, item: Unit) -> None:
        name = self._workload_of.pop(item, None)
        if name is None:
            return
        units = self._workloads[name].units
        units.discard(item)
        if units.peek() is None:
            del self._workloads[name]
            self._firsts.discard(name)

    def peek(self) -> Unit | None:
        asked = {self._ask_again(name) for name in list(islice(self._workloads, _KEYS_ASKED))}
        while (
            (name := self._firsts.peek()) is not None and name not in asked and len(asked) < 2 * _KEYS_ASKED
        ):
            asked.add(self._ask_again(name))
        return None if name is None else self._workloads[name].units.peek()

    def lowest_key(self) -> Any:
        return self._firsts.lowest_key()

    def _ask_again(self, name: Hashable) -> Hashable:
        workload = self._workloads[name] = self._workloads.pop(name)  # To the back of the turns.
        units = workload.units
        first = units.peek()
        assert first is not None
        key = self._current_key(first)
        # Keys from different moments cannot be compared, so a newcomer may be in the wrong place.
        if key != units.lowest_key() and workload.arrivals * _RESORTED_PER_ARRIVAL >= len(units):
            for unit in list(units):
                units.push(unit, self._current_key(unit))
            workload.arrivals = 0
            units.peek()
            key = units.lowest_key()
        self._firsts.push(name, key)
        return name


def _workload_name(unit: Unit) -> Hashable:
    pod = unit.pod
    return pod.namespace, pod.controller or (*pod.labels.items(), *pod.annotations.items())


class ActiveUnits:
    """New units and retries, in one order, unless retries that keep failing would starve the new ones."""

    def __init__(self, make_heap: Callable[[], Heap[Unit]]) -> None:
        self._new = make_heap()
        self._retries = make_heap()
        self._first = self._new
        self._owed_to_new = 0

    def __bool__(self) -> bool:
        return bool(self._new or self._retries)

    def __contains__(self, unit: Unit) -> bool:
        return unit in self._new or unit in self._retries

    def push(self, unit: Unit, key: Any) -> None:
        (self._retries if is_retry(unit) else self._new).push(unit, key)

    def discard(self, unit: Unit) -> None:
        self._new.discard(unit)
        self._retries.discard(unit)

    def peek(self) -> Unit | None:
        new, self._first = self._new.peek(), self._new
        if new is None:
            self._owed_to_new = 0
        elif self._owed_to_new > _RETRY_ALLOWANCE:
            return new
        retry = self._retries.peek()
        if retry is None or (new and self._new.lowest_key() <= self._retries.lowest_key()):
            return new
        self._first = self._retries
        return retry

    def lowest_key(self) -> Any:
        """That of the unit which `peek` has just given."""
        return self._first.lowest_key()

    def charge(self, steps: int, *, to_retries: bool) -> None:
        self._owed_to_new = max(0, self._owed_to_new + (steps if to_retries else -steps))


def is_retry(unit: Unit) -> bool:
    return bool(unit.rejections or unit.errors)
