"""Posting one binding, and finding out what became of it."""

import asyncio
import time
from collections.abc import Callable

from scheduler.binder.writer import WriteKind, Writer, code_of
from scheduler.framework import PODS, Pod, Status
from scheduler.framework.status_error import StatusError
from scheduler.kube.client import path
from scheduler.kube.errors import ApiError, Fenced, KubeError, ReplyLost

EXTENDER_MAY_BIND_FOR = 7.0
_COMMIT_MARGIN = 2.0  # For a write that the server had passed on to etcd when it gave up.
_SENDS = 3
_POLL = 0.5
_TOO_SLOW = (
    "the API server did not finish the binding within {timeout:g}s; a slow admission webhook on pods/binding "
    "is the usual cause, and --bind-timeout sets the limit: {error}"
)


async def post_binding(writer: Writer, pod: Pod, node_name: str, recheck: Callable[[], str | None]) -> None:
    """Returns once the pod is known to be bound there, and raises `StatusError` once it is known not to be.

    A binding names the pod's UID and is refused for a pod that has a node, so repeating it is safe.
    It also names the pod's version. One that is delayed is thus refused as soon as anybody,
    such as the next leader, has written to the pod.
    """
    target = path(PODS, pod.namespace, pod.name, "binding")
    metadata = {"name": pod.name, "uid": pod.uid, "resourceVersion": pod.resource_version}
    body = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": metadata,
        "target": {"kind": "Node", "name": node_name},
    }
    cause, sent_at, unanswered, unknown_until = "", 0.0, 0, None

    def fence() -> bool:
        nonlocal cause, sent_at
        cause = recheck() or writer.why_blocked()  # In this order, since a recheck takes time.
        sent_at = time.monotonic()
        return not cause and writer.bind_timeout.allows(timeout)

    while unanswered < _SENDS:
        timeout = writer.bind_timeout.choose()
        try:
            timed = f"{target}?timeout={timeout:g}s"
            await writer.send(
                WriteKind.BIND, "POST", timed, body, fence=fence, timeout=timeout + _COMMIT_MARGIN
            )
            writer.bound_at = max(writer.bound_at, sent_at)
            return
        except KubeError as error:
            if isinstance(error, Fenced) and not cause:
                continue  # The Lease no longer covers that timeout, so the next try has a shorter one.
            cause = cause if isinstance(error, Fenced) else str(error)
            if _may_still_succeed(error):
                # A request that got no answer may have reached the server only just now.
                started_by = sent_at if isinstance(error, ApiError) else time.monotonic()
                latest = max(started_by + timeout, time.monotonic()) + _COMMIT_MARGIN
                unanswered, unknown_until = unanswered + 1, max(unknown_until or 0.0, latest)
                # At its deadline the server answers with an error, or just hangs up.
                if timeout <= time.monotonic() - sent_at < timeout + _COMMIT_MARGIN / 2:
                    cause = _TOO_SLOW.format(timeout=timeout, error=error)
                    break  # Sending it again would only take as long again.
                continue
            # A pod that is often updated must not lose this race for ever.
            if code_of(error) == 409 and "resourceVersion" in metadata:
                del metadata["resourceVersion"]
                continue
            if code_of(error) >= 500:
                unknown_until = unknown_until or time.monotonic()
            break
    if unknown_until is None or not await is_bound(writer, pod, node_name, unknown_until):
        raise StatusError("", Status.error(cause))


def _may_still_succeed(error: KubeError) -> bool:
    """Whoever answered, if anybody did, stopped waiting for the outcome."""
    if isinstance(error, ApiError):
        timed_out = error.code == 500 and ("timed out" in error.message or "deadline" in error.message)
        return timed_out or error.code in (502, 504) or (error.code == 503 and not error.reason)
    return isinstance(error, ReplyLost)


async def is_bound(writer: Writer, pod: Pod, node_name: str, unknown_until: float) -> bool:
    """Reads the pod until the server answers. "Not bound" counts only if asked after `unknown_until`."""
    while True:
        asked_at = time.monotonic()
        try:
            current = PODS.decode(await writer.client.request("GET", path(PODS, pod.namespace, pod.name)))
            if current.uid != pod.uid or current.node_name or asked_at >= unknown_until:
                return (current.uid, current.node_name) == (pod.uid, node_name)
        except (KubeError, ValueError) as error:
            # Without the right to read the pod, only the watch can tell; it has had the time to.
            refused = isinstance(error, ApiError) and error.code == 403 and asked_at >= unknown_until
            if refused or (isinstance(error, ApiError) and error.code == 404):
                return False
        await asyncio.sleep(_POLL)
