"""How long searches may keep the event loop, which also renews the Lease."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

SECONDS_PER_NODE = 0.5
FILTER_SECONDS = 1.25
RESERVE_SECONDS = 2.0
"""Each counts all searches since the loop last turned, so a gang gets no more than one pod does."""


def current_task() -> object:
    """None if there is no event loop, as in a simulation."""
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None


class Budget:
    def __init__(self) -> None:
        self._spent = 0.0
        self._refill_due = False

    def begin_attempt(self) -> None:
        """With no event loop, each attempt has a budget of its own."""
        if current_task() is None:
            self._refill()

    @contextmanager
    def spending(self, allowance: float) -> Iterator[float]:
        """Gives the deadline, by `monotonic`, at which this much will have been spent in all."""
        if not self._refill_due and current_task() is not None:
            self._refill_due = True
            asyncio.get_running_loop().call_soon(self._refill)
        started = monotonic()
        try:
            yield started + allowance - self._spent
        finally:
            self._spent += monotonic() - started

    def _refill(self) -> None:
        self._spent, self._refill_due = 0.0, False
