"""Changing some of a node's taints, and leaving the others as they are."""

from collections.abc import Callable, Collection
from typing import Any

import msgspec

from scheduler.kube.client import Client, path
from scheduler.kube.errors import ApiError, ReplyLost
from scheduler.model.node import NODES
from scheduler.model.wire import Metadata, Wire

_TRIES = 5


class _Spec(Wire):
    taints: list[dict[str, Any]] | None = None


class _Node(Wire):
    metadata: Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)


async def set_taints(
    client: Client,
    node_name: str,
    *,
    managed: Collection[str],
    wanted: Collection[str],
    fence: Callable[[], bool] | None = None,
) -> None:
    """Of the `managed` keys, leave just the `wanted` ones on the node, as NoSchedule. Raises `KubeError`.

    The API can only replace the whole list, so the write names the version that the list was read from.
    A node that no longer exists needs no change.
    """
    target = path(NODES, name=node_name)
    for tries_left in reversed(range(_TRIES)):
        try:
            node = _decode(await client.request("GET", target))
            taints = node.spec.taints or []
            if {taint["key"] for taint in taints if taint["key"] in managed} == set(wanted):
                return
            taints = [taint for taint in taints if taint["key"] not in managed]
            taints += [{"key": key, "effect": "NoSchedule"} for key in wanted]
            version = node.metadata.resource_version
            patch = {"metadata": {"resourceVersion": version}, "spec": {"taints": taints or None}}
            body, content_type = msgspec.json.encode(patch), "application/merge-patch+json"
            await client.request("PATCH", target, body=body, content_type=content_type, fence=fence)
            return
        except ApiError as error:
            if error.code == 404:
                return
            if error.code != 409 or not tries_left:
                raise


def _decode(body: bytes) -> _Node:
    try:
        return msgspec.json.decode(body, type=_Node)
    except ValueError as error:
        raise ReplyLost(f"unreadable node: {error}") from None
