"""The exit statuses of `berth run` and `berth check`."""

import json
import socket
import subprocess

import pytest

from hack.berth import BERTH
from hack.controlplane import scheduler_config
from hack.process import free_port


@pytest.fixture
def command(cluster, tmp_path):
    def run(verb, *flags, config=None):
        text = config if isinstance(config, str) else json.dumps(scheduler_config(config), indent=2)
        (tmp_path / "config.yaml").write_text(text)
        given = ["--config", "config.yaml", "--kubeconfig", cluster.kubeconfig]
        arguments = [BERTH, verb, *given, "--listen", f"127.0.0.1:{free_port()}", *flags]
        done = subprocess.run(
            arguments, capture_output=True, text=True, cwd=tmp_path, timeout=120, check=False
        )
        assert "Traceback" not in done.stderr
        return done.returncode, done.stdout + done.stderr

    return run


def test_bad_usage_and_bad_config_exit_2_with_the_cause(command):
    misspelt = {"profiles": [{"plugins": {"filter": {"enabled": [{"name": "NodePort"}]}}}]}
    for verb, flags, config, causes in [
        ("run", [], misspelt, ["config.yaml:", "filter.enabled[0]", "NodePorts"]),
        ("check", [], "profiles: [", ["config.yaml:2:1", "invalid YAML"]),
        ("run", ["--config", "absent.yaml"], None, ["absent.yaml"]),
        ("check", ["--kubeconfig", "absent"], None, ["absent"]),
        ("run", ["--context", "elsewhere"], None, ["elsewhere"]),
        ("check", ["--plugin-dir", "nowhere"], None, ["nowhere"]),
        ("run", ["--listen", "8080"], None, ["HOST:PORT"]),
        ("check", ["--log-level", "loud"], None, ["loud", "debug"]),
    ]:
        status, output = command(verb, *flags, config=config)
        assert status == 2, output
        assert all(cause in output for cause in causes), output


def test_a_port_that_is_taken_exits_1(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        status, output = command("run", "--listen", address)
    assert status == 1
    assert f"cannot listen on {address}" in output


def test_check_schedules_nothing_and_names_missing_permissions(cluster, command):
    cluster.create({"node": "n"}, {"pod": "p"})
    assert command("check")[0] == 0
    assert cluster.node_of("p") is None
    status, output = command(
        "check", "--kubeconfig", cluster.control_plane.kubeconfig_for_certificate("nobody")
    )
    assert status == 1
    assert "pods/binding" in output
