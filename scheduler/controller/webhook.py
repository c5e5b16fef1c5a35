"""The mutating webhook that sets `schedulerName`.

The chart's webhook configuration chooses the namespaces, so every pod that arrives here has opted in.
"""

from collections.abc import AsyncIterator, Mapping
from typing import Any

import kopf

from scheduler.controller.leader import Leadership

HANDLER = "scheduler-name"  # also the path that the API server calls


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
            patch.spec["schedulerName"] = scheduler_name


def _is_eligible(pod: Mapping[str, Any]) -> bool:
    """A node's own agents must start even when berth cannot, and a pod that names a node needs nobody."""
    spec = pod.get("spec") or {}
    owners = (pod.get("metadata") or {}).get("ownerReferences") or []
    return (
        spec.get("schedulerName") in (None, "", "default-scheduler")
        and not spec.get("nodeName")
        and not any(owner.get("kind") == "DaemonSet" for owner in owners)
    )
