"""Evictions and nominations on the real API server."""

import threading

import pytest

from tests.daemon.support import HIGH, bound, nominated, refused, terminating
from tests.extender.server import ExtenderServer, allow_preemption
from tests.harness.waiting import eventually

WHOLE_NODE = {"cpu": 4}
VICTIM = {"pod": "victim", "nodeName": "n", "requests": WHOLE_NODE}
PREEMPTOR = {"pod": "preemptor", "priorityClassName": "high", "requests": WHOLE_NODE}


@pytest.fixture(autouse=True)
def one_node(cluster):
    cluster.create(HIGH, {"node": "n"})


def test_a_victim_is_marked_and_deleted_and_the_nomination_outlives_a_restart(cluster, berth):
    ready = {"type": "Ready", "status": "True"}
    cluster.create({**VICTIM, "status": {"phase": "Running", "conditions": [ready]}})
    preemptor, process = cluster.create(PREEMPTOR), berth()
    eventually(lambda: terminating(cluster) == {"victim"} and nominated(cluster, "preemptor") == "n")
    status = cluster.pod("victim")["status"]
    conditions = {each["type"]: each for each in status["conditions"]}
    assert (status["phase"], conditions["Ready"]["status"]) == ("Running", "True")
    assert conditions["DisruptionTarget"]["reason"] == "PreemptionByScheduler"
    assert (
        conditions["DisruptionTarget"]["message"] == "berth: preempting to accommodate a higher priority pod"
    )
    (event,) = eventually(lambda: cluster.events("victim"))
    assert event["note"] == f"Preempted by pod {preemptor['metadata']['uid']} on node n"
    assert (event["reason"], event["related"]["name"]) == ("Preempted", "preemptor")

    process.kill()
    cluster.create({"node": "other"}, {**VICTIM, "pod": "bystander", "nodeName": "other"})
    berth()
    refused(cluster, "preemptor", "not eligible due to a terminating pod on the nominated node.")
    cluster.create({"pod": "opportunist", "requests": WHOLE_NODE})
    refused(cluster, "opportunist")
    cluster.delete({"pod": "victim"})
    assert bound(cluster, "preemptor") == "n"
    assert (cluster.node_of("opportunist"), terminating(cluster)) == (None, set())


def test_another_schedulers_nominee_holds_its_room_until_the_nomination_ends(cluster, berth):
    cluster.create({**PREEMPTOR, "schedulerName": "other", "status": {"nominatedNodeName": "n"}})
    cluster.create({"pod": "p", "requests": {"cpu": 1}})
    berth()
    refused(cluster, "p", "1 Insufficient cpu")
    cluster.patch({"pod": "preemptor"}, {"status": {"nominatedNodeName": None}}, subresource="status")
    assert bound(cluster, "p") == "n"


def test_a_failed_eviction_requeues_the_preemptor(cluster, berth):
    def rules(*pod_verbs):
        return [
            {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch", "create", "patch"]},
            {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", *pod_verbs]},
        ]

    group = "rbac.authorization.k8s.io"
    common = {"apiVersion": f"{group}/v1", "metadata": {"name": "limited"}}
    role = cluster.create({**common, "kind": "ClusterRole", "rules": rules()})
    binding = {
        "roleRef": {"kind": "ClusterRole", "name": "limited"},
        "subjects": [{"kind": "User", "name": "me"}],
    }
    cluster.create({**common, "kind": "ClusterRoleBinding", **binding}, VICTIM, PREEMPTOR)
    process = berth(kubeconfig=cluster.control_plane.kubeconfig_for_certificate("me"), ready=False)
    process.wait_until(lambda: process.logs(event="cannot evict", pod="default/victim"))
    assert not terminating(cluster)
    cluster.patch(role, {"rules": rules("delete")})  # No watch of berth's sees this.
    eventually(lambda: terminating(cluster) == {"victim"})


@pytest.mark.parametrize("marked", [False, True], ids=["at the patch", "at the deletion"])
def test_a_victim_that_is_recreated_under_its_name_survives(cluster, berth, tmp_path, marked):
    """A plugin holds the loop still, so that berth decides on a cache that is out of date."""
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "pause.py").write_text(
        "import pathlib, time\n"
        "from scheduler.framework import Plugin\n"
        "class Pause(Plugin):\n"
        "    call_timeout = 60\n"
        "    def pre_filter(self, state, pod):\n"
        "        pathlib.Path('paused').touch()\n"
        "        while not pathlib.Path('go').exists():\n"
        "            time.sleep(0.02)\n"
    )
    mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    cluster.create({**VICTIM, "status": {"conditions": [mark]} if marked else None}, PREEMPTOR)
    plugins = {"preFilter": {"enabled": [{"name": "Pause"}]}}
    process = berth({"profiles": [{"plugins": plugins}]}, "--plugin-dir", "plugins", ready=False)
    process.wait_until((tmp_path / "paused").exists)
    cluster.delete({"pod": "victim"})
    namesake = cluster.create({**VICTIM, "requests": {}})
    (tmp_path / "go").touch()
    assert bound(cluster, "preemptor") == "n"
    assert cluster.pod("victim") == namesake
    assert process.metric("scheduler_preemption_victims_sum") == 1
    assert not process.logs(event="cannot evict")


def test_a_victim_that_leaves_while_an_extender_is_asked_is_not_evicted(cluster, berth):
    go = threading.Event()
    with ExtenderServer(preempt=lambda request: go.wait(60) and allow_preemption({"n"})(request)) as server:
        cluster.create(VICTIM, PREEMPTOR)
        process = berth({"extenders": [server.config(httpTimeout="60s")]})
        eventually(lambda: server.requests["preempt"])
        cluster.delete({"pod": "victim"})
        cluster.create({**VICTIM, "requests": {}}, {"node": "marker", "cpu": 1})
        eventually(lambda: process.metric("scheduler_cache_size", type="nodes") == 2)
        go.set()
        assert bound(cluster, "preemptor") == "n"
        assert not terminating(cluster)


@pytest.mark.parametrize("by_hand", [False, True], ids=["DefaultPreemption", "a user's own search"])
def test_berth_never_preempts_a_pod_of_its_own_release(cluster, berth, tmp_path, by_hand):
    release = {"app.kubernetes.io/name": "scheduler", "app.kubernetes.io/instance": "prod"}
    cluster.create({"node": "standby"}, {**VICTIM, "pod": "leader", "labels": release})
    cluster.create({**VICTIM, "pod": "standby", "nodeName": "standby", "labels": release}, PREEMPTOR)
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "anybody.py").write_text(
        "from scheduler.framework import Plugin, Preemption, Victims\n"
        "class Anybody(Plugin):\n"
        "    def post_filter(self, state, pod, diagnosis):\n"
        "        nodes = diagnosis.resolvable()\n"
        "        return Preemption({n.name: Victims(self.handle.pods_on(n)) for n in nodes})\n"
    )
    plugins = (
        {"postFilter": {"disabled": [{"name": "*"}], "enabled": [{"name": "Anybody"}]}} if by_hand else {}
    )
    env = {"POD_NAME": "leader", "POD_NAMESPACE": "default"}
    berth({"profiles": [{"plugins": plugins}]}, "--plugin-dir", "plugins", env=env)
    refused(cluster, "preemptor", "preemption:")
    assert not terminating(cluster)

    elsewhere = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "elsewhere"}}
    cluster.create(elsewhere, {**VICTIM, "nodeName": "new", "namespace": "elsewhere", "labels": release})
    cluster.create({"node": "new"})
    eventually(lambda: terminating(cluster) == {"victim"})
