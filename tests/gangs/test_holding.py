import pytest

from tests.gangs.support import Offline, gang, group, members, on, quota, with_args
from tests.harness.objects import node, pod


def small(name, **fields):
    return pod(name, requests={"cpu": 1}, **fields)


def busy(*more, config=None):
    """Two nodes of 2 CPUs, full of small pods."""
    residents = [small(f"r{n}", nodeName="ab"[n % 2]) for n in range(4)]
    return Offline(node("a", cpu=2), node("b", cpu=2), *residents, *more, config=config)


def test_freed_room_goes_to_small_pods_at_first_and_is_held_after_the_wait():
    world = busy(*gang("g", [2, 2]))
    world.delete("r0")
    world.apply(small("early"))
    assert world.nodes("early") == ["a"]
    world.wait(61)
    for number, resident in enumerate(["early", "r1", "r2"]):
        world.delete(resident)
        world.apply(small(f"late-{number}"))
    assert world.nodes("late") == []
    assert not any(world.cache.nominated_node(pod) for pod in world.cache.pods)
    world.delete("r3")
    assert sorted(world.nodes("g")) == ["a", "b"]
    assert not world.cache.reservations.of_gangs


def test_a_wait_of_zero_holds_nothing():
    world = busy(*gang("g", [2, 2]), config=with_args("Coscheduling", holdAfterSeconds=0))
    world.wait(250)
    world.delete("r0")
    world.apply(small("late"))
    assert world.nodes("late") == ["a"]


def test_higher_priorities_and_room_that_the_gang_cannot_use_are_not_held():
    world = busy(node("tiny", cpu=1), *gang("g", [2, 2]))
    world.wait(61)
    world.delete("r0")
    world.apply(small("modest"), small("urgent", priority=1, nodeSelector={"kubernetes.io/hostname": "a"}))
    assert (world.nodes("modest"), world.nodes("urgent")) == (["tiny"], ["a"])


APART = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"kind": "apart"}}}
        ]
    }
}
DAEMON = {"ownerReferences": [{"kind": "DaemonSet", "name": "agent", "controller": True}]}


@pytest.mark.parametrize(
    "hopeless",
    [
        gang("g", [2, 2, 2]),
        gang("g", [1, 1, 1], labels={"kind": "apart"}, affinity=APART),
        gang("g", [2, 2], required="rack"),
        [pod("agent", requests={"cpu": "1m"}, nodeName="b", metadata=DAEMON), *gang("g", [2, 2])],
    ],
)
def test_nothing_is_held_for_a_gang_that_could_never_fit(hopeless):
    world = busy(*hopeless)
    world.wait(61)
    world.delete("r0")
    world.apply(small("late"))
    assert world.nodes("late") == ["a"]


def test_room_is_held_wherever_it_frees_up_even_if_the_nearest_node_never_drains():
    stream = [small(f"r{n}", nodeName="b") for n in range(4)]
    world = Offline(node("a"), node("b"), small("for-ever", nodeName="a"), *stream, *gang("g", [4]))
    world.wait(61)
    for number in range(4):
        world.delete(f"r{number}")
        world.apply(small(f"late-{number}"))
    assert world.nodes("g") == ["b"]


def test_the_oldest_gang_gets_the_room():
    world = busy(*gang("young", [2, 2], created=2))
    world.wait(61)
    world.apply(*gang("old", [2, 2], created=1))
    world.wait(61)
    world.delete("r0", "r1", "r2", "r3")
    assert (len(world.nodes("old")), len(world.nodes("young"))) == (2, 0)


@pytest.mark.parametrize("gone", [group("g", 2), pod("g-1")])
def test_the_hold_ends_with_the_gang(gone):
    world = busy(*gang("g", [2, 2]))
    world.wait(61)
    world.delete("r0")
    world.apply(small("late"))
    world.scheduler.delete(gone)
    world.settle()
    assert world.nodes("late") == ["a"]
    assert not world.cache.reservations.of_gangs


def test_the_hold_ends_when_the_loss_of_a_placed_member_leaves_the_gang_incomplete():
    world = busy(node("tiny", cpu=1), *on(["tiny"], gang("g", ["500m", 2, 2])))
    assert world.cache.reservations.of_gangs
    world.delete("g-0")
    assert not world.cache.reservations.of_gangs


def test_a_held_node_that_drains_is_held_for_as_many_members_as_it_takes():
    stream = [small(f"r{n}", nodeName="b") for n in range(4)]
    world = Offline(node("a", cpu=2), node("b"), small("for-ever", nodeName="a"), *stream, *gang("g", [2, 2]))
    world.wait(61)
    for number in range(4):
        world.delete(f"r{number}")
        world.apply(small(f"late-{number}"))
    assert world.nodes("g") == ["b", "b"]


@pytest.mark.parametrize(("cpu", "drivers", "late"), [(4, 1, 0), (5, 0, 4)])
def test_min_resources_is_held_too_if_the_cluster_could_ever_provide_it(cpu, drivers, late):
    world = busy(group("g", 1, minResources={"cpu": str(cpu)}), *members("g", [1]))
    world.wait(61)
    for number in range(4):
        world.delete(f"r{number}")
        world.apply(small(f"late-{number}"))
    assert (len(world.nodes("g")), len(world.nodes("late"))) == (drivers, late)


@pytest.mark.parametrize(
    "urgent",
    [
        gang("urgent", [1, 1], priority=9),
        [
            quota("team", {"cpu": 2}),
            quota("default", {"cpu": 0}),
            pod("urgent", namespace="team", requests={"cpu": 2}, priority=9),
        ],
    ],
)
def test_a_preemptor_waits_quietly_for_its_victims_on_a_held_node(urgent):
    world = busy(*gang("g", [2, 2]))
    world.wait(61)
    world.apply(*urgent)
    world.wait(301)
    assert len(world.victims) == 2
    world.delete(*world.victims)
    assert world.nodes("urgent") and not world.nodes("g")


def test_a_gang_behind_a_pod_that_never_ends_keeps_room_idle_for_a_third_of_the_time_at_most():
    nodes = [node(name, cpu=8) for name in "abcd"]
    world = Offline(*nodes, small("for-ever", nodeName="a"), *gang("g", [8] * 4))
    kept_out = 0
    for _ in range(7 * 18):  # Three whole rounds, of 1,800, 3,600 and 7,200 s.
        world.wait(100)
        kept_out += world.scheduler.evaluate(small("p")).node is None
    assert kept_out == 7 * 6
