"""Shares of devices that allow multiple allocations."""

import uuid

import pytest

from scheduler.model.quantity import format_nanos, parse_nanos
from scheduler.simulation.scrubbing import scrubbed
from tests.devices.manifests import (
    DRIVER,
    allocated,
    claim,
    device,
    device_class,
    gang,
    request,
    resource_slice,
    share,
    shared,
    user,
)
from tests.devices.offline import Offline

NO_FIT = "cannot allocate all claims"


def with_devices(*devices):
    return Offline().add({"node": "a"}, device_class(), resource_slice("a", list(devices)))


def result_for(berth, manifest):
    """Its first result, or None if it does not fit."""
    name = manifest["metadata"]["name"]
    if berth.add(manifest, user(name)).drain()[name] != "a":
        return None
    return berth.assumed(name)["devices"]["results"][0]


def their_share(name, device_name="d", **consumed):
    return allocated(claim(name), "a", device_name, shareID=name, consumedCapacity=consumed)


STEPS = {"default": "2", "validRange": {"min": "2", "step": "3", "max": "8"}}
LISTED = {"default": "4", "validValues": ["1", "4", "6"]}
FRACTIONS = {"default": "1", "validRange": {"min": "0.25", "step": "5m"}}


@pytest.mark.parametrize(
    ("policy", "asked", "consumed"),
    [
        (None, None, "10"),
        (None, "0", "0"),
        (None, "1500u", "1500u"),
        (None, "10001m", None),
        (STEPS, None, "2"),
        (STEPS, "1", "2"),
        (STEPS, "2001m", "5"),
        (STEPS, "8", "8"),
        (STEPS, "9", None),
        (LISTED, None, "4"),
        (LISTED, "5", "6"),
        (LISTED, "7", None),
        (FRACTIONS, "0.1", "250m"),
        (FRACTIONS, "0.301", "305m"),
        ({"default": "4", "validRange": {"min": "4", "step": "4"}}, "9", None),
    ],
)
def test_a_request_policy_rounds_a_share_up(policy, asked, consumed):
    wanted = claim("p") if asked is None else share("p", cores=asked)
    result = result_for(with_devices(shared("d", policy, cores="10")), wanted)
    assert (result and result["consumedCapacity"]["cores"]) == consumed


@pytest.mark.parametrize(
    ("whole", "part", "least"),
    [("80Gi", "20Gi", "1"), ("4n", "1n", "1n"), ("1", "0.25", "1n"), ("4E", "1E", "1m")],
)
def test_shares_add_up_exactly_however_large_or_small(whole, part, least):
    berth = with_devices(shared("d", size=whole))
    assert all(result_for(berth, share(f"p{n}", size=part)) for n in range(4))
    assert result_for(berth, share("more", size=least)) is None


@pytest.mark.parametrize("text", ["0", "2048", "1k", "40G", "40Gi", "1000Mi", "1500m", "7n", "9E"])
def test_a_quantity_is_written_as_it_usually_is(text):
    assert format_nanos(parse_nanos(text)) == text


def test_of_a_device_that_is_not_shared_a_request_is_a_least_size():
    berth = with_devices(*({"name": size, "capacity": {"memory": {"value": size}}} for size in ("8", "80")))
    assert result_for(berth, share("lacking", cores="1")) is None
    assert result_for(berth, share("p", memory="9")) == {
        "request": "r",
        "driver": DRIVER,
        "pool": "a",
        "device": "80",
    }
    assert result_for(berth, share("q", memory="9")) is None


def test_each_share_has_an_id_of_its_own_which_a_second_run_repeats():
    def ids():
        berth = with_devices(shared("d"))
        berth.add(claim("p", request("one"), request("two")), claim("q"), user("p"), user("q")).drain()
        return [each["shareID"] for name in "pq" for each in berth.assumed(name)["devices"]["results"]]

    assert ids() == ids() and len(set(map(uuid.UUID, ids()))) == 3


def test_a_request_gets_different_devices_and_two_requests_do_only_if_told_to():
    def devices_for(*requests, **fields):
        cards = [shared(f"d{n}") | device(f"d{n}", numa=n // 2) for n in range(3)]
        berth = with_devices(*cards)
        return result_for(berth, claim("p", *requests, **fields)) and berth.devices_of("p")

    distinct = [{"distinctAttribute": f"{DRIVER}/numa"}]
    assert devices_for(request(count=2)) == ["d0", "d1"]
    assert devices_for(request("x"), request("y")) == ["d0", "d0"]
    assert devices_for(request("x"), request("y"), constraints=distinct) == ["d0", "d2"]
    assert devices_for(request(count=3), constraints=distinct) is None


def test_a_share_that_another_scheduler_frees_wakes_the_pod_that_now_fits():
    berth = with_devices(shared("d", memory="80")).add(
        their_share("x", memory="50"), their_share("y", memory="20")
    )
    assert result_for(berth, share("p", memory="30")) is None
    assert berth.add(claim("y")).drain() == {"p": "a"}


def test_a_device_whose_driver_changes_its_mind_is_not_given_twice():
    berth = with_devices(shared("d", memory="80")).add(allocated(claim("whole"), "a", "d"))
    assert result_for(berth, share("p", memory="1")) is None
    berth = with_devices({"name": "d"}).add(their_share("x", memory="1"))
    assert result_for(berth, claim("p")) is None


@pytest.mark.parametrize(("theirs", "conflicts"), [("50", False), ("51", True), (None, True)])
def test_another_schedulers_share_conflicts_only_if_the_two_do_not_fit(theirs, conflicts):
    berth = with_devices(shared("d", memory="80")).add(share("p", memory="30"))
    berth.reserve(user("p"), "a")
    berth.add(their_share("x", memory=theirs) if theirs else allocated(claim("x"), "a", "d"))
    assert berth.has_conflict("p") == conflicts


def test_a_gang_takes_shares_of_one_card_or_leaves_it_whole():
    berth = with_devices(shared("d", memory="80")).add(their_share("x", memory="10"))
    outcomes = berth.add(*gang(4), *(share(f"m{n}", memory="20") for n in range(4))).drain()
    assert len(outcomes) == 4 and all(NO_FIT in each for each in outcomes.values())
    assert berth.add(share("rest", memory="70")).outcome(user("rest")) == ["a"]
    assert berth.add(claim("x")).drain() == {f"m{n}": "a" for n in range(4)}
    assert result_for(berth, share("late", memory="1")) is None


def test_all_leaves_out_a_device_that_is_too_small_but_not_one_that_is_too_full():
    berth = with_devices(shared("small", memory="8"), shared("d", memory="80"))
    every = request(allocationMode="All", capacity={"requests": {"memory": "50"}})
    assert result_for(berth, claim("p", every)) and berth.devices_of("p") == ["d"]
    berth.add(resource_slice("more", [shared("empty", memory="80")], nodeName="a"))
    assert result_for(berth, claim("q", every)) is None


def test_a_snapshot_keeps_what_a_share_consumes_whatever_its_name():
    theirs = their_share("x", data="1Gi", options="2")
    assert scrubbed(theirs, built_in=True)["status"] == theirs["status"]
