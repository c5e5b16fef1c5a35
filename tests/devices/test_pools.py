"""Pools: when they can be used, in which order, and their shared counters."""

import pytest

from scheduler.plugins.devices.pools import UNDECLARED
from tests.devices.manifests import (
    DRIVER,
    allocated,
    claim,
    consuming,
    counter_set,
    device,
    device_class,
    gang,
    labelled,
    request,
    resource_slice,
    share,
    shared,
    user,
)
from tests.devices.offline import Offline
from tests.harness.objects import node

NO_FIT = "cannot allocate all claims"
CARD = [counter_set("card", memory=80)]


@pytest.fixture
def berth():
    berth = Offline().add({"node": "a"}, {"node": "b"}, device_class())
    return berth.add(claim("p"), claim("all", request(allocationMode="All")))


def partition(name, memory, **fields):
    return consuming(device(name, size=memory), "card", memory=memory) | fields


def sized(name, memory):
    return claim(name, request("r", f"device.attributes['{DRIVER}'].size == {memory}"))


def part(name, devices=1, **spec):
    """One of the two slices of the pool `wide`."""
    return resource_slice(name, devices, pool="wide", **{"slices": 2, **spec})


def test_a_pool_is_used_once_it_is_complete_also_by_slices_of_other_nodes(berth):
    berth.add(part("a"), user("p"))
    assert f"1 {NO_FIT} (a resource pool is incomplete)" in berth.drain()["p"]
    assert f"resource pool {DRIVER}/wide is currently being updated" in berth.outcome(user("all"))
    berth.add(part("elsewhere", [device("other")]))
    assert berth.outcome(user("all")) == ["a"]
    assert berth.drain() == {"p": "a"}


def test_a_pool_that_has_moved_on_elsewhere_is_passed_over(berth):
    berth.add(part("a"), part("b", [device("other")]))
    assert berth.outcome(user("p")) == ["a", "b"]
    assert berth.add(part("b", generation=2, slices=1)).outcome(user("p")) == ["b"]


@pytest.mark.parametrize(
    ("devices", "counters", "reason"),
    [
        (1, [], "duplicate device name d0"),
        ([], CARD, "duplicate counter set name card"),
        ([consuming(device("x"), "board", memory=1)], [], "counter set board not found"),
        ([consuming(device("x"), "card", cores=1)], [], "counter cores not found in counter set card"),
    ],
)
def test_an_invalid_pool_is_named_and_keeps_no_pod_off_other_nodes(berth, devices, counters, reason):
    berth.add(part("a", sharedCounters=CARD), part("a2", devices, nodeName="a", sharedCounters=counters))
    for name in ("p", "all"):
        assert f"1 {NO_FIT} (invalid resource pools were encountered: {reason})" in berth.outcome(user(name))
    berth.add(resource_slice("b"))
    assert berth.outcome(user("p")) == berth.outcome(user("all")) == ["b"]
    assert berth.add(resource_slice("sound", nodeName="a")).outcome(user("p")) == ["a", "b"]


def test_pools_with_binding_conditions_come_last_and_results_repeat_them(berth):
    conditions = {"bindingConditions": ["Up"], "bindingFailureConditions": ["Lost"]}
    berth.add(resource_slice("a", [{"name": "slow", **conditions}]), resource_slice("z", allNodes=True))
    berth.add(claim("p", request(count=2))).reserve(user("p"), "a")
    ready, slow = berth.assumed("p")["devices"]["results"]
    assert ready["pool"] == "z" and {key: list(slow[key]) for key in conditions} == conditions


@pytest.mark.parametrize("apart", [False, True], ids=["as in 1.34", "as from 1.35"])
def test_a_card_is_given_whole_or_in_halves(berth, apart):
    devices = [partition("whole", 80), partition("left", 40), partition("right", 40)]
    if apart:
        berth.add(part("a", devices), part("counters", [], nodeName="a", sharedCounters=CARD))
    else:
        berth.add(resource_slice("a", devices, sharedCounters=CARD))
    assert berth.add(sized("half", 40), user("half")).drain() == {"half": "a"}
    assert NO_FIT in berth.add(sized("whole", 80), user("whole")).drain()["whole"]
    berth.delete(user("half"))
    assert berth.drain() == {"whole": "a"}
    assert NO_FIT in berth.outcome(user("half"))


@pytest.mark.parametrize("per_device", [False, True])
def test_a_device_that_the_node_cannot_reach_counts_against_its_counters(berth, per_device):
    if per_device:
        both = labelled("kubernetes.io/hostname", "a", "b")
        devices = [partition("x", 50, nodeName="a"), partition("y", 50, nodeName="b")]
        berth.add(part("far", devices, perDeviceNodeSelection=True))
        berth.add(part("counters", [], nodeSelector=both, sharedCounters=CARD))
    else:
        berth.add(part("a", [partition("x", 50)], sharedCounters=CARD), part("b", [partition("y", 50)]))
    assert berth.outcome(user("p")) == ["a", "b"]
    placement = berth.reserve(user("p"), "b")
    assert NO_FIT in berth.add(claim("q")).outcome(user("q"))
    assert not berth.has_conflict("p")
    assert berth.add(allocated(claim("theirs"), "wide", "x")).has_conflict("p")
    placement.release()
    assert berth.add(claim("theirs")).outcome(user("q")) == ["a", "b"]


def test_a_shared_partition_consumes_its_counters_once(berth):
    halves = [consuming(shared(name, memory="40"), "card", memory=40) for name in ("left", "right", "third")]
    berth.add(resource_slice("a", halves, sharedCounters=CARD))
    outcomes = berth.add(
        *(each for n in range(5) for each in (share(f"s{n}", memory="20"), user(f"s{n}")))
    ).drain()
    assert [berth.devices_of(f"s{n}") for n in range(4)] == [["left"], ["left"], ["right"], ["right"]]
    assert NO_FIT in outcomes["s4"]


def test_two_drivers_pools_of_one_name_have_their_own_counters(berth):
    for name, driver in (("a", DRIVER), ("nics", "nic.example.com")):
        where = {"nodeName": "a", "pool": "a", "driver": driver}
        berth.add(resource_slice(name, [partition("whole", 80)], sharedCounters=CARD, **where))
    assert berth.outcome(user("all")) == ["a"]


def test_a_gang_that_does_not_fit_gives_its_counters_back(berth):
    berth.add(resource_slice("a", [partition(f"d{n}", 40) for n in range(3)], sharedCounters=CARD))
    assert all(NO_FIT in each for each in berth.add(*gang(3)).drain().values())
    assert berth.add(claim("two", request(count=2))).outcome(user("two")) == ["a"]
    berth.add(resource_slice("a", [partition(f"d{n}", 20) for n in range(3)], sharedCounters=CARD))
    assert berth.drain() == {f"m{n}": "a" for n in range(3)}


def declaring(name):
    manifest = node(name)
    manifest["status"]["declaredFeatures"] = ["DRAOptionalNodeOperations"]
    return manifest


@pytest.mark.parametrize("where", [{"nodeName": "a"}, {"allNodes": True}], ids=["local", "network"])
@pytest.mark.parametrize("card", [device("d"), shared("d", memory="80")], ids=["whole", "shared"])
def test_only_a_node_that_declares_it_may_skip_operations(berth, where, card):
    berth.add(resource_slice("s", [card], skipNodeOperations=["*"], **where), user("p"))
    assert f"{NO_FIT} ({UNDECLARED})" in berth.drain()["p"]
    berth.add(declaring("a")).clock.advance(11)
    assert berth.drain() == {"p": "a"}
    assert berth.assumed("p")["devices"]["results"][0]["skipNodeOperations"] == ("*",)


@pytest.mark.parametrize("others", [0, 10])
def test_that_holds_for_a_claim_that_is_allocated_already(berth, others):
    berth.add(
        allocated(claim("p"), "s", "d", skipNodeOperations=["*"]), *(node(f"n{n}") for n in range(others))
    )
    assert f"{2 + others} {UNDECLARED}" in berth.outcome(user("p"))
    assert berth.add(declaring("b")).outcome(user("p")) == ["b"]
