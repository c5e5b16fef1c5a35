"""Decisions that have begun and cannot go on yet: they wait for an extender, or have paused."""

from collections import deque
from dataclasses import dataclass, field

from scheduler.clock import Clock
from scheduler.core.decisions import Decision
from scheduler.framework import Pod
from scheduler.framework.budget import Budget
from scheduler.gangs.gang import Gang
from scheduler.queue.unit import Unit
from scheduler.runtime.extender_calls import Resumable

# As under kube-scheduler, nothing else is decided while an extender is asked, unless it is slower than this.
_EXTENDER_PATIENCE = 0.5
# Retries get fewer of the calls that may be open at once, so that pods which hang an extender leave some
# free.
_MOST_CALLS = 64
_MOST_CALLS_FOR_RETRIES = 16
_PAUSE = 0.05


@dataclass(eq=False, slots=True)
class Deciding:
    unit: Unit
    steps: Resumable[Decision | None]
    budget: Budget
    started: float
    is_retry: bool
    gang: Gang | None
    reply: object = None
    wakes: list[tuple[str, list[Pod] | None]] = field(default_factory=list)
    """What plugins have asked to be woken meanwhile."""


class Waiting:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._asking: dict[Deciding, None] = {}  # Oldest first, from a decision's first call to its end.
        self._answered: deque[Deciding] = deque()
        self._paused: deque[Deciding] = deque()
        self._pause_ends = 0.0
        self._put_off: tuple[deque[Unit], deque[Unit]] = deque(), deque()  # New units, and retries.

    def __bool__(self) -> bool:
        return bool(self._asking or self._paused or any(self._put_off))

    def asks(self, deciding: Deciding) -> None:
        self._asking[deciding] = None

    def answered(self, deciding: Deciding) -> None:
        self._answered.append(deciding)

    def pause(self, deciding: Deciding) -> None:
        self._paused.append(deciding)
        self._pause_ends = self._clock.now() + _PAUSE

    def ended(self, deciding: Deciding) -> None:
        self._asking.pop(deciding, None)

    def next_to_resume(self) -> Deciding | None:
        if self._answered:
            return self._answered.popleft()
        return self._paused.popleft() if self._paused and self._clock.now() >= self._pause_ends else None

    def abandon(self) -> list[Deciding]:
        begun = list(dict.fromkeys((*self._asking, *self._paused)))
        for collection in (self._asking, self._answered, self._paused):
            collection.clear()
        return begun

    @property
    def holds_up_others_until(self) -> float | None:
        until = next(iter(self._asking)).started + _EXTENDER_PATIENCE if self._asking else None
        return until if until is not None and until > self._clock.now() else None

    @property
    def next_due(self) -> float | None:
        return self._pause_ends if self._paused else None

    def put_off(self, unit: Unit, *, is_retry: bool) -> bool:
        """Keep a unit that needs an extender for later, if too many calls are open."""
        if self._has_room(is_retry):
            return False
        self._put_off[is_retry].append(unit)
        return True

    def next_put_off(self) -> Unit | None:
        for is_retry, units in enumerate(self._put_off):
            if units and self._has_room(bool(is_retry)):
                return units.popleft()
        return None

    def _has_room(self, is_retry: bool) -> bool:
        return len(self._asking) < (_MOST_CALLS_FOR_RETRIES if is_retry else _MOST_CALLS)
