"""Rationing the event loop's time to one user's plugin.

A deadline alone is not enough: six pods that each use it up, and come back after ten seconds, would leave no
time for any other. So after an overrun

- the plugin's deadline is short for a while, which makes further such pods cheap to find;
- that pod fails at once, without a call, and is tried again ever more rarely, or when it is edited;
- such retries take a tenth of the time at most, however many pods there are, and go by turns.

Hints, indexers and the queue's points are called for thousands of pods in one turn of the loop. They have an
allowance as well, and are not called while it is spent.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from scheduler.cache.store import Postponed
from scheduler.model.resource import Object
from scheduler.runtime.faults import DeadlineExceeded, contain

R = TypeVar("R")

_SLOW = 0.1
_SHORT_DEADLINE = 0.02
_REST = 9  # Seconds without a retry for each second lost.
_FIRST_PENALTY = 4.0
_LONGEST_PENALTY = 300.0
_TURN_KEPT = 15.0  # For a pod to come back from its backoff. One that does not may have been deleted.
_MAX_SUSPECTS = 50_000
_BURST = 1.0  # Seconds of bulk calls on end.
_BULK_SHARE = 0.25  # Of the time, in the long run.


class _Suspect(NamedTuple):
    strikes: int
    until: float
    marks: object


@dataclass(slots=True)
class _Point:
    suspects: dict[str, _Suspect] = field(default_factory=dict)
    turn: _Suspect | None = None
    """Of the suspects that have asked since the last retry, the one that has been due for longest."""
    turn_asked_at: float = 0.0
    usual: float = 0.0
    """About the longest of the recent calls that ended by themselves."""
    paid_at: float = 0.0
    """When the bulk calls so far will have been made up for."""


class Guard:
    def __init__(
        self,
        seconds: float,
        on_slow: Callable[[str, float], None],
        clock: Callable[[], float] = monotonic,
    ) -> None:
        """`on_slow` is given the extension point and the duration of each slow call."""
        self.seconds = seconds
        self._on_slow = on_slow
        self._clock = clock
        self._points: defaultdict[str, _Point] = defaultdict(_Point)
        self._wary_until = 0.0
        self._retry_at = 0.0

    def call(
        self, point: str, subject: Object, function: Callable[..., R], *args: object, passing: Any = Exception
    ) -> R:
        """A call about one pod or other object. Raises only what is `passing`."""
        record, started = self._points[point], self._clock()
        # The preemption evaluator ends its own search, in less than twice the default.
        limit = full = 2 * self.seconds if point == "PostFilter" else self.seconds
        strikes = self._admit(record, subject, started) if record.suspects else 0
        if started < self._wary_until:
            limit = min(full, max(_SHORT_DEADLINE, 4 * record.usual) * 4**strikes)
        try:
            result = contain(limit, function, *args, passing=passing)
        except DeadlineExceeded:
            self._strike(record, subject, strikes + 1, limit, wary=limit == full)
            raise
        finally:
            if (seconds := self._clock() - started) >= _SLOW:
                self._on_slow(point, seconds)
        record.usual = max(seconds, 0.9 * record.usual)
        # A coroutine's stretch that ends well says nothing about its next.
        if record.suspects and passing is Exception:
            record.suspects.pop(subject.uid, None)
        return result

    def call_in_bulk(self, point: str, subject: Object, function: Callable[..., R], *args: object) -> R:
        """Raises `Postponed` while the allowance is spent."""
        record, started = self._points[point], self._clock()
        if record.paid_at - started > _BURST / _BULK_SHARE - _BURST:
            raise Postponed
        try:
            return self.call(point, subject, function, *args)
        finally:
            now = self._clock()
            record.paid_at = max(record.paid_at, started) + (now - started) / _BULK_SHARE

    def call_alone(self, point: str, function: Callable[..., R], *args: object, passing: Any) -> R:
        """A call that is about no object, so that only the deadline applies."""
        started = self._clock()
        try:
            return contain(self.seconds, function, *args, passing=passing)
        finally:
            if (seconds := self._clock() - started) >= _SLOW:
                self._on_slow(point, seconds)

    def _admit(self, record: _Point, subject: Object, now: float) -> int:
        """The subject's strikes so far. Raises if it must still wait."""
        suspect = record.suspects.get(subject.uid)
        if suspect is None or suspect.marks != _marks(subject):
            return 0
        if now < suspect.until:
            raise DeadlineExceeded
        if (
            record.turn is None
            or suspect.until <= record.turn.until
            or now - record.turn_asked_at > _TURN_KEPT
        ):
            record.turn, record.turn_asked_at = suspect, now
        if record.turn is not suspect or now < self._retry_at:
            raise DeadlineExceeded
        record.turn = None
        return suspect.strikes

    def _strike(self, record: _Point, subject: Object, strikes: int, lost: float, *, wary: bool) -> None:
        now, strikes = self._clock(), min(strikes, 16)
        self._retry_at = max(self._retry_at, now + _REST * lost)
        if wary:
            self._wary_until = self._retry_at
        if len(record.suspects) >= _MAX_SUSPECTS:  # Deleted pods are not reported here.
            del record.suspects[next(iter(record.suspects))]
        penalty = min(_FIRST_PENALTY * 2 ** (strikes - 1), _LONGEST_PENALTY)
        record.suspects[subject.uid] = _Suspect(strikes, now + penalty, _marks(subject))


def _marks(subject: Object) -> object:
    """What an owner would edit to get a pod past a plugin."""
    return subject.labels, getattr(subject, "annotations", None)
