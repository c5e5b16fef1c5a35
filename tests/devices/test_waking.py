"""A freed device wakes the pod that gets it, and not all that wait."""

import pytest

from tests.core.offline import drain
from tests.devices.manifests import allocated, claim, device_class, request, resource_slice, user
from tests.gangs.support import LABEL, Offline, group, quota
from tests.harness.objects import node, pod

GPU = "example.com/gpu"
WAITING = 60


def replica(number):
    return [claim(f"w{number:02}"), user(f"w{number:02}")]


def of_its_own_size(number):
    return [claim(f"w{number:02}"), user(f"w{number:02}", requests={"cpu": f"{number + 1}m"})]


def with_an_extended_resource(number):
    return [pod(f"w{number:02}", requests={GPU: 1, "cpu": f"{number + 1}m"})]


def too_large_but_for_the_last(number):
    count = 1 if number == WAITING - 1 else 2 + number % 3
    return [claim(f"w{number:02}", request(count=count)), of_its_own_size(number)[1]]


def in_a_gang(number):
    return [
        group(f"g{number}", 1),
        claim(f"w{number:02}"),
        user(f"w{number:02}", labels={LABEL: f"g{number}"}),
    ]


def full_cluster(waiting, *more):
    berth = Offline(
        node("a"), node("no-cpu", cpu=0), device_class(extendedResourceName=GPU), resource_slice("a")
    )
    berth.apply(allocated(claim("holder"), "a", "d0"), user("holder", nodeName="a"), *more)
    berth.apply(*(each for number in range(WAITING) for each in waiting(number)))
    return berth


@pytest.mark.parametrize(
    "waiting", [replica, of_its_own_size, with_an_extended_resource, too_large_but_for_the_last]
)
def test_a_pod_that_ends_and_then_its_claim_cost_at_most_one_refusal(waiting):
    berth = full_cluster(waiting)
    berth.scheduler.delete(pod("holder"))
    assert not drain(berth.scheduler)
    berth.scheduler.apply(claim("holder"))
    tried = [outcome.pod.name for outcome in drain(berth.scheduler)]
    assert len(tried) <= 2
    assert berth.nodes(tried[0]) == ["a"]
    assert tried[0] == ("w59" if waiting is too_large_but_for_the_last else "w00")


@pytest.mark.parametrize("name", [GPU, "gpu.deviceclass.resource.k8s.io/devices"])
@pytest.mark.parametrize("limit", ["minimum", "maximum"])
def test_a_quota_that_has_room_for_one_device_does_not_wake_all(limit, name):
    berth = full_cluster(of_its_own_size, quota("default", **{limit: {name: 1}}))
    berth.scheduler.apply(claim("holder"))
    berth.scheduler.delete(pod("holder"))
    assert len(drain(berth.scheduler)) <= 4  # Each hint may wake one before the first has been placed.
    assert berth.nodes("w") == ["a"]


def test_equal_gangs_are_retried_as_one():
    berth = full_cluster(in_a_gang)
    berth.scheduler.apply(claim("holder"))
    assert len(drain(berth.scheduler)) == 2
    assert berth.nodes("w") == ["a"]


def test_a_device_on_a_node_with_no_room_wakes_nobody_until_there_is_room():
    berth = full_cluster(of_its_own_size)
    berth.apply(pod("large", nodeName="a", requests={"cpu": 4}))
    berth.scheduler.apply(claim("holder"))
    assert not drain(berth.scheduler)
    berth.delete("large")
    assert berth.nodes("w00") == ["a"]


def test_pods_that_share_a_claim_follow_the_one_that_gets_it():
    berth = full_cluster(replica)
    berth.apply(user("z", "w00"))
    berth.apply(claim("holder"))
    assert berth.nodes("w") + berth.nodes("z") == ["a", "a"]


def test_a_device_that_was_kept_for_a_nominee_is_offered_when_the_nominee_goes():
    berth = Offline(
        node("a"), device_class(), resource_slice("a"), pod("low", nodeName="a", requests={"cpu": 4})
    )
    berth.apply(claim("high"), user("high", priority=9, requests={"cpu": 1}), *replica(0))
    assert not berth.nodes("w")
    berth.delete("high")
    assert berth.nodes("w") == ["a"]
