"""Gangs and quota on the real API server."""

import json
import threading

from tests.daemon.support import HIGH, terminating
from tests.extender.server import ExtenderServer, Reply, allow_preemption, keep
from tests.gangs.support import VOLCANO, X_K8S, definition, gang, group, members, on, quota, with_args
from tests.harness.api import scheduled_condition
from tests.harness.objects import node, pod
from tests.harness.waiting import eventually, hold
from tests.relay import WATCH, Relay
from tests.simulation.running import command


def bound(cluster):
    return {
        p["metadata"]["name"]: p["spec"]["nodeName"] for p in cluster.list("Pod") if "nodeName" in p["spec"]
    }


def status(cluster, manifest):
    return cluster.get(manifest).get("status", {})


def test_a_group_goes_through_its_phases_once_its_definition_is_installed(cluster, berth):
    header, *pods = gang("g", [1, 1, 1])
    cluster.create(node("a"), pods[0])
    process = berth()

    def says(text):
        return text in scheduled_condition(cluster.pod("g-0")).get("message", "")

    eventually(lambda: says("waiting for PodGroup"))
    cluster.create(definition(X_K8S, "PodGroup"), header)
    eventually(lambda: says("missing 2 of its 3") and status(cluster, header).get("phase") == "Pending")
    cluster.create(pods[1])
    eventually(lambda: says("missing 1 of its 3"))
    cluster.create(pods[2])
    eventually(lambda: len(bound(cluster)) == 3 and status(cluster, header)["phase"] == "Scheduling")
    for phase, wanted in (("Running", "Running"), ("Succeeded", "Finished")):
        for each in pods:
            cluster.patch(each, {"status": {"phase": phase}}, subresource="status")
        counted = {"phase": wanted, phase.lower(): 3}
        eventually(lambda counted=counted: counted.items() <= status(cluster, header).items())
    assert process.metric("berth_gang_attempts_total", result="scheduled") == 1


def test_an_empty_volcano_group_is_enqueued_and_a_quota_shows_its_use(cluster, berth):
    header, limits = group("g", 2, api=VOLCANO), quota("default", {"cpu": 1}, {"cpu": 4, "memory": "8Gi"})
    header["metadata"]["annotations"]["berth.scheduler/gang"] = "true"
    cluster.create(definition(VOLCANO, "PodGroup", status=False), definition(X_K8S, "ElasticQuota"))
    cluster.create(node("a"), header, limits, pod("p", requests={"cpu": "1500m", "memory": "1Gi"}))
    process = berth()
    eventually(lambda: status(cluster, header).get("phase") == "Inqueue")
    eventually(lambda: status(cluster, limits).get("used") == {"cpu": "1500m", "memory": "1Gi"})
    assert process.metric("berth_elastic_quota", resource="cpu", type="used") == 1.5
    cluster.delete({"pod": "p"})
    eventually(lambda: status(cluster, limits)["used"] == {"cpu": "0", "memory": "0"})


def test_a_member_whose_binding_fails_keeps_its_room_even_across_a_restart(cluster, berth):
    cluster.create(definition(X_K8S, "PodGroup"), node("a"), *gang("g", [2, 2]))
    with Relay(cluster.control_plane) as relay:
        relay.respond(403, "POST", "/g-1/binding")
        process = berth(kubeconfig=relay.kubeconfig())
        eventually(lambda: "g-0" in bound(cluster) and cluster.pod("g-1")["status"].get("nominatedNodeName"))
        cluster.create(pod("a-rival", requests={"cpu": 1}))
        eventually(lambda: scheduled_condition(cluster.pod("a-rival")))
        hold(lambda: set(bound(cluster)) == {"g-0"})
        process.kill()
    berth()
    eventually(lambda: set(bound(cluster)) == {"g-0", "g-1"})


def test_room_is_held_for_a_starving_gang_without_a_nomination(cluster, berth):
    residents = [pod(f"r{n}", requests={"cpu": 2}, nodeName="a") for n in range(2)]
    cluster.create(definition(X_K8S, "PodGroup"), node("a"), *residents, *gang("g", [2, 2]))
    process = berth(with_args("Coscheduling", holdAfterSeconds=0.5))
    eventually(lambda: process.metric("berth_gang_held_nodes") == 1)
    cluster.delete(residents[0])
    cluster.create(pod("small", requests={"cpu": 1}))
    eventually(lambda: scheduled_condition(cluster.pod("small")).get("status") == "False")
    for name in ("g-0", "g-1"):
        assert scheduled_condition(cluster.pod(name))["reason"] == "Unschedulable"
        assert "nominatedNodeName" not in cluster.pod(name)["status"]
    reserved = 'node(s) were reserved for PodGroup "default/g" until 2'
    assert reserved in scheduled_condition(cluster.pod("small"))["message"]
    found = json.loads(command("explain", "small", "--kubeconfig", cluster.kubeconfig, "-o", "json").stdout)
    assert found["verdict"] == "pending" and reserved in found["reason"]
    cluster.delete(residents[1])
    eventually(lambda: set(bound(cluster)) == {"g-0", "g-1"})
    eventually(
        lambda: {event["reason"] for event in cluster.events("g")} == {"FailedScheduling", "Scheduled"}
    )


def test_a_broken_gangs_last_member_is_evicted_even_if_the_preemptor_no_longer_needs_it(cluster, berth):
    cluster.create(definition(X_K8S, "PodGroup"), HIGH, node("a"), *on("aa", gang("g", [2, 2])))
    with Relay(cluster.control_plane) as relay:
        refusing = relay.respond(403, "DELETE", "/pods/g-1")
        berth(kubeconfig=relay.kubeconfig())
        cluster.create(pod("urgent", requests={"cpu": 2}, priorityClassName="high"))
        eventually(lambda: refusing.hits and terminating(cluster) == {"g-0"})
        cluster.delete({"pod": "g-0"})
        eventually(lambda: cluster.node_of("urgent"))
        refusing.remove()
        eventually(lambda: terminating(cluster) == {"g-1"})


def test_a_gang_jobs_pod_waits_however_slow_the_watch_on_jobs_is(cluster, berth):
    cluster.create(node("a"))
    template = {"spec": {**pod("p")["spec"], "restartPolicy": "Never"}}
    metadata = {"name": "j", "annotations": {"berth.scheduler/gang": "true"}}
    with Relay(cluster.control_plane) as relay:
        relay.hold("GET", "/jobs.*" + WATCH)
        berth(kubeconfig=relay.kubeconfig())
        kind = {"apiVersion": "batch/v1", "kind": "Job"}
        job = cluster.create({**kind, "metadata": metadata, "spec": {"template": template}})
        owner = {**kind, "name": "j", "uid": job["metadata"]["uid"], "controller": True}
        cluster.create(pod("p", metadata={"ownerReferences": [owner]}))
        eventually(lambda: relay.requests("GET", "/namespaces/default/jobs"))
        hold(lambda: scheduled_condition(cluster.pod("p"))["reason"] == "PodGroupIncomplete")


def test_extenders_have_their_say_on_a_gang(cluster, berth):
    cluster.create(
        definition(X_K8S, "PodGroup"), node("a", cpu=64), node("b"), group("g", 2), *members("g", [1, 1])
    )
    with ExtenderServer(filter=keep({"b"})) as extender:
        berth({"extenders": [extender.config()]})
        eventually(lambda: bound(cluster) == {"g-0": "b", "g-1": "b"})


def test_a_gang_evicts_only_where_extenders_agree(cluster, berth):
    high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}}
    cluster.create(
        definition(X_K8S, "PodGroup"),
        {**high, "value": 9},
        *(node(name) for name in "abc"),
        *(pod(f"on-{name}", requests={"cpu": 4}, nodeName=name) for name in "abc"),
        *gang("g", [4, 4], priorityClassName="high"),
    )

    def evicted():
        return {p["metadata"]["name"] for p in cluster.list("Pod") if "deletionTimestamp" in p["metadata"]}

    with ExtenderServer(preempt=allow_preemption({"a"})) as extender:
        berth({"extenders": [extender.config()]})
        eventually(lambda: scheduled_condition(cluster.pod("g-0")))
        assert not evicted()
        extender.answers["preempt"] = allow_preemption({"a", "c"})
        cluster.create(node("tiny", cpu=1))
        eventually(lambda: evicted() == {"on-a", "on-c"})


def test_a_member_that_is_deleted_while_an_extender_fails_does_not_end_the_daemon(cluster, berth):
    finalized = {"finalizers": ["example.com/keep"]}
    cluster.create(definition(X_K8S, "PodGroup"), node("a"), *gang("g", [1] * 3, 2, metadata=finalized))
    go = threading.Event()
    with ExtenderServer(filter=lambda request: go.wait(60) and Reply(b"<html>")) as extender:
        process = berth({"extenders": [extender.config(httpTimeout="60s")]})
        eventually(lambda: extender.requests["filter"])
        cluster.delete({"pod": "g-2"})
        cluster.create(node("marker"))
        eventually(lambda: process.metric("scheduler_cache_size", type="nodes") == 2)
        go.set()
        eventually(lambda: scheduled_condition(cluster.pod("g-0")))
        extender.answers["filter"] = keep({"a"})
        eventually(lambda: bound(cluster) == {"g-0": "a", "g-1": "a"})


def test_a_new_pod_does_not_wait_for_all_bindings_of_a_large_gang(cluster, berth):
    cluster.create(definition(X_K8S, "PodGroup"), node("a"), *gang("g", ["10m"] * 70))
    with Relay(cluster.control_plane) as relay:
        slow = relay.hold("POST", "/g-.*/binding")
        berth(kubeconfig=relay.kubeconfig())
        eventually(lambda: slow.hits)
        cluster.create(pod("new"))
        eventually(lambda: bound(cluster) == {"new": "a"}, timeout=10)  # Before the held bindings time out.
        slow.remove()
        eventually(lambda: len(bound(cluster)) == 71)
