"""Reads into an offline scheduler as much of a cluster as the caller may list."""

from pathlib import Path
from typing import Any

from scheduler.cache.cache import Feed
from scheduler.clock import RealClock, VirtualClock
from scheduler.config import Config
from scheduler.explanation.policy import from_file, installed
from scheduler.kube import discovery, wire
from scheduler.kube.client import Client, path
from scheduler.kube.errors import ApiError
from scheduler.kube.listing import PAGE_TIMEOUT, decode_or_log, list_all
from scheduler.runtime.registry import Registry
from scheduler.simulation.memory import MemoryCluster


async def configs_of(
    client: Client, registry: Registry, file: Path | None, preset: str | None = None
) -> list[Config]:
    """That of the file, or else those of the installed releases. Empty if the caller may not read those."""
    policies = [from_file(file, registry, preset)] if file else (await installed(client, registry, preset))[0]
    return [each.config for each in policies]


def scheduler_as_of_now(
    config: Config | None, registry: Registry, preset: str | None = None
) -> MemoryCluster:
    return MemoryCluster(
        config or from_file(None, registry, preset).config, registry, VirtualClock(RealClock().now())
    )


async def objects_of(
    client: Client, feed: Feed[Any], namespace: str = "", fields: str = ""
) -> list[Any] | None:
    """None if they are forbidden. With no namespace, those of all."""
    resource = feed.resource
    try:
        if not (namespace or fields):
            return await list_all(client, resource)
        params: dict[str, str | int] = {"fieldSelector": fields}
        body = await client.request("GET", path(resource, namespace), params=params, timeout=PAGE_TIMEOUT)
    except ApiError as error:
        if await discovery.explains(client, resource, error):
            return []
        if error.code == 403:
            return None
        raise
    return [each for item in wire.page(body).items or () if (each := decode_or_log(resource, item))]


async def fill(client: Client, feed: Feed[Any], namespace: str = "") -> bool:
    """False if its objects are forbidden."""
    found = await objects_of(client, feed, namespace)
    for each in found or ():
        feed.put(each)
    return found is not None
