"""Preempting another scheduler's pods, with the real kube-scheduler waiting to take the room."""

import contextlib
import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from hack.berth import BERTH
from hack.etcd import Etcd
from scheduler.model.preemption_taint import preemption_taint_key
from tests.daemon.support import HIGH, bound, nominated, refused, terminating
from tests.gangs.support import X_K8S, definition
from tests.harness.waiting import eventually, hold

KEY = "status-taint.cluster-autoscaler.kubernetes.io/berth-preemption-berth"
TAINT = {"key": KEY, "effect": "NoSchedule"}
WHOLE_NODE = {"cpu": 4}
THEIRS = {"schedulerName": "default-scheduler", "requests": WHOLE_NODE}
VICTIM = {"pod": "victim", "nodeName": "n", **THEIRS}
PREEMPTOR = {"pod": "preemptor", "priorityClassName": "high", "requests": WHOLE_NODE}
ELECTION = {
    "leaderElection": {
        "leaderElect": True,
        "resourceNamespace": "default",
        "leaseDuration": "4s",
        "renewDeadline": "3s",
        "retryPeriod": "200ms",
    }
}


def taints(cluster, node="n"):
    return cluster.get({"node": node})["spec"].get("taints", [])


def preempting(cluster):
    eventually(lambda: terminating(cluster) == {"victim"} and nominated(cluster, "preemptor") == "n")


def test_kube_scheduler_never_gets_the_room_in_50_preemptions(cluster, berth):
    names = [f"n{number}" for number in range(50)]
    cluster.create(HIGH, *({"node": name} for name in names))
    cluster.create(*({**VICTIM, "pod": f"victim-{name}", "nodeName": name} for name in names))
    cluster.control_plane.start_kube_scheduler({"profiles": [{"schedulerName": "default-scheduler"}]})
    process = berth()
    cluster.create(*({**PREEMPTOR, "pod": f"preemptor-{name}"} for name in names))
    eventually(lambda: len(terminating(cluster)) == 50)
    cluster.create(*({"pod": f"replacement-{name}", **THEIRS} for name in names))
    refused(cluster, "replacement-n49")
    assert process.metric("berth_tainted_nodes") == 50

    for name in names:
        cluster.delete({"pod": f"victim-{name}"})
    assert sorted(bound(cluster, f"preemptor-{name}") for name in names) == sorted(names)
    eventually(lambda: not any(node["spec"].get("taints") for node in cluster.list("Node")))
    refused(cluster, "replacement-n0", "50 Insufficient cpu")
    assert [name for name in names if cluster.node_of(f"replacement-{name}")] == []


def test_other_taints_stay_and_berths_own_pods_pass(cluster, berth):
    other = {"key": "maintenance", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"}
    tolerant = {"tolerations": [{"key": "maintenance", "operator": "Exists"}]}
    cluster.create(HIGH, {"node": "n", "spec": {"taints": [other]}}, VICTIM, {**PREEMPTOR, **tolerant})
    berth()
    preempting(cluster)
    assert taints(cluster) == [other, TAINT]
    cluster.create({"pod": "small", **tolerant})
    assert bound(cluster, "small") == "n"

    cluster.patch({"node": "n"}, {"spec": {"taints": [other]}})
    eventually(lambda: taints(cluster) == [other, TAINT])
    cluster.delete(PREEMPTOR)
    eventually(lambda: taints(cluster) == [other])


@pytest.mark.parametrize(("scheduler", "flags"), [("berth", ()), ("other", ("--no-preemption-taint",))])
def test_no_taint_for_berths_own_victims_or_when_it_is_turned_off(cluster, berth, scheduler, flags):
    node = cluster.create(HIGH, {**VICTIM, "schedulerName": scheduler}, PREEMPTOR, {"node": "n"})
    berth(None, *flags)
    preempting(cluster)
    cluster.delete(VICTIM)
    assert bound(cluster, "preemptor") == "n"
    assert cluster.get(node) == node


def test_another_installations_taint_is_honoured_and_kept(cluster, berth):
    theirs = {"key": preemption_taint_key("second"), "effect": "NoSchedule"}
    cluster.create({"node": "n", "spec": {"taints": [theirs, TAINT]}}, {"pod": "p"})
    berth()
    refused(cluster, "p", "untolerated taint")
    eventually(lambda: taints(cluster) == [theirs])


def test_the_next_leader_keeps_the_taint_until_the_preemptor_is_bound(cluster, berth):
    cluster.create(HIGH, {"node": "n"}, VICTIM, PREEMPTOR)
    leader = berth(ELECTION)
    preempting(cluster)
    standby = berth(ELECTION)
    leader.kill()
    eventually(lambda: standby.logs(event="scheduling"))
    hold(lambda: taints(cluster) == [TAINT], duration=2)
    cluster.delete(VICTIM)
    assert bound(cluster, "preemptor") == "n"
    eventually(lambda: not taints(cluster))


def test_a_shutdown_removes_the_taint_and_a_restart_adds_it_again(cluster, berth):
    cluster.create(HIGH, {"node": "n"}, VICTIM, PREEMPTOR)
    process = berth()
    preempting(cluster)
    process.stop()
    assert not taints(cluster)
    berth()
    eventually(lambda: taints(cluster) == [TAINT])


def test_cleanup_removes_what_a_crash_left(cluster, berth):
    theirs = {"key": preemption_taint_key("second"), "effect": "NoSchedule"}
    cluster.create(HIGH, {"node": "n"}, {"node": "m", "spec": {"taints": [theirs]}}, VICTIM, PREEMPTOR)
    process = berth()
    preempting(cluster)
    process.kill()
    assert taints(cluster) == [TAINT]
    command = [BERTH, "cleanup", "--kubeconfig", cluster.kubeconfig]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == "Removed the preemption taint from node n.\n"
    assert (taints(cluster), taints(cluster, "m")) == ([], [theirs])


def test_a_victim_that_is_stuck_does_not_close_its_node_for_ever(cluster, berth):
    cluster.create(
        HIGH, {"node": "n"}, {**VICTIM, "metadata": {"finalizers": ["example.com/stuck"]}}, PREEMPTOR
    )
    berth()
    preempting(cluster)
    assert taints(cluster) == [TAINT]
    long_ago = (datetime.now(UTC) - timedelta(minutes=3)).strftime("%Y-%m-%dT%H:%M:%SZ")
    backdate_deletion(cluster, "victim", long_ago)
    eventually(lambda: not taints(cluster))
    assert nominated(cluster, "preemptor") == "n"


def backdate_deletion(cluster, name, timestamp):
    """In etcd, since the API lets nobody set that field."""
    stored = cluster.pod(name)
    stored["metadata"] |= {"deletionTimestamp": timestamp, "resourceVersion": ""}
    with contextlib.closing(Etcd(cluster.control_plane.etcd_port)) as etcd:
        etcd.write(put={f"/registry/pods/default/{name}": json.dumps(stored).encode()}, delete=[])


def test_every_node_of_a_gang_is_tainted_though_only_one_has_a_victim(cluster, berth):
    cluster.create(definition(X_K8S, "PodGroup"))
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "g"}}
    member = {**PREEMPTOR, "labels": {"scheduling.x-k8s.io/pod-group": "g"}}
    cluster.create(HIGH, {"node": "n"}, {"node": "free"}, VICTIM, {**group, "spec": {"minMember": 2}})
    cluster.create({**member, "pod": "a"}, {**member, "pod": "b"})
    berth()
    eventually(lambda: terminating(cluster) == {"victim"})
    assert taints(cluster) == taints(cluster, "free") == [TAINT]
    cluster.delete(VICTIM)
    assert {bound(cluster, "a"), bound(cluster, "b")} == {"n", "free"}
    eventually(lambda: taints(cluster) == taints(cluster, "free") == [])


def test_nobody_is_evicted_until_the_taint_is_written(cluster, berth, relay):
    cluster.create(HIGH, {"node": "n"}, VICTIM)
    berth(kubeconfig=relay.kubeconfig())
    failing = relay.respond(503, "PATCH", "/nodes/n")
    cluster.create(PREEMPTOR)
    eventually(lambda: failing.hits > 1)
    assert not terminating(cluster)
    failing.remove()
    preempting(cluster)
    assert taints(cluster) == [TAINT]


def test_without_the_permission_berth_warns_and_still_preempts(cluster, berth, relay):
    cluster.create(HIGH, {"node": "n"}, VICTIM)
    process = berth(kubeconfig=relay.kubeconfig())
    relay.respond(403, "PATCH", "/nodes/n")
    cluster.create(PREEMPTOR)
    preempting(cluster)
    assert process.logs(event="cannot add the preemption taint", node="n")


@pytest.mark.parametrize("name", ["a" * 80, "Team B", "ends-", "ünï"])
def test_any_scheduler_name_gives_a_key_that_the_server_takes(cluster, name):
    taint = {"key": preemption_taint_key(name), "effect": "NoSchedule"}
    assert cluster.create({"node": "n", "spec": {"taints": [taint]}})["spec"]["taints"] == [taint]
