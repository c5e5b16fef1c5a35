"""Waiting, in PreBind, for the watch to show something of a claim."""

import asyncio
from collections.abc import Callable
from weakref import WeakValueDictionary

from scheduler.framework import Handle
from scheduler.framework.experimental import Event, subscribe
from scheduler.model.device_claims import RESOURCE_CLAIMS, ResourceClaim


class ClaimWatch:
    def __init__(self, handle: Handle) -> None:
        self._claims = handle.watch(RESOURCE_CLAIMS)
        self._changed: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        subscribe(handle, self._on_event, to=[RESOURCE_CLAIMS])

    async def until(self, key: str, holds: Callable[[ResourceClaim | None], bool]) -> None:
        """`holds` is asked now and after each change, and may raise to end the wait."""
        while not holds(self._claims.get(key)):
            changed = self._changed.setdefault(key, asyncio.Event())
            await changed.wait()

    def _on_event(self, event: Event) -> None:
        if changed := self._changed.pop((event.new or event.old).key, None):
            changed.set()
