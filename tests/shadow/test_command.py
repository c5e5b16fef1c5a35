"""`berth run --shadow`, with the test as the other scheduler."""

import re
from pathlib import Path

import pytest

from hack.deploy import CHART
from tests.extender.server import ExtenderServer, bind_in, score
from tests.harness.waiting import eventually
from tests.relay import WATCH, Relay
from tests.shadow.support import OTHER, bind, findings, read_only_token

CHOOSY = {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Choosy"}]}}}]}


def pod(name, **fields):
    return {"pod": name, "schedulerName": OTHER, **fields}


def test_plugins_and_extenders_have_their_say_and_change_nothing(cluster, berth):
    cluster.create({"node": "a"}, {"node": "b"})
    with ExtenderServer(prioritize=score({"b": 1}), bind=bind_in(cluster)) as extender:
        config = CHOOSY | {"extenders": [extender.config()]}
        process = berth(config, "--shadow", OTHER, "--plugin-dir", Path(__file__).with_name("plugins"))
        cluster.create({"pod": "for-berth"}, pod("on-its-node", nodeName="a"))
        for name, avoid, node_name in (
            ("x", "none", "a"),
            ("y", "a", "a"),
            ("z", "all", "a"),
            ("w", "none", "b"),
        ):
            cluster.create(pod(name, labels={"avoid": avoid}))
            bind(cluster, name, node_name)
        cluster.create(pod("v"))
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no"}
        cluster.patch({"pod": "v"}, {"status": {"conditions": [condition]}}, subresource="status")

        found = findings(process, 5)

    assert found["decisions"] == {"agree": 1, "differ": 3, "refuse": 1}
    v, z, y, x = found["differences"]
    assert (x["pod"], x["berth"]["node"], x["other"]["node"]) == ("default/x", "b", "a")
    assert x["decidedBy"][:2] == ["Choosy", "Extender"]
    assert (y["decidedBy"], y["other"]["message"]) == (["Choosy"], "berth rejects this node: not welcome")
    assert (z["result"], z["berth"]) == (
        "refuse",
        {"node": None, "message": "0/2 nodes are available: 2 not welcome."},
    )
    assert (v["berth"]["node"], v["other"]) == ("b", {"node": None, "message": "no"})
    assert extender.requests["bind"] == []
    assert process.logs(event="cannot write", error="berth writes nothing in shadow mode")
    assert "seen" not in cluster.get({"node": "a"})["metadata"]["labels"]
    assert cluster.node_of("for-berth") is None
    assert process.stop() == 0


def test_a_binding_that_the_watch_missed_is_counted_as_skipped(cluster, berth):
    cluster.create({"node": "a"}, pod("early"), pod("missed"), pod("old", nodeName="a"))
    with Relay(cluster.control_plane) as relay:
        process = berth(None, "--shadow", OTHER, kubeconfig=relay.kubeconfig(read_only_token(cluster)))
        eventually(lambda: relay.requests("GET", f"/pods.*{WATCH}"))
        bind(cluster, "early", "a")
        assert findings(process, 1)["decisions"]["agree"] == 1

        relay.expire("/pods")
        relay.silence("/pods")
        bind(cluster, "missed", "a")
        relay.cut("/pods")

        eventually(lambda: process.metric("berth_shadow_skipped_total", reason="unwatched") == 1)
        assert process.metric("berth_shadow_decisions_total") == 1


def test_a_missing_right_is_named_and_the_dashboards_series_are_there_from_the_start(cluster, berth):
    process = berth(
        None,
        "--shadow",
        OTHER,
        kubeconfig=cluster.control_plane.kubeconfig_for_certificate("nobody"),
        ready=False,
    )
    process.wait_until(lambda: "missing permission: list pods" in process.get("/readyz")[1])

    dashboard = (CHART / "dashboards" / "berth.json").read_text()
    queried = set(re.findall(r"by \((\w+)\) \(rate\((berth_shadow_\w+)", dashboard))
    served = {(label, each.name) for each in process.metrics() for label in each.labels}
    assert len(queried) == 3
    assert queried <= served


def test_a_name_that_no_pod_has_gets_a_warning(cluster, berth):
    cluster.create(pod("old", nodeName="a"))
    process = berth(None, "--shadow", "default-schedulr")
    (warning,) = eventually(lambda: process.logs(event="no pod names this scheduler"))
    assert warning["named"] == [OTHER]


@pytest.mark.parametrize("name", ["", "two words"])
def test_a_name_that_is_none_does_not_start_a_scheduler(berth, name):
    process = berth(None, "--shadow", name, ready=False)
    assert process.wait() == 2
    assert "--shadow" in process.output()
