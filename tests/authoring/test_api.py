"""The plugin API and `scheduler.testing`, as a plugin's author meets them."""

import re
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from hack.deploy import ROOT
from scheduler import framework, testing
from scheduler.cli.new_plugin import new_plugin
from scheduler.config import load_config
from scheduler.framework import NODES, Action, Handle, Hint, Plugin, Preemption, Status, Victims, resource
from scheduler.loading import load_registry
from scheduler.testing import Cluster, PluginFailed, node, pod

WHOLE_NODES = resource("v1", "Node", "nodes")


class Never(Plugin):
    def filter(self, state, pod, node):
        return Status.unresolvable("never", reason="OverQuota")


class NeverWatching(Never):
    def setup(self):
        self.handle.watch(WHOLE_NODES)


def beating(at):
    manifest = node("a")
    manifest["status"]["conditions"][0]["lastHeartbeatTime"] = at
    return manifest


@pytest.mark.parametrize("plugin", [Never, NeverWatching])
@pytest.mark.parametrize(
    ("change", "attempts"),
    [
        (node("b"), 2),
        (node("a", labels={"x": "y"}), 2),
        (node("a", annotations={"x": "y"}), 2),
        (pod("other", node="a"), 2),
        (pod("placed", labels={"x": "y"}), 2),
        (pod("p", annotations={"x": "y"}), 2),
        (beating("2026-01-01T00:00:00Z"), 1),
        (pod("waiting"), 1),
    ],
)
def test_with_no_hints_any_real_change_is_a_retry(plugin, change, attempts):
    cluster = Cluster(plugin, node("a"), pod("placed", node="a"), pod("p"))
    cluster.apply(change)
    outcome = cluster.outcome("p")
    assert (outcome.attempts, outcome.reason) == (attempts, "OverQuota")


def test_a_gated_pod_is_let_in_by_wake():
    class Gate(Plugin):
        is_open = False

        def pre_enqueue(self, pod):
            return None if self.is_open else Status.unschedulable("closed")

    cluster = Cluster(Gate, node("a"), pod("p"))
    gate = cluster.plugin(Gate)
    gate.is_open = True
    assert cluster.outcome("p").gated
    gate.handle.wake()
    assert cluster.outcome("p").node == "a"


@pytest.mark.parametrize(
    "manifest",
    [node("b"), pod("b", node="a"), {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "b"}}],
)
def test_a_built_in_kind_is_watched_whole(manifest):
    kind = resource("v1", manifest["kind"], manifest["kind"].lower() + "s")

    class Watching(Plugin):
        def setup(self):
            self.store = self.handle.watch(kind)

        def hints(self):
            return [Hint(kind)]

        def filter(self, state, pod, node):
            found = any(each.raw["metadata"].get("finalizers") for each in self.store)
            return None if found else Status.unresolvable("not yet")

    cluster = Cluster(Watching, node("a"), manifest)
    assert cluster.schedule(pod("p")).node is None
    cluster.apply({**manifest, "metadata": {**manifest["metadata"], "finalizers": ["example.com/x"]}})
    assert cluster.outcome("p").node


def test_a_hint_watches_its_resource():
    class Hinting(Never):
        def hints(self):
            return [Hint(resource("v1", "ConfigMap", "configmaps")), Hint(NODES, Action.DELETE)]

    cluster = Cluster(Hinting, node("a"), pod("p"))
    cluster.apply(node("b"))
    assert cluster.outcome("p").attempts == 1
    cluster.apply(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c", "namespace": "default"}}
    )
    assert cluster.outcome("p").attempts == 2


@pytest.mark.parametrize(
    ("method", "answer", "expected"),
    [
        ("score", 101, "its score 101 is outside the range from 0 to 100"),
        ("score", float("nan"), "its score nan is outside"),
        ("score", None, "it did not give one number for each node"),
        ("filter", False, "it returned bool, not a Status or None"),
        ("filter", Status.skip(), "it returned a Skip status"),
        ("filter_nodes", [([True], Status.unresolvable("x"))], "not one bool for each node"),
        ("post_filter", Preemption({"a": Victims(("x",))}), "must be placed pods"),
    ],
)
def test_an_impossible_answer_is_named(method, answer, expected):
    plugin = type("Wrong", (Plugin,), {method: lambda *_: answer})
    cluster = Cluster(plugin, node("a"), node("b"), disable=["DefaultPreemption"])
    with pytest.raises(PluginFailed, match=f'"Wrong".*{re.escape(expected)}'):
        cluster.schedule(pod("p", requests={"cpu": 9 if method == "post_filter" else 1}))


def test_a_failure_keeps_the_plugins_traceback():
    class Careless(Plugin):
        def filter(self, state, pod, node):
            return node.labels["rack"]

    with pytest.raises(PluginFailed, match="KeyError: 'rack'") as failure:
        Cluster(Careless, node("a"), pod("p"))
    assert isinstance(failure.value.__cause__, KeyError)


def test_an_outcome_tells_the_whole_story():
    class ByName(Plugin):
        def score(self, state, pod, node):
            return 100 if node.name == pod.raw["spec"]["hostname"] else 0

    cluster = Cluster(ByName, node("a"), node("b"), node("tiny", cpu="1m"))
    story = repr(cluster.schedule(pod("p", requests={"cpu": 1}, spec={"hostname": "b"}))).splitlines()
    assert story[:2] == ["placed on b", "  tiny rejected: Insufficient cpu"]
    assert "  ByName scored a: 0, b: 100" in story


def test_the_reference_names_the_whole_public_api():
    text = (ROOT / "docs/plugin-api.md").read_text()
    members = [name for owner in (Plugin, Handle, testing.Cluster) for name in vars(owner) if name[0] != "_"]
    names = {*framework.__all__, *testing.__all__, *members} - {"filter_reads"}
    assert [name for name in sorted(names) if not re.search(rf"`[^`\n]*\b{name}\b", text)] == []


def run_new_plugin(name, directory):
    app = typer.Typer()
    app.command()(new_plugin)
    return CliRunner().invoke(app, [name, "--dir", str(directory)])


def test_new_plugins_load_and_pass_their_tests(tmp_path):
    names = {
        "same-rack": "SameRack",
        "GPUFirst": "GPUFirst",
        "queue": "Queue",
        "TestMe": "TestMe",
        "on": "On",
    }
    for given in names:
        assert run_new_plugin(given, tmp_path).exit_code == 0
    registry = load_registry(tmp_path)
    configs = [load_config(path, registry.catalog()) for path in tmp_path.glob("*.yaml")]
    assert {config.profiles[0].plugins["filter"][-1] for config in configs} == set(names.values())
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True
    )
    assert f"{2 * len(names)} passed" in result.stdout, result.stdout


@pytest.mark.parametrize("name", ["../up", "2fast", "NodeAffinity", "Pod", "None", "Taken"])
def test_new_plugin_refuses_a_bad_name_and_overwrites_nothing(tmp_path, name):
    (tmp_path / "test_taken.py").write_text("mine")
    assert run_new_plugin(name, tmp_path).exit_code == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
