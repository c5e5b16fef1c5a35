"""Reading all objects of one kind, page by page, without holding up the loop."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

import structlog

from scheduler.kube import discovery, wire
from scheduler.kube.client import Client, path
from scheduler.kube.errors import KubeError
from scheduler.model.resource import Json, Resource, T

PAGE_SIZE = 500
PAGE_TIMEOUT = 65.0  # the server gives up after 60 s

_SLICE = 0.003  # of decoding, before other tasks get a turn

log = structlog.get_logger()


async def list_all(client: Client, resource: Resource[T]) -> list[T]:
    """One consistent read, of nothing if the API is absent. What cannot be decoded is logged and left out."""
    objects = []
    pacer = Pacer()
    try:
        async with paged(client, resource, PAGE_TIMEOUT) as pages:
            async for page in pages:
                for item in page.items or ():
                    if (obj := decode_or_log(resource, item)) is not None:
                        objects.append(obj)
                    if pacer.due():
                        await pacer.pause()
    except KubeError as error:
        if await discovery.explains(client, resource, error):
            return []
        raise
    return objects


@contextlib.asynccontextmanager
async def paged(
    client: Client, resource: Resource[T], timeout: float
) -> AsyncIterator[AsyncIterator[wire.Page]]:
    """The server writes each page while the one before it is being decoded."""

    async def fetch(params: dict[str, str | int]) -> wire.Page:
        return wire.page(await client.request("GET", path(resource), params=params, timeout=timeout))

    fetching = asyncio.create_task(fetch({"limit": PAGE_SIZE}))

    async def pages() -> AsyncIterator[wire.Page]:
        nonlocal fetching
        while (page := await fetching).metadata.next_page:
            fetching = asyncio.create_task(fetch({"limit": PAGE_SIZE, "continue": page.metadata.next_page}))
            yield page
        yield page

    try:
        yield pages()
    finally:
        if not fetching.cancel() and not fetching.cancelled():
            fetching.exception()  # Of no interest any more, and otherwise logged.


def decode_or_log(resource: Resource[T], data: Json) -> T | None:
    try:
        return wire.decode_any_depth(resource.decode, data)
    except Exception as error:  # a plugin's decoder too: no one object may stop the watch
        log.error(
            "cannot decode an object; ignoring this version of it",
            resource=str(resource),
            key=wire.metadata(data).key,
            error=f"{type(error).__name__}: {error}",
        )
        return None


class Pacer:
    """Tells a long run of work when to let the loop turn, so that binds and the Lease go on."""

    def __init__(self) -> None:
        self._pause_at = 0.0

    def due(self) -> bool:
        return time.monotonic() >= self._pause_at

    async def pause(self) -> None:
        await asyncio.sleep(0)
        self._pause_at = time.monotonic() + _SLICE
