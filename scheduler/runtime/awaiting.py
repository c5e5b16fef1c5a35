"""Running a user's coroutine: under the deadline from each `await` to the next, and in a task of its own.

The task keeps the plugin's cancellations apart from berth's, and lets berth stop waiting for one that will
not end.
"""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Generator
from typing import Any

from scheduler.framework import Pod
from scheduler.runtime.faults import PluginFault
from scheduler.runtime.guard import Guard

_PASSING = (Exception, asyncio.CancelledError)
_CLEANUP_SECONDS = 2.0


class _Guarded(Coroutine[Any, Any, Any]):
    running: "_Guarded | None" = None

    def __init__(self, guard: Guard, point: str, pod: Pod | None, coroutine: Any) -> None:
        self.guard = guard
        self.point = point
        self.pod = pod
        self.abandoned = False
        self._coroutine = coroutine
        self._was_cancelled = False

    def send(self, value: Any) -> Any:
        try:
            return self._resume(self._coroutine.send, value)
        except PluginFault:
            self.close()  # The guard may have refused to resume it.
            raise

    def throw(self, error: Any, *_: Any) -> Any:
        if self.abandoned and isinstance(error, asyncio.CancelledError):
            if self._was_cancelled:
                self.close()
                raise error
            self._was_cancelled = True
        return self._resume(self._coroutine.throw, error)

    def close(self) -> None:
        with contextlib.suppress(Exception):
            self.guard.call_without_object(self.point, self._coroutine.close, passing=Exception)

    def __await__(self) -> Generator[Any, None, Any]:
        raise TypeError("only a task can drive this coroutine")

    def _resume(self, method: Callable[..., Any], *args: object) -> Any:
        outer, _Guarded.running = _Guarded.running, self
        try:
            if self.pod is None:
                return self.guard.call_without_object(self.point, method, *args, passing=_PASSING)
            return self.guard.call(self.point, self.pod, method, *args, passing=_PASSING)
        finally:
            _Guarded.running = outer


async def await_guarded(
    guard: Guard,
    point: str,
    start: Callable[[], Coroutine[Any, Any, Any]],
    pod: Pod | None = None,
    timeout: float | None = None,
    excused: Callable[[], bool] = lambda: False,
) -> Any:
    """Raises only `Exception`s, unless the caller is cancelled. The timeout starts again while `excused`."""
    coroutine = guard.call_without_object(point, start, passing=Exception)
    loop, guarded = asyncio.get_running_loop(), _Guarded(guard, point, pod, coroutine)
    task = asyncio.Task(guarded)
    try:
        await asyncio.wait([task], timeout=timeout)
        while not task.done() and excused():
            await asyncio.wait([task], timeout=timeout)
    finally:
        if not task.done():
            guarded.abandoned = True
            task.cancel()
            loop.call_later(_CLEANUP_SECONDS, task.cancel)
        task.add_done_callback(lambda task: task.cancelled() or task.exception())
    if not task.done():
        raise PluginFault(f"it did not finish within {timeout:g}s")
    try:
        return task.result()
    except asyncio.CancelledError as error:
        raise PluginFault("CancelledError") from error


def guard_child_tasks(loop: asyncio.AbstractEventLoop) -> None:
    """From now on, a task that a user's coroutine starts, as `gather` does, has the same deadline."""

    def create(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> "asyncio.Task[Any]":
        if parent := _Guarded.running:
            coroutine = _Guarded(parent.guard, parent.point, None, coroutine)
        return asyncio.Task(coroutine, loop=loop, **options)

    loop.set_task_factory(create)
