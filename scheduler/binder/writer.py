"""Limits and orders the writes in flight. The API server is the bottleneck, so bindings go first."""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import Callable, Iterator
from enum import IntEnum

import msgspec

from scheduler.binder.bind_timeout import BindTimeout
from scheduler.kube.client import DEFAULT_TIMEOUT, Client
from scheduler.kube.errors import ApiError, KubeError, NotSent, ReplyLost

SLOTS = 32
# Bindings leave this many slots to other writes, and other writes leave as many to bindings. So hung
# writes of one sort cannot block the other.
_RESERVED_SLOTS = 4
_EVENT_SLOTS = 16
_BUSY = 8  # With this many other writes in flight, an Event would only slow them down.

STRATEGIC_MERGE = "application/strategic-merge-patch+json"
MERGE = "application/merge-patch+json"


class WriteKind(IntEnum):
    BIND = 0
    EVICTION = 1
    STATUS = 2
    EVENT = 3


class Slots:
    def __init__(self) -> None:
        self._in_flight = [0 for _ in WriteKind]
        self._waiting: list[deque[asyncio.Future[None]]] = [deque() for _ in WriteKind]

    async def acquire(self, kind: WriteKind) -> None:
        if not self._waiting[kind] and self._admits(kind):
            self._in_flight[kind] += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting[kind].append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release(kind)
            raise

    def release(self, kind: WriteKind) -> None:
        self._in_flight[kind] -= 1
        for each, waiting in enumerate(self._waiting):
            while waiting and self._admits(each):
                turn = waiting.popleft()
                if not turn.cancelled():
                    self._in_flight[each] += 1
                    turn.set_result(None)

    def _admits(self, kind: int) -> bool:
        total, own = sum(self._in_flight), self._in_flight[kind]
        if total >= SLOTS:
            return False
        if kind == WriteKind.BIND:
            return own < SLOTS - _RESERVED_SLOTS
        if total - self._in_flight[WriteKind.BIND] >= SLOTS - _RESERVED_SLOTS:
            return False
        if kind == WriteKind.EVENT:
            return own < _EVENT_SLOTS and total - own < _BUSY
        return True


class Writer:
    def __init__(self, client: Client, leading: Callable[[], bool], bind_timeout: BindTimeout) -> None:
        self.client = client
        self.bind_timeout = bind_timeout
        self.slots = Slots()
        self.leading = leading
        self.bound_at = -math.inf
        """When the latest binding that succeeded was sent, by `time.monotonic`."""
        self.pauses: list[str] = []
        """Why the cache is too old to bind or evict by."""
        self.on_resume: Callable[[], None] = lambda: None

    @contextlib.contextmanager
    def paused(self, cause: str) -> Iterator[None]:
        self.pauses.append(cause)
        try:
            yield
        finally:
            self.pauses.remove(cause)
            self.on_resume()

    def why_blocked(self) -> str:
        """Why no binding or eviction may be sent now, or an empty string."""
        if not self.leading():
            return "this replica no longer leads"
        return self.pauses[0] if self.pauses else ""

    async def send(
        self,
        kind: WriteKind,
        method: str,
        path: str,
        body: object,
        content_type: str = "application/json",
        fence: Callable[[], bool] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        waits_if_busy: bool = True,
    ) -> bytes:
        """Raises `KubeError`. A `fence` must itself ask `leading` or `why_blocked`."""
        encoded = msgspec.json.encode(body)
        await self.slots.acquire(kind)
        try:
            return await self.client.request(
                method,
                path,
                body=encoded,
                content_type=content_type,
                timeout=timeout,
                fence=fence or self.leading,
                waits_if_busy=waits_if_busy,
            )
        finally:
            self.slots.release(kind)


def is_transient(error: KubeError) -> bool:
    """Whether the same request may well succeed in a moment."""
    if isinstance(error, ApiError):
        return error.code >= 500 or error.code == 429
    return isinstance(error, NotSent | ReplyLost)


def code_of(error: KubeError) -> int:
    return error.code if isinstance(error, ApiError) else 0
