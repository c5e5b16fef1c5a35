"""A pod that waits at Permit or PreBind: its nomination, and what a preemption does to it."""

import pytest

from tests.daemon.support import (
    HIGH,
    SCRIPTED_FLAGS,
    SCRIPTED_PROFILE,
    bound,
    calls,
    nominated,
    refused,
    relabel,
    terminating,
)
from tests.gangs.support import X_K8S, definition, gang, quota
from tests.harness.objects import node, pod
from tests.harness.waiting import eventually

WHOLE_NODE = {"cpu": 4}


@pytest.fixture
def start(berth):
    return lambda: berth({"profiles": [SCRIPTED_PROFILE]}, *SCRIPTED_FLAGS)


def requests(process, verb, **labels):
    return process.metric("berth_api_requests_total", verb=verb, **labels) or 0


def test_only_a_pod_that_waits_is_nominated_and_only_until_it_fails(cluster, start):
    cluster.create(node("n"), pod("plain"), pod("fails", labels={"permit": "wait"}))
    cluster.create(pod("succeeds", labels={"pre_bind": "wait"}))
    process = start()
    eventually(lambda: nominated(cluster, "fails") == nominated(cluster, "succeeds") == "n")
    assert process.metric("scheduler_goroutines", operation="binding") == 2
    assert (bound(cluster, "plain"), nominated(cluster, "plain")) == ("n", None)

    relabel(cluster, "succeeds", pre_bind=None)
    assert bound(cluster, "succeeds") == "n"
    assert requests(process, "POST", code="409") == 0, (
        "the binding named a version from before the nomination"
    )
    relabel(cluster, "fails", permit="reject")
    refused(cluster, "fails", "turned away")
    assert nominated(cluster, "fails") is None


@pytest.mark.parametrize("end", ["kill", pytest.param("stop", marks=pytest.mark.slow)])
def test_a_restarted_berth_goes_back_to_the_same_node_if_that_still_fits(cluster, start, end):
    waiting = {"labels": {"permit": "wait"}, "requests": {"cpu": 1}}
    cluster.create(node("small"), pod("p", **waiting))
    cluster.create(node("closing", labels={"a": "b"}, cpu=1))
    meek = {**HIGH, "preemptionPolicy": "Never"}  # So no PostFilter plugin ends its nomination.
    cluster.create(meek, pod("q", **waiting, nodeSelector={"a": "b"}, priorityClassName="high"))
    process = start()
    eventually(lambda: (nominated(cluster, "p"), nominated(cluster, "q")) == ("small", "closing"))
    getattr(process, end)()

    cluster.create(node("roomy", cpu=64))
    cluster.patch({"node": "closing"}, {"spec": {"unschedulable": True}})
    relabel(cluster, "p", permit=None)
    start()
    assert bound(cluster, "p") == "small"
    refused(cluster, "q", "were unschedulable")
    assert nominated(cluster, "q") is None


def test_of_a_gang_that_is_preempted_only_the_bound_members_are_deleted(cluster, start):
    header, *members = gang("g", [1, 1, 1])
    members[1]["metadata"]["labels"]["permit"] = "wait"
    members[2]["metadata"]["labels"]["pre_bind"] = "wait"
    cluster.create(definition(X_K8S, "PodGroup"), HIGH, node("n"), header, *members)
    process = start()
    eventually(lambda: cluster.node_of("g-0") and nominated(cluster, "g-1") and nominated(cluster, "g-2"))

    cluster.create(pod("urgent", priorityClassName="high", requests=WHOLE_NODE))
    eventually(lambda: terminating(cluster) == {"g-0"})
    eventually(lambda: nominated(cluster, "g-1") is nominated(cluster, "g-2") is None)
    cluster.delete({"pod": "g-0"})
    assert bound(cluster, "urgent") == "n"
    assert [cluster.node_of(name) for name in ("g-1", "g-2")] == [None, None]
    assert (terminating(cluster), calls(process, "g-2")[-1]) == (set(), "unreserve")
    assert process.metric("berth_bind_errors_total") == 0


@pytest.mark.slow
def test_a_waiting_gang_that_borrows_gives_way_to_the_quotas_owner(cluster, start):
    """Their priorities are equal, so a nomination that a victim kept would hold the room."""
    owner = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "owner"}}
    cluster.create(definition(X_K8S, "PodGroup"), definition(X_K8S, "ElasticQuota"), owner, node("n"))
    cluster.create(quota("owner", {"cpu": 4}), quota("default", {"cpu": 0}))
    cluster.create(*gang("g", [2, 2], labels={"pre_bind": "wait"}))
    start()
    eventually(lambda: nominated(cluster, "g-0") and nominated(cluster, "g-1"))
    cluster.create(pod("p", namespace="owner", requests=WHOLE_NODE))
    eventually(lambda: cluster.node_of("p", "owner"))
    assert [cluster.pod(name)["metadata"].get("deletionTimestamp") for name in ("g-0", "g-1")] == [None, None]


@pytest.mark.slow
def test_a_large_gang_that_only_waits_for_its_own_writes_is_not_nominated(cluster, berth, tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "writing.py").write_text(
        "import asyncio\n"
        "from scheduler.framework import NODES, Plugin, Write\n"
        "class Writing(Plugin):\n"
        "    await_timeout = 120\n"
        "    def setup(self):\n"
        "        self.lock = asyncio.Lock()\n"
        "    async def pre_bind(self, state, pod, node):\n"
        "        async with self.lock:\n"
        "            await self.handle.write(Write('patch', NODES, {}, node.name))\n"
    )
    cluster.create(definition(X_K8S, "PodGroup"), node("n"), *gang("g", ["10m"] * 100))
    config = {
        "profiles": [{"plugins": {"preBind": {"enabled": [{"name": "Writing"}]}}}],
        "clientConnection": {"qps": 50, "burst": 1},
    }
    berth(config, "--plugin-dir", "plugins")
    eventually(lambda: all("nodeName" in each["spec"] for each in cluster.list("Pod")))
    assert not any("nominatedNodeName" in each["status"] for each in cluster.list("Pod"))
