"""The server of /metrics and the health routes, by itself."""

import asyncio
import functools
import socket
import time
import urllib.request

from scheduler.daemon import server
from tests.harness.waiting import PATIENCE


def test_it_stops_without_waiting_for_its_next_poll(monkeypatch):
    seldom = functools.partialmethod(server._Server.serve_forever, PATIENCE)
    monkeypatch.setattr(server._Server, "serve_forever", seldom)

    async def serve_once():
        listener = socket.create_server(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/readyz"
        with server.serving(listener, None, None, list, list):
            (await asyncio.to_thread(urllib.request.urlopen, url)).close()
            await asyncio.sleep(0.05)  # For the thread to begin its next wait.
            stopping_at = time.monotonic()
        return time.monotonic() - stopping_at

    assert asyncio.run(serve_once()) < PATIENCE / 2
