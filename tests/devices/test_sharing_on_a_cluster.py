"""Shares and taint rules on a real API server with the later gates on."""

import json

import pytest

from tests.devices.manifests import device_class, resource_slice, share, shared, taint_rule, user
from tests.harness.api import scheduled_condition
from tests.harness.waiting import eventually
from tests.kube.support import grant
from tests.simulation.running import command, nodes_of, reasons_of, save, simulate

pytestmark = pytest.mark.gated_cluster

NO_FIT = "cannot allocate all claims"
RULE = taint_rule("hot", {"key": "example.com/hot", "effect": "NoExecute"}, "v1alpha3", device="d1")


def waits(cluster, name):
    return NO_FIT in scheduled_condition(cluster.pod(name)).get("message", "")


def result(cluster, name):
    return cluster.get(share(name))["status"]["allocation"]["devices"]["results"][0]


def test_shares_and_rules_hold_after_a_restart_and_in_a_snapshot(cluster, berth, tmp_path):
    policy = {"default": "8Gi", "validRange": {"min": "4Gi", "step": "4Gi"}}
    cards = [shared(name, policy, memory="80Gi") for name in ("d0", "d1")]
    cluster.create({"node": "a"}, device_class(), resource_slice("a", cards), RULE)
    first = berth()
    cluster.create(share("p", memory="50Gi"), user("p"))
    eventually(lambda: cluster.node_of("p"))
    assert (result(cluster, "p")["device"], result(cluster, "p")["consumedCapacity"]) == (
        "d0",
        {"memory": "52Gi"},
    )
    first.kill()

    cluster.create(share("q", memory="29Gi"), user("q"))
    kubeconfig, snapshot = cluster.control_plane.kubeconfig, tmp_path / "snapshot.json"
    command("snapshot", snapshot, "--kubeconfig", kubeconfig)
    more = [share("fits", memory="28Gi"), user("fits")]
    simulated = simulate(snapshot, save(tmp_path / "more.yaml", *more))
    assert nodes_of(simulated)["fits"] == "a" and NO_FIT in reasons_of(simulated)["q"]
    explained = json.loads(command("explain", "q", "--kubeconfig", kubeconfig, "-o", "json").stdout)
    assert NO_FIT in str(explained["nodes"][0]["reasons"])

    berth()
    eventually(lambda: waits(cluster, "q"))
    cluster.delete(RULE)
    eventually(lambda: cluster.node_of("q"))
    assert result(cluster, "q")["device"] == "d1"


@pytest.mark.slow
def test_the_permission_for_rules_is_missed_though_only_an_alpha_version_is_served(cluster, berth):
    grant(cluster, "limited", ["list", "watch"], "pods")
    scheduler = berth(kubeconfig=cluster.control_plane.kubeconfig_for_certificate("limited"), ready=False)
    scheduler.wait_until(lambda: scheduler.logs(permission="watch devicetaintrules.resource.k8s.io"))
