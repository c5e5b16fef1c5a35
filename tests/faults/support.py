"""Backlogs of one-CPU pods, and the invariant that must hold after every fault."""

import signal
import time
from collections import Counter

from benchmarks import writes
from tests.harness.objects import node, pod
from tests.harness.waiting import eventually

BINDING = "/binding"
POD_WATCH = r"/pods\?.*watch=true"
NODE_WATCH = r"/nodes\?.*watch=true"
ELECTION = {
    "leaderElection": {
        "leaderElect": True,
        "leaseDuration": "5s",
        "renewDeadline": "4s",
        "retryPeriod": "500ms",
    }
}
# A standby waits out the leader's duration, not its own, so its own can be safe on a loaded machine.
STANDBY = {"leaderElection": {"leaderElect": True, "retryPeriod": "500ms"}}
QUICK_RETRIES = {"podInitialBackoffSeconds": 1, "podMaxBackoffSeconds": 1}
SLOW_WRITES = {"clientConnection": {"qps": 10, "burst": 20}}


def add_nodes(cluster, count, cpu):
    writes.create(cluster.control_plane, "/api/v1/nodes", (node(f"n{i}", cpu=cpu) for i in range(count)))


def add_pods(cluster, count, prefix="p", **spec):
    pods = (pod(f"{prefix}{i}", requests={"cpu": 1}, **spec) for i in range(count))
    writes.create(cluster.control_plane, "/api/v1/namespaces/default/pods", pods)


def add_urgent_pods(cluster, count):
    """They go ahead of any backlog, so a new leader fills the nodes differently from the old one."""
    urgent = {"metadata": {"name": "urgent"}, "value": 100, "preemptionPolicy": "Never"}
    cluster.create({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", **urgent})
    eventually(lambda: _admits(cluster, pod("probe", priorityClassName="urgent")))
    add_pods(cluster, count, "urgent", priorityClassName="urgent")


def _admits(cluster, manifest):
    return (
        cluster.control_plane.request("POST", "/api/v1/namespaces/default/pods?dryRun=All", manifest)[0]
        == 201
    )


def load(cluster):
    """Pods by node."""
    return Counter(each["spec"]["nodeName"] for each in cluster.list("Pod", fields="spec.nodeName!="))


def assert_fills(cluster, scheduler):
    """Given more pods than fit: every node ends up exactly full, and nothing stays assumed."""
    room = {
        each["metadata"]["name"]: int(each["status"]["allocatable"]["cpu"]) for each in cluster.list("Node")
    }
    eventually(lambda: load(cluster).total() >= sum(room.values()))
    eventually(lambda: scheduler.metric("scheduler_cache_size", type="assumed_pods") == 0)
    assert load(cluster) == room


def logged(scheduler, event, **fields):
    return eventually(lambda: scheduler.logs(event=event, **fields), interval=0.01)


def freeze_and_take_over(cluster, berth, *, nodes, cpu, leader_config, seconds=0):
    """Stops the leader in mid-backlog, lets another fill the nodes with other pods, and wakes the first."""
    add_nodes(cluster, nodes, cpu)
    add_pods(cluster, nodes * cpu + 10)
    leader = berth({**ELECTION, **leader_config}, ready=False)
    leader.wait_until(lambda: leader.logs(event="acquired the lease"))
    while not leader.logs(event="bound"):  # No pause: the whole backlog may take under a second.
        leader.check_running()
    leader.signal(signal.SIGSTOP)
    wake_at = time.monotonic() + seconds
    add_urgent_pods(cluster, nodes * cpu)
    assert 0 < load(cluster).total() < nodes * cpu

    successor = berth(STANDBY)
    assert_fills(cluster, successor)
    time.sleep(max(0, wake_at - time.monotonic()))
    leader.signal(signal.SIGCONT)
    assert leader.wait() == 1
    assert leader.logs(event="lost the lease; exiting")
    assert_fills(cluster, successor)
