"""Asks the server whether it has an API."""

import msgspec

from scheduler.kube.client import Client, api_path
from scheduler.kube.errors import ApiError, KubeError, ReplyLost
from scheduler.model.resource import Object, Resource


class _Served(msgspec.Struct):
    name: str


class _ResourceList(msgspec.Struct):
    resources: list[_Served] | None = None


async def serves(client: Client, resource: Resource[Object]) -> bool:
    """Whether the server has `resource` in that version. It needs no permission on the resource."""
    try:
        body = await client.request("GET", api_path(resource), throttle=False)
    except ApiError as error:
        if error.code == 404 and resource.group:
            return False
        raise
    try:
        listed = msgspec.json.decode(body, type=_ResourceList).resources or []
    except ValueError as error:
        raise ReplyLost(f"unreadable discovery document: {error}") from None
    return any(each.name == resource.plural for each in listed)


async def explains(client: Client, resource: Resource[Object], error: KubeError) -> bool:
    """Whether a request failed because the API is absent. A 403 may mean that: RBAC answers first."""
    if not isinstance(error, ApiError) or error.code not in (403, 404):
        return False
    try:
        if await serves(client, resource):
            return False
        # A load balancer with no backend says 404 to everything, and must not empty a store.
        await client.request("GET", "/api", throttle=False)
    except KubeError:
        return False
    return True
