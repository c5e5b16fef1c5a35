"""Evicting a preemption's victim, or a pod that moves."""

import asyncio

from scheduler.binder.conditions import timestamp
from scheduler.binder.writer import STRATEGIC_MERGE, WriteKind, Writer, is_transient
from scheduler.framework import PODS, Pod
from scheduler.kube.client import path
from scheduler.kube.errors import ApiError, KubeError

_TRIES = 3


async def evict(writer: Writer, victim: Pod, preemptor: Pod) -> bool:
    """Mark the pod and delete it. False if it was gone already. Raises `KubeError`."""
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": f"{preemptor.scheduler_name}: preempting to accommodate a higher priority pod",
        "lastTransitionTime": timestamp(),
        "observedGeneration": victim.generation,
    }
    # The UID makes both requests fail on a new pod of the same name. Nothing else of the status is sent.
    mark = {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}
    delete = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": victim.uid}}
    target = path(PODS, victim.namespace, victim.name)
    try:
        if not victim.preempted:
            await _send(writer, "PATCH", f"{target}/status", mark, STRATEGIC_MERGE)
        await _send(writer, "DELETE", target, delete, "application/json")
    except ApiError as error:
        if _is_gone(error):
            return False
        raise
    return True


async def request_eviction(writer: Writer, pod: Pod, *, dry_run: bool) -> bool:
    """Through the Eviction API, which keeps to disruption budgets. False if the pod was gone already.

    Raises `KubeError`. Nothing is retried, since a budget's refusal looks like a busy server's.
    """
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] if dry_run else []},
    }
    target = f"{path(PODS, pod.namespace, pod.name)}/eviction"
    try:
        await writer.send(
            WriteKind.EVICTION,
            "POST",
            target,
            body,
            fence=lambda: not writer.why_blocked(),
            waits_if_busy=False,
        )
    except ApiError as error:
        if _is_gone(error):
            return False
        raise
    return True


def _is_gone(error: ApiError) -> bool:
    is_about_uid = "metadata.uid" in error.message or "UID in " in error.message
    return error.code == 404 or (error.code in (409, 422) and is_about_uid)


async def _send(writer: Writer, method: str, target: str, body: object, content_type: str) -> None:
    for attempt in range(1, _TRIES + 1):
        try:
            await writer.send(
                WriteKind.EVICTION, method, target, body, content_type, lambda: not writer.why_blocked()
            )
            return
        except KubeError as error:
            if attempt == _TRIES or not is_transient(error):
                raise
        await asyncio.sleep(0.1 * attempt)
