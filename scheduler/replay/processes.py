"""Several replays side by side. Each has a process, so that they share no state of a plugin's module."""

import contextlib
import multiprocessing
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.connection import Connection, wait
from types import TracebackType
from typing import Self

from scheduler.replay.history import History

Progress = Callable[[int, int], None]
_PROGRESS_SECONDS = 0.2


class ReplayDied(Exception):
    """A replay's process has ended without a result."""


class Processes:
    """They are forked at once, since a timeline is large and a thread that draws progress must come later."""

    def __init__(self, replays: Sequence[Callable[[Progress], History]]) -> None:
        context = multiprocessing.get_context("fork")
        self._started = context.RawArray("q", len(replays))
        self._running: dict[Connection, multiprocessing.process.BaseProcess] = {}
        for number, replay in enumerate(replays):
            results, sender = context.Pipe(duplex=False)
            self._running[results] = context.Process(
                target=self._run, args=(number, replay, sender), daemon=True
            )
            self._running[results].start()
            sender.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        for process in self._running.values():
            process.kill()
            process.join()

    def _run(self, number: int, replay: Callable[[Progress], History], sender: Connection) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends them all.
        with contextlib.redirect_stdout(sys.stderr):  # What plugins print is no part of the result.
            sender.send(replay(partial(self._note_progress, number)))

    def _note_progress(self, number: int, done: int, total: int) -> None:
        self._started[number] = done

    def histories(self, progress: Callable[[int], None]) -> list[History]:
        """`progress` is told how many jobs the slowest has started. Raises `ReplayDied`."""
        found: dict[object, History] = {}
        while awaited := [each for each in self._running if each not in found]:
            ready = wait(awaited, _PROGRESS_SECONDS)
            for results in (each for each in awaited if each in ready):
                try:
                    found[results] = results.recv()
                except EOFError:
                    self._running[results].join()
                    status = self._running[results].exitcode
                    raise ReplayDied(f"a replay's process ended early, with the status {status}") from None
            progress(min(self._started))
        return [found[each] for each in self._running]
