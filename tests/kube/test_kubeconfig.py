"""Reading the configuration. Nothing here opens a connection."""

import json
import os
import subprocess
import sys
import traceback

import pytest

from hack.certificates import Authority
from hack.tools import binary
from scheduler.kube import kubeconfig
from scheduler.kube.credentials import Credentials, CredentialsError

SECRET = "s3cret"


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("KUBECONFIG", "KUBERNETES_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path / "serviceaccount")


def write(path, name="one", *, current=True, user=None, **cluster):
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name if current else "",
        "clusters": [{"name": name, "cluster": {"server": f"https://{path.name}.invalid", **cluster}}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": name}}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def test_the_flag_beats_the_variable_then_the_pod_then_home(monkeypatch, tmp_path):
    with pytest.raises(CredentialsError, match="no cluster to talk to"):
        Credentials.load(None, None)
    write(tmp_path / ".kube/config")
    assert Credentials.load(None, None).server == "https://config.invalid"

    account = Authority(kubeconfig.SERVICE_ACCOUNT).certificate.rename(kubeconfig.SERVICE_ACCOUNT / "ca.crt")
    (account.parent / "token").write_text(SECRET)
    (account.parent / "namespace").write_text("ops")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    in_pod = Credentials.load(None, None)
    assert (in_pod.server, in_pod.namespace) == ("https://[::1]:6443", "ops")

    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "variable"))
    with pytest.raises(CredentialsError, match="KUBECONFIG names no file"):
        Credentials.load(None, None)
    write(tmp_path / "variable")
    assert Credentials.load(None, None).server == "https://variable.invalid"
    assert Credentials.load(write(tmp_path / "flag"), None).server == "https://flag.invalid"


@pytest.mark.parametrize("context", [None, "one", "three"])
def test_several_files_resolve_as_in_kubectl(monkeypatch, tmp_path, context):
    (tmp_path / "empty").touch()
    files = [
        tmp_path / "missing",
        tmp_path / "empty",
        write(tmp_path / "a", "one", current=False),
        write(tmp_path / "b", "two"),
        write(tmp_path / "c", "three"),
        write(tmp_path / "d", "one", **{"tls-server-name": "shadowed"}),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    command = [binary("kubectl"), "config", "view", "--minify", "-o=json", f"--context={context or ''}"]
    expected = json.loads(subprocess.check_output(command))
    cluster = expected["clusters"][0]["cluster"]
    ours = Credentials.load(None, context)
    assert (ours.server, ours.tls_server_name) == (cluster["server"], cluster.get("tls-server-name"))
    assert ours.namespace == expected["contexts"][0]["context"]["namespace"]


async def test_relative_paths_start_at_the_file_that_holds_them(tmp_path):
    path = write(tmp_path / "sub/config", user={"tokenFile": "token"})
    (tmp_path / "sub/token").write_text(f"{SECRET}\n")
    identity = await Credentials.load(path, None).identity()
    assert identity.headers == (("Authorization", f"Bearer {SECRET}"),)
    assert SECRET not in repr(identity)


async def test_a_server_without_tls_is_shown_no_token(tmp_path):
    path = write(tmp_path / "config", user={"token": SECRET}, server="http://plain.invalid")
    assert (await Credentials.load(path, None).identity()).headers == ()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f'users:\n- user: {{token: "{SECRET}\n', "not valid YAML at line 3"),
        (f"users: {SECRET}", r"Expected `array`, got `str` - at `\$.users`"),
        (f"{SECRET}", "Expected `object`"),
        ("", "sets no current-context"),
        ("current-context: gone", "has no context 'gone'"),
        ({"server": ""}, "has no server"),
        ({"server": f"https://me:{SECRET}@host:port"}, "server is not a URL"),
        ({"proxy-url": f"socks5://me:{SECRET}@proxy.invalid"}, "proxy-url has the scheme 'socks5'"),
        ({"certificate-authority": "gone.crt"}, "cannot read certificate-authority .*gone.crt"),
        ({"certificate-authority-data": "AAAA"}, "not a PEM certificate"),
        ({"certificate-authority-data": "AAAA", "insecure-skip-tls-verify": True}, "exclude each other"),
        ({"user": {"client-key-data": f"{SECRET}!"}}, "client-key-data is not base64"),
        ({"user": {"client-key-data": f"{SECRET}AA"}}, "not a matching, unencrypted PEM pair"),
        ({"user": {"token": f"{SECRET}\r\nX: y"}}, "control character"),
        ({"user": {"auth-provider": {"name": "gcp"}}}, "'gcp' is not supported"),
        ({"user": {"exec": {"apiVersion": "v1"}}}, "missing required field `command`"),
    ],
)
def test_a_bad_file_is_explained_without_its_secrets(tmp_path, content, cause):
    path = tmp_path / "config"
    if isinstance(content, str):
        path.write_text(content)
    else:
        write(path, **content)
    with pytest.raises(CredentialsError, match=cause) as caught:
        Credentials.load(path, None)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        ("api.example.invalid", "", True),
        ("api.example.invalid", "other, .example.invalid", False),
        ("api.example.invalid", "ample.invalid", True),
        ("api.example.invalid:6443", "api.example.invalid:6443", False),
        ("api.example.invalid", "*", False),
        ("192.0.2.1", "192.0.2.0/24", False),
        ("192.0.2.1", "198.51.100.0/24", True),
        ("127.0.0.1", "", False),
    ],
)
def test_the_environments_proxy_is_used_unless_excluded(monkeypatch, tmp_path, host, no_proxy, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    proxy = Credentials.load(write(tmp_path / "config", server=f"https://{host}"), None).proxy
    assert str(proxy) == ("http://proxy.invalid:3128" if proxied else "None")


def test_loading_does_not_import_the_official_client(tmp_path):
    program = "import sys, scheduler.kube.lease, scheduler.kube.reflector, scheduler.kube.credentials as c;"
    program += "c.Credentials.load(None, None); print('kubernetes' in sys.modules)"
    write(tmp_path / ".kube/config", user={"token": SECRET})
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
