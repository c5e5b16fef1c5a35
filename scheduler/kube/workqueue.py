"""A queue of keys that need work, with retries, like client-go's rate-limiting work queue."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, NoReturn, TypeVar

K = TypeVar("K", bound=Hashable)


class WorkQueue(Generic[K]):
    """No key is worked on twice at once. One that is added during its work is worked on again afterwards.

    `work` returns False to have its key retried, after a backoff that doubles with each failure in a row.
    A key waits `delay` seconds before its work starts, so that a burst of additions makes one call.
    """

    def __init__(
        self,
        work: Callable[[K], Awaitable[bool]],
        *,
        initial_backoff: float,
        max_backoff: float,
        delay: float = 0.0,
    ) -> None:
        self._work = work
        self._initial_backoff = initial_backoff
        self._max_backoff = max_backoff
        self._delay = delay
        self._queue: asyncio.Queue[tuple[K, float]] = asyncio.Queue()
        self._dirty: set[K] = set()  # Added since their work last started.
        self._processing: set[K] = set()
        self._retries: dict[K, tuple[float, asyncio.TimerHandle]] = {}

    def add(self, key: K) -> None:
        """It cuts the key's backoff short, and needs no running event loop."""
        if key not in self._dirty:
            self._dirty.add(key)
            if key not in self._processing:
                self._enqueue(key)

    def forget(self, key: K) -> None:
        """Drop the key's queued work and its retry. Work that has started goes on."""
        self._dirty.discard(key)
        self._cancel_retry(key)

    def is_backing_off(self, key: K) -> bool:
        return key in self._retries

    async def drain(self) -> None:
        """Wait until no key is queued or being worked on. Keys that are backing off do not count."""
        await self._queue.join()

    async def serve(self) -> NoReturn:
        """One worker. Run several to work on several keys at once."""
        while True:
            key, due = await self._queue.get()
            try:
                if (wait := due - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                # A key that was forgotten leaves its entry behind, and may have been added again since.
                if key in self._dirty and key not in self._processing:
                    await self._process(key)
            finally:
                if key in self._dirty and key not in self._processing:
                    self._enqueue(key)
                self._queue.task_done()

    async def _process(self, key: K) -> None:
        self._dirty.remove(key)
        self._processing.add(key)
        last_backoff = self._cancel_retry(key)
        try:
            done = await self._work(key)
        finally:
            self._processing.remove(key)
        if not done:
            backoff = min(2 * last_backoff or self._initial_backoff, self._max_backoff)
            self._retries[key] = backoff, asyncio.get_running_loop().call_later(backoff, self.add, key)

    def _enqueue(self, key: K) -> None:
        self._queue.put_nowait((key, time.monotonic() + self._delay))

    def _cancel_retry(self, key: K) -> float:
        """Returns the length of the key's last backoff, or 0."""
        if key not in self._retries:
            return 0.0
        backoff, timer = self._retries.pop(key)
        timer.cancel()
        return backoff
