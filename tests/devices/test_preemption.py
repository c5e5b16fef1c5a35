"""Preempting for devices. The test plays the kubelet and the claim controller, so each can be slow."""

import pytest

from tests.devices.manifests import allocated, claim, device, device_class, request, resource_slice, user
from tests.devices.offline import with_args
from tests.gangs.support import LABEL, Offline, group, quota
from tests.harness.objects import node, pod

ON = with_args(preemptByPriority=True)
GPU, BY_CLASS = "example.com/gpu", "gpu.deviceclass.resource.k8s.io/devices"
CLASS = device_class(extendedResourceName=GPU)
LARGE = "device.attributes['gpu.example.com'].large"


def within(namespace, manifest):
    return {**manifest, "metadata": {**manifest["metadata"], "namespace": namespace}}


def running(name, *devices, on="a", pool=None, namespace="default", pods=None, result=None, **fields):
    """A claim that has these devices, and the pods that have reserved it, by name with their fields."""
    pods = pods or {name: {}}
    held = allocated(claim(name), pool or on, *devices, node=None if pool else on, **(result or {}))
    held["status"]["reservedFor"] = [{"resource": "pods", "name": p, "uid": f"{namespace}/{p}"} for p in pods]
    users = [
        user(p, name, namespace=namespace, **{"nodeName": on, **fields, **own}) for p, own in pods.items()
    ]
    return [within(namespace, held), *users]


def wanting(name, *requests, namespace="default", **fields):
    return [within(namespace, claim(name, *requests)), user(name, namespace=namespace, **fields)]


def one_node(devices, *manifests, config=ON):
    return Offline(node("a"), CLASS, resource_slice("a", devices), *manifests, config=config)


def test_by_priority_it_is_off_and_the_message_says_so():
    berth = one_node(1, *running("low", "d0"), *wanting("peer"), *wanting("high", priority=9), config=None)
    assert not berth.victims
    assert "preemptByPriority" in berth.refusals["high"].message
    assert "preemptByPriority" not in berth.refusals["peer"].message


def test_a_gang_is_told_so_too():
    members = [each for name in "pq" for each in wanting(name, priority=9, labels={LABEL: "g"})]
    berth = one_node(2, *running("low", "d0"), group("g", 2), *members, config=None)
    assert not berth.victims
    assert "preemptByPriority" in berth.refusals["p"].message


@pytest.mark.parametrize("devices", [3, 8])
def test_only_the_least_important_holders_of_fitting_devices_go(devices):
    published = [device(f"d{number}", large=number > 0) for number in range(devices)]
    holders = [each for n in range(devices) for each in running(f"p{n}", f"d{n}", priority=n)]
    berth = one_node(published, *holders, pod("plain", nodeName="a"))
    berth.apply(*wanting("high", request("r", LARGE), priority=9))
    assert berth.victims == {"p1"}


def test_nobody_goes_for_a_pod_that_the_empty_node_would_not_fit():
    berth = one_node(1, *running("low", "d0"), *wanting("high", request(count=2), priority=9))
    assert not berth.victims
    assert "1 Preemption is not helpful" in berth.refusals["high"].message


def test_a_shared_claim_is_freed_only_if_all_its_pods_go():
    berth = one_node(1, *running("c", "d0", pods={"low": {}, "other": {}, "top": {"priority": 20}}))
    berth.apply(*wanting("high", priority=9))
    assert not berth.victims
    berth.delete("top")
    assert berth.victims == {"low", "other"}


def test_a_claim_that_something_else_reserves_is_never_freed():
    held, low = running("low", "d0")
    held["status"]["reservedFor"].append(
        {"apiGroup": "example.com", "resource": "jobs", "name": "j", "uid": "j"}
    )
    assert not one_node(1, held, low, *wanting("high", priority=9)).victims


def test_a_claim_that_the_preemptor_shares_stays_allocated():
    assert not one_node(
        1, *running("low", "d0"), claim("own"), user("high", "low", "own", priority=9)
    ).victims


def test_a_share_frees_only_its_part_of_its_own_card():
    cards = [
        {"name": name, "allowMultipleAllocations": True, "capacity": {"m": {"value": "8"}}} for name in "xy"
    ]
    shares = {"x0": (4, 0), "x1": (2, 1), "x2": (2, 2), "y0": (2, 0), "y1": (6, 20)}
    berth = one_node(cards)
    for name, (size, priority) in shares.items():
        result = {"shareID": name, "consumedCapacity": {"m": str(size)}}
        berth.apply(*running(name, name[0], result=result, priority=priority))
    berth.apply(*wanting("high", request(capacity={"requests": {"m": "5"}}), priority=9))
    assert berth.victims == {"x0", "x1"}


def test_a_whole_card_costs_both_halves_and_the_first_that_is_freed_is_kept():
    def part(name, size):
        consumes = [{"counterSet": "card", "counters": {"m": {"value": str(size)}}}]
        return device(name, large=size == 2) | {"consumesCounters": consumes}

    counters = [{"name": "card", "counters": {"m": {"value": "2"}}}]
    card = resource_slice("a", [part("whole", 2), part("h0", 1), part("h1", 1)], sharedCounters=counters)
    berth = Offline(node("a"), CLASS, card, *running("p", "h0"), *running("q", "h1"), config=ON)
    berth.apply(*wanting("high", request("r", LARGE), priority=9))
    assert berth.victims == {"p", "q"}
    berth.delete("p")
    berth.apply(claim("p"), *wanting("half", request("r", f"!{LARGE}")))
    berth.delete("q")
    berth.apply(claim("q"))
    assert (berth.nodes("high"), berth.nodes("half")) == (["a"], [])


@pytest.mark.parametrize("size", [1, 2], ids=["pod", "gang"])
@pytest.mark.parametrize("ground", ["priority", "quota"])
def test_the_devices_are_kept_and_nobody_else_goes_until_the_claims_are_deallocated(ground, size):
    priority = 9 if ground == "priority" else 0
    quotas = [quota("owed", {BY_CLASS: 2}), quota("default", {"cpu": 1})] if ground == "quota" else []
    berth = one_node(3, *quotas, config=None if quotas else ON)
    berth.apply(*(each for number in range(3) for each in running(f"p{number}", f"d{number}")))
    berth.apply(*wanting("earlier"), group("g", size, namespace="owed"))
    fields = {"namespace": "owed", "priority": priority, "labels": {LABEL: "g"} if size > 1 else {}}
    berth.apply(*(m for n in range(size) for m in wanting(f"high{n}", request(count=2 // size), **fields)))
    first, second = sorted(berth.victims)

    def check_after_a_forced_retry():
        berth.scheduler.schedule(berth.cache.pods.get("owed/high0"))
        berth.wait(301)
        assert berth.victims == {first, second}
        assert berth.cache.nominated_node(berth.cache.pods.get("owed/high0")) == "a"
        assert not berth.nodes("earlier") + berth.nodes("replacement")
        assert berth.cache.evicting <= {f"default/{first}", f"default/{second}"}

    berth.apply(user("replacement", second))
    check_after_a_forced_retry()
    berth.delete(first)
    check_after_a_forced_retry()
    berth.apply(claim(first))
    check_after_a_forced_retry()
    berth.delete(second)
    check_after_a_forced_retry()
    berth.apply(claim(second))
    assert berth.nodes("high") == ["a"] * size


def test_a_device_that_is_about_to_be_freed_costs_no_victim():
    berth = one_node(2, *running("done", "d0"), *running("low", "d1"))
    berth.delete("done")
    berth.apply(*wanting("high", priority=9))
    berth.apply(claim("done"))
    assert (berth.victims, berth.nodes("high")) == (set(), ["a"])


def test_a_newcomer_is_not_given_the_only_device_that_fits_a_nominee():
    berth = one_node([device("d0", large=True), device("d1", large=False)])
    berth.apply(pod("low", nodeName="a", requests={"cpu": 4}))
    berth.apply(*wanting("high", request("r", LARGE), priority=9, requests={"cpu": 4}))
    berth.apply(*wanting("any"))
    berth.delete("low")
    assert berth.nodes() == ["a", "a"]


def test_a_gang_that_is_a_victim_goes_whole():
    berth = one_node(1, node("b"), group("g", 2), pod("far", nodeName="b", labels={LABEL: "g"}))
    berth.apply(*running("near", "d0", labels={LABEL: "g"}), *wanting("high", priority=9))
    assert berth.victims == {"near", "far"}


@pytest.mark.parametrize("theirs", [GPU, BY_CLASS])
@pytest.mark.parametrize("ours", [GPU, BY_CLASS])
@pytest.mark.parametrize("by_claim", [True, False])
def test_reclaim_takes_what_is_borrowed_under_either_name_and_no_more(ours, theirs, by_claim):
    def asking(name, namespace):
        return (
            wanting(name, namespace=namespace)
            if by_claim
            else [pod(name, namespace=namespace, requests={GPU: 1})]
        )

    berth = one_node(2, quota("owed", {ours: 2}), quota("default", {theirs: 1}), config=None)
    berth.scheduler.victims_leave = True
    berth.apply(*asking("p0", "default"), *asking("p1", "default"))
    berth.apply(*asking("q0", "owed"), *asking("q1", "owed"))
    assert (len(berth.victims), berth.nodes("p"), berth.nodes("q")) == (1, ["a"], ["a"])


def test_one_borrowed_device_is_reclaimed_from_the_two_pods_that_share_it():
    berth = one_node(1, quota("owed", {BY_CLASS: 1}), quota("default", {BY_CLASS: 0}), config=None)
    berth.apply(*running("c", "d0", pods={"p": {}, "q": {}}), *wanting("r", namespace="owed"))
    assert berth.victims == {"p", "q"}


@pytest.mark.parametrize("config", [ON, None])
@pytest.mark.parametrize("owed", [{"cpu": 4, GPU: 1}, {"cpu": 4, BY_CLASS: 1}, {"cpu": 4}])
def test_a_guaranteed_device_is_not_taken_from_a_borrower_of_cpu(config, owed):
    berth = one_node(
        1, device_class(), quota("owed", owed), quota("default", {BY_CLASS: 1, "cpu": 0}), config=config
    )
    berth.apply(*running("p", "d0", requests={"cpu": 1}))
    berth.apply(*wanting("q", namespace="owed", requests={"cpu": 1}, priority=9))
    assert not berth.victims


def test_a_pod_that_may_reclaim_does_not_thereby_take_devices_by_priority():
    berth = one_node(1, quota("owed", {BY_CLASS: 1}), *running("no-quota", "d0"), config=None)
    berth.apply(*wanting("q", namespace="owed", priority=9))
    assert not berth.victims


@pytest.mark.parametrize("far", [0, 20])
def test_a_network_attached_device_costs_its_pods_on_other_nodes_too(far):
    pods = {"near": {}, "far": {"nodeName": "b", "priority": far}}
    berth = Offline(node("a"), node("b"), CLASS, resource_slice("net", allNodes=True), config=ON)
    berth.apply(*running("c", "d0", pool="net", pods=pods), *wanting("high", priority=9))
    assert berth.victims == (set() if far else {"near", "far"})
