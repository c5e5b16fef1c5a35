"""Native PodGroups on the real API server, served by a CRD. Pods join them through `later_pods/`."""

import contextlib
import json
from pathlib import Path

import pytest

from tests.daemon.support import terminating
from tests.gangs.support import NATIVE, NATIVE_1_36, definition, native_group
from tests.harness.api import scheduled_condition
from tests.harness.cluster import Cluster, SharedControlPlane
from tests.harness.objects import node, pod
from tests.harness.waiting import eventually, hold
from tests.relay import WATCH, Relay
from tests.simulation.running import command

LATER_PODS = "--plugin-dir", str(Path(__file__).with_name("later_pods"))
SCHEDULED, ALL = "PodGroupInitiallyScheduled", {"all": {}}
THEIRS = {"type": "example.com/Checked", "status": "True", "reason": "Fine", "more": [1]}


@pytest.fixture(scope="module")
def own_plane():
    """A CRD is served in scheduling.k8s.io only while the API server has nothing of its own in that group."""
    flags = "--runtime-config=scheduling.k8s.io/v1=false", "--disable-admission-plugins=Priority"
    with contextlib.closing(SharedControlPlane(flags)) as plane:
        yield plane


@pytest.fixture
def cluster(own_plane):
    with own_plane.lend() as plane:
        yield Cluster(plane)


def serve(cluster, *apis):
    crd, versions = (
        definition(NATIVE, "PodGroup"),
        [definition(api, "PodGroup")["spec"]["versions"][0] for api in apis],
    )
    crd["spec"]["versions"] = [each | {"storage": each is versions[0]} for each in versions]
    cluster.create(crd)


def member(name, cpu=4, **fields):
    return pod(name, requests={"cpu": cpu}, subdomain=name.partition("-")[0], **fields)


def conditions(cluster, group):
    return {each["type"]: each for each in cluster.get(group).get("status", {}).get("conditions", ())}


def says(cluster, group, kind):
    condition = conditions(cluster, group).get(kind, {})
    return condition.get("status"), condition.get("reason")


def test_a_group_is_told_that_it_waits_is_placed_is_preempted_and_is_back(cluster, berth):
    serve(cluster, NATIVE, "scheduling.k8s.io/v1alpha3")
    ours, theirs = native_group("g", 2, disruptionMode=ALL), native_group("k", 2, disruptionMode=ALL)
    cluster.create(node("a"), node("c"), ours | {"status": {"conditions": [THEIRS]}}, theirs)
    cluster.create(*(member(f"k-{n}", 2, schedulerName="default-scheduler", nodeName="c") for n in "01"))
    cluster.create(member("g-0"), member("g-1"))
    berth(None, *LATER_PODS)
    eventually(lambda: says(cluster, ours, SCHEDULED) == ("False", "Unschedulable"))
    assert "has room for 1" in conditions(cluster, ours)[SCHEDULED]["message"]
    cluster.create(node("b"))
    eventually(lambda: says(cluster, ours, SCHEDULED) == ("True", "Scheduled"))
    assert {cluster.node_of("g-0"), cluster.node_of("g-1")} == {"a", "b"}
    assert eventually(lambda: cluster.events("g"))[0]["regarding"]["apiVersion"] == NATIVE

    for name in "ac":
        selector = {"kubernetes.io/hostname": name}
        cluster.create(pod(f"to-{name}", requests={"cpu": 1}, priority=9, nodeSelector=selector))
    eventually(lambda: terminating(cluster) == {"g-0", "g-1", "k-0", "k-1"})
    eventually(lambda: says(cluster, ours, "DisruptionTarget") == ("True", "PreemptionByScheduler"))
    for name in ("g-0", "g-1"):
        cluster.delete({"pod": name})
    cluster.create(member("g-2", 2), member("g-3", 2))
    eventually(lambda: says(cluster, ours, "DisruptionTarget") == ("False", "Scheduled"))
    assert says(cluster, ours, SCHEDULED) == ("True", "Scheduled")
    assert conditions(cluster, ours)[THEIRS["type"]] == THEIRS and not conditions(cluster, theirs)


def test_a_condition_that_berth_has_not_seen_yet_is_kept(cluster, berth):
    serve(cluster, NATIVE_1_36)
    group = native_group("g", api=NATIVE_1_36)
    cluster.create(node("a"), group)
    with Relay(cluster.control_plane) as relay:
        slow_watch = relay.hold("GET", "/podgroups.*" + WATCH)
        berth(None, *LATER_PODS, kubeconfig=relay.kubeconfig())
        cluster.patch(group, {"status": {"conditions": [THEIRS]}}, subresource="status")
        cluster.create(member("g-0"))
        eventually(lambda: relay.requests("PATCH", "/podgroups/g/status"))
        slow_watch.remove()
        eventually(lambda: says(cluster, group, "PodGroupScheduled") == ("True", "Scheduled"))
    assert conditions(cluster, group).keys() == {THEIRS["type"], "PodGroupScheduled"}


def test_a_snapshot_has_the_groups_of_whichever_version_is_served(cluster, tmp_path):
    serve(cluster, NATIVE_1_36)
    cluster.create(native_group("g", 2, api=NATIVE_1_36, disruptionMode="PodGroup"))
    items = json.loads(command("snapshot", "--kubeconfig", cluster.kubeconfig).stdout)["items"]
    (group,) = (each for each in items if each["kind"] == "PodGroup")
    assert (group["apiVersion"], group["spec"]) == (NATIVE_1_36, cluster.get(group)["spec"])


def test_check_asks_for_the_permissions_only_where_the_api_is_served(cluster):
    def missing():
        nobody = cluster.control_plane.kubeconfig_for_certificate("nobody")
        return command("check", "--kubeconfig", nobody, status=1).output

    assert "pods/binding" in missing() and "podgroups.scheduling.k8s.io" not in missing()
    serve(cluster, NATIVE_1_36)
    assert "watch podgroups.scheduling.k8s.io" in missing()
    assert "patch podgroups.scheduling.k8s.io/status" in missing()


@pytest.mark.slow
def test_the_api_may_appear_while_berth_runs(cluster, berth):
    cluster.create(node("a"), member("g-0"))
    berth(None, *LATER_PODS)
    eventually(lambda: "waiting for PodGroup" in scheduled_condition(cluster.pod("g-0")).get("message", ""))
    serve(cluster, NATIVE)
    cluster.create(native_group("g"))
    eventually(lambda: cluster.node_of("g-0"))


@pytest.mark.slow
def test_a_failed_eviction_is_given_up_where_members_go_singly(cluster, berth):
    serve(cluster, NATIVE)
    cluster.create(node("a"), native_group("g", 2), *(member(f"g-{n}", 2, nodeName="a") for n in "01"))
    with Relay(cluster.control_plane) as relay:
        refusing = relay.respond(403, "DELETE", "/pods/g-1")
        berth(None, *LATER_PODS, kubeconfig=relay.kubeconfig())
        cluster.create(pod("urgent", requests={"cpu": 4}, priority=9))
        eventually(lambda: refusing.hits and terminating(cluster) == {"g-0"})
        cluster.create(node("b"))
        eventually(lambda: cluster.node_of("urgent"))
        refusing.remove()
        hold(lambda: terminating(cluster) == {"g-0"}, duration=5)
