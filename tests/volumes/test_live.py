"""PreBind against the real API server. Tests that start no controller play its part themselves."""

from tests.harness import objects
from tests.harness.api import scheduled_condition
from tests.harness.waiting import eventually, hold
from tests.relay import WATCH, Relay
from tests.volumes.manifests import (
    COMPLETED,
    DRIVER,
    SELECTED_NODE,
    claim,
    pod,
    reference,
    storage_class,
    volume,
)


def holder(cluster, name):
    return cluster.get(volume(name))["spec"].get("claimRef", {}).get("name")


def complete(cluster, claim_name, volume_name):
    cluster.patch(
        claim(claim_name), {"metadata": {"annotations": COMPLETED}, "spec": {"volumeName": volume_name}}
    )


def failed(process, pod_name, cause):
    def check():
        return any(cause in each.get("message", "") for each in process.logs(pod=f"default/{pod_name}"))

    return eventually(check)


def test_a_stateful_set_gets_local_volumes_from_the_controller_manager(cluster, berth, supervise):
    cluster.create(storage_class(), *(objects.node(name) for name in "abcd"))
    for name in ("a-1", "a-2", "b-1", "b-2", "c-1", "c-2", "d-1"):
        cluster.create(volume(name, on=name[0], source={"local": {"path": f"/mnt/{name}"}}, phase=None))
    labels = {"app": "db"}
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}}
    spec = {
        "replicas": 4,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": objects.pod("", volumes=[scratch])["spec"]},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim("")["spec"]}],
    }
    cluster.create({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec})
    controllers = ["statefulset", "persistentvolume-binder", "ephemeral-volume"]
    supervise(cluster.control_plane.start_controller_manager(controllers, "--kube-api-qps=200"))
    berth()

    def placed():
        return {
            each["metadata"]["name"]: node
            for each in cluster.list("Pod")
            if (node := each["spec"].get("nodeName"))
        }

    eventually(lambda: sorted(placed().values()) == ["a", "b", "c"])
    (last,) = {f"db-{number}" for number in range(4)} - placed().keys()
    eventually(lambda: "4 node(s) didn't find" in scheduled_condition(cluster.pod(last)).get("message", ""))
    cluster.create(volume("d-2", on="d", source={"local": {"path": "/mnt/d-2"}}, phase=None))
    eventually(lambda: placed().get(last) == "d")
    for name, node in placed().items():
        volumes = {
            cluster.get(claim(each))["spec"]["volumeName"] for each in (f"data-{name}", f"{name}-scratch")
        }
        assert volumes == {f"{node}-1", f"{node}-2"}


def test_a_timeout_gives_up_the_node_and_the_next_attempt_follows_what_was_written(cluster, berth):
    cluster.create(
        objects.node("a", cpu=1), storage_class("fast", DRIVER), claim("x", storageClassName="fast")
    )
    process = berth(
        {"profiles": [{"pluginConfig": [{"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 0}}]}]}
    )
    cluster.create(pod("slow", "x", requests={"cpu": 1}))
    failed(
        process, "slow", 'running PreBind plugin "VolumeBinding": binding volumes: context deadline exceeded'
    )
    assert cluster.get(claim("x"))["metadata"]["annotations"] == {SELECTED_NODE: "a"}
    cluster.create(objects.pod("quick", requests={"cpu": 1}))
    eventually(lambda: cluster.node_of("quick") == "a")
    cluster.create(objects.node("b"))
    failed(process, "slow", "1 Insufficient cpu, 1 node(s) didn't find available persistent volumes")


def test_a_volume_that_was_taken_behind_a_lagging_watch_is_not_overwritten(cluster, berth):
    cluster.create(objects.node("a"), storage_class(), volume("snug"), volume("roomy", "9Gi"), claim("x"))
    with Relay(cluster.control_plane) as relay:
        process = berth(kubeconfig=relay.kubeconfig())
        lag = relay.hold("GET", f"/persistentvolumes.*{WATCH}")
        relay.cut(f"/persistentvolumes.*{WATCH}")
        eventually(lambda: lag.hits)
        cluster.patch(volume("snug"), {"spec": {"claimRef": reference("other", uid="u")}})
        cluster.create(pod("p", "x"))
        eventually(lambda: process.metric("berth_api_requests_total", code="409"))
        lag.remove()
        failed(process, "p", 'pv "snug" is no longer available')
        eventually(lambda: holder(cluster, "roomy") == "x")
        assert holder(cluster, "snug") == "other"
        complete(cluster, "x", "roomy")
        eventually(lambda: cluster.node_of("p") == "a")


def test_waiting_survives_a_reset_and_a_restart(cluster, berth):
    cluster.create(
        objects.node("a"), objects.node("b"), storage_class(), volume("v", on="a"), claim("x"), claim("y")
    )
    process = berth()
    cluster.create(pod("first", "x"))
    eventually(lambda: holder(cluster, "v") == "x")
    cluster.patch(volume("v"), {"spec": {"claimRef": None}})
    failed(process, "first", 'ClaimRef got reset for pv "v"')
    eventually(lambda: holder(cluster, "v") == "x")

    process.kill()
    cluster.create(pod("rival", "y"))
    process = berth()
    failed(process, "rival", "2 node(s) didn't find available persistent volumes")
    assert cluster.node_of("first") is None
    complete(cluster, "x", "v")
    eventually(lambda: cluster.node_of("first") == "a")


def test_deleting_a_pod_in_mid_write_frees_its_volume(cluster, berth):
    cluster.create(objects.node("a"), storage_class(), volume("v"), claim("x"), claim("y"))
    with Relay(cluster.control_plane) as relay:
        process = berth(kubeconfig=relay.kubeconfig())
        stuck = relay.drop_request("PATCH", "/persistentvolumes/", times=1, silently=True)
        cluster.create(pod("first", "x"))
        eventually(lambda: stuck.hits)
        cluster.create(pod("second", "y"))
        failed(process, "second", "didn't find available persistent volumes")
        cluster.delete(pod("first"))
        eventually(lambda: holder(cluster, "v") == "y")


def test_a_claim_that_is_bound_out_of_reach_sends_the_pod_there_and_a_lost_node_ends_the_wait(cluster, berth):
    cluster.create(objects.node("a"), storage_class("fast", DRIVER))
    cluster.create(*(claim(name, storageClassName="fast") for name in "xy"), pod("p", "x"), pod("q", "y"))
    process = berth()
    eventually(lambda: all(cluster.get(claim(name))["metadata"].get("annotations") for name in "xy"))
    cluster.create(objects.node("b"), volume("made", on="b", phase="Bound"))
    complete(cluster, "x", "made")
    failed(process, "p", 'pv "made" node affinity doesn\'t match node "a"')
    eventually(lambda: cluster.node_of("p") == "b")
    cluster.delete({"node": "a"})
    failed(process, "q", 'node "a" was deleted')


def test_pods_that_race_to_write_a_shared_claim_are_both_bound_at_the_first_attempt(cluster, berth):
    cluster.create(objects.node("a"), objects.node("b"), storage_class("fast", DRIVER), volume("v", on="b"))
    cluster.create(storage_class(), claim("x"), claim("y", storageClassName="fast"))
    cluster.create(pod("p", "x", "y"), pod("q", "x", "y"))
    process = berth()
    eventually(lambda: cluster.get(claim("y"))["metadata"].get("annotations") == {SELECTED_NODE: "b"})
    cluster.create(volume("made", on="b", phase="Bound"))
    complete(cluster, "x", "v")
    complete(cluster, "y", "made")
    eventually(lambda: cluster.node_of("p") == cluster.node_of("q") == "b")
    assert process.logs(event="not scheduled") == []


def test_a_backlog_is_assumed_no_faster_than_it_is_written(cluster, berth):
    names = [f"p{number}" for number in range(100)]
    cluster.create(objects.node("a"), storage_class("fast", DRIVER))
    cluster.create(*(claim(name, storageClassName="fast") for name in names), *(pod(n, n) for n in names))
    with Relay(cluster.control_plane) as relay:
        slow = relay.hold("PATCH", "/persistentvolumeclaims/")
        process = berth(kubeconfig=relay.kubeconfig())
        eventually(lambda: slow.hits)
        hold(lambda: process.metric("scheduler_pending_pods", queue="active") >= 30, duration=0.3)
        slow.remove()
        # Pods that only wait for a provisioner hold up nobody.
        cluster.create(objects.pod("plain"))
        eventually(lambda: cluster.node_of("plain"))
