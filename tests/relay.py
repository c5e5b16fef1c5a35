"""A faulty network between a client and the real API server, on loopback.

    with Relay(cluster.control_plane) as relay:
        berth(kubeconfig=relay.kubeconfig())
        lost = relay.drop_reply("POST", "/binding", times=1)
        eventually(lambda: lost.hits)

It ends TLS, so that it can read requests, and passes bearer tokens on. It runs in a thread of its own,
and every method has taken effect when it returns. A rule takes a method (None for any), a regular
expression that is searched for in the path and query, and how many `times` it acts (None until
`heal` or `remove`). The oldest rule that matches wins.
"""

import asyncio
import contextlib
import json
import re
import socket
import ssl
import threading
import time
from dataclasses import dataclass, field
from http import HTTPStatus

WATCH = r"[?&]watch=(true|1)"


@dataclass
class Request:
    method: str
    target: str
    headers: dict = field(repr=False)
    body: bytes = field(repr=False)
    raw: bytes = field(repr=False)
    at: float  # by time.monotonic
    forwarded: bool = False

    def matches(self, method, pattern):
        return method in (None, self.method) and bool(re.search(pattern, self.target))


@dataclass
class Rule:
    method: str | None
    pattern: str
    times: int | None
    act: object = field(repr=False)
    hits: int = 0
    active: bool = True

    def remove(self):
        """Stops acting, and lets go of the requests that `hold` is holding."""
        self.active = False


class Relay:
    def __init__(self, control_plane):
        self._plane = control_plane
        self._requests = []
        self._rules = []
        self._links = set()
        self._silent = False
        self._listener = None
        self._serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._serving.load_cert_chain(*control_plane.authority.issue("relay"))
        self._trusting = ssl.create_default_context(cafile=control_plane.authority.certificate)

    def __enter__(self):
        self._reservation = socket.socket()  # keeps the port ours while we refuse connections
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port = self._reservation.getsockname()[1]
        self.url = f"https://127.0.0.1:{self.port}"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="relay", daemon=True)
        self._thread.start()
        self.heal()
        return self

    def __exit__(self, *_):
        self.refuse()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._reservation.close()

    def kubeconfig(self, token=None):
        """A kubeconfig that leads here; the administrator's, unless a token is given."""
        return self._plane.kubeconfig_for({"token": token or self._plane.token}, server=self.url)

    def requests(self, method=None, pattern=""):
        """Those that have arrived, in order."""
        return [request for request in list(self._requests) if request.matches(method, pattern)]

    # Faults of single requests. Each returns its Rule.

    def respond(self, code, method=None, pattern="", *, times=None, retry_after=None, body=None):
        """Answers in the server's place, with a Status unless `body` is given."""

        async def act(link, request, rule):
            headers = {} if retry_after is None else {"Retry-After": retry_after}
            link.answer(code, json.dumps(_status(code)).encode() if body is None else body, headers)

        return self._add(method, pattern, times, act)

    def expire(self, pattern="", *, times=1):
        """Answers watches as the server does when their version is too old: 200, then a 410 event.

        It acts on new watches, so follow it with `cut`.
        """
        event = json.dumps({"type": "ERROR", "object": _status(410)}).encode() + b"\n"
        return self.respond(200, "GET", f"(?=.*(?:{pattern})).*{WATCH}", times=times, body=event)

    def drop_request(self, method=None, pattern="", *, times=None, silently=False):
        """The server never sees the request. The connection is cut or, if `silently`, left hanging."""

        async def act(link, request, rule):
            await link.fail(silently)

        return self._add(method, pattern, times, act)

    def drop_reply(self, method=None, pattern="", *, times=None, silently=False):
        """The server acts on the request, and then the connection is cut or left hanging."""

        async def act(link, request, rule):
            await link.forward(request, reply=False)
            await link.fail(silently)

        return self._add(method, pattern, times, act)

    def hold(self, method=None, pattern="", *, times=None):
        """Delays requests until the rule is removed. They arrive even if their sender has given up."""

        async def act(link, request, rule):
            while rule.active:  # noqa: ASYNC110 (another thread ends it)
                await asyncio.sleep(0.01)
            await link.forward(request)

        return self._add(method, pattern, times, act)

    # Faults of connections.

    def cut(self, pattern=""):
        """Resets the open connections, or those whose latest request matches."""
        self._run(self._cut(pattern))

    def silence(self, pattern="", *, new_connections=False):
        """Open connections, or those whose latest request matches, stay open and never pass a byte again.

        With `new_connections`, so does each one made before `heal`: a partition.
        """

        async def silence():
            self._silent = new_connections
            for link in self._links:
                link.silent |= bool(re.search(pattern, link.target))

        self._run(silence())

    def refuse(self):
        """Resets every connection and refuses new ones until `heal`, like a server that is down."""

        async def refuse():
            if self._listener:
                self._listener.close()
                self._listener = None
            await self._cut("")

        self._run(refuse())

    def heal(self):
        """Removes every rule, and serves new connections."""

        async def heal():
            for rule in self._rules:
                rule.remove()
            self._rules.clear()
            self._silent = False
            self._listener = self._listener or await asyncio.start_server(
                self._serve, "127.0.0.1", self.port, reuse_port=True, backlog=1024
            )

        self._run(heal())

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    def _add(self, method, pattern, times, act):
        rule = Rule(method, pattern, times, act)
        self._rules.append(rule)
        return rule

    async def _cut(self, pattern):
        tasks = [link.task for link in self._links if re.search(pattern, link.target)]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _serve(self, reader, writer):
        link = _Link(reader, writer, self._plane.port, self._trusting, self._silent)
        self._links.add(link)
        try:
            with contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
                await link.gate()
                await writer.start_tls(self._serving)
                while self._listener:
                    await self._handle(link, await link.receive())
        finally:
            self._links.discard(link)
            link.abort()

    async def _handle(self, link, request):
        self._requests.append(request)
        for rule in self._rules:
            if rule.active and rule.hits != rule.times and request.matches(rule.method, rule.pattern):
                rule.hits += 1
                return await rule.act(link, request, rule)
        return await link.forward(request)


class _Link:
    """A client's connection, and the one to the server that carries its requests."""

    def __init__(self, reader, writer, port, tls, silent):
        self.task = asyncio.current_task()
        self.silent = silent
        self.target = ""
        self._reader, self._writer = reader, writer
        self._port, self._tls = port, tls
        self._upstream = None

    async def gate(self):
        if self.silent:
            await asyncio.Future()

    async def fail(self, silently):
        self.silent |= silently
        await self.gate()
        raise ConnectionResetError

    def abort(self):
        self._writer.transport.abort()
        if self._upstream:
            self._upstream[1].transport.abort()

    async def receive(self):
        head, words, headers = await _read_head(self._reader)
        body = await self._reader.readexactly(int(headers.get("content-length", 0)))
        await self.gate()
        self.target = words[1]
        return Request(words[0], words[1], headers, body, head + body, time.monotonic())

    def answer(self, code, body, headers):
        headers = {"Content-Type": "application/json", "Content-Length": len(body), **headers}
        lines = [f"HTTP/1.1 {code} {HTTPStatus(code).phrase}", *(f"{k}: {v}" for k, v in headers.items())]
        self._writer.write("\r\n".join([*lines, "", ""]).encode() + body)

    async def forward(self, request, reply=True):
        self._upstream = self._upstream or await asyncio.open_connection(
            "127.0.0.1", self._port, ssl=self._tls
        )
        reader, writer = self._upstream
        writer.write(request.raw)
        request.forwarded = True
        head, _, headers = await _read_head(reader)
        if not reply:
            return
        await self._send(head + await reader.readexactly(int(headers.get("content-length", 0))))
        more = headers.get("transfer-encoding") == "chunked"
        while more:
            line = await reader.readuntil(b"\r\n")
            more = int(line, 16)
            await self._send(line + await reader.readexactly(more + 2))

    async def _send(self, data):
        await self.gate()
        self._writer.write(data)
        await self._writer.drain()


async def _read_head(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    first, *lines = head.decode().strip().split("\r\n")
    pairs = (line.split(":", 1) for line in lines)
    return head, first.split(), {name.lower(): value.strip() for name, value in pairs}


def _status(code):
    reason = "Expired" if code == 410 else HTTPStatus(code).phrase.replace(" ", "")
    fields = {"status": "Failure", "code": code, "reason": reason, "message": "injected by the relay"}
    return {"apiVersion": "v1", "kind": "Status", **fields}
