"""Where topology meets preemption, reclaim, reservations and backfill."""

import pytest

from scheduler.runtime.reserved_nodes import as_timestamp
from tests.gangs.support import Offline
from tests.gangs.topology.support import REQUIRED, filling, member, network, racks_of, ranked, segments
from tests.harness.objects import pod

TEAM = "berth.scheduler/team"
PATH = {REQUIRED: "block,rack"}


def test_each_segment_preempts_where_it_needs_fewest_victims():
    nodes = network(x1=[1, 1], x2=[1, 1], x3=[1, 1], x4=[1, 1])
    residents = *filling("x1a", "x1b", "x2a", "x4b"), *filling("x3a", priority=9)
    world = Offline(*nodes, *residents, *ranked(4, segments(2), priority=5))
    assert world.victims == {"on-x2a", "on-x4b"}
    world.delete(*world.victims)
    world.wait(11)
    assert racks_of(world) == ["x2", "x2", "x4", "x4"]


def team(name, cpus):
    spec = {"namespaces": ["*"], "min": {"cpu": str(cpus)}}
    return {
        "apiVersion": "berth.scheduler/v1alpha1",
        "kind": "Team",
        "metadata": {"name": name},
        "spec": spec,
    }


@pytest.mark.parametrize("terms", [PATH, segments(2, "block,rack")])
def test_reclaim_takes_only_a_rack_that_it_can_empty(terms):
    teams = team("owed", 2), team("within", 2), team("borrows", 0)
    residents = (
        *filling("x1a", "y1a", labels={TEAM: "within"}),
        *filling("x1b", "y1b", "y2a", "y2b", labels={TEAM: "borrows"}),
    )
    nodes = network(x1=[1, 1], y1=[1, 1], y2=[1, 1])
    world = Offline(*nodes, *teams, *residents, *ranked(2, terms, labels={TEAM: "owed"}))
    assert world.victims == {"on-y2a", "on-y2b"}
    world.delete(*world.victims)
    world.wait(11)
    assert racks_of(world) == ["y2", "y2"]


def held(world):
    return sorted(name for each in world.cache.reservations.of_gangs.values() for name in each.places)


@pytest.mark.parametrize("terms", [PATH, segments(2, "block,rack")])
def test_room_is_reserved_within_the_required_path(terms):
    world = Offline(*network(x1=[1], y1=[1], y2=[1, 1]), *filling("y2a", "y2b"), *ranked(2, terms))
    world.wait(61)
    assert held(world) == ["y2a", "y2b"]
    world.delete("on-y2a")
    world.apply(*(pod(f"small-{n}", requests={"cpu": 1}) for n in range(3)))
    assert sorted(world.nodes("small")) == ["x1a", "y1a"]
    world.delete("on-y2b")
    world.wait(11)
    assert racks_of(world) == ["y2", "y2"]


def limited(world, name, limit, **fields):
    started = {"phase": "Running", "startTime": as_timestamp(world.scheduler.clock.now())}
    metadata = {"annotations": {"berth.scheduler/time-limit": limit}}
    status = started if "nodeName" in fields else None
    return pod(name, requests={"cpu": 1}, metadata=metadata, status=status, **fields)


@pytest.mark.parametrize("terms", [PATH, segments(2, "block,rack")])
def test_the_rack_that_empties_first_is_reserved_and_backfilled(terms):
    world = Offline(*network(x1=[1, 1], y1=[1, 1]))
    limits = {"x1a": "10m", "x1b": "5h", "y1b": "1h"}
    world.apply(*(limited(world, f"on-{name}", each, nodeName=name) for name, each in limits.items()))
    world.apply(*ranked(2, terms))
    world.wait(61)
    assert held(world) == ["y1a", "y1b"]
    world.apply(limited(world, "long", "2h"))
    world.apply(limited(world, "short", "20m"))
    assert (world.nodes("long"), world.nodes("short")) == ([], ["y1a"])
    world.delete("short", "on-y1b")
    world.wait(11)
    assert racks_of(world) == ["y1", "y1"]


def test_a_team_that_is_behind_has_spare_nodes_reserved_only_in_its_gangs_domain():
    world = Offline(*network(x1=[2, 2, 2], y1=[2]), team("owed", 4), team("other", 4))
    ends = {"x1a": "1h", "x1b": "1h", "x1c": "2h", "y1a": "3h"}
    world.apply(*(limited(world, f"on-{n}", t, nodeName=n, labels={TEAM: "other"}) for n, t in ends.items()))
    world.apply(*ranked(2, PATH, cpu=2, labels={TEAM: "owed"}))
    world.wait(3000)
    assert held(world) == ["x1a", "x1b", "x1c"]


def test_a_reservation_follows_terms_that_a_member_gains():
    world = Offline(*network(x1=[1], y2=[1, 1]), *filling("y2a", "y2b"), *ranked(2))
    world.wait(61)
    assert "x1a" in held(world)
    world.apply(member(1, PATH))
    world.wait(11)
    assert held(world) == ["y2a", "y2b"]
