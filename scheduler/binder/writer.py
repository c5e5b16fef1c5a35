"""Who writes next. The API server is the bottleneck, so bindings go first and Events last."""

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
_KEPT = 4  # From bindings for the other lanes, and the reverse: neither side's hung writes stop the other.
_EVENT_SLOTS = 16
_BUSY = 8  # With this many other writes in flight, an Event would only slow them down.

STRATEGIC_MERGE = "application/strategic-merge-patch+json"
MERGE = "application/merge-patch+json"


class Lane(IntEnum):
    BIND = 0
    EVICTION = 1
    STATUS = 2
    EVENT = 3


class Slots:
    def __init__(self) -> None:
        self._in_flight = [0 for _ in Lane]
        self._waiting: list[deque[asyncio.Future[None]]] = [deque() for _ in Lane]

    async def acquire(self, lane: Lane) -> None:
        if not self._waiting[lane] and self._admits(lane):
            self._in_flight[lane] += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting[lane].append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release(lane)
            raise

    def release(self, lane: Lane) -> None:
        self._in_flight[lane] -= 1
        for each, waiting in enumerate(self._waiting):
            while waiting and self._admits(each):
                turn = waiting.popleft()
                if not turn.cancelled():
                    self._in_flight[each] += 1
                    turn.set_result(None)

    def _admits(self, lane: int) -> bool:
        total, own = sum(self._in_flight), self._in_flight[lane]
        if total >= SLOTS:
            return False
        if lane == Lane.BIND:
            return own < SLOTS - _KEPT
        if total - self._in_flight[Lane.BIND] >= SLOTS - _KEPT:
            return False
        if lane == Lane.EVENT:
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

    def obstacle(self) -> str:
        """Why no binding or eviction may be sent now, or nothing."""
        if not self.leading():
            return "this replica no longer leads"
        return self.pauses[0] if self.pauses else ""

    async def send(
        self,
        lane: Lane,
        method: str,
        path: str,
        body: object,
        content_type: str = "application/json",
        fence: Callable[[], bool] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> bytes:
        """Raises `KubeError`. A `fence` must itself ask `leading` or `obstacle`."""
        encoded = msgspec.json.encode(body)
        await self.slots.acquire(lane)
        try:
            return await self.client.request(
                method,
                path,
                body=encoded,
                content_type=content_type,
                timeout=timeout,
                fence=fence or self.leading,
            )
        finally:
            self.slots.release(lane)


def is_transient(error: KubeError) -> bool:
    """Whether the same request may well succeed in a moment."""
    if isinstance(error, ApiError):
        return error.code >= 500 or error.code == 429
    return isinstance(error, NotSent | ReplyLost)


def code_of(error: KubeError) -> int:
    return error.code if isinstance(error, ApiError) else 0
