"""The binding cycle: from an assumed pod to a bound one, for many pods at once."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from scheduler.binder import binding_cycle
from scheduler.binder.bindings import EXTENDER_MAY_BIND_FOR, is_bound, post_binding
from scheduler.binder.long_waits import LongWaits
from scheduler.binder.permits import WaitingPod
from scheduler.binder.writer import MERGE, SLOTS, WriteKind, Writer, code_of
from scheduler.core.decisions import Placement
from scheduler.extender import Extender, ExtenderError
from scheduler.framework import Pod, Status, Write, WriteError
from scheduler.framework.status_error import StatusError
from scheduler.kube.client import path
from scheduler.kube.errors import KubeError

# Enough to keep every slot busy. More would only make decisions stale, and delay pods of higher priority.
_MAX_UNSENT = 2 * SLOTS
_REFILL_AT = SLOTS + 4  # Deciding in bursts keeps the node table in the processor's cache.
_SLOTS_FOR_LARGE_GANGS = 24
_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}


class Binder:
    def __init__(
        self,
        writer: Writer,
        extenders: Sequence[Extender],
        on_room: Callable[[], None],
        on_permit_wait: Callable[[str, float], None],
    ) -> None:
        self._on_permit_wait = on_permit_wait
        self._writer = writer
        self._extender = next((extender for extender in extenders if extender.binds), None)
        self._on_room = writer.on_resume = on_room
        self._placements: dict[str, Placement] = {}
        self._waiting: dict[str, WaitingPod] = {}
        # Pods at Permit or PreBind. They do not count as unsent, and can be cancelled.
        self._before_bind: dict[str, asyncio.Timeout] = {}
        self._cancelled: dict[str, str] = {}
        self._at_bind: set[str] = set()  # Their bindings may be on the wire.
        self.long_waits = LongWaits()
        # Plugins' writes count as unsent too. Otherwise a whole backlog would be assumed while they wait.
        self._writes = 0
        # A large gang's bindings wait here and not for a slot, so that a new pod need not wait for them all.
        self._turns_of_large_gangs = asyncio.Semaphore(_SLOTS_FOR_LARGE_GANGS)
        self._awaiting_turn = 0

    @property
    def has_room(self) -> bool:
        return self._unsent < _MAX_UNSENT and not self._writer.pauses

    @property
    def in_progress(self) -> int:
        """The number of binding cycles."""
        return len(self._placements)

    @property
    def _unsent(self) -> int:
        return len(self._placements) - len(self._before_bind) - self._awaiting_turn + self._writes

    def _notify_if_room(self) -> None:
        if self._unsent <= _REFILL_AT:
            self._on_room()

    def accept(self, placement: Placement) -> None:
        """At once after the decision, so that the next pod's plugins find this one waiting."""
        self._placements[placement.pod.uid] = placement
        if placement.waits:
            self._waiting[placement.pod.uid] = WaitingPod(
                placement.pod, placement.waits, self._on_permit_wait
            )

    async def complete(self, placement: Placement, on_permit: Callable[[], None]) -> None:
        """Bind an accepted pod, or raise `StatusError`."""
        uid = placement.pod.uid
        try:
            await self._prepare(placement, on_permit)
            if placement.placed_together > SLOTS:
                await self._send_in_turn(placement)
            else:
                await self._send(placement)
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task is None or task.cancelling():
                raise
            raise StatusError("", Status.error("a plugin awaited something that was cancelled")) from None
        finally:
            del self._placements[uid]
            if waiting := self._waiting.pop(uid, None):
                waiting.stop_timers()
            self._cancelled.pop(uid, None)
            self._at_bind.discard(uid)
            self._notify_if_room()

    async def _prepare(self, placement: Placement, on_permit: Callable[[], None]) -> None:
        uid = placement.pod.uid
        self.long_waits.begin(placement)
        try:
            if uid in self._cancelled:
                raise TimeoutError
            async with asyncio.timeout(None) as self._before_bind[uid]:
                self._notify_if_room()
                if waiting := self._waiting.get(uid):
                    await waiting.wait()
                on_permit()
                await binding_cycle.pre_bind(placement)
        except TimeoutError:
            raise StatusError("", Status.error(self._cancelled[uid])) from None
        finally:
            self._before_bind.pop(uid, None)
            self.long_waits.end(placement)

    async def _send_in_turn(self, placement: Placement) -> None:
        self._awaiting_turn += 1
        self._notify_if_room()
        try:
            await self._turns_of_large_gangs.acquire()
        finally:
            self._awaiting_turn -= 1
        try:
            await self._send(placement)
        finally:
            self._turns_of_large_gangs.release()

    async def _send(self, placement: Placement) -> None:
        # PreBind may have ended just as it was cancelled, or a plugin may have swallowed the cancellation.
        if cause := self._cancelled.get(placement.pod.uid):
            raise StatusError("", Status.error(cause))
        self._at_bind.add(placement.pod.uid)
        if self._extender and self._extender.is_interested(placement.pod):
            await self._bind_by_extender(self._extender, placement)
        else:
            await binding_cycle.bind(placement)

    async def _bind_by_extender(self, extender: Extender, placement: Placement) -> None:
        pod, node_name = placement.pod, placement.node.name
        await self._writer.slots.acquire(WriteKind.BIND)
        try:
            if cause := placement.recheck() or self._writer.why_blocked():
                raise StatusError("", Status.error(cause))
            await extender.bind(pod, node_name)
            return
        except ExtenderError as error:
            cause, unknown_for = str(error), EXTENDER_MAY_BIND_FOR if error.timed_out else 0
        finally:
            self._writer.slots.release(WriteKind.BIND)
        if not await is_bound(self._writer, pod, node_name, time.monotonic() + unknown_for):
            raise StatusError("", Status.error(cause))

    def cancel(self, uid: str, cause: str) -> bool:
        """True if the pod is now sure not to be bound. Once it has reached Bind, it is too late."""
        if uid not in self._placements or uid in self._at_bind:
            return False
        if uid not in self._cancelled:
            self._cancelled[uid] = cause
            if timeout := self._before_bind.get(uid):
                timeout.reschedule(0)
        return True

    def cancel_all(self, cause: str) -> None:
        for uid in list(self._before_bind):
            self.cancel(uid, cause)

    # For plugins

    def waiting_pods(self, plugin: str) -> list[Pod]:
        return [waiting.pod for waiting in self._waiting.values() if waiting.is_held_by(plugin)]

    def allow(self, plugin: str, pod: Pod) -> None:
        if waiting := self._waiting.get(pod.uid):
            waiting.allow(plugin)

    def reject(self, plugin: str, pod: Pod, status: Status) -> None:
        if waiting := self._waiting.get(pod.uid):
            waiting.reject(StatusError(plugin, status))

    async def bind(self, pod: Pod, node_name: str) -> None:
        placement = self._placements.get(pod.uid)
        if placement is None or placement.node.name != node_name:
            raise ValueError(f"pod {pod.key} has not been placed on node {node_name}")
        # A binding names the pod's version, and a nomination has made a new one.
        await post_binding(self._writer, placement.latest_pod, node_name, placement.recheck)

    async def write(self, write: Write) -> dict[str, Any]:
        name = write.name if write.verb != "create" or write.subresource else ""
        target = path(write.resource, write.namespace, name, write.subresource)
        content_type = MERGE if write.verb == "patch" else "application/json"
        kind = WriteKind.STATUS if write.background else WriteKind.BIND
        self._writes += not write.background
        try:
            with self.long_waits.writing():
                reply = await self._writer.send(kind, _METHODS[write.verb], target, write.body, content_type)
            return msgspec.json.decode(reply, type=dict[str, Any])
        except KubeError as error:
            raise WriteError(str(error), code_of(error)) from error
        except ValueError as error:
            raise WriteError(f"unreadable reply: {error}") from error
        finally:
            self._writes -= not write.background
            self._notify_if_room()
