"""Pods that wait at Permit."""

import asyncio
import time
from collections.abc import Callable, Mapping

from scheduler.framework import Code, Pod, Status
from scheduler.framework.status_error import StatusError

_LONGEST_WAIT = 15 * 60.0


class WaitingPod:
    """Goes on once every plugin that holds it has allowed it, and fails as soon as one does not."""

    def __init__(self, pod: Pod, timeouts: Mapping[str, float], on_end: Callable[[str, float], None]) -> None:
        """`on_end` is told the result of the wait, as metrics spell it, and its length in seconds."""
        loop = asyncio.get_running_loop()
        self.pod = pod
        self._on_end = on_end
        self._since = time.monotonic()
        self._verdict: asyncio.Future[StatusError | None] = loop.create_future()
        self._timers = {
            plugin: loop.call_later(min(timeout, _LONGEST_WAIT), self._time_out, plugin, timeout)
            for plugin, timeout in timeouts.items()
        }

    def is_held_by(self, plugin: str) -> bool:
        return plugin in self._timers

    def allow(self, plugin: str) -> None:
        if timer := self._timers.pop(plugin, None):
            timer.cancel()
            if not self._timers:
                self._settle(None)

    def reject(self, failure: StatusError) -> None:
        self._settle(failure)

    def stop_timers(self) -> None:
        while self._timers:
            self._timers.popitem()[1].cancel()

    async def wait(self) -> None:
        result = Code.UNSCHEDULABLE.value  # If the wait is cancelled.
        try:
            if failure := await self._verdict:
                result = failure.status.code.value
                raise failure
            result = "Success"
        finally:
            self._on_end(result, time.monotonic() - self._since)
            self._settle(None)

    def _time_out(self, plugin: str, timeout: float) -> None:
        message = f"rejected due to timeout after waiting {timeout:g}s at plugin {plugin}"
        self._settle(StatusError(plugin, Status.unschedulable(message)))

    def _settle(self, verdict: StatusError | None) -> None:
        self.stop_timers()
        if not self._verdict.done():
            self._verdict.set_result(verdict)
