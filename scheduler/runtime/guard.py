"""Limits how much of the event loop's time one user's plugin can take.

A timeout for each call is not enough. Six pods that each run into a 2 s timeout, and are retried after 10 s,
would leave no time for any other pod. So after a call has timed out:

- the plugin's timeout is shorter for a while, so that further such pods cost little;
- that pod fails without a call until its backoff ends or it is edited, and the backoff doubles each time;
- retries of such pods take a tenth of the time at most, and the one that has been due longest goes first.

Hints, indexers, PreEnqueue and sort keys are called for thousands of pods in one iteration of the loop, so
they are rate limited too: each may run for a second without a break, and for a quarter of the time overall.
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
_PAUSE_FACTOR = 9  # Seconds without a retry, for each second lost to a timeout.
_INITIAL_BACKOFF = 4.0
_MAX_BACKOFF = 300.0
_NEXT_RETRY_TTL = 15.0  # The pod that is next in line loses its place after this: it may have been deleted.
_MAX_TIMED_OUT = 50_000
_BURST = 1.0  # Seconds of bulk calls without a break.
_BULK_SHARE = 0.25  # Of the time, in the long run.


class _TimedOut(NamedTuple):
    timeouts: int
    until: float
    metadata: object


@dataclass(slots=True)
class _PointState:
    timed_out: dict[str, _TimedOut] = field(default_factory=dict)
    next_retry: _TimedOut | None = None
    """Of the timed-out pods that have come up since the last retry, the one that has been due longest."""
    next_retry_asked_at: float = 0.0
    recent_seconds: float = 0.0
    """Roughly the longest of the recent calls that did not time out."""
    recovered_at: float = 0.0
    """When the rate limit on bulk calls will have fully recovered."""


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
        self._points: defaultdict[str, _PointState] = defaultdict(_PointState)
        self._short_deadline_until = 0.0
        self._retry_at = 0.0

    def call(
        self, point: str, subject: Object, function: Callable[..., R], *args: object, passing: Any = Exception
    ) -> R:
        """A call about one pod or other object. Raises only what is in `passing`."""
        record, started = self._points[point], self._clock()
        # The preemption evaluator ends its own search, in less than twice the default.
        limit = full = 2 * self.seconds if point == "PostFilter" else self.seconds
        timeouts = self._check_backoff(record, subject, started) if record.timed_out else 0
        if started < self._short_deadline_until:
            limit = min(full, max(_SHORT_DEADLINE, 4 * record.recent_seconds) * 4**timeouts)
        try:
            result = contain(limit, function, *args, passing=passing)
        except DeadlineExceeded:
            self._record_timeout(record, subject, timeouts + 1, limit, shorten=limit == full)
            raise
        finally:
            if (seconds := self._clock() - started) >= _SLOW:
                self._on_slow(point, seconds)
        record.recent_seconds = max(seconds, 0.9 * record.recent_seconds)
        # A coroutine that reaches one `await` in time may still hang before the next.
        if record.timed_out and passing is Exception:
            record.timed_out.pop(subject.uid, None)
        return result

    def call_in_bulk(self, point: str, subject: Object, function: Callable[..., R], *args: object) -> R:
        """Raises `Postponed` while the rate limit is exceeded."""
        record, started = self._points[point], self._clock()
        if record.recovered_at - started > _BURST / _BULK_SHARE - _BURST:
            raise Postponed
        try:
            return self.call(point, subject, function, *args)
        finally:
            now = self._clock()
            record.recovered_at = max(record.recovered_at, started) + (now - started) / _BULK_SHARE

    def call_without_object(self, point: str, function: Callable[..., R], *args: object, passing: Any) -> R:
        """A call that is about no object, so that only the deadline applies."""
        started = self._clock()
        try:
            return contain(self.seconds, function, *args, passing=passing)
        finally:
            if (seconds := self._clock() - started) >= _SLOW:
                self._on_slow(point, seconds)

    def _check_backoff(self, record: _PointState, subject: Object, now: float) -> int:
        """How often calls about this object have timed out. Raises if it is still backing off."""
        entry = record.timed_out.get(subject.uid)
        if entry is None or entry.metadata != _editable_metadata(subject):
            return 0
        if now < entry.until:
            raise DeadlineExceeded
        if (
            record.next_retry is None
            or entry.until <= record.next_retry.until
            or now - record.next_retry_asked_at > _NEXT_RETRY_TTL
        ):
            record.next_retry, record.next_retry_asked_at = entry, now
        if record.next_retry is not entry or now < self._retry_at:
            raise DeadlineExceeded
        record.next_retry = None
        return entry.timeouts

    def _record_timeout(
        self, record: _PointState, subject: Object, timeouts: int, lost: float, *, shorten: bool
    ) -> None:
        now, timeouts = self._clock(), min(timeouts, 16)
        self._retry_at = max(self._retry_at, now + _PAUSE_FACTOR * lost)
        if shorten:
            self._short_deadline_until = self._retry_at
        if len(record.timed_out) >= _MAX_TIMED_OUT:  # Deleted pods are not reported here.
            del record.timed_out[next(iter(record.timed_out))]
        backoff = min(_INITIAL_BACKOFF * 2 ** (timeouts - 1), _MAX_BACKOFF)
        record.timed_out[subject.uid] = _TimedOut(timeouts, now + backoff, _editable_metadata(subject))


def _editable_metadata(subject: Object) -> object:
    """What an owner would edit to get a pod past a plugin."""
    return subject.labels, getattr(subject, "annotations", None)
