"""Reserve, Permit, PreBind, Bind and PostBind, through a plugin from `--plugin-dir`."""

import signal

import pytest

from tests.daemon.support import (
    HIGH,
    SCRIPTED_FLAGS,
    SCRIPTED_PROFILE,
    bound,
    calls,
    refused,
    relabel,
    terminating,
)
from tests.harness.waiting import eventually

WHOLE_CYCLE = ["reserve", "permit", "pre_bind", "bind", "post_bind"]
WHOLE_NODE = {"cpu": 4}


@pytest.fixture
def process(cluster, berth):
    cluster.create({"node": "n"})
    return berth({"profiles": [SCRIPTED_PROFILE]}, *SCRIPTED_FLAGS)


def test_the_points_run_in_order_and_a_failure_at_any_gives_the_room_back(cluster, process):
    cluster.create({"pod": "plain"}, {"pod": "self-bound", "labels": {"bind": "own", "post_bind": "raise"}})
    for name in ("plain", "self-bound"):
        assert bound(cluster, name) == "n"
        eventually(lambda name=name: calls(process, name) == WHOLE_CYCLE)

    for point, order, reason, message in [
        ("reserve", "refuse", "Unschedulable", "refused at reserve"),
        ("permit", "refuse", "Unschedulable", "refused at permit"),
        ("permit", "brief", "Unschedulable", "timeout after waiting 0.1s at plugin Scripted"),
        ("pre_bind", "refuse", "Unschedulable", "refused at pre_bind"),
        ("reserve", "raise", "SchedulerError", 'running Reserve plugin "Scripted": RuntimeError: as ordered'),
        (
            "pre_bind",
            "raise",
            "SchedulerError",
            'running PreBind plugin "Scripted": RuntimeError: as ordered',
        ),
        ("bind", "raise", "SchedulerError", 'running Bind plugin "Scripted": RuntimeError: as ordered'),
    ]:
        name = f"{point}-{order}".replace("_", "-")
        pod = cluster.create({"pod": name, "labels": {point: order}, "requests": WHOLE_NODE})
        assert refused(cluster, name, message)["reason"] == reason
        expected = [*WHOLE_CYCLE[: WHOLE_CYCLE.index(point) + 1], "unreserve"]
        assert calls(process, name)[: len(expected)] == expected
        cluster.delete(pod)

    cluster.create({"pod": "retried", "labels": {"pre_bind": "raise"}, "requests": WHOLE_NODE})
    refused(cluster, "retried", "PreBind")
    relabel(cluster, "retried", pre_bind=None)
    assert bound(cluster, "retried") == "n"
    assert process.logs(event="plugin failed", plugin="Scripted", profile="berth", level="error")


def test_a_waiting_pod_holds_its_room_until_it_is_allowed_rejected_deleted_or_preempted(cluster, process):
    def wait_at(point, name):
        cluster.create({"pod": name, "labels": {point: "wait"}, "requests": WHOLE_NODE})
        eventually(lambda: point in calls(process, name))

    cluster.create(HIGH)
    for point, end in (
        ("permit", lambda name: relabel(cluster, name, permit="reject")),
        ("permit", lambda name: cluster.delete({"pod": name})),
        ("pre_bind", lambda name: cluster.delete({"pod": name})),
    ):
        name = f"waiter-{len(process.logs(event='called'))}"
        wait_at(point, name)
        rival = cluster.create({"pod": f"rival-of-{name}", "requests": WHOLE_NODE})
        refused(cluster, f"rival-of-{name}", "Insufficient cpu")
        end(name)
        assert bound(cluster, f"rival-of-{name}") == "n"
        assert calls(process, name)[-2:] == [point, "unreserve"]
        if cluster.pod(name):
            refused(cluster, name, "turned away")
        cluster.delete(rival)

    wait_at("permit", "lowly")
    urgent = cluster.create({"pod": "urgent", "priorityClassName": "high", "requests": WHOLE_NODE})
    assert bound(cluster, "urgent") == "n"
    assert (cluster.node_of("lowly"), terminating(cluster)) == (None, set())
    cluster.delete({"pod": "lowly"})
    cluster.delete(urgent)

    wait_at("permit", "allowed")
    assert cluster.node_of("allowed") is None
    relabel(cluster, "allowed", permit="allow")
    assert bound(cluster, "allowed") == "n"


def test_sigterm_finishes_the_binds_in_flight_and_releases_the_lease(cluster, berth):
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "name": "berth", "namespace": "default"}
    election = {"leaderElect": True, "resourceNamespace": "default"}
    process = berth({"profiles": [SCRIPTED_PROFILE], "leaderElection": election}, *SCRIPTED_FLAGS)
    cluster.create({"node": "n"}, {"pod": "waiting", "labels": {"permit": "wait"}})
    cluster.create({"pod": "binding", "labels": {"bind": "wait"}})
    eventually(lambda: "bind" in calls(process, "binding") and "permit" in calls(process, "waiting"))

    process.signal(signal.SIGTERM)
    eventually(lambda: process.get("/readyz") == (503, "shutting down\n"))
    assert cluster.get(lease)["spec"]["holderIdentity"]
    cluster.create({"pod": "late"})
    relabel(cluster, "binding", bind="own")
    assert process.wait() == 0
    assert [cluster.node_of(name) for name in ("binding", "waiting", "late")] == ["n", None, None]
    assert [event["reason"] for event in cluster.events("binding")] == ["Scheduled"]
    assert calls(process, "waiting")[-1] == "unreserve"
    assert not cluster.get(lease)["spec"].get("holderIdentity")
