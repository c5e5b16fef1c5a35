"""List-and-watch: keeps a sink equal to the server's objects of one kind.

Every list is a consistent read, never one from a cache that may lag, and no watch runs beside it.
So the sink never sees an object go back in time.
"""

import asyncio
import contextlib
import math
import random
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Generic, NoReturn, Protocol, TypeVar

import structlog

from scheduler.kube import discovery, wire
from scheduler.kube.access import Permission
from scheduler.kube.client import Client, path, status_error
from scheduler.kube.errors import ApiError, KubeError
from scheduler.kube.listing import PAGE_TIMEOUT, Pacer, Pages, decode_or_log, read_pages
from scheduler.model.resource import Json, Object, Resource, T

T_contra = TypeVar("T_contra", bound=Object, contravariant=True)

SILENCE = 75.0
ABSENT_POLL = 4.0

_FIRST_BACKOFF = 0.2
_MAX_BACKOFF = 10.0
_MAX_BACKOFF_WHILE_FORBIDDEN = 60.0

log = structlog.get_logger()


class Sink(Protocol[T_contra]):
    """Where objects go. An exception from it ends `Reflector.run`."""

    def put(self, obj: T_contra, /) -> None:
        """Adds or replaces an object. A relist repeats those that have not changed."""

    def delete(self, key: str, /) -> None:
        """Removes an object. The key may be unknown, if the object could never be decoded."""

    def keys(self) -> Iterable[str]: ...


class Reflector(Generic[T]):
    """One resource's list-and-watch. A watch that says nothing for `silence` seconds is replaced.

    An `optional` one counts as synced while it may not list. Its sink then keeps whatever it has.
    """

    def __init__(
        self,
        client: Client,
        resource: Resource[T],
        sink: Sink[T],
        *,
        silence: float = SILENCE,
        optional: bool = False,
    ) -> None:
        self.resource = resource
        self.has_synced = False
        self.relists = 0  # whole lists after the first
        self.absent = False  # the server does not have this API
        self.heard_at = time.monotonic()  # when the server last sent anything
        self._client = client
        self._sink = sink
        self._silence = silence
        self._optional = optional
        self._log = log.bind(resource=str(resource))
        self._version = ""  # where to watch from; empty when a list is needed
        self._problems: dict[str, str] = {}  # by verb, until that verb works again
        self._backoff = _FIRST_BACKOFF
        self._watching = False
        self._followed_at = time.monotonic()  # when the last list or watch ended
        self._broken_at = -math.inf  # when the last watch ended, or a request failed
        self._listed_at = -math.inf  # when the last whole list started
        self._wanted_since = -math.inf
        self._listed = asyncio.Event()
        self._interruption: asyncio.Timeout | None = None
        self._pacer = Pacer()

    @property
    def staleness(self) -> float:
        """Seconds since the server last sent anything. A quiet, healthy watch stays under `silence`."""
        return time.monotonic() - self.heard_at

    @property
    def unwatched_for(self) -> float:
        """Seconds since a list or a watch last ended; zero while a watch is open."""
        return 0.0 if self._watching else time.monotonic() - self._followed_at

    @property
    def problem(self) -> str | None:
        """Why the sink is not being kept up to date, if it is not."""
        return next(iter(self._problems.values()), None)

    async def synced(self, since: float = -math.inf) -> None:
        """Returns once a list that started at or after the monotonic time `since` is applied whole."""
        while (early := since - time.monotonic()) > 0:  # noqa: ASYNC110 (timers may fire early)
            await asyncio.sleep(early)
        if since > max(self._wanted_since, self._listed_at):
            self._wanted_since = since
            if self._interruption and not self._interruption.expired():
                self._interruption.reschedule(0)
        while not self.has_synced or self._listed_at < since:
            await self._listed.wait()

    async def recovered(self) -> None:
        """Returns once a watch has opened and a list has covered the gap before it.

        A watch that resumes brings what was missed too, but does not say when it is through.
        """
        while not self._watching:  # noqa: ASYNC110 (rare, and not urgent)
            await asyncio.sleep(0.05)
        await self.synced(self._broken_at)

    async def run(self) -> NoReturn:
        while True:
            must_list = self._listed_at < self._wanted_since or not (self._version or self.absent)
            try:
                if must_list:
                    await self._list()
                else:
                    async with self._until_list_wanted():
                        await (self._await_api() if self.absent else self._watch())
            except KubeError as error:
                await self._recover("list" if must_list or self.absent else "watch", error)

    @contextlib.asynccontextmanager
    async def _until_list_wanted(self) -> AsyncIterator[None]:
        """A block that `synced` may cut short."""
        interruption = asyncio.timeout(None)
        try:
            async with interruption:
                self._interruption = interruption
                yield
        except TimeoutError:
            if not interruption.expired():
                raise
        finally:
            self._interruption = None

    async def _list(self) -> None:
        started = time.monotonic()
        self._version = ""  # after half a list the sink is ahead of the old version
        timeout = min(PAGE_TIMEOUT, self._silence)
        seen, version = await read_pages(self._client, self.resource, timeout, self._put_pages)
        await self._delete_all_but(seen)
        if self.absent:
            self._log.info("the server now has this API", api_version=self.resource.api_version)
        self.absent = False
        self.relists += self.has_synced
        self._version = version
        self._works("list")
        self._announce_list(started)

    async def _put_pages(self, pages: Pages) -> tuple[set[str], str]:
        """Returns the list's keys and its resource version."""
        seen = set()
        async for page in pages:
            self.heard_at = time.monotonic()
            for item in page.items or ():
                seen.add(self._put(item))
                if self._pacer.due():
                    await self._pacer.pause()
            version = page.metadata.resource_version
        return seen, version

    def _put(self, item: Json) -> str:
        """Returns its key, even if it cannot be decoded."""
        if (obj := decode_or_log(self.resource, item)) is None:
            return wire.metadata(item).key
        self._sink.put(obj)
        return obj.key

    async def _delete_all_but(self, seen: set[str]) -> None:
        known = self._sink.keys()  # may be a live view
        for key in [key for key in known if key not in seen]:
            self._sink.delete(key)
            if self._pacer.due():
                await self._pacer.pause()

    def _announce_list(self, started: float) -> None:
        self.has_synced = True
        self._listed_at = started
        self._followed_at = time.monotonic()
        self._listed.set()
        self._listed.clear()

    async def _watch(self) -> None:
        # Bookmarks are not promised, but a hang-up at this timeout is: that makes silence a fault.
        seconds = max(1, int(self._silence * random.uniform(0.55, 0.8)))
        params: dict[str, str | int] = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": seconds,
        }
        lines = _Lines()
        async with self._client.stream(path(self.resource), params=params, silence=self._silence) as read:
            self._works("watch")
            self._watching = True
            opened, version = time.monotonic(), self._version
            try:
                while chunk := await read():
                    self.heard_at = time.monotonic()
                    for line in lines.feed(chunk):
                        self._apply(line)
                        if self._pacer.due():
                            await self._pacer.pause()
            finally:
                self._watching = False
                self._followed_at = self._broken_at = time.monotonic()
                if healthy := self._version not in ("", version) or time.monotonic() - opened > 0.9:
                    self._backoff = _FIRST_BACKOFF
        if not healthy:
            await self._back_off()

    def _apply(self, line: bytes) -> None:
        try:
            event = wire.event(line)
            if event.type == "ERROR":
                raise status_error(event.object)
            changed = event.type in ("ADDED", "MODIFIED")
            obj = decode_or_log(self.resource, event.object) if changed else None
            identity = wire.metadata(event.object) if obj is None else obj
        except KubeError as error:
            if not (isinstance(error, ApiError) and error.code == 429):
                self._version = ""  # watching from here again would meet the same fault
            raise
        if obj is not None:
            self._sink.put(obj)
        elif event.type == "DELETED":
            self._sink.delete(identity.key)
        self._version = identity.resource_version or wire.metadata(event.object).resource_version

    async def _await_api(self) -> None:
        while True:
            await asyncio.sleep(ABSENT_POLL * random.uniform(0.75, 1))
            served = await discovery.serves(self._client, self.resource)
            self._works("list")
            if served:
                self._wanted_since = time.monotonic()
                return

    async def _recover(self, verb: str, error: KubeError) -> None:
        started = self._broken_at = time.monotonic()
        if await discovery.explains(self._client, self.resource, error):
            await self._become_absent(started)
            return
        longest = _MAX_BACKOFF
        if isinstance(error, ApiError) and (error.code == 410 or "resource version" in error.message):
            self._log.info("the server no longer has our resource version; listing again")
            self._version = ""
        else:
            problem = Permission(verb, self.resource.group, self.resource.plural).explain(error)
            if problem != self._problems.get(verb):
                self._log.warning("list-and-watch failed; retrying", error=problem)
            elif self._optional and verb == "list" and isinstance(error, ApiError) and error.code == 403:
                # Only the second refusal counts, since a server that is starting may refuse anybody.
                self._do_without(started)
                longest = _MAX_BACKOFF_WHILE_FORBIDDEN
            self._problems[verb] = problem
        async with self._until_list_wanted():
            await self._back_off(longest)

    def _do_without(self, started: float) -> None:
        self.absent = False
        if not any(self._sink.keys()):  # Objects that were read earlier do grow stale.
            self.heard_at = time.monotonic()
        self._announce_list(started)

    async def _become_absent(self, started: float) -> None:
        if not self.absent:
            self._log.info(
                "the server does not have this API; treating it as empty",
                api_version=self.resource.api_version,
            )
        self.absent = True
        self._version = ""
        self._problems.clear()
        self._backoff = _FIRST_BACKOFF
        self.heard_at = time.monotonic()
        await self._delete_all_but(set())
        self._announce_list(started)

    def _works(self, verb: str) -> None:
        self.heard_at = time.monotonic()
        if self._problems.pop(verb, None) and not self._problems:
            self._log.info("list-and-watch works again")

    async def _back_off(self, longest: float = _MAX_BACKOFF) -> None:
        delay, self._backoff = min(self._backoff, longest), min(2 * self._backoff, longest)
        await asyncio.sleep(delay * random.uniform(0.5, 1))


class _Lines:
    """Splits a stream into lines of any length."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            line = chunk[start:end]
            if self._unfinished:
                line = b"".join([*self._unfinished, line])
                self._unfinished.clear()
            if line:
                yield line
            start = end + 1
        if start < len(chunk):
            self._unfinished.append(chunk[start:])
