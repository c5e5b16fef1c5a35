"""Each example, through `scheduler.testing`."""

from pathlib import Path

import pytest

from examples.checkpointed_preemption import CheckpointedPreemption
from examples.fair_share import FairShare
from examples.fragmentation import Fragmentation
from examples.gpu_packing import GpuPacking
from examples.load_aware import LoadAware
from examples.reservations import Reservations
from examples.team_colocation import ZONE, TeamColocation
from scheduler.config import ConfigError, load_config
from scheduler.loading import load_registry
from scheduler.testing import Cluster, PluginFailed, node, pod
from tests.authoring.support import EXAMPLES, prometheus, reservation

GPU = "nvidia.com/gpu"


def test_the_config_enables_every_example():
    registry = load_registry(EXAMPLES)
    (profile,) = load_config(Path(EXAMPLES, "config.yaml"), registry.catalog()).profiles
    assert len(registry.added) == len(list(EXAMPLES.glob("*.py")))
    enabled = {name for names in profile.plugins.values() for name in names}
    assert set(registry.added) - enabled == {"SmallestFirst"}  # It takes the place of FairShare.


def test_gpu_pods_fill_one_node_before_the_next():
    cluster = Cluster(GpuPacking, *(node(name, allocatable={GPU: 4}) for name in "abc"), weight=5)
    nodes = [cluster.schedule(pod(f"p{n}", requests={GPU: 1, "cpu": "500m"})).node for n in range(8)]
    assert len(set(nodes[:4])) == len(set(nodes[4:])) == 1
    assert cluster.schedule(pod("large", requests={GPU: 4})).node


def test_other_pods_avoid_gpu_nodes_or_are_kept_off_them():
    nodes = node("gpu", cpu=64, allocatable={GPU: 4}), node("plain")
    assert Cluster(GpuPacking, *nodes).schedule(pod("p", requests={"cpu": 2})).node == "plain"
    outcome = Cluster(GpuPacking, *nodes, args={"exclusive": True}).schedule(pod("p", requests={"cpu": 8}))
    assert outcome.rejections == {"gpu": ["node(s) were kept for GPU pods"], "plain": ["Insufficient cpu"]}


def test_a_team_stays_in_its_zone_until_its_last_pod_there_leaves():
    first = pod("first", labels={"team": "ml"}, node="a")
    cluster = Cluster(
        TeamColocation, node("a", cpu=1, labels={ZONE: "1"}), node("b", labels={ZONE: "2"}), first
    )
    assert cluster.schedule(pod("second", labels={"team": "ml"}, requests={"cpu": 2})).node is None

    assert cluster.schedule(pod("stranger", labels={"team": "web"}, requests={"cpu": 2})).node == "b"
    assert cluster.outcome("second").attempts == 1

    cluster.apply(pod("first", labels={"team": "other"}))
    assert cluster.outcome("second").node == "b"


def test_load_steers_pods_and_a_fall_in_load_wakes_them():
    loads = {"a": "0.95", "b": "0.99", "c": "NaN"}
    with prometheus(loads) as url:
        cluster = Cluster(LoadAware, node("a"), node("b"), args={"url": url, "interval": "10ms"})
        cluster.run_until(lambda: cluster.plugin(LoadAware).loads)
        assert cluster.schedule(pod("early")).reason == "NodesBusy"

        loads.update(a="0.75", b="0.25")
        cluster.run_until(lambda: cluster.outcome("early").node)
    assert cluster.outcome("early").scores["LoadAware"] == {"a": 25, "b": 75}


def test_old_loads_are_dropped_when_prometheus_fails():
    loads = {"a": "1"}
    with prometheus(loads) as url:
        cluster = Cluster(LoadAware, node("a"), args={"url": url, "interval": "10ms"})
        cluster.run_until(lambda: cluster.plugin(LoadAware).loads)
        assert cluster.schedule(pod("p")).node is None
        loads["a"] = "garbled"
        with pytest.raises(PluginFailed, match="ValueError"):
            cluster.run_until(lambda: False)
    assert cluster.outcome("p").node == "a"


def test_load_aware_checks_its_args():
    with pytest.raises(ConfigError, match="maxLoad must be"):
        Cluster(LoadAware, args={"url": "http://127.0.0.1", "maxLoad": 2})


def test_a_reserved_node_takes_others_once_the_reservation_ends():
    cluster = Cluster(Reservations, node("a"), reservation("ml", "a"))
    assert cluster.schedule(pod("holder", namespace="ml")).node == "a"
    assert "reserved for another namespace" in cluster.schedule(pod("other")).message
    cluster.delete(reservation("ml", "a"))
    assert cluster.outcome("other").node == "a"


def test_only_checkpointed_pods_are_preempted():
    half = {"cpu": 2}
    saved = pod(
        "saved", node="a", requests=half, priority=5, annotations={"example.com/checkpointed": "true"}
    )
    unsaved = pod("unsaved", node="a", requests=half)
    cluster = Cluster(CheckpointedPreemption, node("a"), saved, unsaved, disable=["DefaultPreemption"])
    assert cluster.schedule(pod("whole", requests={"cpu": 4}, priority=9)).victims == ()
    assert cluster.schedule(pod("half", requests=half, priority=9)).victims == ("saved",)
    cluster.delete(saved)
    assert cluster.outcome("half").node == "a"


@pytest.mark.parametrize("owner", [None, "Run"])
def test_namespaces_take_turns_however_early_one_has_filled_the_queue(owner):
    def backlog(namespace):
        reference = {"apiVersion": "x/v1", "kind": owner, "name": "j", "uid": namespace, "controller": True}
        for number in range(20):
            manifest = pod(f"p{number}", namespace=namespace, requests={GPU: 1})
            manifest["metadata"]["ownerReferences"] = [reference] if owner else []
            yield manifest

    big = node("a", allocatable={GPU: 12})
    cluster = Cluster(FairShare, big, *backlog("a"), *backlog("b"), *backlog("c"), disable=["PrioritySort"])
    assert cluster.plugin(FairShare).gpus.held == {"a": 4, "b": 4, "c": 4}


def test_a_small_pod_leaves_room_for_the_sizes_that_are_common():
    nodes = [node(name, allocatable={GPU: gpus}) for name, gpus in (("full", 4), ("even", 4), ("odd", 5))]
    cluster = Cluster(Fragmentation, *nodes, pod("usual", node="full", requests={GPU: 4}))
    assert cluster.schedule(pod("p", requests={GPU: 1})).node == "odd"
    assert all(cluster.schedule(pod(name, requests={GPU: 4})).node for name in "qr")
