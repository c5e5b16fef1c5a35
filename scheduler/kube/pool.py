"""The connections to one API server, direct or through a proxy."""

import asyncio
import ssl
import time
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import aiohappyeyeballs
from yarl import URL

from scheduler.kube.addresses import Addresses
from scheduler.kube.connection import Connection
from scheduler.kube.credentials import Credentials, Identity, basic_authorization

# Shorter than servers and load balancers keep an idle connection: a write that crosses their
# hang-up has an unknown outcome.
_MAX_IDLE = 20.0
_NEXT_ADDRESS_AFTER = 0.25  # As RFC 8305 advises, for hosts with several addresses.
# More than one read and the rest of a TLS record: uvloop loses what did not fit if the server then hangs up.
_READ_BUFFER_SIZE = 2**19


class _Idle(NamedTuple):
    connection: Connection
    since: float


class Pool:
    """It has no limit, so nobody ever waits for another's connection."""

    def __init__(self, credentials: Credentials) -> None:
        self._idle: deque[_Idle] = deque()  # the most recently used last
        # Without it, each read over TLS would allocate 256 KiB and shrink them, which fragments the heap.
        self._read_buffer = memoryview(bytearray(_READ_BUFFER_SIZE))
        self._server = URL(credentials.server)
        self._server_name = credentials.tls_server_name or _name_of(self._server)
        self._proxy = proxy = credentials.proxy
        self._addresses = Addresses(proxy or self._server)
        self._proxy_headers: dict[str, str] = {}
        self._prefix = self._server.raw_path.rstrip("/")
        self._headers = {
            "Host": self._server.host_port_subcomponent,
            "User-Agent": "berth",
            "Accept": "application/json",
        }
        if proxy and proxy.user:
            self._proxy_headers["Proxy-Authorization"] = basic_authorization(proxy.user, proxy.password or "")
        if proxy and self._server.scheme == "http":  # no tunnel: the proxy reads each request
            self._prefix = credentials.server
            self._headers |= self._proxy_headers
        self._identity: Identity | None = None
        self._common_headers = ""

    def encode(self, identity: Identity, method: str, target: str, body: bytes | None, kind: str) -> bytes:
        """A whole request. `kind` is the body's content type."""
        if identity is not self._identity:
            self._common_headers = _lines((*self._headers.items(), *identity.headers))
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
        while idle and idle[0].since < oldest_allowed:
            idle.popleft().connection.abort()
        while idle:
            connection = idle.pop().connection
            if connection.ssl_context is identity.ssl_context and connection.reusable:
                return connection
            connection.abort()
        return None

    async def connect(self, identity: Identity) -> Connection:
        """Raises `OSError`. As in kubectl, an HTTPS proxy is trusted by the cluster's own authority."""
        context = identity.ssl_context
        try:
            addresses = await self._addresses.get()
            if self._proxy is None:
                return await self._open(self._server, addresses, context, self._server_name)
            connection = await self._open(self._proxy, addresses, context, _name_of(self._proxy))
            return await self._tunnel(connection) if self._server.scheme == "https" else connection
        except ValueError as error:  # a name that DNS or TLS cannot spell
            raise OSError(str(error)) from None

    async def _open(
        self, url: URL, addresses: Sequence[aiohappyeyeballs.AddrInfoType], context: ssl.SSLContext, name: str
    ) -> Connection:
        loop, secure = asyncio.get_running_loop(), url.scheme == "https"
        _, connection = await loop.create_connection(
            lambda: Connection(context, self._read_buffer),
            sock=await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=_NEXT_ADDRESS_AFTER),
            ssl=context if secure else None,
            server_hostname=name if secure else None,
        )
        return connection

    async def _tunnel(self, to_proxy: Connection) -> Connection:
        target = f"{self._server.host_subcomponent}:{self._server.port}"
        headers = _lines({"Host": target, **self._proxy_headers}.items())
        inner = Connection(to_proxy.ssl_context, self._read_buffer)
        try:
            to_proxy.send(f"CONNECT {target} HTTP/1.1\r\n{headers}\r\n".encode())
            await to_proxy.head()
            to_proxy.stop_parsing()
            if to_proxy.code >= 300:
                raise ConnectionRefusedError(f"the proxy answered with status {to_proxy.code}")
            secured = None
            if not to_proxy.transport.is_closing():
                secured = await asyncio.get_running_loop().start_tls(
                    to_proxy.transport, inner, inner.ssl_context, server_hostname=self._server_name
                )
            if secured is None:
                raise ConnectionResetError("the proxy closed the connection")
        except BaseException:
            to_proxy.abort()
            raise
        inner.connection_made(secured)
        return inner

    def give_back(self, connection: Connection) -> None:
        if connection.reusable:
            self._idle.append(_Idle(connection, time.monotonic()))
        else:
            connection.abort()

    def drop_idle(self) -> None:
        """What broke one connection has usually broken its neighbours, which cannot tell yet."""
        while self._idle:
            self._idle.pop().connection.abort()

    def close(self) -> None:
        self.drop_idle()
        self._addresses.close()


def _name_of(url: URL) -> str:
    """As a certificate spells it."""
    return (url.raw_host or "").rstrip(".")


def _lines(headers: Iterable[tuple[str, object]]) -> str:
    return "".join(f"{name}: {value}\r\n" for name, value in headers)
