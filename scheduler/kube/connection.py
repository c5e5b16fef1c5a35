"""One HTTP/1.1 connection, on llhttp's parser.

A full client such as aiohttp's is left out on purpose. It sends a body from a separate task, so a whole
turn of the loop could pass between a fence and the write that it guards; it resends PUT and DELETE by
itself; and it takes most of a request's CPU time.
"""

import asyncio
import contextlib
import socket
import ssl
import struct
from typing import cast

import httptools

_MAX_UNREAD = 2**19  # Of a stream. Beyond it the server is made to wait.
_WORTH_JOINING = 2**14  # Copying a larger piece costs more than handing it over by itself.
_NO_PARSER = httptools.HttpResponseParser(None)
_DISCARD_UNSENT = struct.pack("ii", 1, 0)


class _Closed(asyncio.Transport):
    def is_closing(self) -> bool:
        return True

    def write(self, data: object) -> None:
        pass

    def abort(self) -> None:
        pass


class Connection(asyncio.BufferedProtocol):
    """Carries one exchange at a time. Whatever goes wrong with it is an `OSError`."""

    transport: asyncio.Transport

    def __init__(self, ssl_context: ssl.SSLContext, read_buffer: memoryview) -> None:
        """Connections on one loop may share a `read_buffer`: what is read into it is parsed at once."""
        self.ssl_context = ssl_context
        """That of the identity which it was opened for."""
        self.code = 0
        """The reply's status code, once its head has arrived."""
        self.retry_after = ""
        self._read_buffer = read_buffer
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._unread: list[bytes] = []
        self._complete = self._keep_alive = True
        self._delimited = self._streaming = self._paused = False
        self._failure = ""
        self._news: asyncio.Future[None] | None = None

    @property
    def reusable(self) -> bool:
        broken = self._failure or self._paused or self.transport.is_closing()
        return self._complete and self._keep_alive and not broken

    def send(self, request: bytes) -> None:
        self.code, self.retry_after = 0, ""
        self._complete = self._delimited = self._streaming = False
        self._unread.clear()
        self.transport.write(request)

    async def head(self) -> None:
        while not self.code:
            await self._wait_for_data()

    async def body(self) -> bytes:
        while not self._complete:
            await self._wait_for_data()
        return self._take()

    async def some_of_body(self) -> bytes:
        """The next of what has arrived, which is nothing only at the end."""
        self._streaming = True
        while not (self._unread or self._complete):
            await self._wait_for_data()
        if len(self._unread) > 1 and len(self._unread[0]) > _WORTH_JOINING:
            return self._unread.pop(0)
        if self._paused and not self.transport.is_closing():
            self._paused = False
            self.transport.resume_reading()
        return self._take()

    def abort(self) -> None:
        """Resets the connection, so that the kernel does not deliver an abandoned write later."""
        with contextlib.suppress(OSError, AttributeError, ValueError):  # the socket may be gone already
            raw = self.transport.get_extra_info("socket")
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _DISCARD_UNSENT)
        self.transport.abort()

    def stop_parsing(self) -> None:
        """The parser refers back to us. That cycle would hold the TLS buffers until a full collection."""
        self._parser = _NO_PARSER

    def _backlog(self) -> int:
        return sum(map(len, self._unread))

    def _take(self) -> bytes:
        data = b"".join(self._unread)
        self._unread.clear()
        return data

    def _wait_for_data(self) -> asyncio.Future[None]:
        if self._failure:
            raise ConnectionError(self._failure)
        self._news = self._loop.create_future()
        return self._news

    def _wake_reader(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)

    # Called by the transport

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._read_buffer

    def buffer_updated(self, nbytes: int) -> None:
        try:
            self._parser.feed_data(self._read_buffer[:nbytes])
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._failure = "the reply is not valid HTTP"
            self.abort()
        if self._streaming and not (self._complete or self._paused) and self._backlog() > _MAX_UNREAD:
            self._paused = True
            self.transport.pause_reading()
        self._wake_reader()

    def connection_lost(self, error: Exception | None) -> None:
        # If we had paused, TLS has dropped what it still held.
        if self.code and not (self._delimited or self._paused or error or self._failure):
            self._complete = True
        self._failure = self._failure or str(error or "") or "the server closed the connection"
        self._wake_reader()
        self.stop_parsing()
        self.transport = _Closed()  # uvloop's goes on referring to us, which is another such cycle.

    # Called by the parser

    def on_message_begin(self) -> None:
        if self._complete:
            raise ConnectionError("a reply that nothing asked for")

    def on_header(self, name: bytes, value: bytes) -> None:
        match name.lower():
            case b"content-length" | b"transfer-encoding":
                self._delimited = True
            case b"retry-after":
                self.retry_after = value.decode("ascii", "replace").strip()

    def on_headers_complete(self) -> None:
        if (code := self._parser.get_status_code()) >= 200:
            self.code, self._keep_alive = code, self._parser.should_keep_alive()

    def on_body(self, data: bytes) -> None:
        self._unread.append(data)

    def on_message_complete(self) -> None:
        self._complete = bool(self.code)  # An interim reply has none.
