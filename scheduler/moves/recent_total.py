"""A sum over the last so many seconds, for bounding a rate."""

from collections import deque

from scheduler.clock import Clock


class RecentTotal:
    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock = clock
        self._seconds = seconds
        self._amounts: deque[tuple[float, int]] = deque()
        """Each with the time at which it stops counting."""
        self._total = 0

    def add(self, amount: int) -> None:
        self._amounts.append((self._clock.now() + self._seconds, amount))
        self._total += amount

    def total(self) -> int:
        while self._amounts and self._amounts[0][0] <= self._clock.now():
            self._total -= self._amounts.popleft()[1]
        return self._total

    @property
    def falls_at(self) -> float:
        """For a total above zero."""
        return self._amounts[0][0]
