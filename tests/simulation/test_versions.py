"""Which release of Kubernetes the offline commands and the daemon go by."""

import json

import pytest

from scheduler.framework import Plugin
from scheduler.testing import Cluster
from tests.harness.objects import node, pod
from tests.harness.waiting import eventually
from tests.simulation.running import command, save

# The pod would even out `uneven`, which is nonetheless left less balanced than `even`. So the older balance
# score prefers `even` and the newer one `uneven`, by more than the other scores differ.
OBJECTS = [
    node("even", cpu=100, memory="100Gi"),
    node("uneven", cpu=100, memory="100Gi"),
    pod("a", nodeName="even", requests={"cpu": 40, "memory": "40Gi"}),
    pod("b", nodeName="uneven", requests={"cpu": 10, "memory": "70Gi"}),
    pod("p", requests={"cpu": 20, "memory": "0"}),
]
OLDER, NEWER = "even", "uneven"


def snapshot(path, version):
    saved = {"kubernetesVersion": version} if version else {}
    return save(path, {"apiVersion": "v1", "kind": "List", **saved, "items": OBJECTS})


def simulated(*args):
    result = json.loads(command("simulate", *args, "-o", "json").stdout)
    return result["placements"][0]["node"], result["notes"]


def explained(*args):
    return json.loads(command("explain", "p", *args, "-o", "json").stdout)["node"]


@pytest.mark.parametrize(
    ("saved", "flag", "expected"),
    [
        (None, None, OLDER),
        ("1.36", None, NEWER),
        (1.36, None, NEWER),
        (None, "v1.37.1-gke.2", NEWER),
        ("1.37", "1.35", OLDER),
    ],
)
def test_the_flag_comes_before_the_snapshot(tmp_path, saved, flag, expected):
    file, flags = snapshot(tmp_path / "snapshot", saved), ["--kubernetes-version", flag] if flag else []
    assert simulated(file, *flags) == (expected, [])
    assert explained("-f", file, *flags) == expected


def test_a_version_that_is_in_doubt_is_noted_and_a_bad_one_refused(tmp_path):
    old, new = snapshot(tmp_path / "old", "1.33"), snapshot(tmp_path / "new", "1.40")
    placed, (mixed, unknown) = simulated(new, old)
    assert placed == NEWER and "1.33 and 1.40" in mixed and "treats 1.40 as 1.37" in unknown
    assert "--kubernetes-version" in command("simulate", old, "--kubernetes-version", "new", status=2).stderr
    for bad in ("new", ["1.36"], True):
        error = command("simulate", snapshot(tmp_path / "bad", bad), status=2).stderr
        assert "kubernetesVersion: expected a Kubernetes version" in error


def test_the_kit_for_plugins_takes_a_version():
    class Idle(Plugin):
        def pre_filter(self, state, pod):
            return None

    assert Cluster(Idle, *OBJECTS).outcome("p").node == OLDER
    assert Cluster(Idle, *OBJECTS, kubernetes_version="1.36").outcome("p").node == NEWER


def test_a_snapshot_has_its_servers_version(cluster):
    saved = json.loads(command("snapshot", "--kubeconfig", cluster.kubeconfig).stdout)
    assert cluster.request("GET", "/version")["gitVersion"].startswith(f"v{saved['kubernetesVersion']}.")


@pytest.mark.slow
@pytest.mark.fresh_cluster("--emulated-version=1.33")
def test_the_daemon_follows_an_upgrade(cluster, berth):
    process, plane = berth(), cluster.control_plane

    def seen():
        return [line["kubernetes_version"] for line in process.logs(event="the cluster's Kubernetes version")]

    eventually(lambda: seen() == ["1.33"])
    plane.flags = ()
    plane.restart_apiserver()
    eventually(lambda: seen() == ["1.33", "1.34"])
