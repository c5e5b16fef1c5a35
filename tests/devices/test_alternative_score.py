"""The score for `firstAvailable`."""

import pytest

from tests.devices.manifests import (
    DRIVER,
    allocated,
    claim,
    device,
    device_class,
    gang,
    request,
    resource_slice,
    user,
)
from tests.devices.offline import Offline

MODELS = ["large", "medium", "small"]


def preferring(name):
    alternatives = [
        {"name": model, **request("r", f"device.attributes['{DRIVER}'].model == '{model}'")["exactly"]}
        for model in MODELS
    ]
    return claim(name, {"name": "r", "firstAvailable": alternatives})


@pytest.fixture
def berth():
    berth = Offline().add(device_class(), preferring("p"))
    for model in MODELS:
        berth.add({"node": model}, resource_slice(model, [device("d", model=model)]))
    return berth


def scores(berth, pod):
    by_node = berth.evaluate(pod).scores
    return [by_node[model].get("DynamicResources", 0) for model in MODELS]


def test_a_node_earns_eight_less_the_index_at_weight_two(berth):
    assert scores(berth, user("p")) == [2 * (100 * points // 8) for points in (8, 7, 6)]
    assert scores(berth.add(claim("plain")), user("plain")) == [0, 0, 0]


def test_a_claim_that_is_allocated_counts_on_every_node(berth):
    berth.add(allocated(preferring("old"), "far", "d", request="r/medium"))
    assert scores(berth, user("p", "p", "old")) == [2 * (100 * points // 15) for points in (15, 14, 13)]


def test_the_members_of_a_gang_get_the_best_that_is_left(berth):
    outcomes = berth.add(*gang(2), preferring("m0"), preferring("m1")).drain()
    assert sorted(outcomes.values()) == ["large", "medium"]
