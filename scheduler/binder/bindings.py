"""Posting one binding, and finding out what became of it."""

import asyncio
import time
from collections.abc import Callable

from scheduler.binder.writer import Lane, Writer, code_of
from scheduler.framework import PODS, Pod, Status
from scheduler.framework.failure import Halt
from scheduler.kube.client import path
from scheduler.kube.errors import ApiError, Fenced, KubeError, ReplyLost

# The server is told to give up on a binding after this long, which bounds how late one can land.
_SERVER_TIMEOUT = 5
_MAY_LAND_FOR = _SERVER_TIMEOUT + 2.0
_SENDS = 3
_POLL = 0.5


async def post_binding(writer: Writer, pod: Pod, node_name: str, misfit: Callable[[], str | None]) -> None:
    """Returns once the pod is known to be bound there, and raises `Halt` once it is known not to be.

    A binding names the pod's UID and is refused for a pod that has a node, so repeating it is safe.
    """
    target = f"{path(PODS, pod.namespace, pod.name, 'binding')}?timeout={_SERVER_TIMEOUT}s"
    body = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod.name, "uid": pod.uid},
        "target": {"kind": "Node", "name": node_name},
    }
    cause, in_doubt_until = "", None

    def fence() -> bool:
        nonlocal cause
        cause = misfit() or ("" if writer.leading() else "this replica no longer leads")
        return not cause

    for _ in range(_SENDS):
        try:
            await writer.send(Lane.BIND, "POST", target, body, fence=fence)
            return
        except KubeError as error:
            cause = cause if isinstance(error, Fenced) else str(error)
            if _may_yet_land(error):
                in_doubt_until = time.monotonic() + _MAY_LAND_FOR
                continue
            if code_of(error) >= 500:
                in_doubt_until = in_doubt_until or time.monotonic()
            break
    if in_doubt_until is None or not await is_bound(writer, pod, node_name, in_doubt_until):
        raise Halt("", Status.error(cause))


def _may_yet_land(error: KubeError) -> bool:
    """Whoever answered, if anybody did, stopped waiting for the outcome."""
    if isinstance(error, ApiError):
        timed_out = error.code == 500 and ("timed out" in error.message or "deadline" in error.message)
        return timed_out or error.code in (502, 504) or (error.code == 503 and not error.reason)
    return isinstance(error, ReplyLost)


async def is_bound(writer: Writer, pod: Pod, node_name: str, in_doubt_until: float) -> bool:
    """Ask until the server says. "Not bound" counts only if it was asked after the doubt had passed."""
    while True:
        asked_at = time.monotonic()
        try:
            current = PODS.decode(await writer.client.request("GET", path(PODS, pod.namespace, pod.name)))
            if current.uid != pod.uid or current.node_name or asked_at >= in_doubt_until:
                return (current.uid, current.node_name) == (pod.uid, node_name)
        except (KubeError, ValueError) as error:
            # Without the right to read the pod, only the watch can tell; it has had the time to.
            refused = isinstance(error, ApiError) and error.code == 403 and asked_at >= in_doubt_until
            if refused or (isinstance(error, ApiError) and error.code == 404):
                return False
        await asyncio.sleep(_POLL)
