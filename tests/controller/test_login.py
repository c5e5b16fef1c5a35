"""kopf reaches the API server with the scheduler's credentials."""

import shutil

import pytest

from hack.berth import BERTH
from hack.certificates import Authority
from hack.process import Process, free_port, is_listening


@pytest.fixture
def start(cluster, supervise, tmp_path):
    """Starts the controller; it opens its port once kopf has been served by the API server."""
    pair = cluster.control_plane.authority.issue("webhook")
    shutil.copy(pair.certificate, tmp_path / "tls.crt")
    shutil.copy(pair.key, tmp_path / "tls.key")

    def start(user, **fields):
        port = free_port()
        kubeconfig = cluster.control_plane.kubeconfig_for(user, **fields)
        flags = [f"--kubeconfig={kubeconfig}", f"--cert-dir={tmp_path}", f"--listen=127.0.0.1:{port}"]
        return supervise(
            Process([BERTH, "controller", "--lease=default/berth", *flags], tmp_path / "log")
        ), port

    return start


def test_a_rejected_token_is_read_again(cluster, start, tmp_path):
    token = tmp_path / "token"
    token.write_text("expired")
    process, port = start({"tokenFile": str(token)})
    process.wait_until(lambda: "Re-authentication has finished" in process.output())
    assert not is_listening(port)

    token.write_text(cluster.control_plane.token)

    process.wait_until(lambda: is_listening(port))


def test_a_changed_ca_file_is_read_again(cluster, start, tmp_path, monkeypatch):
    hurry = "from scheduler.kube import credentials\ncredentials.REREAD_PERIOD = 0.5\n"
    (tmp_path / "sitecustomize.py").write_text(hurry)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    authority = shutil.copy(Authority(tmp_path / "other").certificate, tmp_path / "ca.crt")
    process, port = start({"token": cluster.control_plane.token}, **{"certificate-authority": str(authority)})
    process.wait_until(lambda: "ClientConnectorCertificateError" in process.output())
    assert not is_listening(port)

    shutil.copy(cluster.control_plane.authority.certificate, authority)

    process.wait_until(lambda: is_listening(port), timeout=60)


def test_a_proxy_that_is_down_puts_no_secret_in_the_log(start):
    proxy = {"proxy-url": f"http://user:proxy-password@127.0.0.1:{free_port()}"}
    process, _ = start({"token": "bearer-token"}, **proxy)
    process.wait_until(lambda: "ClientProxyConnectionError" in process.output())

    assert "proxy-password" not in process.output()
    assert "bearer-token" not in process.output()
