"""Tasks that nobody awaits, and whose failure must still end the process."""

import asyncio
from collections.abc import Coroutine
from typing import Any

import structlog

_CLEANUP_TIMEOUT = 0.5


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def __len__(self) -> int:
        return len(self._running)

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._done)
        return task

    async def supervise(self) -> None:
        """Raises the first failure. Cancels the tasks when it ends."""
        try:
            await self._failure
        finally:
            for task in self._running:
                task.cancel()

    async def drain(self) -> None:
        while self._running:
            await asyncio.wait(self._running)

    async def end(self) -> None:
        """After `supervise`: gives the tasks a moment to clean up, and waits for none beyond that."""
        if self._running:
            await asyncio.wait(self._running, timeout=_CLEANUP_TIMEOUT)
        for task in self._running:
            structlog.get_logger().warning("a task has not ended", task=repr(task))

    def _done(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self._failure.done():
            self._failure.set_exception(error)
