"""Kubernetes Events. They use the write slots that are left over, from a bounded queue."""

import asyncio
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import structlog

from scheduler.binder.writer import MERGE, WriteKind, Writer, code_of, is_transient
from scheduler.cache.events import PENDING_PODS, Event
from scheduler.framework import Pod, resource
from scheduler.gangs.gang import Gang
from scheduler.gangs.podgroups import PodGroup
from scheduler.kube.client import path
from scheduler.kube.errors import KubeError
from scheduler.model.victims import Move

EVENTS = resource("events.k8s.io/v1", "Event", "events")

_SCHEDULED = ("Normal", "Scheduled", "Binding")
_PREEMPTED = ("Normal", "Preempted", "Preempting")
_MOVED = ("Normal", "Moved", "Moving")
_FAILED = ("Warning", "FailedScheduling", "Scheduling")

_MAX_QUEUED = 30_000
_MAX_NOTE = 1024
_WORKERS = 16
_TRIES = 5
_LONGEST_DEFERRAL_NS = 30 * 10**9
_IDLE_POLL = 0.05
_SERIES_INTERVAL = 60.0  # After its first repeat, a series is updated this often at most.


class _Reference(NamedTuple):
    """Kept in place of the object, which is much larger."""

    namespace: str
    name: str
    uid: str
    api_version: str = "v1"
    kind: str = "Pod"


_log = structlog.get_logger()


@dataclass(slots=True, eq=False)
class _Event:
    profile: str
    regarding: _Reference
    kind: tuple[str, str, str]
    """Type, reason and action."""
    note: str
    related: _Reference | None
    first_at: int
    """In nanoseconds, and unique: it is part of the Event's name."""
    last_at: int
    count: int = 1
    written: int = 0
    failures: int = 0
    pending: bool = False


class Recorder:
    def __init__(self, writer: Writer, on_drop: Callable[[], None], busy: Callable[[], bool]) -> None:
        """While `busy`, pods wait for a decision, and an Event would take processor time from them."""
        self._writer = writer
        self._on_drop = on_drop
        self._busy = busy
        self._next_in_line = asyncio.Lock()
        self._host = socket.gethostname()
        self._queue: asyncio.Queue[_Event] = asyncio.Queue(_MAX_QUEUED)
        self._series: dict[str, _Event] = {}  # By the UID of a pod or a PodGroup that still waits.
        self._latest = 0
        self._last_problem = 0

    def scheduled(self, pod: Pod, node_name: str) -> None:
        note = f"Successfully assigned {pod.key} to {node_name}"
        self._enqueue(self._event(pod.scheduler_name, _of(pod), _SCHEDULED, note))

    def preempted(self, victim: Pod, preemptor: Pod) -> None:
        note = f"Preempted by pod {preemptor.uid} on node {victim.node_name}"
        self._enqueue(self._event(preemptor.scheduler_name, _of(victim), _PREEMPTED, note, _of(preemptor)))

    def moved(self, move: Move, waiter: Pod) -> None:
        note = f"Evicted to make room for pod {waiter.uid}; node {move.destination} awaits its replacement"
        self._enqueue(self._event(waiter.scheduler_name, _of(move.pod), _MOVED, note, _of(waiter)))

    def failed(self, pod: Pod, message: str) -> None:
        self._failed_again(pod.scheduler_name, _of(pod), message)

    def gang_scheduled(self, gang: Gang, members: int) -> None:
        self._series.pop(gang.group.uid, None)
        note = f"Successfully assigned {members} pod(s) of {gang.ref} together"
        if gang.group.api_version:  # Otherwise no object stands for the gang.
            self._enqueue(self._event(gang.waiting[0].scheduler_name, _of_group(gang), _SCHEDULED, note))

    def gang_failed(self, gang: Gang, message: str) -> None:
        if gang.group.api_version:
            self._failed_again(gang.waiting[0].scheduler_name, _of_group(gang), message)

    def _failed_again(self, profile: str, regarding: _Reference, message: str) -> None:
        """A repeat of the object's last message joins its series. An Event's note cannot be changed."""
        note, event = _clipped(message), self._series.get(regarding.uid)
        if event is None or event.note != note:
            event = self._series[regarding.uid] = self._event(profile, regarding, _FAILED, note)
            self._enqueue(event)
            return
        event.count, event.last_at = event.count + 1, time.time_ns()
        if not event.pending:
            self._enqueue_soon(event)

    def on_event(self, change: Event) -> None:
        if change.new is None and (change.resource is PENDING_PODS or isinstance(change.old, PodGroup)):
            self._series.pop(change.old.uid, None)

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(_WORKERS)))

    async def drain(self) -> None:
        await self._queue.join()

    def _event(
        self,
        profile: str,
        regarding: _Reference,
        kind: tuple[str, str, str],
        note: str,
        related: _Reference | None = None,
    ) -> _Event:
        now = self._latest = max(time.time_ns(), self._latest + 1)
        return _Event(profile, regarding, kind, note, related, now, now)

    def _enqueue(self, event: _Event) -> None:
        event.pending = not self._queue.full()
        if event.pending:
            self._queue.put_nowait(event)
        else:
            self._on_drop()

    def _enqueue_soon(self, event: _Event) -> None:
        event.pending = True
        asyncio.get_running_loop().call_later(
            _SERIES_INTERVAL if event.written > 1 else 0, self._enqueue, event
        )

    async def _work(self) -> None:
        while True:
            event = await self._queue.get()
            if self._defers(event):
                async with self._next_in_line:
                    while self._defers(event):  # noqa: ASYNC110 (cheaper than hearing of every decision)
                        await asyncio.sleep(_IDLE_POLL)
            try:
                await self._write(event)
                event.pending, event.failures = False, 0
                if event.count > event.written:
                    self._enqueue_soon(event)
            except KubeError as error:
                await self._failed(event, error)
            self._queue.task_done()

    def _defers(self, event: _Event) -> bool:
        has_room = self._queue.qsize() < _MAX_QUEUED // 2
        return self._busy() and has_room and abs(time.time_ns() - event.first_at) < _LONGEST_DEFERRAL_NS

    async def _failed(self, event: _Event, error: KubeError) -> None:
        event.failures += 1
        if is_transient(error) and event.failures < _TRIES:
            await asyncio.sleep(0.25 * 2**event.failures)  # In the worker, so that an outage slows them all.
            self._enqueue(event)
            return
        event.pending, event.failures = False, 0
        self._on_drop()
        if self._last_problem != (code := code_of(error) or -1):
            self._last_problem = code
            _log.warning("dropping Events that cannot be written", error=str(error))

    async def _write(self, event: _Event) -> None:
        namespace, regarded = event.regarding.namespace, event.regarding.name
        name, count = f"{regarded[:230].rstrip('.-')}.{event.first_at:x}", event.count
        series = {"count": count, "lastObservedTime": _micro_time(event.last_at)} if count > 1 else None
        if event.written:
            try:
                await self._writer.send(
                    WriteKind.EVENT, "PATCH", path(EVENTS, namespace, name), {"series": series}, MERGE
                )
                event.written = count
                return
            except KubeError as error:
                if code_of(error) != 404:  # Events expire.
                    raise
        try:
            await self._writer.send(
                WriteKind.EVENT, "POST", path(EVENTS, namespace), self._body(event, name, series)
            )
        except KubeError as error:
            if code_of(error) != 409:  # An earlier try did land.
                raise
        event.written = count

    def _body(self, event: _Event, name: str, series: dict[str, Any] | None) -> dict[str, Any]:
        return {
            "apiVersion": EVENTS.api_version,
            "kind": "Event",
            "metadata": {"name": name},
            "eventTime": _micro_time(event.first_at),
            "reportingController": event.profile,
            "reportingInstance": f"{event.profile}-{self._host}"[:128],
            **dict(zip(("type", "reason", "action"), event.kind, strict=True)),
            "note": event.note,
            "regarding": _reference(event.regarding),
            "related": event.related and _reference(event.related),
            "series": series,
        }


def _of(pod: Pod) -> _Reference:
    return _Reference(pod.namespace, pod.name, pod.uid)


def _of_group(gang: Gang) -> _Reference:
    group = gang.group
    return _Reference(group.namespace, group.name, group.uid, group.api_version, gang.ref.kind)


def _reference(to: _Reference) -> dict[str, str]:
    return {
        "apiVersion": to.api_version,
        "kind": to.kind,
        "namespace": to.namespace,
        "name": to.name,
        "uid": to.uid,
    }


def _micro_time(nanoseconds: int) -> str:
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC).isoformat(timespec="microseconds")


def _clipped(message: str) -> str:
    encoded = message.encode()
    return message if len(encoded) <= _MAX_NOTE else encoded[: _MAX_NOTE - 4].decode(errors="ignore") + " ..."
