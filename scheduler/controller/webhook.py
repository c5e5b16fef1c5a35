"""The mutating webhook that sets `schedulerName`.

The chart's webhook configuration chooses the namespaces, so every pod that arrives here has opted in.
"""

from collections.abc import AsyncIterator, Mapping
from typing import Any

import kopf
import msgspec

from scheduler.controller.leader import Leadership
from scheduler.model.pod import why_not_judged
from scheduler.model.pod_decoding import decode_pod

HANDLER = "scheduler-name"  # also the path that the API server calls
_MAX_WARNING = 256  # the API server may cut off a longer one


class Server:
    """kopf's webhook server, which also says whether its port is open yet."""

    def __init__(self, server: kopf.WebhookServer) -> None:
        self._server = server
        self._listening = False

    def problem(self) -> str | None:
        return None if self._listening else "the webhook waits for the API server"

    async def __call__(self, fn: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        async with self._server as server:
            async for config in server(fn):
                self._listening = True
                yield config


def register(registry: kopf.OperatorRegistry, scheduler_name: str, leadership: Leadership) -> None:
    # kopf turns an exception into a denial, which failurePolicy does not excuse: nothing here may raise.
    @kopf.on.mutate("v1", "pods", id=HANDLER, registry=registry)
    async def set_scheduler_name(*, body: kopf.Body, patch: kopf.Patch, **request: Any) -> None:
        if request["operation"] == "CREATE" and leadership.held and _is_eligible(body):
            if cause := why_berth_would_refuse(body):
                request["warnings"].append(
                    f"the pod is left to the default scheduler: {cause}"[:_MAX_WARNING]
                )
            else:
                patch.spec["schedulerName"] = scheduler_name


def why_berth_would_refuse(pod: Mapping[str, Any]) -> str | None:
    """Goes by the pod alone: the claims and the PodGroup that it names may not exist yet."""
    try:
        metadata = {"name": "", **(pod.get("metadata") or {})}  # A generated name is yet to be chosen.
        return why_not_judged(decode_pod(msgspec.json.encode({**pod, "metadata": metadata})))
    except Exception as error:  # The pod has not been validated yet, so it may hold anything.
        return f"berth cannot read this pod: {error}"


def _is_eligible(pod: Mapping[str, Any]) -> bool:
    """A node's own agents must start even when berth cannot, and a pod that names a node needs nobody."""
    spec = pod.get("spec") or {}
    owners = (pod.get("metadata") or {}).get("ownerReferences") or []
    return (
        spec.get("schedulerName") in (None, "", "default-scheduler")
        and not spec.get("nodeName")
        and not any(owner.get("kind") == "DaemonSet" for owner in owners)
    )
