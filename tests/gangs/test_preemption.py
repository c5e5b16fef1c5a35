from tests.gangs.support import Offline, gang, on, with_args
from tests.harness.objects import node, pod


def single(name, node_name, cpu, **fields):
    return pod(name, requests={"cpu": cpu}, nodeName=node_name, **fields)


def test_a_gang_evicts_only_if_all_of_it_then_fits_and_starts_no_second_round():
    world = Offline(
        *(node(name) for name in "abc"),
        single("low-a", "a", 4),
        single("low-b", "b", 4),
        single("peer", "c", 4, priority=9),
        *gang("g", [4] * 3, priority=9),
    )
    assert not world.victims and not world.cache.nominations
    world.delete("peer")
    assert world.victims == {"low-a", "low-b"}
    world.apply(node("d"), single("low-d", "d", 4), pod("squatter", requests={"cpu": 1}))
    world.delete("low-a")
    assert world.victims == {"low-a", "low-b"}
    assert world.nodes("g") == [] == world.nodes("squatter")
    world.delete("low-b")
    assert sorted(world.nodes("g")) == ["a", "b", "c"]


def test_a_gang_that_may_not_preempt_evicts_nobody():
    world = Offline(
        node("a"), single("low", "a", 4), *gang("g", [2, 2], priority=9, preemptionPolicy="Never")
    )
    assert not world.victims


def test_a_victim_that_breaks_no_gang_is_preferred_even_at_a_higher_priority():
    world = Offline(
        *(node(name) for name in "abc"),
        *on("ab", gang("old", [4, 4])),
        single("loner", "c", 4, priority=5),
        pod("urgent", requests={"cpu": 4}, priority=9),
    )
    assert world.victims == {"loner"}


def test_on_one_node_the_gang_is_spared_first():
    world = Offline(
        node("a"),
        node("b", cpu=2),
        *on("ab", gang("old", [2, 2])),
        single("loner", "a", 2, priority=5),
        pod("urgent", requests={"cpu": 2}, priority=9),
    )
    assert world.victims == {"loner"}


def test_a_gang_that_must_be_broken_goes_whole_and_one_with_members_to_spare_does_not():
    urgent = pod("urgent", requests={"cpu": 4}, priority=9)
    nodes = [node(name) for name in "abc"]
    assert Offline(*nodes, *on("abc", gang("old", [4] * 3)), urgent).victims == {"old-0", "old-1", "old-2"}
    assert len(Offline(*nodes, *on("abc", gang("old", [4] * 3, 2)), urgent).victims) == 1


def test_taking_a_whole_gang_spares_pods_that_need_no_longer_go():
    world = Offline(
        node("a", cpu=5),
        *on("aa", gang("old", [2, 2])),
        single("loner", "a", 1),
        pod("urgent", requests={"cpu": 3}, priority=9),
    )
    assert world.victims == {"old-0", "old-1"}


def test_a_gang_is_left_alone_if_part_of_it_may_not_be_evicted():
    header, low, high = on("ab", gang("old", [4, 4]))
    high["spec"]["priority"] = 99
    assert not Offline(
        node("a"), node("b"), header, low, high, pod("urgent", requests={"cpu": 4}, priority=9)
    ).victims


def test_a_gang_takes_no_victim_that_another_of_its_victims_makes_needless():
    world = Offline(
        *(node(name) for name in "abc"),
        *on("ab", gang("old", [4, 4])),
        single("loner", "c", 4),
        *gang("g", [4, 4], priority=9),
    )
    assert world.victims == {"old-0", "old-1"}


def test_a_gang_preempts_within_one_required_domain_and_picks_the_cheaper():
    world = Offline(
        *(node(name, labels={"rack": name[0]}) for name in ("a0", "a1", "b0", "b1", "c0")),
        single("a-x", "a0", 4, priority=5),
        single("a-y", "a1", 4),
        single("b-x", "b0", 4),
        single("b-y", "b1", 4),
        *gang("g", [4, 4], priority=9, required="rack"),
    )
    assert world.victims == {"b-x", "b-y"}


def test_a_large_gang_preempts_whole_and_protected_namespaces_hold():
    nodes = [node(f"n{n}") for n in range(60)]
    residents = [single(f"r{n}", f"n{n}", 4, namespace="system" if n < 10 else "default") for n in range(60)]
    config = with_args("DefaultPreemption", protectedNamespaces=["system"])
    assert not Offline(*nodes, *residents, *gang("g", [4] * 51, priority=9), config=config).victims
    world = Offline(*nodes, *residents, *gang("g", [4] * 50, priority=9), config=config)
    assert world.victims == {f"r{n}" for n in range(10, 60)}
