"""Claims on a real API server: with its controllers, and when writes fail."""

import pytest

from tests.devices.manifests import allocated, claim, device_class, resource_slice, user
from tests.devices.offline import with_args
from tests.harness import objects
from tests.harness.api import scheduled_condition
from tests.harness.waiting import eventually, hold
from tests.relay import Relay

STATUS = "/resourceclaims/{}/status"


@pytest.fixture
def relay(cluster, berth):
    """berth runs behind it, and has one device to give."""
    cluster.create({"node": "a"}, device_class(), resource_slice("a"))
    with Relay(cluster.control_plane) as relay:
        berth(kubeconfig=relay.kubeconfig())
        yield relay


def status(cluster, name):
    return cluster.get(claim(name))["status"]


def waits_for_a_device(cluster, name):
    return "cannot allocate all claims" in scheduled_condition(cluster.pod(name)).get("message", "")


def test_a_job_with_a_template_takes_turns_on_two_devices(cluster, berth, supervise):
    template = {**claim("gpu"), "kind": "ResourceClaimTemplate", "spec": {"spec": claim("gpu")["spec"]}}
    pod = objects.pod(
        "", restartPolicy="Never", resourceClaims=[{"name": "c", "resourceClaimTemplateName": "gpu"}]
    )
    spec = {"parallelism": 3, "completions": 3, "template": {"spec": pod["spec"]}}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}, "spec": spec}
    cluster.create({"node": "a"}, device_class(), resource_slice("a", 2), template, job)
    supervise(cluster.control_plane.start_controller_manager(["job", "resourceclaim-controller"]))
    berth()

    def names(*, bound):
        return [
            each["metadata"]["name"] for each in cluster.list("Pod") if ("nodeName" in each["spec"]) == bound
        ]

    def holders():
        states = [
            each["status"] for each in cluster.list("ResourceClaim", "resource.k8s.io/v1") if each["status"]
        ]
        return sorted(
            (state["allocation"]["devices"]["results"][0]["device"], state["reservedFor"][0]["name"])
            for state in states
        )

    eventually(lambda: len(names(bound=True)) == 2 and names(bound=False))
    (third,) = names(bound=False)
    eventually(lambda: waits_for_a_device(cluster, third))
    (first_device, first), (second_device, second) = holders()
    assert (first_device, second_device) == ("d0", "d1")
    cluster.patch({"pod": first}, {"status": {"phase": "Succeeded"}}, subresource="status")
    eventually(lambda: cluster.node_of(third))
    assert holders() == [("d0", third), ("d1", second)]


def test_after_a_lost_reply_the_device_stays_held_and_the_pod_is_bound(cluster, relay):
    lost = relay.drop_reply("PATCH", STATUS.format("p"), times=1)
    cluster.create(claim("p"), claim("q"), user("p"))
    eventually(lambda: lost.hits)
    cluster.create(user("q"))
    eventually(lambda: cluster.node_of("p") and waits_for_a_device(cluster, "q"))
    assert [each["name"] for each in status(cluster, "p")["reservedFor"]] == ["p"]


def test_a_write_in_doubt_holds_its_device_until_it_is_shut_out(cluster, relay):
    late = relay.hold("PATCH", STATUS.format("p"))
    cluster.create(claim("p"), claim("q"), user("p"))
    eventually(lambda: late.hits)
    outage = relay.respond(503, "PATCH", "/resourceclaims/p$")
    cluster.delete({"pod": "p"})
    cluster.create(user("q"))
    eventually(lambda: outage.hits and waits_for_a_device(cluster, "q"))
    hold(lambda: not cluster.node_of("q"), duration=0.5)
    outage.remove()
    eventually(lambda: cluster.node_of("q"))
    late.remove()
    hold(lambda: not status(cluster, "p"), duration=0.5)
    assert "finalizers" not in cluster.get(claim("p"))["metadata"]


def test_a_refused_binding_gives_the_device_back(cluster, relay):
    refused = relay.respond(403, "POST", "/pods/p/binding")
    cluster.create(claim("p"), claim("q"), user("p"))
    eventually(lambda: refused.hits)
    cluster.create(user("q"))
    eventually(lambda: cluster.node_of("q") and not status(cluster, "p"))


def test_a_device_that_another_scheduler_takes_meanwhile_is_not_written(cluster, relay):
    finalizer = relay.hold("PATCH", "/resourceclaims/p$")
    cluster.create(claim("p"), user("p"))
    eventually(lambda: finalizer.hits)
    # Once a pod is bound on that allocation, berth has seen it.
    cluster.create(allocated(claim("theirs"), "a", "d0"), user("theirs"))
    eventually(lambda: cluster.node_of("theirs"))
    finalizer.remove()
    eventually(lambda: waits_for_a_device(cluster, "p"))
    assert not status(cluster, "p")


def test_a_claim_that_is_allocated_out_of_reach_is_freed_and_allocated_anew(cluster, relay):
    cluster.create(allocated(claim("p"), "gone", "d0", node="gone"), user("p"))
    eventually(lambda: cluster.node_of("p"))
    assert status(cluster, "p")["allocation"]["devices"]["results"][0]["pool"] == "a"


@pytest.mark.slow
def test_a_preemptor_gets_its_victims_devices_once_the_controller_has_freed_them(cluster, berth, supervise):
    high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}}
    cluster.create({"node": "a"}, device_class(), resource_slice("a", 2), high | {"value": 9})
    cluster.create(*map(claim, "pqr"), user("p"), user("q"))
    berth(with_args(preemptByPriority=True))
    eventually(lambda: cluster.node_of("p") and cluster.node_of("q"))
    cluster.create(user("r", priorityClassName="high"))

    def terminating():
        return [
            each["metadata"]["name"]
            for each in cluster.list("Pod")
            if "deletionTimestamp" in each["metadata"]
        ]

    (victim,) = eventually(terminating)
    cluster.delete({"pod": victim})
    supervise(cluster.control_plane.start_controller_manager(["resourceclaim-controller"]))
    eventually(lambda: cluster.node_of("r"))
    assert not terminating()


@pytest.mark.slow
def test_a_pod_is_not_bound_if_the_server_cannot_tell_the_kubelet_of_its_claim(cluster, relay):
    cluster.create(objects.pod("p", requests={"deviceclass.resource.kubernetes.io/gpu": 1}))
    eventually(lambda: "DRAExtendedResource" in scheduled_condition(cluster.pod("p")).get("message", ""))
    assert not cluster.node_of("p")
