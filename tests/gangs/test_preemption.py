from scheduler.framework import Plugin, Preemption, Victims
from scheduler.loading import registry_with
from tests.gangs.support import Offline, gang, members, on, with_args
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


def test_preemptors_in_quick_succession_do_not_each_take_a_gangs_one_spare_member():
    world = Offline(*(node(name) for name in "abc"), *on("abc", gang("old", [4] * 3, 2)))
    world.apply(*(pod(name, requests={"cpu": 4}, priority=9) for name in ("first", "second")))
    assert world.victims == {"old-0", "old-1", "old-2"}


def test_members_that_are_being_evicted_do_not_count_towards_the_minimum():
    world = Offline(
        node("a"), node("b"), *on("ab", gang("old", [4, 4])), pod("urgent", requests={"cpu": 4}, priority=9)
    )
    world.apply(node("c", cpu=1), members("old", [1] * 3)[2])
    assert world.refusals["old-2"].reason == "PodGroupIncomplete"


def test_a_large_gang_takes_all_of_a_gang_once_it_has_used_up_its_surplus():
    names = [f"n{n}" for n in range(30)]
    world = Offline(
        *map(node, names), *on(names, gang("old", [4] * 30, 25)), *gang("g", [4] * 20, priority=9)
    )
    assert len(world.victims) == 30


def preempting_with(post_filter):
    plugin = type("Own", (Plugin,), {"post_filter": post_filter})
    plugins = {"postFilter": {"disabled": [{"name": "*"}], "enabled": [{"name": "Own"}]}}
    return {"config": {"profiles": [{"plugins": plugins}]}, "registry": registry_with([plugin])}


def test_a_plugins_cost_that_raises_fails_the_gang_and_not_the_core():
    def post_filter(self, state, pod, diagnosis):
        return Preemption({"a": Victims((self.handle.pods.get("low", "default"),))}, lambda victims: 1 / 0)

    world = Offline(node("a"), single("low", "a", 4), *gang("g", [2, 2]), **preempting_with(post_filter))
    assert world.refusals["g-1"].reason == "SchedulerError"
    assert "ZeroDivisionError" in world.refusals["g-1"].message


def test_no_plugin_can_make_a_gang_evict_its_own_member():
    def post_filter(self, state, pod, diagnosis):
        return Preemption({"a": Victims((self.handle.pods.get("g-0", "default"),))})

    assert not Offline(node("a"), *on("a", gang("g", [4, 4])), **preempting_with(post_filter)).victims


def test_a_gang_that_becomes_incomplete_gives_up_its_nominations():
    world = Offline(node("a"), *gang("g", [2, 2, 2], preemptionPolicy="Never"))
    world.cache.nominate(world.cache.pods.get("g-0", "default"), "a")
    world.delete("g-2")
    world.wait(301)
    assert not world.cache.nominations
