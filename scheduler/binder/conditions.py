"""Writes why pods are pending: the PodScheduled condition and `status.nominatedNodeName`."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import structlog

from scheduler.binder.writer import STRATEGIC_MERGE, WriteKind, Writer, code_of
from scheduler.cache.cache import Cache
from scheduler.framework import PODS, Pod
from scheduler.kube import wire
from scheduler.kube.client import path
from scheduler.kube.errors import Fenced, KubeError
from scheduler.kube.workqueue import WorkQueue

_WORKERS = 16
_MAX_MESSAGE = 32 * 1024  # A plugin may give every node a reason of its own.

_log = structlog.get_logger()


@dataclass(slots=True)
class _Wanted:
    pod: Pod
    nominated_node_name: str
    condition: tuple[str, str] | None
    """Reason and message."""
    is_placed: bool = False
    """It is for a pod that is assumed, and is dropped if the pod no longer is; and the other way round."""
    failure_logged: bool = False


class Conditions:
    """Writes only each pod's latest status, and only if the pod does not show it already.

    A patch names the version that it was computed from, so it cannot land on a pod that has since been
    bound, or on a new pod of the same name.
    """

    def __init__(self, writer: Writer, cache: Cache) -> None:
        self._writer = writer
        self._cache = cache
        self._wanted: dict[str, _Wanted] = {}
        self._queue = WorkQueue(self._sync, initial_backoff=0.5, max_backoff=30.0)
        self._outdated: set[str] = set()  # The server has a later version than the cache.

    def report(self, pod: Pod, condition: tuple[str, str] | None) -> None:
        """Write this reason and message, if given, and the pod's nomination as the cache now has it."""
        if self._cache.waiting(pod) is None:
            return
        earlier = self._wanted.get(pod.uid)
        condition = condition or (earlier.condition if earlier else None)
        self._wanted[pod.uid] = _Wanted(pod, self._cache.nominated_node(pod), condition)
        self._schedule(pod.uid)

    def report_placed(self, pod: Pod, node_name: str) -> None:
        """Nominate a pod that is assumed on this node, and whose binding has to wait."""
        if pod.uid in self._cache.assumed:
            self._wanted[pod.uid] = _Wanted(pod, node_name, None, is_placed=True)
            self._schedule(pod.uid)

    def on_change(self, pod: Pod, *, still_waiting: bool) -> None:
        self._outdated.discard(pod.uid)
        if not still_waiting:
            self._wanted.pop(pod.uid, None)
        self._schedule(pod.uid)

    async def run(self) -> None:
        await asyncio.gather(*(self._queue.serve() for _ in range(_WORKERS)))

    async def drain(self) -> None:
        await self._queue.drain()

    def _schedule(self, uid: str) -> None:
        if uid in self._wanted and uid not in self._outdated and not self._queue.is_backing_off(uid):
            self._queue.add(uid)

    async def _sync(self, uid: str) -> bool:
        wanted = self._wanted.get(uid)
        if wanted is None or uid in self._outdated:
            return True
        if not await self._write(wanted):
            return False
        self._schedule(uid)  # After a conflict, the write is still wanted.
        return True

    async def _write(self, wanted: _Wanted) -> bool:
        """False if the write failed, and should be retried after a backoff."""
        pod = self._cache.assumed.get(wanted.pod.uid) if wanted.is_placed else self._cache.waiting(wanted.pod)
        if pod is not None and (status := _changes(pod, wanted)):
            patch = {"metadata": {"resourceVersion": pod.resource_version}, "status": status}
            target = path(PODS, pod.namespace, pod.name, "status")
            try:
                reply = await self._writer.send(WriteKind.STATUS, "PATCH", target, patch, STRATEGIC_MERGE)
                # A patch that admission has undone makes no new version, and the watch stays quiet.
                if wire.metadata(reply).resource_version != pod.resource_version:
                    self._expect_update(pod)
            except KubeError as error:
                if code_of(error) == 409:
                    self._expect_update(pod)
                    return True
                if code_of(error) != 404 and not isinstance(error, Fenced):
                    if not wanted.failure_logged:
                        _log.warning("cannot write the pod's status; retrying", pod=pod.key, error=str(error))
                    wanted.failure_logged = True
                    return False
        if self._wanted.get(wanted.pod.uid) is wanted:
            del self._wanted[wanted.pod.uid]
        return True

    def _expect_update(self, pod: Pod) -> None:
        if (self._cache.assumed.get(pod.uid) or self._cache.waiting(pod)) is pod:
            self._outdated.add(pod.uid)


def _changes(pod: Pod, wanted: _Wanted) -> dict[str, Any]:
    status: dict[str, Any] = {}
    if pod.nominated_node_name != wanted.nominated_node_name:
        status["nominatedNodeName"] = wanted.nominated_node_name or None
    if wanted.condition is None:
        return status
    reason, message = wanted.condition[0], wanted.condition[1][:_MAX_MESSAGE]
    shown = pod.scheduled_condition
    # Servers before 1.34 drop observedGeneration, so its absence is no difference.
    if (
        shown is None
        or (shown.status, shown.reason, shown.message) != ("False", reason, message)
        or shown.observed_generation not in (0, pod.generation)
    ):
        condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
        moved = {} if shown and shown.status == "False" else {"lastTransitionTime": timestamp()}
        status["conditions"] = [{**condition, **moved, "observedGeneration": pod.generation}]
    return status


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
