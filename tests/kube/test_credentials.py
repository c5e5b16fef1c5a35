"""Each kind of credential, as the real API server judges it."""

import asyncio
import base64
import contextlib
import json
import os
import select
import ssl
import time
import traceback
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest

from scheduler.kube import credentials, kubeconfig, providers
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.errors import ApiError, NotSent
from tests.kube.support import connect, until

SECRET = "s3cret"
EXEC_VERSION = "client.authentication.k8s.io/v1"


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(credentials, "RENEWAL_PAUSE", 0)


class Plugin:
    """An exec plugin that counts its runs and then does as it was last told."""

    def __init__(self, directory):
        self.directory = directory
        self.script = directory / "plugin"
        self.user = {"exec": {"apiVersion": EXEC_VERSION, "command": str(self.script)}}
        (directory / "runs").touch()

    def does(self, command):
        self.script.write_text(f"#!/bin/sh\ncd '{self.directory}'\necho >> runs\n{command}\n")
        self.script.chmod(0o700)

    def issues(self, lifetime=None, **status):
        if lifetime is not None:
            status["expirationTimestamp"] = (datetime.now(UTC) + timedelta(seconds=lifetime)).isoformat()
        reply = json.dumps({"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status})
        (self.directory / "reply").write_text(reply)
        self.does('printf "%s\\n" "$KUBERNETES_EXEC_INFO" "$1 $COLOUR" > input; cat reply')

    @property
    def runs(self):
        return len((self.directory / "runs").read_text())


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


async def whoami(client, **options):
    review = b'{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}'
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    body = await client.request("POST", path, body=review, **options)
    return json.loads(body)["status"]["userInfo"]["username"]


def account_token(cluster, name):
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
    return cluster.control_plane.service_account_token(name)


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


async def test_inline_certificates_and_impersonation(plane):
    pair = plane.authority.issue("carol")
    user = {"client-certificate-data": encoded(pair.certificate), "client-key-data": encoded(pair.key)}
    inline = {
        "certificate-authority": None,
        "certificate-authority-data": encoded(plane.authority.certificate),
    }
    async with connect(plane.kubeconfig_for(user, **inline)) as client:
        assert await whoami(client) == "carol"
    async with connect(plane.kubeconfig_for({"token": plane.token, "as": "dave"})) as client:
        assert await whoami(client) == "dave"


async def test_a_pods_rotated_token_is_picked_up_before_any_401(cluster, plane, tmp_path, monkeypatch):
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setattr(credentials, "REREAD_PERIOD", 0)
    (tmp_path / "ca.crt").write_bytes(plane.authority.certificate.read_bytes())
    (tmp_path / "token").write_text(plane.token)
    async with connect(None) as client:
        (tmp_path / "token").unlink()
        assert [await whoami(client) for _ in range(2)] == ["admin", "admin"]
        (tmp_path / "token").write_text(account_token(cluster, "next"))
        await whoami(client)
        assert await whoami(client) == "system:serviceaccount:default:next"


async def test_a_renewed_certificate_replaces_the_open_connections(plane, monkeypatch):
    monkeypatch.setattr(credentials, "REREAD_PERIOD", 0)
    old, new = plane.authority.issue("old"), plane.authority.issue("new")
    user = {"client-certificate": str(old.certificate), "client-key": str(old.key)}
    async with connect(plane.kubeconfig_for(user)) as client:
        new.certificate.replace(old.certificate)
        assert [await whoami(client) for _ in range(2)] == ["old", "old"]  # half a pair is not used
        new.key.replace(old.key)
        await whoami(client)
        assert await whoami(client) == "new"


async def test_a_401_rereads_the_kubeconfig_unless_it_is_now_for_another_server(plane):
    path = plane.kubeconfig_for_token(SECRET)
    async with connect(path) as client:
        plane.kubeconfig_for({"token": plane.token}, server="https://other.invalid").replace(path)
        with pytest.raises(ApiError, match="401"):
            await whoami(client)
        plane.kubeconfig_for_token(plane.token).replace(path)
        assert await whoami(client) == "admin"


async def test_a_plugin_runs_once_for_many_requests_and_gets_its_input(plane, plugin):
    plugin.issues(3600, token=plane.token)
    plugin.user["exec"] |= {
        "args": ["dark"],
        "env": [{"name": "COLOUR", "value": "red"}],
        "provideClusterInfo": True,
    }
    async with connect(plane.kubeconfig_for(plugin.user)) as client:
        assert set(await asyncio.gather(*(whoami(client) for _ in range(8)))) == {"admin"}
        await whoami(client)
    info, words = (plugin.directory / "input").read_text().splitlines()
    assert (plugin.runs, words) == (1, "dark red")
    assert json.loads(info)["spec"]["cluster"]["server"] == plane.url


async def test_an_expired_plugin_certificate_is_replaced(plane, plugin):
    async with connect(plane.kubeconfig_for(plugin.user)) as client:
        for name in ("first", "second"):
            certificate, key = (path.read_text() for path in plane.authority.issue(name))
            plugin.issues(-1, clientCertificateData=certificate, clientKeyData=key)
            assert await whoami(client) == name


async def test_a_plugin_is_run_again_once_for_requests_that_got_a_401_together(plane, plugin):
    plugin.issues(token=SECRET)
    loaded = Credentials.load(plane.kubeconfig_for(plugin.user), None)
    await loaded.identity()
    plugin.issues(token=plane.token)
    async with Client(loaded) as client:
        assert set(await asyncio.gather(*(whoami(client) for _ in range(8)))) == {"admin"}
    assert plugin.runs == 2


async def test_a_valid_token_is_used_while_its_renewal_hangs(plane, plugin, monkeypatch):
    plugin.issues(3600, token=plane.token)
    async with connect(plane.kubeconfig_for(plugin.user)) as client:
        await whoami(client)
        plugin.does("sleep 600")
        later = time.time() + 3570
        monkeypatch.setattr(credentials, "time", Mock(time=lambda: later, monotonic=time.monotonic))
        assert await whoami(client) == "admin"
        await until(lambda: plugin.runs == 2)
        assert await whoami(client) == "admin"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (None, "cannot run exec plugin .*No such file"),
        (f"echo {SECRET}; echo {SECRET} >&2; exit 3", "exited with status 3"),
        (f"echo {SECRET}", "did not print an ExecCredential"),
        (f"""echo '{{"apiVersion": "v0", "status": {{"token": "{SECRET}"}}}}'""", "did not answer in"),
        (f"""echo '{{"apiVersion": "{EXEC_VERSION}", "status": {{}}}}'""", "neither a token nor"),
    ],
)
async def test_a_failing_plugin_is_named_and_may_recover(plane, plugin, logs, capfd, command, cause):
    if command:
        plugin.does(command)
    async with connect(plane.kubeconfig_for(plugin.user)) as client:
        with pytest.raises(NotSent, match=cause) as caught:
            await whoami(client)
        plugin.issues(token=plane.token)
        assert await whoami(client) == "admin"
    assert len(logs) == 1
    assert SECRET not in f"{traceback.format_exception(caught.value)}{logs}{capfd.readouterr()}"


async def test_a_failing_plugin_is_not_run_for_every_request(plane, plugin, monkeypatch):
    monkeypatch.setattr(credentials, "RENEWAL_PAUSE", 600)
    plugin.does("exit 1")
    async with connect(plane.kubeconfig_for(plugin.user)) as client:
        for _ in range(3):
            with pytest.raises(NotSent, match="status 1"):
                await whoami(client)
    assert plugin.runs == 1


async def test_a_hanging_plugin_is_killed_with_its_children(plane, plugin, monkeypatch):
    monkeypatch.setattr(providers, "EXEC_TIMEOUT", 0.7)
    os.mkfifo(plugin.directory / "alive")
    alive = os.open(plugin.directory / "alive", os.O_RDONLY | os.O_NONBLOCK)
    plugin.does("(echo started; sleep 600) > alive & wait")
    async with connect(plane.kubeconfig_for(plugin.user)) as client:
        with pytest.raises(NotSent, match="cannot get credentials: no answer"):
            await whoami(client, timeout=0.05)
        with pytest.raises(NotSent, match=r"did not finish within 0\.7 s"):
            await whoami(client)
    assert os.read(alive, 100) == b"started\n"
    await until(lambda: select.select([alive], [], [], 0)[0])  # the end of the pipe: no writer is left
    os.close(alive)


async def test_an_oidc_id_token_is_presented(cluster, plane):
    provider = {"name": "oidc", "config": {"id-token": account_token(cluster, "a-jwt")}}
    async with connect(plane.kubeconfig_for({"auth-provider": provider})) as client:
        assert await whoami(client) == "system:serviceaccount:default:a-jwt"


@contextlib.asynccontextmanager
async def proxy_to(port, tls=None):
    """An HTTP proxy that tunnels to this loopback port whatever it is asked, if given the password."""
    asked = []

    async def pump(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def serve(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        asked.append(head.decode())
        if base64.b64encode(f"me:{SECRET}".encode()) not in head:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            writer.close()
            return
        upstream = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pump(reader, upstream[1]), pump(upstream[0], writer))

    with contextlib.closing(await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", asked


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_proxy_url_with_tls_server_name(plane, scheme):
    tls, pair = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), plane.authority.issue("proxy")
    tls.load_cert_chain(pair.certificate, pair.key)
    async with proxy_to(plane.port, tls if scheme == "https" else None) as (address, asked):

        def through(password):
            fields = {"proxy-url": f"{scheme}://me:{password}@{address}", "tls-server-name": "localhost"}
            return connect(
                plane.kubeconfig_for({"token": plane.token}, server="https://api.invalid", **fields)
            )

        async with through(SECRET) as client:
            assert [await whoami(client) for _ in range(2)] == ["admin", "admin"]
        (tunnel,) = asked
        assert tunnel.startswith("CONNECT api.invalid:443 ")
        assert plane.token not in tunnel
        async with through(f"not-{SECRET}") as client:
            with pytest.raises(NotSent, match="407") as caught:
                await whoami(client)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"tls-server-name": "other.invalid"}, "mismatch"), ({"certificate-authority": None}, "verify failed")],
)
async def test_the_server_is_verified_unless_that_is_turned_off(plane, fields, cause):
    async with connect(plane.kubeconfig_for({"token": plane.token}, **fields)) as client:
        with pytest.raises(NotSent, match=cause):
            await whoami(client)
    fields = fields | {"certificate-authority": None, "insecure-skip-tls-verify": True}
    async with connect(plane.kubeconfig_for({"token": plane.token}, **fields)) as client:
        assert await whoami(client) == "admin"
