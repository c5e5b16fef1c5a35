"""Claims for extended resources, and binding conditions, on a real API server with the gates on."""

import pytest

from tests.devices.manifests import DRIVER, claim, device_class, resource_slice, user
from tests.devices.offline import with_args
from tests.gangs.support import LABEL, X_K8S, definition, group
from tests.harness.api import scheduled_condition
from tests.harness.objects import container, node, pod
from tests.harness.waiting import eventually, hold
from tests.relay import Relay

pytestmark = pytest.mark.gated_cluster

GPU = "example.com/gpu"
CLASS = device_class(extendedResourceName=GPU)


def claims(cluster):
    return cluster.list("ResourceClaim", "resource.k8s.io/v1")


def slow_devices(count):
    conditions = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]}
    return resource_slice("a", [{"name": f"d{number}", **conditions} for number in range(count)])


def allocation(cluster, name):
    return cluster.get(claim(name))["status"].get("allocation")


def report(cluster, name, condition):
    """As the driver would."""
    (result,) = eventually(lambda: allocation(cluster, name))["devices"]["results"]
    true = {"type": condition, "status": "True", "reason": "R", "message": ""}
    entry = {"driver": DRIVER, "pool": "a", "device": result["device"]}
    entry["conditions"] = [true | {"lastTransitionTime": "2030-01-01T00:00:00Z"}]
    cluster.patch(claim(name), {"status": {"devices": [entry]}}, subresource="status")


def message(cluster, name):
    return scheduled_condition(cluster.pod(name)).get("message", "")


def written_for(cluster, name):
    """What a scheduler has written for a pod's extended resources, without what differs from run to run."""
    eventually(lambda: cluster.node_of(name))
    bound = cluster.pod(name)
    status = bound["status"]["extendedResourceClaimStatus"]
    made = cluster.get(claim(status["resourceClaimName"]))
    metadata, allocated = made["metadata"], made["status"]["allocation"]
    (owner,) = metadata["ownerReferences"]
    assert owner["uid"] == made["status"]["reservedFor"][0]["uid"] == bound["metadata"]["uid"]
    return {
        "node": bound["spec"]["nodeName"],
        "metadata": [metadata["generateName"], metadata["annotations"], metadata["finalizers"]],
        "owner": [owner["kind"], owner["name"], owner["controller"]],
        "requests": sorted(made["spec"]["devices"]["requests"], key=str),
        "mappings": sorted(status["requestMappings"], key=str),
        "results": sorted(each["request"] for each in allocated["devices"]["results"]),
        "fields": sorted(allocated),
    }


@pytest.mark.slow
def test_the_claim_and_the_pods_status_are_those_of_kube_scheduler(cluster, berth, supervise):
    containers = [container("a", {"cpu": 1, GPU: 2}), container("b"), container("c", {GPU: 1})]
    init = [container("sidecar", {GPU: 1}, restartPolicy="Always")]
    cluster.create(node("a"), node("b", extra={GPU: 1}), CLASS, resource_slice("a", 8))
    berth()
    supervise(
        cluster.control_plane.start_kube_scheduler({"profiles": [{"schedulerName": "default-scheduler"}]})
    )
    written = []
    for scheduler in ("berth", "default-scheduler"):
        cluster.create(pod("p", containers=containers, initContainers=init, schedulerName=scheduler))
        written.append(written_for(cluster, "p"))
        cluster.delete({"pod": "p"})
    assert written[0] == written[1]


@pytest.mark.slow
def test_a_refused_binding_deletes_the_claim_and_a_device_plugin_node_gets_a_clean_status(cluster, berth):
    cluster.create(node("a"), CLASS, resource_slice("a"))
    with Relay(cluster.control_plane) as relay:
        berth(kubeconfig=relay.kubeconfig())
        refused = relay.respond(403, "POST", "/pods/p/binding")
        cluster.create(pod("p", requests={GPU: 1}))
        eventually(lambda: refused.hits)
        cluster.delete(resource_slice("a"))
        eventually(lambda: "cannot allocate" in message(cluster, "p") and not claims(cluster))
        refused.remove()
        cluster.create(node("b", extra={GPU: 1}))
        assert eventually(lambda: cluster.node_of("p")) == "b"
    assert "extendedResourceClaimStatus" not in cluster.pod("p")["status"]


@pytest.mark.slow
def test_a_claim_whose_creation_got_no_reply_is_replaced(cluster, berth):
    cluster.create(node("a"), CLASS, resource_slice("a"))
    with Relay(cluster.control_plane) as relay:
        berth(kubeconfig=relay.kubeconfig())
        lost = relay.drop_reply("POST", "/resourceclaims$", times=1)
        cluster.create(pod("p", requests={GPU: 1}))
        assert written_for(cluster, "p")["results"] == ["container-0-request-0"]
    assert lost.hits
    assert len(claims(cluster)) == 1


def test_a_pod_waits_for_its_device_and_gets_a_new_allocation_after_a_failure(cluster, berth):
    cluster.create(node("a"), CLASS, slow_devices(1), claim("p"), user("p"))
    berth()
    assert "allocationTimestamp" in eventually(lambda: allocation(cluster, "p"))
    cluster.create(pod("other"))
    eventually(lambda: cluster.node_of("other"))
    assert not cluster.node_of("p")
    report(cluster, "p", "Broken")
    eventually(lambda: "reports Broken" in message(cluster, "p"))
    eventually(lambda: (status := cluster.get(claim("p"))["status"]) and "devices" not in status)
    report(cluster, "p", "Attached")
    eventually(lambda: cluster.node_of("p"))


@pytest.mark.slow
def test_the_wait_ends_at_the_timeout_and_begins_again(cluster, berth):
    cluster.create(node("a"), CLASS, slow_devices(1), claim("p"), user("p"))
    berth(with_args(bindingTimeout="2s"))
    first = eventually(lambda: allocation(cluster, "p"))
    eventually(lambda: "did not report Attached within the bindingTimeout of 2s" in message(cluster, "p"))
    eventually(lambda: allocation(cluster, "p") not in (None, first))
    assert not cluster.node_of("p")


@pytest.mark.slow
@pytest.mark.parametrize("end", ["stop", "kill"])
@pytest.mark.parametrize("by_claim", [True, False])
def test_the_wait_goes_on_after_a_restart(cluster, berth, end, by_claim):
    wanting = [claim("p"), user("p")] if by_claim else [pod("p", requests={GPU: 1})]
    cluster.create(node("a"), CLASS, slow_devices(1), *wanting)
    first = berth()
    eventually(lambda: cluster.pod("p")["status"].get("nominatedNodeName"))
    (before,) = claims(cluster)
    getattr(first, end)()
    berth()
    hold(
        lambda: (
            not cluster.node_of("p") and [each["status"] for each in claims(cluster)] == [before["status"]]
        )
    )
    report(cluster, before["metadata"]["name"], "Attached")
    eventually(lambda: cluster.node_of("p"))


@pytest.mark.slow
def test_a_shared_claim_that_failed_during_a_restart_is_allocated_anew(cluster, berth):
    cluster.create(node("a"), CLASS, slow_devices(1), claim("c"), user("p", "c"), user("q", "c"))
    first = berth()
    eventually(lambda: len(cluster.get(claim("c"))["status"].get("reservedFor", ())) == 2)
    first.kill()
    report(cluster, "c", "Broken")
    berth()
    eventually(lambda: (status := cluster.get(claim("c"))["status"]) and "devices" not in status)
    report(cluster, "c", "Attached")
    eventually(lambda: cluster.node_of("p") and cluster.node_of("q"))


@pytest.mark.slow
def test_no_member_of_a_gang_is_bound_until_the_devices_of_all_are_ready(cluster, berth):
    cluster.create(definition(X_K8S, "PodGroup"))
    members = [user("p", labels={LABEL: "g"}), user("q", labels={LABEL: "g"}), pod("r", labels={LABEL: "g"})]
    cluster.create(node("a"), CLASS, slow_devices(2), claim("p"), claim("q"), group("g", 3), *members)
    berth()
    report(cluster, "p", "Attached")
    hold(lambda: not any(map(cluster.node_of, "pqr")))
    report(cluster, "q", "Broken")
    eventually(lambda: "of the same gang was not bound" in message(cluster, "r"))
    for name in "pq":
        eventually(
            lambda name=name: (status := cluster.get(claim(name))["status"]) and "devices" not in status
        )
    assert not any(map(cluster.node_of, "pqr"))
    for name in "pq":
        report(cluster, name, "Attached")
    eventually(lambda: all(map(cluster.node_of, "pqr")))


@pytest.mark.slow
def test_a_victim_that_waits_for_its_device_gives_it_up_and_is_the_only_victim(cluster, berth):
    high = {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "high"},
        "value": 9,
    }
    cluster.create(node("a"), CLASS, slow_devices(2), high, *map(claim, "pqr"), user("p"), user("q"))
    berth(with_args(preemptByPriority=True))
    eventually(lambda: allocation(cluster, "p") and allocation(cluster, "q"))
    before = {name: cluster.get(claim(name))["metadata"]["resourceVersion"] for name in "pq"}
    cluster.create(user("r", priorityClassName="high"))
    report(cluster, "r", "Attached")
    eventually(lambda: cluster.node_of("r"))
    (spared,) = (name for name in "pq" if allocation(cluster, name))
    assert cluster.get(claim(spared))["metadata"]["resourceVersion"] == before[spared]
    assert not any("deletionTimestamp" in cluster.pod(name)["metadata"] for name in "pq")
