"""The score for storage capacity, and drivers that must be installed."""

import pytest

from tests.gangs.support import Offline, with_args
from tests.harness.objects import node
from tests.parity.dice import HOSTNAME
from tests.parity.world import merged
from tests.volumes.manifests import (
    DRIVER,
    bound_pair,
    capacity,
    claim,
    csi_driver,
    csi_node,
    pod,
    storage_class,
    volume,
)

NOT_INSTALLED = f"{DRIVER} CSI driver is not installed on the node"
REQUIRED = merged(csi_driver(reports_capacity=False), {"spec": {"preventPodSchedulingIfMissing": True}})


def space(name, on, **fields):
    return capacity(name, "shelf", nodeTopology={"matchLabels": {HOSTNAME: on}}, **fields)


def scores(*manifests, sizes=("10Gi",), config=None):
    claims = {f"c{n}": claim(f"c{n}", size) for n, size in enumerate(sizes)}
    surroundings = node("a"), node("b"), storage_class(provisioner=DRIVER), csi_driver()
    world = Offline(*surroundings, *claims.values(), *manifests, config=config)
    found = world.scheduler.evaluate(pod("p", *claims)).scores
    return found["a"]["VolumeBinding"], found["b"]["VolumeBinding"]


def test_the_node_with_most_room_wins_unless_the_shape_says_otherwise():
    both = space("x", "a", capacity="11Gi"), space("y", "b", capacity="1000Gi")
    assert scores(*both) == (10, 99)
    assert scores(*both, sizes=("10Gi", "10Gi")) == (0, 98)
    packing = [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]
    assert scores(*both, config=with_args("VolumeBinding", shape=packing)) == (90, 1)


def test_an_existing_volume_counts_in_place_of_the_capacity():
    both = space("x", "a", capacity="100Gi"), space("y", "b", capacity="100Gi")
    assert scores(*both, volume("v", "20Gi", on="a"), sizes=("10Gi", "30Gi")) == (50, 60)


def test_what_kube_scheduler_leaves_to_chance_or_cannot_score():
    overlapping = [
        space("small", "a", capacity="20Gi"),
        space("large", "a", capacity="40Gi"),
        space("unusable", "a", capacity="1Ti", maximumVolumeSize="1Gi"),
    ]
    assert scores(*overlapping, space("y", "b", maximumVolumeSize="100Gi")) == (75, 90)
    assert scores(space("x", "a", capacity="7Ei"), space("y", "b", capacity="4Pi"), sizes=("1Pi",))[1] == 75


@pytest.mark.parametrize(
    "storage",
    [bound_pair("c"), [storage_class(provisioner=DRIVER), claim("c")]],
    ids=["bound", "to be provisioned"],
)
@pytest.mark.parametrize(
    "cure",
    [
        lambda scheduler: scheduler.apply(csi_node("a", {DRIVER: None})),
        lambda scheduler: scheduler.apply(csi_driver(reports_capacity=False)),
        lambda scheduler: scheduler.delete(REQUIRED),
    ],
    ids=["it is installed", "it is no longer required", "its object is deleted"],
)
def test_a_pod_waits_for_a_driver_that_must_be_installed(storage, cure):
    nodes = node("a"), node("b"), csi_node("b", {"other.example.com": 0})
    world = Offline(*nodes, REQUIRED, *storage, pod("p", "c"), pod("plain"))
    assert f"2 {NOT_INSTALLED}" in world.refusals["p"].message
    assert world.nodes("plain")
    cure(world.scheduler)
    world.wait(2)
    assert "p" not in world.refusals and len(world.nodes("p")) == 2


def test_an_installed_driver_still_has_its_limit():
    nodes = node("a"), node("b"), csi_node("b", {DRIVER: 0})
    message = Offline(*nodes, REQUIRED, *bound_pair("c"), pod("p", "c")).refusals["p"].message
    assert f"1 {NOT_INSTALLED}, 1 node(s) exceed max volume count" in message
