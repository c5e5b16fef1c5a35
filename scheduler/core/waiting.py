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
_PAUSE = 0.1  # For which other units go ahead of a paused decision, if there are any.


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
        self._long: Deciding | None = None  # From its first pause to its end.
        self._is_paused = False
        self._pause_ends: float | None = None
        self._also_long: deque[Unit] = deque()
        self._put_off: tuple[deque[Unit], deque[Unit]] = deque(), deque()  # New units, and retries.

    def __bool__(self) -> bool:
        return bool(self._asking or self._long or self._also_long or any(self._put_off))

    def asks(self, deciding: Deciding) -> None:
        self._asking[deciding] = None

    def answered(self, deciding: Deciding) -> None:
        self._answered.append(deciding)

    def pause(self, deciding: Deciding) -> bool:
        """False if another decision pauses already. This one is then given up, and begun again later.

        Two that took turns would each find the other's reservation in the way, and wake each other for ever.
        """
        if self._long not in (None, deciding):
            self._asking.pop(deciding, None)
            self._also_long.append(deciding.unit)
            return False
        self._long, self._is_paused, self._pause_ends = deciding, True, None
        return True

    def ended(self, deciding: Deciding) -> None:
        self._asking.pop(deciding, None)
        if deciding is self._long:
            self._long = None

    def next_to_resume(self, *, is_idle: bool = False) -> Deciding | None:
        if self._answered:
            return self._answered.popleft()
        if not self._is_paused:
            return None
        # The pause counts from here, since the driver may have spent some time on I/O first.
        self._pause_ends = self._pause_ends or self._clock.now() + _PAUSE
        self._is_paused = not is_idle and self._clock.now() < self._pause_ends
        return None if self._is_paused else self._long

    def abandon(self) -> list[Deciding]:
        begun = list(dict.fromkeys(filter(None, (*self._asking, self._long))))
        self._asking.clear()
        self._answered.clear()
        self._long, self._is_paused = None, False
        return begun

    @property
    def holds_up_others_until(self) -> float | None:
        until = next(iter(self._asking)).started + _EXTENDER_PATIENCE if self._asking else None
        return until if until is not None and until > self._clock.now() else None

    def put_off(self, unit: Unit, *, is_retry: bool) -> bool:
        """Keep a unit that needs an extender for later, if too many calls are open."""
        if self._has_room(is_retry):
            return False
        self._put_off[is_retry].append(unit)
        return True

    def next_put_off(self) -> Unit | None:
        if self._also_long and self._long is None:
            return self._also_long.popleft()
        for is_retry, units in enumerate(self._put_off):
            if units and self._has_room(bool(is_retry)):
                return units.popleft()
        return None

    def _has_room(self, is_retry: bool) -> bool:
        return len(self._asking) < (_MOST_CALLS_FOR_RETRIES if is_retry else _MOST_CALLS)
