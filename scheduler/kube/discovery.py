"""Asks the server whether it has an API, and which release it is."""

import msgspec

from scheduler.kube.client import Client, api_path
from scheduler.kube.errors import ApiError, KubeError, ReplyLost
from scheduler.model.kubernetes_version import KubernetesVersion
from scheduler.model.resource import Object, Resource

_VERSION_TIMEOUT = 5.0


class _Served(msgspec.Struct):
    name: str


class _ResourceList(msgspec.Struct):
    resources: list[_Served] | None = None


class _VersionInfo(msgspec.Struct, rename="camel"):
    major: str = ""
    minor: str = ""
    emulation_major: str = ""
    emulation_minor: str = ""
    git_version: str = ""


async def server_version(client: Client) -> KubernetesVersion:
    """Raises `KubeError`."""
    body = await client.request("GET", "/version", throttle=False, timeout=_VERSION_TIMEOUT)
    try:
        return decode_version(body)
    except ValueError as error:
        raise ReplyLost(f"unreadable version: {error}") from None


def decode_version(body: bytes) -> KubernetesVersion:
    """The release that the server acts as, which is older than its binary if it emulates one."""
    info = msgspec.json.decode(body, type=_VersionInfo)
    # Servers before 1.33 do not tell what they emulate, and some vendors' builds leave `minor` empty.
    for major, minor in ((info.emulation_major, info.emulation_minor), (info.major, info.minor)):
        if major and minor:
            return KubernetesVersion.parse(f"{major}.{minor}")
    return KubernetesVersion.parse(info.git_version)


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
