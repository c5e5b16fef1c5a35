"""/metrics and the health routes.

They are served from a thread with a loop of its own, so that they answer when the main loop is stuck.
"""

import asyncio
import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterator

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from scheduler.daemon.metrics import Metrics

_TICK = 0.5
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


@contextlib.contextmanager
def serving(
    listener: socket.socket,
    health: Health,
    metrics: Metrics,
    refresh_gauges: Callable[[], None],
    not_ready: Callable[[], list[str]],
) -> Iterator[None]:
    """`refresh_gauges` and `not_ready` are called on the caller's loop."""
    main_loop = asyncio.get_running_loop()

    async def on_main_loop(call: Callable[[], list[str] | None]) -> list[str]:
        async def run() -> list[str]:
            return call() or []

        try:
            async with asyncio.timeout(_REFRESH_TIMEOUT):
                return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(run(), main_loop))
        except TimeoutError:
            return ["the event loop is not answering"]

    async def scrape(_: web.Request) -> web.Response:
        await on_main_loop(refresh_gauges)
        body = generate_latest(metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def live(_: web.Request) -> web.Response:
        return _verdict(health.stuck())

    async def ready(_: web.Request) -> web.Response:
        return _verdict(await on_main_loop(not_ready))

    app = web.Application()
    routes = {"/metrics": scrape, "/livez": live, "/healthz": live, "/readyz": ready}
    app.add_routes([web.get(route, handler) for route, handler in routes.items()])
    loop, stop = asyncio.new_event_loop(), asyncio.Event()

    async def serve() -> None:
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await stop.wait()
        await runner.cleanup()

    thread = threading.Thread(target=loop.run_until_complete, args=(serve(),), name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join(2)


def _verdict(problems: list[str]) -> web.Response:
    return web.Response(status=503, text="\n".join(problems) + "\n") if problems else web.Response(text="ok")
