"""Keeping the status of custom objects current, behind the bindings."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import replace
from typing import Generic, TypeVar

from scheduler.framework import Handle, Write, WriteError

K = TypeVar("K", bound=Hashable)

_SETTLE = 0.25  # A burst of changes to one object makes one write.
_RETRY = 1.0


class StatusWriter(Generic[K]):
    """`refresh` compares an object with what it should say, so marking one needlessly costs no write."""

    def __init__(self, handle: Handle, refresh: Callable[[K], Awaitable[None]]) -> None:
        self._handle = handle
        self._refresh = refresh
        self._stale: dict[K, None] = {}
        self._marked = asyncio.Event()
        self._complaint = 0

    def mark(self, key: K) -> None:
        self._stale[key] = None
        self._marked.set()

    def forget(self, key: K) -> None:
        self._stale.pop(key, None)

    async def run(self) -> None:
        while True:
            await self._marked.wait()
            await asyncio.sleep(_SETTLE)
            self._marked.clear()
            failed = False
            for key in list(self._stale):
                self._stale.pop(key, None)
                try:
                    await self._refresh(key)
                except WriteError as error:
                    self.mark(key)
                    failed = True
                    if not error.code:  # A standby, or a server that is down: the rest would fail too.
                        break
                    if error.code != self._complaint:
                        self._complaint = error.code
                        self._handle.log.warning("cannot write a status", object=str(key), error=str(error))
            if failed:
                await asyncio.sleep(_RETRY)

    async def patch(self, write: Write) -> None:
        """Older CRDs have no status subresource, and the status is then part of the object."""
        for subresource in ("status", ""):
            try:
                await self._handle.write(replace(write, subresource=subresource, background=True))
                return
            except WriteError as error:
                if error.code != 404:
                    raise
