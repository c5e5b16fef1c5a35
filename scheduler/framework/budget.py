"""How much work one decision may do."""

import contextlib
from collections.abc import Iterator

from scheduler.clock import Clock

# A step is about a microsecond's work, but it is counted and not timed, so any machine gives the same result.
STEPS = 600_000
STEPS_PER_MEMBER = 10_000

# Steps cannot tell how long a user's plugin takes. On a real clock, these keep the Lease safe from slow ones.
_PAUSE_AFTER_SECONDS = 0.3
_STOP_AFTER_SECONDS = 0.8


class Budget:
    """Filters, the search for victims, a gang's backtracking and the search for devices all draw on it."""

    def __init__(self, clock: Clock, members: int = 0) -> None:
        self._clock = clock
        self._allowance = self._enough = STEPS + STEPS_PER_MEMBER * members
        self._resumed_at = clock.now()
        self.spent = 0
        self.cut_short = False
        """Some search has stopped for lack of steps, so a refusal proves nothing."""
        self.gave_up = False
        """Some backtracking has reached its own limit. Trying again on the same cluster would end alike."""

    def resume(self) -> None:
        """The event loop has had a turn."""
        self._resumed_at = self._clock.now()

    @property
    def left(self) -> int:
        return self._allowance - self.spent

    @property
    def should_pause(self) -> bool:
        return self._clock.now() - self._resumed_at >= _PAUSE_AFTER_SECONDS

    @property
    def has_had_its_share(self) -> bool:
        """A search that has found something should settle for it."""
        return self.spent >= self._enough

    @property
    def remark(self) -> str:
        """For a refusal's message."""
        if self.cut_short:
            return "The search ran out of its budget, and will be tried again."
        return "The search gave up before it had tried every possibility." if self.gave_up else ""

    def runs_out(self) -> bool:
        """Asked by a search before it goes on. A yes is remembered in `cut_short`."""
        out = self.left <= 0 or self._clock.now() - self._resumed_at >= _STOP_AFTER_SECONDS
        self.cut_short |= out
        return out

    @contextlib.contextmanager
    def shared_by(self, searches: int) -> Iterator[None]:
        """For one of several searches, so that the first leaves something for the others."""
        self._enough = self.spent + self.left // (2 * searches)
        try:
            yield
        finally:
            self._enough = self._allowance
