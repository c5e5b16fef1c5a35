"""Keeps the status of custom objects current. Its writes give way to bindings."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import replace
from typing import Generic, TypeVar

from scheduler.framework import Handle, Write, WriteError
from scheduler.kube.workqueue import WorkQueue

K = TypeVar("K", bound=Hashable)

_DELAY = 0.25  # A burst of changes to one object makes one write.
_RETRY = 1.0


class StatusWriter(Generic[K]):
    """`refresh` compares an object with what it should say, so marking one needlessly costs no write."""

    def __init__(self, handle: Handle, refresh: Callable[[K], Awaitable[None]]) -> None:
        self._handle = handle
        self._refresh = refresh
        self._queue = WorkQueue(self._write, initial_backoff=_RETRY, max_backoff=_RETRY, delay=_DELAY)
        self._logged_code = 0

    def mark(self, key: K) -> None:
        self._queue.add(key)

    def forget(self, key: K) -> None:
        self._queue.forget(key)

    async def run(self) -> None:
        await self._queue.serve()

    async def _write(self, key: K) -> bool:
        try:
            await self._refresh(key)
        except WriteError as error:
            if not error.code:
                # On a standby, or while the server is down, every key would fail: pause the only worker.
                await asyncio.sleep(_RETRY)
            elif error.code not in (409, self._logged_code):  # A conflict only means a newer version.
                self._logged_code = error.code
                self._handle.log.warning("cannot write a status", object=str(key), error=str(error))
            return False
        return True

    async def patch(self, write: Write) -> None:
        """Older CRDs have no status subresource, and the status is then part of the object."""
        for subresource in ("status", ""):
            try:
                await self._handle.write(replace(write, subresource=subresource, background=True))
                return
            except WriteError as error:
                if error.code != 404:
                    raise
