"""An API server that is away, and watches that fail while writes still work."""

import signal

import pytest

from tests.faults.support import (
    BINDING,
    NODE_WATCH,
    POD_WATCH,
    QUICK_RETRIES,
    STANDBY,
    add_nodes,
    add_pods,
    assert_fills,
    load,
    logged,
)
from tests.harness.api import scheduled_condition
from tests.harness.objects import pod
from tests.harness.waiting import eventually, hold

PAUSED = "scheduling is paused"


def test_a_server_that_is_down_at_the_start_is_waited_for(cluster, berth, relay):
    add_nodes(cluster, 2, cpu=2)
    add_pods(cluster, 5)
    relay.refuse()
    scheduler = berth(STANDBY, kubeconfig=relay.kubeconfig(), ready=False)
    scheduler.wait_until(lambda: "cannot list pods: cannot reach" in scheduler.get("/readyz")[1])
    assert scheduler.get("/livez")[0] == 200
    relay.heal()
    assert_fills(cluster, scheduler.wait_ready())


@pytest.mark.fresh_cluster
@pytest.mark.slow
def test_room_freed_while_the_server_restarts_is_used(cluster, berth, relay):
    add_nodes(cluster, 2, cpu=3)
    add_pods(cluster, 6, "old")
    scheduler = berth(kubeconfig=relay.kubeconfig())
    assert_fills(cluster, scheduler)
    add_pods(cluster, 8)
    eventually(lambda: len(scheduler.logs(event="not scheduled")) >= 8)
    relay.refuse()
    for index in range(6):
        cluster.delete({"pod": f"old{index}"})
    cluster.control_plane.restart_apiserver()  # It forgets the deletions, so no watch can replay them.
    relay.heal()
    assert_fills(cluster, scheduler)
    assert scheduler.metric("berth_informer_relists_total", resource="pods") >= 1


def test_nothing_is_bound_while_the_pod_watch_is_forbidden(cluster, berth, relay):
    add_nodes(cluster, 1, cpu=2)
    add_pods(cluster, 2, nodeSelector={"open": "yes"})
    scheduler = berth(QUICK_RETRIES, kubeconfig=relay.kubeconfig())
    eventually(lambda: relay.requests("GET", POD_WATCH) and scheduled_condition(cluster.pod("p1")))
    relay.respond(403, "GET", POD_WATCH)
    relay.cut(POD_WATCH)
    logged(scheduler, PAUSED, cause="the watch on pods is down")

    add_pods(cluster, 1, "foreign", nodeName="n0")
    cluster.patch({"node": "n0"}, {"metadata": {"labels": {"open": "yes"}}})
    eventually(lambda: scheduler.metric("scheduler_pending_pods", queue="unschedulable") == 0)
    hold(lambda: not relay.requests("POST", BINDING), 0.5)
    relay.heal()
    assert_fills(cluster, scheduler)


def test_nothing_is_bound_while_the_node_watch_fails(cluster, berth, relay):
    add_nodes(cluster, 1, cpu=3)
    scheduler = berth(kubeconfig=relay.kubeconfig())
    eventually(lambda: relay.requests("GET", NODE_WATCH))
    relay.respond(500, "GET", NODE_WATCH)
    relay.cut(NODE_WATCH)
    logged(scheduler, PAUSED, cause="the watch on nodes is down")

    cluster.patch({"node": "n0"}, {"status": {"allocatable": {"cpu": "1"}}}, subresource="status")
    add_pods(cluster, 3)
    eventually(lambda: scheduler.metric("scheduler_pending_pods", queue="active") == 3)
    relay.heal()
    assert_fills(cluster, scheduler)


def test_a_binding_that_never_comes_back_exposes_a_silent_watch(cluster, berth, relay):
    add_nodes(cluster, 1, cpu=3)
    scheduler = berth(kubeconfig=relay.kubeconfig())
    eventually(lambda: relay.requests("GET", POD_WATCH))
    cluster.create(pod("p", requests={"cpu": 1}, nodeSelector={"open": "yes"}))
    eventually(lambda: scheduled_condition(cluster.pod("p")))
    relay.silence(POD_WATCH)
    cluster.patch({"node": "n0"}, {"metadata": {"labels": {"open": "yes"}}})
    add_pods(cluster, 3, "unseen")

    logged(scheduler, PAUSED, cause="the watch on pods is silent")
    assert_fills(cluster, scheduler)


def test_an_unreadable_pod_stops_no_watch_and_frees_no_room(cluster, berth):
    add_nodes(cluster, 2, cpu=1)
    unreadable = {"status": {"startTime": "0000-01-02T00:00:00Z"}}  # Go has a year zero, and Python has none.
    add_pods(cluster, 1, "before", nodeName="n0")
    cluster.patch({"pod": "before0"}, unreadable, subresource="status")
    scheduler = berth()
    add_pods(cluster, 1, "after", nodeName="n1")
    cluster.patch({"pod": "after0"}, unreadable, subresource="status")
    add_pods(cluster, 2)
    eventually(lambda: len(scheduler.logs(event="not scheduled", reason="Unschedulable")) >= 2)
    assert load(cluster) == {"n0": 1, "n1": 1}

    cluster.delete({"pod": "before0"})
    cluster.delete({"pod": "after0"})
    assert_fills(cluster, scheduler)


def test_sigusr2_logs_the_queue_the_assumed_pods_and_the_differences(cluster, berth, relay):
    add_nodes(cluster, 1, cpu=1)
    scheduler = berth(kubeconfig=relay.kubeconfig())
    held = relay.hold("POST", BINDING)
    cluster.create(pod("placed", requests={"cpu": 1}))
    eventually(lambda: held.hits and relay.requests("GET", NODE_WATCH))
    cluster.create(pod("waiting", requests={"cpu": 1}))
    logged(scheduler, "not scheduled")
    relay.silence(NODE_WATCH)
    cluster.create({"node": "unseen"})

    scheduler.signal(signal.SIGUSR2)
    (report,) = logged(scheduler, "dump: differences from the API server")
    assert {"node": "unseen", "cache": "absent"}.items() <= report["differences"][0].items()
    assert scheduler.logs(event="dump: assumed pods")[0]["pods"] == [{"pod": "default/placed", "node": "n0"}]
    queued = {each["pod"]: each for each in scheduler.logs(event="dump: queue")[0]["pods"]}
    assert queued["default/waiting"]["queue"] == "unschedulable"
    assert "NodeResourcesFit" in queued["default/waiting"]["plugins"]
