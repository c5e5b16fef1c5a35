"""HTTP/1.1 exchanges on aiohttp's connector and response parser.

`ClientSession` is left out on purpose. It sends a body from a separate task, so a whole turn of
the loop could pass between a fence and the write that it guards; it resends PUT and DELETE by
itself; and it takes most of a request's CPU time. Only this module knows aiohttp.
"""

import asyncio
import contextlib
import socket
import ssl
import struct
import time
from collections import deque
from typing import NamedTuple

import aiohttp
from aiohttp.http import HttpProcessingError, RawResponseMessage
from yarl import URL

from scheduler.kube.credentials import Credentials, Identity, basic_authorization

NETWORK_ERRORS = (OSError, aiohttp.ClientError, aiohttp.EofStream, HttpProcessingError)  # and so timeouts

# Shorter than servers and load balancers keep an idle connection: a write that crosses their
# hang-up has an unknown outcome.
_MAX_IDLE = 20.0
_NO_TIMEOUT = aiohttp.ClientTimeout()
_DISCARD_UNSENT = struct.pack("ii", 1, 0)


class Reply(NamedTuple):
    head: RawResponseMessage
    body: aiohttp.StreamReader


class Connection:
    """Carries one exchange at a time."""

    def __init__(self, connection: aiohttp.connector.Connection, ssl_context: ssl.SSLContext) -> None:
        protocol = connection.protocol
        assert protocol is not None
        self.ssl_context = ssl_context
        self.idle_since = 0.0
        self._connection = connection
        self._protocol = protocol

    @property
    def reusable(self) -> bool:
        return self._protocol.is_connected() and not self._protocol.should_close

    def expect_reply(self) -> asyncio.Transport:
        """Returns the transport to write the request to."""
        transport = self._protocol.transport
        if transport is None or transport.is_closing():
            raise ConnectionResetError("the server closed the connection")
        self._protocol.set_response_params(read_until_eof=True, read_bufsize=2**18)
        return transport

    async def reply(self) -> Reply:
        while True:
            head, body = await self._protocol.read()
            if head.code >= 200:
                return Reply(head, body)

    def abort(self) -> None:
        """Resets the connection, so that the kernel does not deliver an abandoned write later."""
        if transport := self._protocol.transport:
            with contextlib.suppress(OSError, AttributeError):  # the socket may be gone already
                raw = transport.get_extra_info("socket")
                raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _DISCARD_UNSENT)
            transport.abort()
        self._connection.close()


class Pool:
    """Connections to one server. It has no limit, so nobody ever waits for another's connection."""

    def __init__(self, credentials: Credentials) -> None:
        self._connector = aiohttp.TCPConnector(limit=0)
        self._idle: deque[Connection] = deque()  # the most recently used last
        self._server = URL(credentials.server)
        self._server_name = credentials.tls_server_name
        self._proxy: URL | None = None
        self._proxy_headers: dict[str, str] = {}
        self._prefix = self._server.raw_path.rstrip("/")
        self._headers = {
            "Host": self._server.host_port_subcomponent,
            "User-Agent": "berth",
            "Accept": "application/json",
        }
        if proxy := credentials.proxy:
            self._proxy = proxy.with_user(None)  # aiohttp's errors quote this URL
            if proxy.user:
                authorization = basic_authorization(proxy.user, proxy.password or "")
                self._proxy_headers["Proxy-Authorization"] = authorization
            if self._server.scheme == "http":  # no tunnel: the proxy reads each request
                self._prefix = credentials.server
                self._headers |= self._proxy_headers
        self._identity: Identity | None = None
        self._common_headers = ""

    def encode(self, identity: Identity, method: str, target: str, body: bytes | None, kind: str) -> bytes:
        """A whole request. `kind` is the body's content type."""
        if identity is not self._identity:
            headers = (*self._headers.items(), *identity.headers)
            self._common_headers = "".join(f"{name}: {value}\r\n" for name, value in headers)
            self._identity = identity
        if " " in target or not (target.startswith("/") and f"{method}{target}{kind}".isprintable()):
            raise ValueError(f"not a valid request: {method!r} {target!r} of type {kind!r}")
        head = f"{method} {self._prefix}{target} HTTP/1.1\r\n{self._common_headers}"
        if body is None:
            return f"{head}\r\n".encode()
        return f"{head}Content-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body

    def take(self, identity: Identity) -> Connection | None:
        """An idle connection, if there is one."""
        idle = self._idle
        oldest_allowed = time.monotonic() - _MAX_IDLE
        while idle and idle[0].idle_since < oldest_allowed:
            idle.popleft().abort()
        while idle:
            connection = idle.pop()
            if connection.ssl_context is identity.ssl_context and connection.reusable:
                return connection
            connection.abort()
        return None

    async def connect(self, identity: Identity) -> Connection:
        route = aiohttp.ClientRequest(
            "GET",
            self._server,
            loop=asyncio.get_running_loop(),
            ssl=identity.ssl_context,
            server_hostname=self._server_name,
            proxy=self._proxy,
            proxy_headers=self._proxy_headers,
        )
        return Connection(await self._connector.connect(route, [], _NO_TIMEOUT), identity.ssl_context)

    def give_back(self, connection: Connection) -> None:
        if connection.reusable:
            connection.idle_since = time.monotonic()
            self._idle.append(connection)
        else:
            connection.abort()

    def drop_idle(self) -> None:
        """What broke one connection has usually broken its neighbours, which cannot tell yet."""
        while self._idle:
            self._idle.pop().abort()

    async def close(self) -> None:
        self.drop_idle()
        await self._connector.close()
