"""What the process says and does when it is itself at fault, or lacks something."""

import pytest

from tests.faults.support import ELECTION, QUICK_RETRIES, STANDBY, add_nodes, add_pods, assert_fills, logged
from tests.harness.waiting import eventually
from tests.kube.support import RBAC, grant

PLUGIN = """
import asyncio
import time
from scheduler.framework import Plugin
from scheduler.core import Scheduler

class Faulty(Plugin):
    cancelled = False

    async def run(self):
        await asyncio.to_thread(time.sleep, 600)  # No cancellation ends this.

    def pre_filter(self, state, pod):
        # These two stand for bugs of berth's own.
        if pod.name.startswith("stuck"):
            Scheduler.run_timers = lambda scheduler: time.sleep(600)
        if pod.name.startswith("fatal"):
            Scheduler.run_timers = None

    async def pre_bind(self, state, pod, node):
        if not self.cancelled:
            self.cancelled = True
            raise asyncio.CancelledError
"""


@pytest.fixture
def faulty(cluster, berth, tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/faulty.py").write_text(PLUGIN)
    add_nodes(cluster, 1, cpu=1)
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": "Faulty"}]}}}
    return berth({**ELECTION, **QUICK_RETRIES, "profiles": [profile]}, "--plugin-dir", tmp_path / "plugins")


def test_a_core_task_that_dies_ends_the_process_whatever_else_runs(cluster, faulty):
    add_pods(cluster, 1, "fatal")
    assert faulty.wait() == 1
    assert "TypeError" in faulty.logs(event="a core task failed; exiting")[0]["exception"]


def test_a_stuck_loop_fails_livez_and_loses_the_lease(cluster, berth, faulty):
    add_pods(cluster, 1, "stuck")
    standby = berth(STANDBY)
    eventually(lambda: faulty.get("/livez")[0] == 503)
    assert "has not turned" in faulty.get("/livez")[1]
    logged(standby, "scheduling")
    assert_fills(cluster, standby)


def test_a_stray_cancellation_in_a_plugin_leaks_no_room(cluster, faulty):
    add_pods(cluster, 1)
    assert_fills(cluster, faulty)
    assert faulty.metric("berth_bind_errors_total") == 1


def test_a_missing_permission_is_named_at_the_start_and_when_it_is_revoked(cluster, berth):
    add_nodes(cluster, 1, cpu=1)
    grant(cluster, "limited", ["get", "list", "watch"], "*", "*")
    for resource in ("pods/status", "events"):
        grant(cluster, "limited", ["create", "patch"], resource, "*")
    kubeconfig = cluster.control_plane.kubeconfig_for_certificate("limited")
    scheduler = berth(QUICK_RETRIES, kubeconfig=kubeconfig, ready=False)
    scheduler.wait_until(lambda: "missing permission: create pods/binding" in scheduler.get("/readyz")[1])
    logged(scheduler, "missing permission", permission="create pods/binding")

    binding = {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "all"}}
    binding["roleRef"] = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
    binding["subjects"] = [{"apiGroup": RBAC, "kind": "User", "name": "limited"}]
    cluster.create(binding)
    scheduler.wait_ready()
    cluster.delete(binding)
    review = {"spec": {"user": "limited", "resourceAttributes": {"verb": "delete", "resource": "nodes"}}}
    reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    eventually(lambda: not cluster.request("POST", reviews, review)["status"]["allowed"])
    add_pods(cluster, 1)
    # Well before the check that runs every minute.
    eventually(lambda: "create pods/binding" in scheduler.get("/readyz")[1], timeout=30)
    cluster.create(binding)
    assert_fills(cluster, scheduler)


def test_a_lease_that_cannot_be_created_is_named_on_readyz(berth):
    election = {"leaderElect": True, "resourceNamespace": "absent"}
    scheduler = berth({"leaderElection": election}, ready=False)
    scheduler.wait_until(lambda: 'namespaces "absent" not found' in scheduler.get("/readyz")[1])
    assert scheduler.get("/readyz")[0] == 503
