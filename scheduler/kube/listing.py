"""Reading all objects of one kind, page by page, without holding up the loop."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

import structlog

from scheduler.kube import discovery, wire
from scheduler.kube.client import Client, path
from scheduler.kube.errors import ApiError, KubeError
from scheduler.model.resource import Json, Resource, T

R = TypeVar("R")
Pages = AsyncIterator[wire.Page]

PAGE_SIZE = 500
PAGE_TIMEOUT = 65.0  # the server gives up after 60 s

_SLICE = 0.003  # of decoding, before other tasks get a turn

log = structlog.get_logger()


async def list_all(client: Client, resource: Resource[T]) -> list[T]:
    """One consistent read, of nothing if the API is absent. What cannot be decoded is logged and left out."""

    async def collect(pages: Pages) -> list[T]:
        objects = []
        pacer = Pacer()
        async for page in pages:
            for item in page.items or ():
                if (obj := decode_or_log(resource, item)) is not None:
                    objects.append(obj)
                if pacer.due():
                    await pacer.pause()
        return objects

    try:
        return await read_pages(client, resource, PAGE_TIMEOUT, collect)
    except KubeError as error:
        if await discovery.explains(client, resource, error):
            return []
        raise


async def read_pages(
    client: Client, resource: Resource[T], timeout: float, consume: Callable[[Pages], Awaitable[R]]
) -> R:
    """Gives `consume` the pages of one list. If their continue token expires, it is called again.

    The second list comes in one piece, as client-go's does. Pages that took too long once may do so for ever.
    """
    try:
        async with _paged(client, resource, timeout, {"limit": PAGE_SIZE}) as pages:
            return await consume(pages)
    except ApiError as error:
        if error.code != 410:
            raise
    log.info("a list's continue token has expired; listing in one piece", resource=str(resource))
    async with _paged(client, resource, timeout, {}) as pages:
        return await consume(pages)


@contextlib.asynccontextmanager
async def _paged(
    client: Client, resource: Resource[T], timeout: float, limit: dict[str, str | int]
) -> AsyncIterator[Pages]:
    """The server writes each page while the one before it is being decoded."""

    async def fetch(params: dict[str, str | int]) -> wire.Page:
        return wire.page(await client.request("GET", path(resource), params=params, timeout=timeout))

    fetching = asyncio.create_task(fetch(limit))

    async def pages() -> Pages:
        nonlocal fetching
        while (page := await fetching).metadata.next_page:
            fetching = asyncio.create_task(fetch({**limit, "continue": page.metadata.next_page}))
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
