"""Kubeconfigs and exec plugins that the real kubectl takes. berth must be the same user with each."""

import json
import subprocess

import pytest
import yaml

from hack.tools import binary
from scheduler.kube import credentials
from tests.kube.support import connect
from tests.kube.test_credentials import EXEC_VERSION, Plugin, whoami


async def both_are_admin(path):
    command = [
        binary("kubectl"),
        f"--kubeconfig={path}",
        f"--cache-dir={path.parent}/cache",
        "auth",
        "whoami",
    ]
    assert username(command) == "admin"
    async with connect(path) as client:
        assert [await whoami(client) for _ in range(2)] == ["admin", "admin"]


def username(command):
    done = subprocess.run([*command, "-o=json"], capture_output=True, stdin=subprocess.DEVNULL, check=False)
    assert done.returncode == 0, f"kubectl refuses it: {done.stderr}"
    return json.loads(done.stdout)["status"]["userInfo"]["username"]


def kubeconfig(plane, **user):
    cluster = {"server": plane.url, "certificate-authority": str(plane.authority.certificate)}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "NAME",
        "clusters": [{"name": "NAME", "cluster": cluster}],
        "users": [{"name": "NAME", "user": user}],
        "contexts": [{"name": "NAME", "context": {"cluster": "NAME", "user": "NAME"}}],
    }


def with_entry(kind, entry):
    return lambda file: yaml.safe_dump({**file, kind: [entry, *file[kind]]})


def with_user(**fields):
    def write(file):
        file["users"][0]["user"] |= fields
        return yaml.safe_dump(file)

    return write


FILES = {
    "JSON indented with tabs": lambda file: json.dumps(file, indent="\t"),
    "a trailing ---": lambda file: yaml.safe_dump(file) + "---\n",
    "a second document": lambda file: yaml.safe_dump(file) + "---\ncurrent-context: other\n",
    "a tab after a colon": lambda file: yaml.safe_dump(file).replace(": ", ":\t"),
    "a tab after a value": lambda file: yaml.safe_dump(file).replace("\n", "\t\n"),
    "a byte order mark and CRLF": lambda file: "\ufeff" + yaml.safe_dump(file).replace("\n", "\r\n"),
    "a repeated key": lambda file: "current-context: other\n" + yaml.safe_dump(file),
    "a date for a name": lambda file: yaml.safe_dump(file).replace("NAME", "2030-01-02"),
    "a null entry": with_entry("users", None),
    "another user's unfinished exec": with_entry("users", {"name": "u", "user": {"exec": {"command": "x"}}}),
    "another user's unnamed provider": with_entry("users", {"name": "u", "user": {"auth-provider": {}}}),
    "an unnamed extension": with_entry("clusters", {"name": "c", "cluster": {"extensions": [{}]}}),
    "a missing tokenFile": with_user(tokenFile="missing"),
    "an empty tokenFile": with_user(tokenFile="empty"),
    "a key with no certificate": with_user(**{"client-key": "missing"}),
    "key data with no certificate": with_user(**{"client-key-data": "AAAA"}),
}


@pytest.mark.parametrize("form", FILES)
async def test_a_kubeconfig(plane, tmp_path, form):
    (tmp_path / "empty").touch()
    (tmp_path / "config").write_text(FILES[form](kubeconfig(plane, token=plane.token)))
    await both_are_admin(tmp_path / "config")


async def test_a_token_stands_in_only_until_its_file_appears(plane, tmp_path, monkeypatch, logs):
    monkeypatch.setattr(credentials, "RENEWAL_PAUSE", 0)
    loaded = credentials.Credentials.load(plane.kubeconfig_for({"token": "a", "tokenFile": f"{tmp_path}/t"}))
    assert (await loaded.reload(await loaded.identity())).token == "a"
    assert ["cannot read token file" in entry["error"] for entry in logs] == [True]
    (tmp_path / "t").write_text("b")
    assert (await loaded.reload(await loaded.identity())).token == "b"


def with_status(**fields):
    return lambda reply: json.dumps({**reply, "status": reply["status"] | fields})


OUTPUTS = {
    "null fields": with_status(clientCertificateData=None, clientKeyData=None, expirationTimestamp=None),
    "Go's zero time": with_status(expirationTimestamp="0001-01-01T00:00:00Z"),
    "nanoseconds and an offset": with_status(expirationTimestamp="2099-01-01T00:00:00.123456789+02:00"),
    "YAML": yaml.safe_dump,
    "YAML with a bare time": lambda reply: (
        yaml.safe_dump(reply) + "  expirationTimestamp: 2099-01-01T00:00:00Z"
    ),
    "tabs": lambda reply: json.dumps(reply, indent="\t"),
    "a byte order mark": lambda reply: "\ufeff" + json.dumps(reply),
    "no kind": lambda reply: json.dumps({**reply, "kind": None}),
}


@pytest.mark.parametrize("form", OUTPUTS)
async def test_an_exec_plugins_output(plane, tmp_path, monkeypatch, form):
    monkeypatch.setattr(credentials, "RENEWAL_PAUSE", 0)
    plugin = Plugin(tmp_path)
    reply = {"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": {"token": plane.token}}
    (tmp_path / "reply").write_text(OUTPUTS[form](reply))
    plugin.does("cat reply")
    user = {"exec": plugin.user["exec"] | {"interactiveMode": "Never", "env": None, "args": None}}
    (tmp_path / "config").write_text(json.dumps(kubeconfig(plane, **user)))
    await both_are_admin(tmp_path / "config")
    assert plugin.runs == 2  # Once for kubectl, and once for berth.
