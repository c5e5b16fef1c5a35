"""Nodes, limits and owners that change while jobs wait."""

from datetime import UTC, datetime

import pytest

from tests.devices import manifests as devices
from tests.line.test_backfill import owned_by_job, reserved
from tests.teams.support import HOUR, World, gang, gpu_node, job, jobs


def at(moment):
    return datetime.fromtimestamp(moment, UTC).isoformat()


def claiming(name, count, **fields):
    claims = [{"name": "c", "resourceClaimName": name}]
    return [devices.claim(name, devices.request(count=count)), job(name, 0, resourceClaims=claims, **fields)]


def test_jobs_that_are_not_tried_again_follow_the_nodes_that_come_and_go():
    world = World(gpu_node("no-gpus", 0), *jobs(None, 4, 8, prefix="j", limit="1h"), preset="gpu")
    world.apply(gpu_node("a"))
    world.wait(70)
    assert [world.expected_start(f"j-{n}") for n in (1, 2, 3)] == [HOUR, 2 * HOUR, 3 * HOUR]
    world.cluster.delete(gpu_node("a"))
    world.wait(5)
    assert all(each.message.endswith("even if they were empty.") for each in world.refusals.values())
    assert not world.cache.reservations


def test_a_node_whose_devices_are_published_late_counts_for_the_line():
    world = World(gpu_node("a", 0), gpu_node("b", 0), devices.device_class(), preset="gpu")
    world.apply(devices.resource_slice("a", 2), *claiming("first", 2, limit="9h"))
    world.apply(*claiming("second", 2, limit="1h"), *claiming("third", 2, limit="2h"))
    world.apply(devices.resource_slice("b", 2))
    world.wait(70)
    assert (world.node_of("second"), world.expected_start("third")) == ("b", HOUR)


def test_an_edit_to_the_owner_does_not_open_its_room():
    world = reserved(
        job("owner", 8, limit="9h"), running=[job(n, 4, limit="1h", nodeName=n) for n in "ab"], preset="gpu"
    )
    world.apply(*jobs(None, 2, 4, prefix="shorter", limit="2h", priority=0))
    before = world.running()
    owner = world.manifests["owner"]
    world.apply(owner | {"metadata": owner["metadata"] | {"labels": {"seen": "yes"}}})
    world.wait(5)
    assert world.running() == before and world.expected_start("owner") == HOUR


def test_a_start_time_that_arrives_by_itself_moves_the_reservation():
    world = reserved()
    world.apply(world.manifests["first"] | {"status": {"startTime": at(world.began + 50)}})
    (reservation,) = world.cache.reservations.of_gangs.values()
    assert reservation.start - world.began == HOUR + 50


@pytest.mark.parametrize(("started", "node"), [(False, ""), (True, "b")])
def test_a_jobs_deadline_counts_from_its_start_and_not_from_before_it_was_resumed(started, node):
    world = reserved()
    long_ago = at(world.began - 1.5 * HOUR)
    pod, owner = owned_by_job(2 * HOUR, creationTimestamp=long_ago)
    world.apply(owner | {"status": {"startTime": long_ago} if started else {}}, pod)
    assert world.node_of("p") == node


@pytest.mark.parametrize("limit", ["9h", None, "soon"])
def test_a_backfilled_pod_is_held_to_the_limit_that_let_it_in(limit):
    world = reserved()
    world.apply(job("short", limit="10m"))
    world.apply(job("short", limit=limit, nodeName="b"))
    world.wait(HOUR / 2)
    world.end("first")
    assert world.evicted == ["short"]


def test_a_gang_that_is_partly_in_reserved_room_is_evicted_whole_for_overrunning():
    world = reserved(running=[gpu_node("c", 4), job("first", 8, limit="1h", nodeName="a")])
    world.apply(*gang("short", 3, 4, limit="10m"))
    world.wait(HOUR / 2)
    world.end("first")
    assert sorted(world.evicted) == ["short-0", "short-1", "short-2"]


def test_what_a_backfilled_pod_will_give_back_is_not_kept_twice():
    world = World(gpu_node("a"), gpu_node("b", 4), job("first", 4, limit="1h", nodeName="b"))
    world.apply(job("endless", 2, nodeName="a"), *gang("owner", 2, 4))
    world.wait(61)
    world.apply(job("short", 4, limit="10m"))
    world.apply(job("long", 2, limit="9h"))
    assert (world.node_of("short"), world.node_of("long")) == ("a", "a")


def test_a_gang_that_has_evicted_others_gets_their_room_although_it_was_reserved_since():
    older = gang("older", 2, 2, priority=5, preemptionPolicy="Never")
    world = World(
        gpu_node("n"), job("low", 4, nodeName="n"), job("stays", 4, priority=5, nodeName="n"), *older
    )
    world.wait(1)
    world.apply(*gang("evicts", 2, 2, priority=5))
    world.wait(61)
    assert world.leaving == ["low"] and world.cache.reservations.of_gangs
    world.let_victims_go()
    assert world.running() == {"evicts": 4, "stays": 4}
