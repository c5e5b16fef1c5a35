"""The allocator against a search that leaves nothing out."""

import itertools
import json
from collections import Counter

import pytest

from scheduler.framework import Node
from scheduler.model.device_claims import RESOURCE_CLAIMS, Allocation
from scheduler.model.device_slices import DEVICE_CLASSES, RESOURCE_SLICES
from scheduler.plugins.devices import allocator
from scheduler.plugins.devices.held_devices import HeldDevices
from scheduler.plugins.devices.limits import OutOfSteps
from scheduler.plugins.devices.pools import pools_of
from scheduler.plugins.devices.requests import AllocationError, PodRequests
from scheduler.plugins.devices.selectors import SelectorCache
from tests.devices import generated
from tests.devices.manifests import DRIVER, claim, device, request, resource_slice
from tests.devices.offline import steps
from tests.parity.dice import Dice


def decoded(resource, manifests):
    return [resource.decode(json.dumps(manifest).encode()) for manifest in manifests]


def problem(claims, slices):
    demands = [each.demand for each in decoded(RESOURCE_CLAIMS, claims)]
    asked = PodRequests(
        demands,
        {each.name: each for each in decoded(DEVICE_CLASSES, generated.classes())}.get,
        SelectorCache(),
    )
    return demands, asked, pools_of(decoded(RESOURCE_SLICES, slices), Node(name="a"), None)


def holding(*devices):
    held = HeldDevices()
    held.count(Allocation(frozenset(devices), None), 1)
    return held


def brute_force(demands, asked, pools, held, limit):
    """The first of all ways to meet each request that breaks no rule."""

    def ways(step):
        for alternative in step:
            matching = [each for pool in pools for each in pool.devices if alternative.selects(each, steps())]
            for chosen in itertools.combinations(
                matching, alternative.request.count or max(len(matching), 1)
            ):
                if alternative.request.admin_access or not any(each.id in held for each in chosen):
                    yield [(alternative, each) for each in chosen]

    def is_sound(picks):
        for (first, one), (second, other) in itertools.combinations(picks, 2):
            if one.id == other.id and (first.claim == second.claim or not second.request.admin_access):
                return False
        for index, demand in enumerate(demands):
            own = [
                (alternative.request.name, each) for alternative, each in picks if alternative.claim == index
            ]
            for constraint in demand.constraints:
                scope = set(constraint.requests)
                covered = [each for name, each in own if not scope or scope & {name, name.split("/")[0]}]
                values = {each.properties.attribute(constraint.attribute) for each in covered}
                if None in values or len(values) > 1:
                    return False
            if len(own) > limit:
                return False
        return True

    every = itertools.product(*(list(ways(step)) for step in asked.by_request))
    return next(filter(is_sound, (list(itertools.chain(*parts)) for parts in every)), None)


@pytest.mark.parametrize("limit", [32, 3])
def test_it_finds_the_first_fit_if_there_is_one(limit, monkeypatch):
    monkeypatch.setattr(allocator, "MAX_DEVICES", limit)
    outcomes = Counter()
    for seed in range(1200):
        dice = Dice(seed)
        claims = [generated.claim(dice, "c") for _ in range(dice.choice([1, 1, 2]))]
        plain = dice.chance(0.5)
        demands, asked, pools = problem(
            claims, generated.local_slices(dice, "a", 7 if plain else 2, plain=plain)
        )
        if len(asked.by_request) > 4:
            continue
        held = {each.id for pool in pools for each in pool.devices if dice.chance(0.12)}
        try:
            found = allocator.allocate(asked, pools, holding(*held), steps())
        except allocator.AllocationError as error:
            assert "exceeds the claim limit" in str(error)
            found = None
        assert found == brute_force(demands, asked, pools, held, limit), f"seed {seed}"
        outcomes[found is None] += 1
    assert min(outcomes[True], outcomes[False]) > 150


def test_a_fallback_to_all_devices_takes_all_or_none():
    missing = {"name": "nic", "deviceClassName": "nic", "count": 1}
    every = {"name": "every", "deviceClassName": "gpu", "allocationMode": "All"}
    slices = [resource_slice("a", [device(f"d{n}") for n in range(3)])]
    _, asked, pools = problem([claim("c", {"name": "r", "firstAvailable": [missing, every]})], slices)
    picks = allocator.allocate(asked, pools, holding(), steps())
    assert [pick.alternative.request.name for pick in picks] == ["r/every"] * 3
    assert allocator.allocate(asked, pools, holding(picks[-1].device.id), steps()) is None


def test_a_broken_constraint_on_all_devices_is_found_whichever_like_device_is_taken_first():
    slices = [resource_slice("a", [device(f"d{n}", model=model) for n, model in enumerate("xyx")])]
    same = [{"matchAttribute": f"{DRIVER}/model", "requests": ["every"]}]
    wanted = claim("c", request("one"), request("every", allocationMode="All"), constraints=same)
    _, asked, pools = problem([wanted], slices)
    with pytest.raises(AllocationError, match="d1 because a claim constraint"):
        allocator.allocate(asked, pools, holding(), steps())


def test_an_alternative_past_the_limit_is_not_searched():
    devices = [device(f"d{n}", serial=n) for n in range(128)]
    greedy, modest = ({"name": f"x{n}", "deviceClassName": "gpu", "count": n} for n in (31, 1))
    requests = [{"name": "a", "firstAvailable": [greedy, modest]}, request("b", count=2), request("c")]
    unique = [{"matchAttribute": f"{DRIVER}/serial", "requests": ["c"]}]  # No two devices are alike.
    _, asked, pools = problem([claim("c", *requests, constraints=unique)], [resource_slice("a", devices)])
    picks = allocator.allocate(asked, pools, holding(), steps(5000))
    assert [pick.alternative.request.name for pick in picks] == ["a/x1", "b", "b", "c"]


def test_devices_that_are_alike_are_not_tried_in_every_order():
    devices = [device(f"d{n}", socket=n % 4) for n in range(64)]
    wanted = claim(
        "c",
        request("a", count=9),
        request("b", count=8),
        constraints=[{"matchAttribute": f"{DRIVER}/socket"}],
    )
    _, asked, pools = problem([wanted], [resource_slice("a", devices)])
    assert allocator.allocate(asked, pools, holding(), steps(12_000)) is None


def test_a_search_ends_at_its_limit():
    _, asked, pools = problem([claim("c")], [resource_slice("a")])
    with pytest.raises(OutOfSteps):
        allocator.allocate(asked, pools, holding(), steps(0))
