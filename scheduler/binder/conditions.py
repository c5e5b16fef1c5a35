"""Telling pods why they wait: the PodScheduled condition and `status.nominatedNodeName`."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import structlog

from scheduler.binder.writer import STRATEGIC_MERGE, Lane, Writer, code_of
from scheduler.cache.cache import Cache
from scheduler.framework import PODS, Pod
from scheduler.kube import wire
from scheduler.kube.client import path
from scheduler.kube.errors import Fenced, KubeError

_WORKERS = 16
_MAX_RETRY_DELAY = 30.0
_MAX_MESSAGE = 32 * 1024  # A plugin may give every node a reason of its own.

_log = structlog.get_logger()


@dataclass(slots=True)
class _Wanted:
    pod: Pod
    nominated_node_name: str
    condition: tuple[str, str] | None
    """Reason and message."""
    failures: int = 0


class Conditions:
    """Writes only each pod's latest verdict, and only if the pod does not show it already.

    A patch names the version that it was computed from, so it cannot land on a pod that has since been
    bound, or on a namesake.
    """

    def __init__(self, writer: Writer, cache: Cache) -> None:
        self._writer = writer
        self._cache = cache
        self._wanted: dict[str, _Wanted] = {}
        self._due: asyncio.Queue[str] = asyncio.Queue()
        self._in_hand: set[str] = set()  # Due, being written, or waiting to be tried again.
        self._outdated: set[str] = set()  # The server has a later version than the cache.

    def report(self, pod: Pod, condition: tuple[str, str] | None) -> None:
        """Write this reason and message, if given, and the pod's nomination as the cache now has it."""
        if self._cache.waiting(pod) is None:
            return
        earlier = self._wanted.get(pod.uid)
        condition = condition or (earlier.condition if earlier else None)
        self._wanted[pod.uid] = _Wanted(pod, self._cache.nominated_node(pod), condition)
        self._schedule(pod.uid)

    def on_change(self, pod: Pod, *, still_waiting: bool) -> None:
        self._outdated.discard(pod.uid)
        if not still_waiting:
            self._wanted.pop(pod.uid, None)
        self._schedule(pod.uid)

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(_WORKERS)))

    async def drain(self) -> None:
        await self._due.join()

    def _schedule(self, uid: str) -> None:
        if uid in self._wanted and uid not in self._in_hand and uid not in self._outdated:
            self._in_hand.add(uid)
            self._due.put_nowait(uid)

    def _hand_back(self, uid: str) -> None:
        self._in_hand.discard(uid)
        self._schedule(uid)

    async def _work(self) -> None:
        while True:
            uid = await self._due.get()
            wanted = self._wanted.get(uid)
            if delay := await self._write(wanted) if wanted else 0.0:
                asyncio.get_running_loop().call_later(delay, self._hand_back, uid)
            else:
                self._hand_back(uid)
            self._due.task_done()

    async def _write(self, wanted: _Wanted) -> float:
        """Returns how long to wait before trying again, if that is needed."""
        pod = self._cache.waiting(wanted.pod)
        if pod is not None and (status := _changes(pod, wanted)):
            patch = {"metadata": {"resourceVersion": pod.resource_version}, "status": status}
            target = path(PODS, pod.namespace, pod.name, "status")
            try:
                reply = await self._writer.send(Lane.STATUS, "PATCH", target, patch, STRATEGIC_MERGE)
                # A patch that admission has undone makes no new version, and the watch stays quiet.
                if wire.metadata(reply).resource_version != pod.resource_version:
                    self._expect_update(pod)
            except KubeError as error:
                if code_of(error) == 409:
                    self._expect_update(pod)
                    return 0.0
                if code_of(error) != 404 and not isinstance(error, Fenced):
                    if not wanted.failures:
                        _log.warning("cannot write the pod's status; retrying", pod=pod.key, error=str(error))
                    wanted.failures += 1
                    return min(0.25 * 2.0 ** min(wanted.failures, 10), _MAX_RETRY_DELAY)
        if self._wanted.get(wanted.pod.uid) is wanted:
            del self._wanted[wanted.pod.uid]
        return 0.0

    def _expect_update(self, pod: Pod) -> None:
        if self._cache.waiting(pod) is pod:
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
