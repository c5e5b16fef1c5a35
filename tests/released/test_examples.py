"""The first release's examples, loaded as `--plugin-dir` loads them, do what they did."""

import json

import pytest

from scheduler.loading import load_registry
from scheduler.testing import Cluster, node, pod
from tests.authoring.support import prometheus, reservation
from tests.released import HERE
from tests.simulation.running import command, save

EXAMPLES = HERE / "examples"
GPU = "nvidia.com/gpu"
ZONE = "topology.kubernetes.io/zone"


@pytest.fixture(scope="module")
def plugins():
    return load_registry(EXAMPLES, entry_points=False)


def test_their_config_runs_them_together(tmp_path):
    whole = {"cpu": 4}
    checkpointed = {"example.com/checkpointed": "true"}
    file = save(
        tmp_path / "cluster.yaml",
        *map(node, ("reserved", "saved", "unsaved")),
        reservation("ml", "reserved"),
        pod("saved", node="saved", requests=whole, priority=5, annotations=checkpointed),
        pod("unsaved", node="unsaved", requests=whole),
        pod("urgent", requests=whole, priority=9),
    )
    flags = "--plugin-dir", EXAMPLES, "--config", EXAMPLES / "config.yaml", "-o", "json"
    result = json.loads(command("simulate", file, *flags).stdout)
    assert [(each["name"], each["node"]) for each in result["placements"]] == [("urgent", "saved")]
    assert [each["name"] for each in result["victims"]] == ["saved"]


def test_gpu_packing(plugins):
    cluster = Cluster(plugins["GpuPacking"], *(node(name, allocatable={GPU: 4}) for name in "abc"), weight=5)
    nodes = [cluster.schedule(pod(f"p{n}", requests={GPU: 1, "cpu": "500m"})).node for n in range(8)]
    assert len(set(nodes[:4])) == len(set(nodes[4:])) == 1
    assert cluster.schedule(pod("large", requests={GPU: 4})).node

    cluster = Cluster(plugins["GpuPacking"], node("gpu", allocatable={GPU: 4}), args={"exclusive": True})
    assert cluster.schedule(pod("p")).rejections == {"gpu": ["node(s) were kept for GPU pods"]}


def test_team_colocation(plugins):
    nodes = node("a", cpu=1, labels={ZONE: "1"}), node("b", labels={ZONE: "2"})
    cluster = Cluster(plugins["TeamColocation"], *nodes, pod("first", labels={"team": "ml"}, node="a"))
    assert cluster.schedule(pod("second", labels={"team": "ml"}, requests={"cpu": 2})).node is None
    assert cluster.schedule(pod("stranger", labels={"team": "web"}, requests={"cpu": 2})).node == "b"
    assert cluster.outcome("second").attempts == 1

    cluster.apply(pod("first", labels={"team": "other"}))
    assert cluster.outcome("second").node == "b"


def test_load_aware(plugins):
    loads = {"a": "0.95", "b": "0.99"}
    with prometheus(loads) as url:
        cluster = Cluster(plugins["LoadAware"], node("a"), node("b"), args={"url": url, "interval": "10ms"})
        cluster.run_until(lambda: cluster.plugin(plugins["LoadAware"]).loads)
        assert cluster.schedule(pod("early")).reason == "NodesBusy"

        loads.update(a="0.75", b="0.25")
        cluster.run_until(lambda: cluster.outcome("early").node)
    assert cluster.outcome("early").scores["LoadAware"] == {"a": 25, "b": 75}


def test_reservations(plugins):
    cluster = Cluster(plugins["Reservations"], node("a"), reservation("ml", "a"))
    assert cluster.schedule(pod("holder", namespace="ml")).node == "a"
    assert "reserved for another namespace" in cluster.schedule(pod("other")).message
    cluster.delete(reservation("ml", "a"))
    assert cluster.outcome("other").node == "a"


def test_checkpointed_preemption(plugins):
    half, checkpointed = {"cpu": 2}, {"example.com/checkpointed": "true"}
    saved = pod("saved", node="a", requests=half, priority=5, annotations=checkpointed)
    objects = node("a"), saved, pod("unsaved", node="a", requests=half)
    cluster = Cluster(plugins["CheckpointedPreemption"], *objects, disable=["DefaultPreemption"])
    assert cluster.schedule(pod("whole", requests={"cpu": 4}, priority=9)).victims == ()
    assert cluster.schedule(pod("half", requests=half, priority=9)).victims == ("saved",)
    cluster.delete(saved)
    assert cluster.outcome("half").node == "a"
