"""Replies as proxies and load balancers may frame them. kube-apiserver itself sends few of these."""

import asyncio
import contextlib
import gc
import json
import socket
import time
import weakref

import pytest
import uvloop

from scheduler.kube import addresses
from scheduler.kube.connection import Connection
from scheduler.kube.errors import ApiError, NotSent, ReplyLost
from tests.kube.support import connect, until

OK = b"HTTP/1.1 200 OK\r\n"


def kubeconfig(directory, **cluster):
    path = directory / "kubeconfig"
    contexts = [{"name": "c", "context": {"cluster": "c"}}]
    clusters = [{"name": "c", "cluster": cluster}]
    path.write_text(json.dumps({"current-context": "c", "contexts": contexts, "clusters": clusters}))
    return path


@contextlib.asynccontextmanager
async def answering(reply, *, hang_up=False):
    """Gives the server's URL, and the request line and writer of each request."""
    seen = []

    async def serve(reader, writer):
        with contextlib.suppress(asyncio.IncompleteReadError, OSError), contextlib.closing(writer):
            while head := await reader.readuntil(b"\r\n\r\n"):
                seen.append((head.partition(b"\r\n")[0], writer))
                writer.write(reply)
                if hang_up:
                    return

    with contextlib.closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", seen


@pytest.mark.parametrize(
    ("reply", "hang_up", "connections"),
    [
        (OK + b"content-LENGTH: 4\r\n\r\nbody", False, 1),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nbo\r\n2\r\ndy\r\n0\r\n\r\n", False, 1),
        (b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK + b"Content-Length: 4\r\n\r\nbody", False, 1),
        (OK + b"Connection: close\r\nContent-Length: 4\r\n\r\nbody", False, 2),
        (b"HTTP/1.0 200 OK\r\n\r\nbody", True, 2),
        (OK + b"Content-Length: 4\r\n\r\nbody" + OK + b"Content-Length: 5\r\n\r\nstray", False, 2),
    ],
)
async def test_each_framing_is_read_and_only_a_clean_connection_is_used_again(
    tmp_path, reply, hang_up, connections
):
    async with (
        answering(reply, hang_up=hang_up) as (url, seen),
        connect(kubeconfig(tmp_path, server=url)) as client,
    ):
        assert [await client.request("POST", "/") for _ in range(2)] == [b"body", b"body"]
    assert len({writer for _, writer in seen}) == connections


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"SSH-2.0-OpenSSH\r\n",
        OK + b"Content-Le",
        OK + b"Content-Length: 5\r\n\r\nbody",
        OK + b"Transfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n",
        b"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: other\r\n\r\n",
    ],
)
async def test_part_of_a_reply_is_no_reply(tmp_path, reply):
    async with (
        answering(reply, hang_up=True) as (url, _),
        connect(kubeconfig(tmp_path, server=url)) as client,
    ):
        with pytest.raises(ReplyLost):
            await client.request("POST", "/")


async def test_a_stream_that_is_not_read_holds_the_server_back_and_loses_nothing(tmp_path):
    size = 64 * 2**20
    reply = OK + f"Content-Length: {size}\r\n\r\n".encode() + bytes(size)
    async with (
        answering(reply) as (url, seen),
        connect(kubeconfig(tmp_path, server=url)) as client,
        client.stream("/", params={}, silence=30) as read,
    ):
        received = len(await read())
        for _ in range(2000):  # Turns of the loop, which are enough to move it all.
            await asyncio.sleep(0)
        assert seen[0][1].transport.get_write_buffer_size() > size / 2
        while chunk := await read():
            received += len(chunk)
    assert received == size


async def test_a_stream_that_closes_while_it_is_held_back_does_not_count_as_whole(tmp_path):
    """TLS drops what it had not delivered by then."""
    async with (
        answering(OK + b"\r\n" + bytes(2**22)) as (url, _),
        connect(kubeconfig(tmp_path, server=url)) as client,
    ):
        connection = await client._pool.connect(await client._credentials.identity())
        connection.send(b"GET / HTTP/1.1\r\n\r\n")
        await connection.some_of_body()
        await until(lambda: not connection.transport.is_reading())
        connection.transport.close()
        assert await connection.some_of_body()
        with pytest.raises(ConnectionError):
            while True:
                assert await connection.some_of_body()


def test_no_read_fills_the_inbox(plane, monkeypatch):
    """uvloop puts off what does not fit, and loses it if the server hangs up meanwhile."""
    receive, spare = Connection.buffer_updated, []

    def slowly(connection, nbytes):
        spare.append(len(connection.get_buffer(-1)) - nbytes)
        receive(connection, nbytes)
        time.sleep(0.01)  # A busy loop, behind which the socket fills.

    async def fetch():
        async with connect(plane.kubeconfig) as client:
            return [await client.request("GET", "/openapi/v2") for _ in range(3)]

    monkeypatch.setattr(Connection, "buffer_updated", slowly)
    assert min(map(len, uvloop.run(fetch()))) > 2**20
    assert min(spare) > 0


async def test_a_plain_server_is_reached_through_the_proxy_without_a_tunnel(tmp_path):
    async with answering(OK + b"Content-Length: 0\r\n\r\n") as (url, seen):
        config = kubeconfig(tmp_path, server="http://api.invalid/prefix", **{"proxy-url": url})
        async with connect(config) as client:
            await client.request("GET", "/version")
    assert seen[0][0] == b"GET http://api.invalid/prefix/version HTTP/1.1"


@pytest.mark.parametrize("ended_by", ["idling", "the server"])
async def test_a_closed_connection_is_freed_without_the_cycle_collector(plane, ended_by):
    gc.disable()
    try:
        async with connect(plane.kubeconfig) as client:
            await client.request("GET", "/version")
            connection = weakref.ref(client._pool._idle[0].connection)
            if ended_by == "the server":
                connection().transport.write(b"not HTTP\r\n\r\n")
                await until(lambda: not connection().reusable)
            client._pool.drop_idle()
            await until(lambda: connection() is None)
    finally:
        gc.enable()


async def test_a_name_that_tls_cannot_spell_means_not_sent(plane):
    async with connect(plane.kubeconfig_for({}, **{"tls-server-name": "a..b"})) as client:
        with pytest.raises(NotSent):
            await client.request("GET", "/version")


async def test_an_error_too_deep_to_read_is_still_an_api_error(tmp_path):
    body = b'{"details": ' + b"[" * 100_000
    reply = b"HTTP/1.1 500 Oops\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
    async with answering(reply) as (url, _), connect(kubeconfig(tmp_path, server=url)) as client:
        with pytest.raises(ApiError):
            await client.request("POST", "/")


async def test_connections_share_a_lookup_that_outlives_them_but_not_a_failed_or_old_one(
    tmp_path, monkeypatch
):
    loop, lookups = asyncio.get_running_loop(), []
    answer, real = asyncio.Event(), loop.getaddrinfo

    async def getaddrinfo(host, port, **options):
        if host == "localhost":
            lookups.append(host)
            await answer.wait()
            if len(lookups) == 1:
                raise socket.gaierror("try again")
        return await real("127.0.0.1", port, **options)

    async def outcomes(**options):
        requests = (client.request("POST", "/", **options) for _ in range(5))
        return {type(each) for each in await asyncio.gather(*requests, return_exceptions=True)}

    async with (
        answering(OK + b"Connection: close\r\nContent-Length: 0\r\n\r\n") as (url, _),
        connect(kubeconfig(tmp_path, server=url.replace("127.0.0.1", "localhost"))) as client,
    ):
        monkeypatch.setattr(loop, "getaddrinfo", getaddrinfo)
        assert await outcomes(timeout=0.01) == await outcomes(timeout=0.01) == {NotSent}
        assert len(lookups) == 1
        answer.set()
        await asyncio.sleep(0.01)
        assert await outcomes() == await outcomes() == {bytes}
        assert len(lookups) == 2
        monkeypatch.setattr(addresses, "_TTL", 0)
        assert await outcomes() == {bytes}
        assert len(lookups) == 3
