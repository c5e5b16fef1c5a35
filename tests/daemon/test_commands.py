"""The exit statuses of `berth run` and `berth check`."""

import json
import socket

import pytest

from hack.berth import BERTH
from hack.controlplane import scheduler_config
from hack.process import free_port
from tests.harness.forked import ForkedProcess


@pytest.fixture
def command(cluster, supervise, tmp_path):
    def run(verb, *flags, config=None, plugin_may_fail=False):
        text = config if isinstance(config, str) else json.dumps(scheduler_config(config), indent=2)
        (tmp_path / "config.yaml").write_text(text)
        given = ["--config", "config.yaml", "--kubeconfig", cluster.kubeconfig]
        arguments = [BERTH, verb, *given, "--listen", f"127.0.0.1:{free_port()}", *flags]
        (tmp_path / "log").unlink(missing_ok=True)
        process = supervise(ForkedProcess(arguments, tmp_path / "log", cwd=tmp_path))
        status, output = process.wait(120), process.output()
        # A plugin's traceback belongs in the log, whose lines are JSON.
        lines = [line for line in output.splitlines() if not (plugin_may_fail and line.startswith("{"))]
        assert not any("Traceback" in line for line in lines)
        return status, output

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
        ("run", ["--bind-timeout", "soon"], None, ["--bind-timeout", "25s"]),
        ("check", ["--bind-timeout", "30s"], {"leaderElection": {"leaderElect": True}}, ["leaseDuration"]),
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
    assert "patch resourceclaims.resource.k8s.io/binding" in output


@pytest.fixture
def check_plugin(command, tmp_path):
    def check(*methods):
        (tmp_path / "plugins").mkdir(exist_ok=True)
        lines = ["from scheduler.framework import *", "class Mine(Plugin):", *(f"    {m}" for m in methods)]
        (tmp_path / "plugins" / "mine.py").write_text("\n".join(lines))
        config = {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Mine"}]}}}]}
        return command("check", "--plugin-dir", "plugins", config=config, plugin_may_fail=True)

    return check


@pytest.mark.parametrize(
    "method",
    [
        "pre_enqueue(self, pod)",
        "pre_filter(self, state, pod)",
        "filter(self, state, pod, node)",
        "post_filter(self, state, pod, diagnosis)",
        "score(self, state, pod, node)",
        "reserve(self, state, pod, node)",
        "permit(self, state, pod, node)",
    ],
)
def test_check_finds_a_typo_that_shows_only_when_a_pod_arrives(cluster, check_plugin, method):
    running = cluster.create({"node": "full"}, {"pod": "running", "nodeName": "full", "requests": {"cpu": 4}})
    status, output = check_plugin(f"def {method}: return pod.lables.get('x')")
    assert status == 1, output
    assert all(each in output for each in ("mine.py:3", "Mine", "lables", "default/running")), output
    assert cluster.pod("running") == running
    assert not cluster.list("Event", namespace="default")


def test_check_tries_a_plugin_on_a_cluster_without_pods(cluster, check_plugin):
    cluster.create({"node": "n"})
    assert check_plugin("def filter(self, state, pod, node): return undefined")[0] == 1


def test_check_passes_a_sound_plugin_and_says_what_it_did_not_try(cluster, check_plugin):
    cluster.create({"node": "n"}, {"pod": "running", "nodeName": "n", "labels": {"team": "a"}})
    cluster.create({"pod": "theirs", "schedulerName": "other"})
    plugin = (
        "def pre_filter(self, state, pod): state.write(self, (pod.labels['team'], pod.raw['spec']))",
        "async def pre_bind(self, state, pod, node): raise SystemExit",
    )
    status, output = check_plugin(*plugin)
    assert status == 0, output
    assert "Put 1 pod(s) through the plugins. Not tried: Mine at PreBind" in output

    cluster.delete({"pod": "running"})
    status, output = check_plugin(*plugin)
    assert status == 0, output
    assert "Warning: on a pod that is not berth's" in output
