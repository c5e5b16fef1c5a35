"""The controller's probes and metrics. kopf's own probe answers whether or not its watches work."""

import contextlib
import socket
from collections.abc import AsyncIterator, Callable, Sequence

from aiohttp import web
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Gauge,
    ProcessCollector,
    generate_latest,
)

Check = Callable[[], str | None]
"""Says why one part of the controller does not work, or returns None if it does."""


@contextlib.asynccontextmanager
async def serving(listener: socket.socket, checks: Sequence[Check]) -> AsyncIterator[None]:
    """The routes are served on the loop that does the work, so a stuck loop fails the liveness probe."""

    def problems() -> list[str]:
        return [problem for check in checks if (problem := check())]

    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    ready = Gauge("berth_controller_ready", "1 while this replica can do its work.", registry=registry)
    ready.set_function(lambda: not problems())

    async def livez(_: web.Request) -> web.Response:
        return _reply(b"ok")

    async def readyz(_: web.Request) -> web.Response:
        text = "".join(f"{each}\n" for each in problems())
        return _reply(text.encode(), status=503) if text else _reply(b"ok")

    async def metrics(_: web.Request) -> web.Response:
        return _reply(generate_latest(registry), content_type=CONTENT_TYPE_PLAIN_0_0_4)

    app = web.Application()
    app.add_routes([web.get("/livez", livez), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()


def _reply(body: bytes, status: int = 200, content_type: str = "text/plain; charset=utf-8") -> web.Response:
    response = web.Response(body=body, status=status, headers={"Content-Type": content_type})
    response.force_close()  # An open connection has a task, which kopf would wait for on exit.
    return response
