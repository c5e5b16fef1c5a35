"""Keys that need work. kopf never retries an `on.event` handler, so handlers only add to this."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NoReturn

_SETTLE = 0.05  # A burst of events for one key makes one turn.
_FIRST_BACKOFF = 0.25
_MAX_BACKOFF = 15.0


class WorkQueue:
    """No key is worked on twice at once. `work` returns False to have its key tried again, with backoff."""

    def __init__(self, work: Callable[[str], Awaitable[bool]]) -> None:
        self._work = work
        self._ready: asyncio.Queue[str] = asyncio.Queue()
        self._wanted: set[str] = set()
        self._active: set[str] = set()
        self._retries: dict[str, tuple[float, asyncio.TimerHandle]] = {}

    def add(self, key: str) -> None:
        if key not in self._wanted:
            self._wanted.add(key)
            if key not in self._active:
                self._enqueue(key)

    async def serve(self) -> NoReturn:
        """One worker."""
        while True:
            key = await self._ready.get()
            self._wanted.remove(key)
            self._active.add(key)
            done = await self._work(key)
            self._active.remove(key)
            backoff = _FIRST_BACKOFF
            if key in self._retries:
                last, timer = self._retries.pop(key)
                timer.cancel()
                backoff = min(2 * last, _MAX_BACKOFF)
            if not done:
                self._retries[key] = backoff, asyncio.get_running_loop().call_later(backoff, self.add, key)
            if key in self._wanted:
                self._enqueue(key)

    def _enqueue(self, key: str) -> None:
        asyncio.get_running_loop().call_later(_SETTLE, self._ready.put_nowait, key)
