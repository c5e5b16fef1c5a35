"""What is going to happen in a replay, in order of time."""

import heapq
import itertools
import math
from collections.abc import Callable
from enum import IntEnum

from scheduler.replay.timeline import rounded


class Turn(IntEnum):
    """The order within one moment. A job that ends as its node goes has finished, and is not evicted."""

    ENDINGS = 0
    CHANGES = 1
    ARRIVALS = 2


class Agenda:
    def __init__(self) -> None:
        self.now: float = 0
        self._heap: list[tuple[float, Turn, int, Callable[[], None]]] = []
        self._numbers = itertools.count()

    @property
    def next_time(self) -> float:
        return self._heap[0][0] if self._heap else math.inf

    def add(self, time: float, turn: Turn, action: Callable[[], None]) -> None:
        """A time that has passed means now."""
        heapq.heappush(self._heap, (max(rounded(time), self.now), turn, next(self._numbers), action))

    def run_due(self) -> None:
        while self._heap and self._heap[0][0] <= self.now:
            heapq.heappop(self._heap)[-1]()
