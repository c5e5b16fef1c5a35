"""Moves against the API server, whose Eviction API has the last word."""

from tests.chart.helm import render
from tests.chart.test_teams import grant_rules
from tests.daemon.support import bound, refused
from tests.harness.waiting import eventually
from tests.moves.support import budget, half_full, owned
from tests.teams.support import job

RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def under_the_charts_role(cluster, berth, *, without=""):
    rules = render()["ClusterRole", "berth"]["rules"]
    rules = [rule | {"resources": [each for each in rule["resources"] if each != without]} for rule in rules]
    grant_rules(cluster, "mover", "mover", rules)
    return berth(kubeconfig=cluster.control_plane.kubeconfig_for_certificate("mover"))


def is_untouched(cluster, name):
    return "deletionTimestamp" not in cluster.get({"pod": name})["metadata"]


def test_a_pod_is_evicted_and_its_replacement_is_bound_while_it_terminates(cluster, berth):
    cluster.create(*half_full(terminationGracePeriodSeconds=600), job("big", 8))
    process = under_the_charts_role(cluster, berth)
    refused(cluster, "big", "Waiting for 1 pod(s) to move")
    eventually(lambda: not is_untouched(cluster, "goes"))
    reasons = [each.get("reason") for each in cluster.get({"pod": "goes"})["status"]["conditions"]]
    assert "EvictionByEvictionAPI" in reasons
    eventually(lambda: process.metric("berth_moves_total", result="evicted") == 1)

    cluster.create(job("other", 4))
    refused(cluster, "other", "reserved for the replacement")
    cluster.create(owned("goes.again", 4))
    assert bound(cluster, "goes.again") == "a"
    cluster.delete({"pod": "goes"})
    assert bound(cluster, "big") == "b"


def test_if_the_server_refuses_one_eviction_no_pod_moves_and_nothing_stays_reserved(cluster, berth):
    pods = owned("free", 2, "b"), owned("held", 2, "b", labels={"app": "x"}) | {"status": RUNNING}
    # The server trusts no status that is older than the budget's spec.
    cluster.create(*half_full()[:3], *pods, budget("x", 1, app="x"), job("big", 8))
    process = berth()
    assert eventually(lambda: process.logs(event="cannot move", pod="default/held"))
    cluster.create(job("one", 4), job("two", 4))
    assert {bound(cluster, "one"), bound(cluster, "two")} == {"a", "b"}
    assert is_untouched(cluster, "free") and is_untouched(cluster, "held")
    assert [process.metric("berth_moves_total", result=each) for each in ("evicted", "failed")] == [0, 1]


def test_a_role_that_may_not_evict_is_ready_and_still_preempts(cluster, berth):
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}}
    cluster.create(urgent | {"value": 5}, *half_full(), job("big", 8, priorityClassName="urgent"))
    process = under_the_charts_role(cluster, berth, without="pods/eviction")
    assert eventually(lambda: process.logs(event="pods cannot be moved", level="warning"))
    assert bound(cluster, "big")
    assert process.logs(event="cannot move") and process.logs(event="preempted")
