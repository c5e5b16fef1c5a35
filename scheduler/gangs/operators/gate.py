"""Pods that berth sees before their workload.

They wait until the watch shows the workload, or the API server says that there is none.
"""

import asyncio
from collections.abc import Callable

from scheduler.framework import Handle, Status, WriteError
from scheduler.gangs.gang import INCOMPLETE
from scheduler.gangs.operators.table import Table
from scheduler.gangs.podgroups import GroupRef

_TICK = 1.0
_PATIENCE = 5  # Ticks, where a wrong answer would start a gang in part. Otherwise one.


class OwnerGate:
    def __init__(self, handle: Handle, table: Table, on_answer: Callable[[GroupRef], None]) -> None:
        self._handle = handle
        self._table = table
        self._on_answer = on_answer
        self._has_cluster = False  # Offline, a workload that is absent stays so.
        self._ticks_left: dict[GroupRef, int] = {}
        self._errors: dict[GroupRef, WriteError] = {}  # Of the last look-up.
        self._awaiting = asyncio.Event()

    def is_settled(self, ref: GroupRef, *, is_gang: bool) -> bool:
        """Whether berth goes on without the workload. It needs no permission for one that is no gang."""
        code = self._errors[ref].code if ref in self._errors else None
        return not self._has_cluster or code == 404 or (code == 403 and not is_gang)

    def wait(self, ref: GroupRef, *, is_urgent: bool) -> Status:
        self._ticks_left.setdefault(ref, 1 if is_urgent else _PATIENCE)
        self._awaiting.set()
        message, error = f'waiting to see {ref.kind} "{ref.namespace}/{ref.name}"', self._errors.get(ref)
        if error is None or error.code == 404:
            return Status.unresolvable(message, reason=INCOMPLETE)
        needed = f"berth needs list and watch on {self._table[ref.kind].resources[0]}"
        return Status.unresolvable(f"{message}: {needed if error.code == 403 else error}", reason=INCOMPLETE)

    def forget(self, ref: GroupRef) -> None:
        self._ticks_left.pop(ref, None)
        self._errors.pop(ref, None)

    async def run(self) -> None:
        self._has_cluster = True
        while await self._awaiting.wait():
            await asyncio.sleep(_TICK)
            self._ticks_left = {ref: ticks - 1 for ref, ticks in self._ticks_left.items()}
            for ref in [ref for ref, ticks in self._ticks_left.items() if ticks <= 0]:
                await self._look_up(ref)
            if not self._ticks_left:
                self._awaiting.clear()

    async def _look_up(self, ref: GroupRef) -> None:
        error = await self._read(ref) if ref in self._ticks_left else None
        if ref not in self._ticks_left:
            return  # The watch has shown it meanwhile, or its pods have gone.
        before = self._errors.pop(ref, None)
        self._ticks_left[ref] = _PATIENCE
        if error is not None:
            self._errors[ref] = error
            if error.code in (403, 404):
                del self._ticks_left[ref]  # Only the watch can bring news now.
        if (before and before.code) != (error and error.code):
            self._on_answer(ref)

    async def _read(self, ref: GroupRef) -> WriteError | None:
        errors = []
        for resource in self._table[ref.kind].resources:
            try:
                await self._handle._shared.outside.read(resource, ref.namespace, ref.name)
            except WriteError as error:
                errors.append(error)
            else:
                return None
        return min(errors, key=lambda error: error.code == 404)
