"""Looking up the host that connections go to."""

import asyncio
import math
import socket
import time
from collections.abc import Sequence

from aiohappyeyeballs import AddrInfoType
from yarl import URL

_TTL = 10.0


class Addresses:
    """Connections share one lookup, which outlives whoever gives up on it.

    Only two lookups run at a time. With one for each connection, a slow resolver would leave every
    request, the Lease's too, to time out in a queue that their retries keep full.
    """

    def __init__(self, url: URL) -> None:
        self._url = url
        self._found: Sequence[AddrInfoType] = ()
        self._found_at = -math.inf
        self._lookup: asyncio.Task[None] | None = None

    async def get(self) -> Sequence[AddrInfoType]:
        if time.monotonic() - self._found_at >= _TTL:
            if self._lookup is None or self._lookup.done():
                self._lookup = asyncio.create_task(self._look_up())
                # A failure that nobody waits for any more would be logged.
                self._lookup.add_done_callback(lambda task: task.cancelled() or task.exception())
            await asyncio.shield(self._lookup)
        return self._found

    def close(self) -> None:
        if self._lookup:
            self._lookup.cancel()

    async def _look_up(self) -> None:
        loop = asyncio.get_running_loop()
        self._found = await loop.getaddrinfo(self._url.raw_host, self._url.port, type=socket.SOCK_STREAM)
        self._found_at = time.monotonic()
