"""/metrics and the health routes.

They are served from threads, so that they answer when the loop is stuck.
"""

import asyncio
import contextlib
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import structlog
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from scheduler.daemon.metrics import Metrics

_TICK = 0.1  # The lag that is measured can fall short of the real one by this much.
_REFRESH_TIMEOUT = 2.0


class Health:
    """Written on the main loop, and read by the server's thread."""

    def __init__(self, stuck_after: float) -> None:
        self._stuck_after = stuck_after
        self._ticked_at = time.monotonic()

    async def beat(self, on_tick: Callable[[float], None]) -> None:
        """Calls `on_tick` with how late the loop ran it."""
        while True:
            self._ticked_at = time.monotonic()
            await asyncio.sleep(_TICK)
            on_tick(max(0.0, time.monotonic() - self._ticked_at - _TICK))

    def stuck(self) -> list[str]:
        silence = time.monotonic() - self._ticked_at
        return [f"the event loop has not turned for {silence:.0f}s"] if silence > self._stuck_after else []


class _Reply(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


@contextlib.contextmanager
def serving(
    listener: socket.socket,
    health: Health,
    metrics: Metrics,
    refresh_gauges: Callable[[], None],
    not_ready: Callable[[], list[str]],
    documents: Mapping[str, Callable[[], bytes]] | None = None,
) -> Iterator[None]:
    """`refresh_gauges` and `not_ready` are called on the caller's loop. `documents` give JSON, by route."""
    loop = asyncio.get_running_loop()

    def on_loop(call: Callable[[], list[str] | None]) -> list[str]:
        async def run() -> list[str]:
            return call() or []

        try:
            return asyncio.run_coroutine_threadsafe(run(), loop).result(_REFRESH_TIMEOUT)
        except TimeoutError:
            return ["the event loop is not answering"]

    def scrape() -> _Reply:
        on_loop(refresh_gauges)
        return _Reply(HTTPStatus.OK, generate_latest(metrics.registry), CONTENT_TYPE_PLAIN_0_0_4)

    routes: dict[str, Callable[[], _Reply]] = {
        **{route: partial(_json, document) for route, document in (documents or {}).items()},
        "/metrics": scrape,
        "/livez": lambda: _verdict(health.stuck()),
        "/healthz": lambda: _verdict(health.stuck()),
        "/readyz": lambda: _verdict(on_loop(not_ready)),
    }
    with _Server(listener, routes) as server:
        threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # Wakes the thread, which else looks up twice a second.
                listener.shutdown(socket.SHUT_RD)
            server.shutdown()


def _json(document: Callable[[], bytes]) -> _Reply:
    return _Reply(HTTPStatus.OK, document(), "application/json")


def _verdict(problems: list[str]) -> _Reply:
    if problems:
        return _Reply(HTTPStatus.SERVICE_UNAVAILABLE, "".join(f"{each}\n" for each in problems).encode())
    return _Reply(HTTPStatus.OK, b"ok")


class _Server(ThreadingHTTPServer):
    def __init__(self, listener: socket.socket, routes: Mapping[str, Callable[[], _Reply]]) -> None:
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.routes = listener, routes

    def handle_error(self, *_: object) -> None:
        if not isinstance(sys.exception(), OSError):  # A client that hangs up is no news.
            structlog.get_logger().exception("cannot answer an HTTP request")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10.0  # A silent client holds its thread no longer.

    def do_GET(self) -> None:
        route = self.server.routes.get(self.path.partition("?")[0])
        self._send(route() if route else _Reply(HTTPStatus.NOT_FOUND, b"not found\n"))

    def do_POST(self) -> None:
        self._send(_Reply(HTTPStatus.METHOD_NOT_ALLOWED, b"these routes are read-only\n"))

    do_HEAD = do_GET
    do_PUT = do_PATCH = do_DELETE = do_POST

    def _send(self, reply: _Reply) -> None:
        self.send_response_only(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        self.send_header("Allow", "GET, HEAD")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    def log_message(self, *_: object) -> None:
        """The log holds only JSON, and nothing that a client has sent."""
