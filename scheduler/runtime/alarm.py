"""Interrupting a call that loops or blocks.

SIGALRM reaches what a watchdog thread cannot: a sleep, a socket, a lock, and a regular expression that holds
the interpreter's lock. Its handler raises in the caller's own code, but never in berth's, which may be half
way through a change to the cache. There it sets a trace function instead, which raises at the next line of
the caller's own code.
"""

import contextlib
import math
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from time import monotonic
from types import FrameType
from typing import Any, TypeVar

R = TypeVar("R")

_REPEAT_INTERVAL = 0.025  # Between interruptions of a call that has not ended yet.
_LATE = 0.005
# berth's modules that lie between a timed call and a plugin's code, and are safe to leave at any line.
_INTERRUPTIBLE = frozenset(
    (
        "scheduler.runtime.steps",
        "scheduler.runtime.instances",
        "scheduler.framework.preemption",
        "scheduler.preemption.evaluator",
        "scheduler.preemption.search",
        "scheduler.preemption.judge",
    )
)
_DEBUGGERS = ("bdb", "pydevd", "_pydevd")


class Overrun(BaseException):
    """Not an `Exception`, so that `except Exception` lets it pass."""


@dataclass(slots=True)
class _Call:
    due: float
    frame: FrameType | None
    tracer: Any
    interrupted: bool = False
    extended: bool = False

    def interrupt(self, frames: list[FrameType]) -> None:
        """`frames` are those below this call's own, outermost first."""
        if any(_module(frame).startswith(_DEBUGGERS) for frame in frames):
            self.due = math.inf
            return
        interruptible = list(takewhile(_is_interruptible, frames))
        if not interruptible:
            return
        at_once = len(interruptible) == len(frames)
        # A call that still runs has caught the first `Overrun`, so raise again in its `except` clause.
        if self.interrupted or not at_once:
            sys.settrace(lambda *_: None)
            for frame in interruptible:
                frame.f_trace = _raise_at_next_line
        self.interrupted = True
        if at_once:
            raise Overrun


class _Alarm:
    """The process has one timer. It is left running between calls, which then cost no system call."""

    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._fires_at = math.inf
        self._holders = 0
        self._previous: tuple[Any, float, float] = (None, 0.0, 0.0)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Borrows SIGALRM and its timer, which a test runner may be using too. Main thread only."""
        if not self._holders:
            delay, interval = signal.setitimer(signal.ITIMER_REAL, 0)
            self._previous = (
                signal.signal(signal.SIGALRM, self._on_signal),
                delay and monotonic() + delay,
                interval,
            )
        self._holders += 1
        try:
            yield
        finally:
            self._holders -= 1
            if not self._holders:
                handler, due, interval = self._previous
                signal.setitimer(signal.ITIMER_REAL, 0)
                self._fires_at = math.inf
                signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
                if due:
                    signal.setitimer(signal.ITIMER_REAL, max(due - monotonic(), 1e-6), interval)

    def call_within(self, seconds: float, function: Callable[..., R], *args: object) -> R:
        """Raises `Overrun` if it had to interrupt. Off the main thread, which gets the signals, it cannot."""
        if threading.get_ident() != _MAIN_THREAD:
            return function(*args)
        if not self._holders:
            with self.held():
                return self.call_within(seconds, function, *args)
        call = _Call(monotonic() + seconds, sys._getframe(), sys.gettrace())
        self._calls.append(call)
        try:
            self._fire_by(call.due)
            result = function(*args)
        except BaseException as error:
            if call.interrupted and not isinstance(error, Overrun):
                raise Overrun from error
            raise
        finally:
            self._calls.pop()
            call.frame = None
            if call.interrupted:
                sys.settrace(call.tracer)
        if call.interrupted:
            raise Overrun  # It swallowed the interruption, so its result cannot be trusted.
        return result

    def _fire_by(self, due: float) -> None:
        if due < self._fires_at:
            self._fires_at = due
            # It repeats until it is handled. After a freeze the kernel may give a signal to another thread,
            # and that does not wake the main one.
            signal.setitimer(signal.ITIMER_REAL, max(due - monotonic(), 1e-6), _REPEAT_INTERVAL)

    def _on_signal(self, _signal: int, frame: FrameType | None) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        now, self._fires_at = monotonic(), math.inf
        for call in self._calls:
            # A late alarm means that the process was throttled or frozen, which is not the call's fault.
            if now - call.due > _LATE and not (call.extended or call.interrupted):
                call.due, call.extended = now + _REPEAT_INTERVAL, True
            self._fire_by(call.due if call.due > now else now + _REPEAT_INTERVAL)
        for call in self._calls:
            if call.due <= now:
                call.interrupt(_frames_below(call.frame, frame))


def _frames_below(top: FrameType | None, frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame is not None and frame is not top:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_interruptible(frame: FrameType) -> bool:
    module = _module(frame)
    return not module.startswith("scheduler.") or module in _INTERRUPTIBLE


def _raise_at_next_line(_frame: FrameType, event: str, _arg: object) -> Any:
    if event == "line":
        raise Overrun
    return _raise_at_next_line


_MAIN_THREAD = threading.main_thread().ident
_ALARM = _Alarm()
held = _ALARM.held
call_within = _ALARM.call_within
