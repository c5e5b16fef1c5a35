"""The PodGroup of scheduling.k8s.io, in memory: the API server of 1.34 drops `spec.schedulingGroup`."""

import random

import pytest

from tests.gangs.support import (
    LABEL,
    NATIVE,
    NATIVE_1_36,
    VOLCANO,
    Offline,
    gang,
    group,
    native_group,
    native_members,
    on,
    quota,
)
from tests.harness.objects import node, pod

ALL, SINGLE = {"all": {}}, {"single": {}}


def racks(**cpus):
    return [
        node(f"{rack}{n}", cpu=cpu, labels={"rack": rack})
        for rack, sizes in cpus.items()
        for n, cpu in enumerate(sizes)
    ]


def urgent(cpu, priority=9):
    return pod("urgent", requests={"cpu": cpu}, priority=priority)


def said(world):
    return {(each.reason, each.message) for each in world.refusals.values()}


# Placing


@pytest.mark.parametrize("api", [NATIVE, "scheduling.k8s.io/v1alpha3", NATIVE_1_36])
def test_a_gang_waits_for_its_group_then_for_its_members_then_for_room(api):
    first, second = native_members("g", [4, 4])
    world = Offline(node("a"), first)
    assert 'waiting for PodGroup "default/g"' in world.refusals["g-0"].message
    world.apply(native_group("g", 2, api=api))
    assert said(world) == {("PodGroupIncomplete", 'PodGroup "default/g" is missing 1 of its 2 members.')}
    world.apply(second)
    assert world.refusals["g-0"].reason == "Unschedulable" and not world.nodes()
    world.apply(node("b"))
    assert sorted(world.nodes()) == ["a", "b"]


def test_min_count_may_change():
    pods = native_members("g", [2] * 4)
    world = Offline(node("a"), native_group("g", 3), *pods[:3])
    assert not world.nodes()
    world.apply(native_group("g", 2))
    assert world.nodes() == ["a", "a"]
    world.apply(native_group("g", 4), pods[3], node("b", cpu=2))
    assert world.nodes() == ["a", "a"]
    world.apply(node("c", cpu=2))
    assert len(world.nodes()) == 4


def test_a_basic_group_has_no_minimum_and_must_exist():
    world = Offline(node("a"), *native_members("g", [3, 3]))
    assert not world.nodes()
    world.apply(native_group("g"))
    assert world.nodes() == ["a"] and "Insufficient cpu" in world.refusals["g-1"].message


def test_a_member_that_leaves_a_basic_group_wakes_no_member_that_its_room_cannot_help():
    pods = native_members("g", [1, 1, 4, 4])
    world = Offline(node("a"), native_group("g"), *on("aa", pods))
    world.refusals.clear()
    world.delete("g-0")
    assert not world.refusals


def test_a_gang_goes_into_the_one_domain_that_holds_it():
    pods = native_members("g", [4] * 3)
    world = Offline(
        node("bare", cpu=64), *racks(a=[8], b=[4, 8]), native_group("g", 3, topology="rack"), *pods
    )
    assert sorted(world.nodes()) == ["b0", "b1", "b1"]


@pytest.mark.parametrize("minimum", [None, 2])
@pytest.mark.parametrize(("size", "rack"), [(2, "a"), (3, "b"), (9, "c")])
def test_the_domain_is_the_tightest_that_also_holds_the_most_spare_members(minimum, size, rack):
    nodes = racks(a=[11], b=[4] * 3, c=[4] * 4)
    world = Offline(*nodes, native_group("g", minimum, topology="rack"), *native_members("g", [4] * size))
    assert [host[0] for host in world.nodes()] == [rack] * min(size, 4)


def test_a_basic_group_keeps_to_its_domain_for_as_long_as_it_has_a_pod_there():
    world = Offline(
        *racks(a=[4], b=[8]), native_group("g", topology="rack"), *on(["a0"], native_members("g", [1, 8]))
    )
    assert world.nodes() == ["a0"]
    world.delete("g-0")
    assert world.nodes() == ["b0"]


def test_a_gang_counts_against_a_quota_as_a_whole():
    world = Offline(
        node("a"), quota("default", None, {"cpu": 3}), native_group("g", 2), *native_members("g", [2, 2])
    )
    assert not world.nodes() and world.refusals["g-0"].reason == "QuotaExceeded"


def test_groups_of_three_apis_may_share_a_name():
    of_volcano = pod("v", metadata={"annotations": {"scheduling.k8s.io/group-name": "g"}})
    labelled = pod("x", labels={LABEL: "g"})
    groups = group("g", 2), group("g", 2, api=VOLCANO), native_group("g", 2)
    world = Offline(node("a"), *groups, of_volcano, labelled, *native_members("g", [1, 1]))
    assert world.nodes("g") == ["a", "a"] and world.refusals.keys() == {"v", "x"}


def test_room_reserved_for_a_gang_outlasts_the_placing_of_its_namesake():
    resident = pod("resident", requests={"cpu": 1}, nodeName="a")
    world = Offline(node("a"), resident, native_group("g", 2), *native_members("g", [2, 2]))
    world.wait(61)
    world.apply(group("g", 1), pod("x", labels={LABEL: "g"}), pod("small", requests={"cpu": 1}))
    assert world.nodes("x") == ["a"] and "reserved for PodGroup" in world.refusals["small"].message


# What keeps the pods pending


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"resourceClaims": [{"name": "c", "resourceClaimName": "c"}]}, "spec.resourceClaims"),
        ({"parentCompositePodGroupName": "p"}, "spec.parentCompositePodGroupName"),
        ({"schedulingPolicy": {"elastic": {}}}, "spec.schedulingPolicy.elastic"),
        ({"schedulingPolicy": {"gang": {"minCount": 1, "step": 2}}}, "spec.schedulingPolicy.gang.step"),
        ({"schedulingPolicy": {"basic": {"desiredCount": 2}}}, "spec.schedulingPolicy.basic.desiredCount"),
        ({"schedulingPolicy": {"gang": {}}}, "minCount"),
        ({"schedulingPolicy": {"gang": {"minCount": 0}}}, "minCount"),
        ({"schedulingPolicy": {}}, "either `basic` or `gang`"),
        ({"schedulingPolicy": {"basic": {}, "gang": {"minCount": 1}}}, "either `basic` or `gang`"),
        ({"schedulingConstraints": {"spread": {}}}, "spec.schedulingConstraints.spread"),
        ({"schedulingConstraints": {"topology": [{"key": "k", "level": 1}]}}, "topology.level"),
        ({"disruptionMode": {"all": None}}, "spec.disruptionMode"),
        ({"disruptionMode": "Rack"}, "spec.disruptionMode"),
        ({"disruptionMode": ALL | SINGLE}, "spec.disruptionMode"),
        ({"disruptionMode": {"all": {"unless": 1}}}, "spec.disruptionMode"),
        ({"preemptionPolicy": "Sometimes"}, "spec.preemptionPolicy=Sometimes"),
        ({"priority": 5}, "spec.priority of 5, and one has 0"),
    ],
)
def test_what_berth_cannot_evaluate_in_a_group_is_named(spec, named):
    world = Offline(node("a"), native_group("g", 2, **spec), *native_members("g", [1, 1]))
    ((reason, message),) = said(world)
    assert reason == "SchedulerError" and named in message and not world.nodes()
    harmless = {"workloadRef": {"workloadName": "w"}, "priority": 0, "resourceClaims": []}
    world.apply(native_group("g", 2, **harmless))
    assert world.nodes() == ["a", "a"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"workloadRef": {"name": "w", "podGroup": "g"}}, "spec.workloadRef"),
        ({"schedulingGroup": {"podGroupName": "g", "replica": "1"}}, "spec.schedulingGroup.replica"),
        ({"schedulingGroup": {"podGroupName": 7}}, "podGroupName is not a string"),
    ],
)
def test_what_berth_cannot_evaluate_in_a_pod_is_named(fields, named):
    world = Offline(node("a"), native_group("g"), pod("p", **fields))
    assert named in world.refusals["p"].message


def test_without_coscheduling_a_group_is_not_passed_over():
    config = {"profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "Coscheduling"}]}}}]}
    world = Offline(node("a"), native_group("g", 2), *native_members("g", [1]), config=config)
    assert "Coscheduling is disabled" in world.refusals["g-0"].message


@pytest.mark.parametrize("minimum", [None, 2])
@pytest.mark.parametrize("where", [{}, {"nodeName": "a"}])
def test_no_member_is_placed_while_another_names_another_scheduler(minimum, where):
    stranger = pod("stranger", schedulingGroup={"podGroupName": "g"}, schedulerName="other", **where)
    world = Offline(node("a"), native_group("g", minimum), stranger, *native_members("g", [1, 1]))
    problem = "its pods must have the same spec.schedulerName, and have berth, other"
    assert not world.nodes("g") and problem in world.refusals["g-0"].message
    world.delete("stranger")
    assert world.nodes("g") == ["a", "a"]


# A pod in two groups


def test_a_gang_jobs_pods_stay_a_gang_in_the_basic_group_that_kubernetes_gives_them():
    metadata = {
        "name": "j",
        "namespace": "default",
        "uid": "j",
        "annotations": {"berth.scheduler/gang": "true"},
    }
    kind = {"apiVersion": "batch/v1", "kind": "Job"}
    owned = {"ownerReferences": [{**kind, "name": "j", "uid": "j", "controller": True}]}
    job = {**kind, "metadata": metadata}
    world = Offline(node("a"), job, native_group("n"), *native_members("n", [4, 4], metadata=owned))
    assert "waiting for the berth controller" in world.refusals["n-0"].message
    world.apply(group("j", 2), *native_members("n", [4, 4], metadata=owned, labels={LABEL: "j"}))
    assert not world.nodes() and "has room for 1" in world.refusals["n-0"].message
    world.apply(node("b"))
    assert sorted(world.nodes()) == ["a", "b"]


def test_several_topology_keys_all_hold():
    nodes = [node(name, cpu=1, labels={"k": name[0], "l": name[1]}) for name in ("ab", "ac", "bc", "bc2")]
    header = native_group("g", 2, schedulingConstraints={"topology": [{"key": "k"}, {"key": "l"}]})
    assert sorted(Offline(*nodes, header, *native_members("g", [1, 1])).nodes()) == ["bc", "bc2"]


def test_a_gang_waits_for_its_native_group_and_takes_on_its_topology_and_a_higher_minimum():
    pods = native_members("n", [4] * 3, labels={LABEL: "g"})
    world = Offline(*racks(a=[11], b=[4, 4]), group("g", 2), *pods)
    assert {message for _, message in said(world)} == {'waiting for PodGroup "default/n" to be created.'}
    world.apply(native_group("n", 3, topology="rack"))
    assert not world.nodes()
    world.apply(*racks(b=[4, 4, 4]))
    assert sorted(world.nodes()) == ["b0", "b1", "b2"]


def test_the_topologies_of_both_groups_hold():
    nodes = [
        node(f"{rack}{row}{n}", labels={"rack": rack, "row": row})
        for rack, row, n in ("ax0", "ay0", "bx0", "by0", "by1")
    ]
    pods = native_members("n", [4, 4], labels={LABEL: "g"})
    world = Offline(*nodes, group("g", 2, required="rack"), native_group("n", topology="row"), *pods)
    assert sorted(world.nodes()) == ["by0", "by1"]


def test_a_gang_that_is_partly_in_a_native_gang_is_refused():
    pods = *native_members("n", [1], labels={LABEL: "g"}), pod("outside", labels={LABEL: "g"})
    world = Offline(node("a"), group("g", 2), native_group("n", 2), *pods)
    assert not world.nodes() and "cannot evaluate its minCount" in world.refusals["outside"].message


# Preempting, and being preempted


@pytest.mark.parametrize("scheduler", ["berth", "default-scheduler"])
@pytest.mark.parametrize("minimum", [None, 2, 3])
@pytest.mark.parametrize(
    ("api", "mode", "victims"),
    [
        (NATIVE, ALL, 3),
        (NATIVE_1_36, "PodGroup", 3),
        (NATIVE, SINGLE, 1),
        (NATIVE_1_36, "Pod", 1),
        (NATIVE, None, 1),
    ],
)
def test_the_disruption_mode_says_who_goes(scheduler, minimum, api, mode, victims):
    pods = on("abc", native_members("g", [4] * 3, schedulerName=scheduler))
    world = Offline(
        *map(node, "abc"), native_group("g", minimum, api=api, disruptionMode=mode), *pods, urgent(4)
    )
    assert len(world.victims) == victims


def test_a_group_that_goes_together_is_spared_if_a_single_pod_will_do():
    lone = pod("lone", requests={"cpu": 4}, priority=5, nodeName="c")
    pods = on("ab", native_members("g", [4, 4]))
    world = Offline(*map(node, "abc"), native_group("g", disruptionMode=ALL), *pods, lone, urgent(4))
    assert world.victims == {"lone"}


@pytest.mark.parametrize(
    "spec", [{"priority": 9}, {"disruptionMode": "Rack"}, {"parentCompositePodGroupName": "p"}]
)
def test_a_group_is_left_alone_if_it_outranks_the_preemptor_or_berth_cannot_tell_who_must_go(spec):
    pods = on("a", native_members("g", [4], schedulerName="default-scheduler"))
    world = Offline(node("a"), native_group("g", **spec), *pods, urgent(4))
    assert not world.victims
    world.apply(native_group("g", priority=8))
    assert world.victims == {"g-0"}


def test_a_gang_with_a_spare_member_goes_whole_if_its_native_group_says_so():
    pods = on("abc", native_members("n", [4] * 3, labels={LABEL: "g"}))
    world = Offline(*map(node, "abc"), group("g", 2), native_group("n", disruptionMode=ALL), *pods, urgent(4))
    assert len(world.victims) == 3


def test_groups_that_only_overlap_are_left_alone():
    first, second = on("ab", native_members("n", [4, 4]))
    second["metadata"]["labels"][LABEL] = "g"
    groups = *on("c", gang("g", [4], 2)), native_group("n", disruptionMode=ALL)
    assert not Offline(*map(node, "abc"), *groups, first, second, urgent(4)).victims


@pytest.mark.parametrize("minimum", [None, 2])
@pytest.mark.parametrize(("policy", "victims"), [("PreemptLowerPriority", {"low"}), ("Never", set())])
def test_the_groups_preemption_policy_holds(minimum, policy, victims):
    low, header = (
        pod("low", requests={"cpu": 4}, nodeName="a"),
        native_group("g", minimum, priority=5, preemptionPolicy=policy),
    )
    assert Offline(node("a"), low, header, *native_members("g", [2, 2], priority=5)).victims == victims


@pytest.mark.parametrize("seed", range(20))
def test_random_groups_keep_their_promises(seed):
    """Judged from the manifests and the pods' nodes alone, after each arrival."""
    dice, specs, cpus = random.Random(seed), {}, {}
    nodes = racks(**{rack: [dice.choice((2, 4)) for _ in range(dice.randint(1, 2))] for rack in "ab"})
    world = Offline(*nodes)

    def bound():
        return {each.name: each.node_name for each in world.cache.pods if each.node_name}

    for name in "ghijkl":
        size, priority = dice.randint(1, 4), dice.randint(0, 3)
        minimum, topology, mode = (
            dice.randint(0, size),
            dice.choice((None, "rack")),
            dice.choice((ALL, SINGLE)),
        )
        specs[name], cpus[name] = (minimum, topology, mode), dice.randint(1, 2)
        manifests = [
            native_group(name, minimum, topology=topology, disruptionMode=mode, priority=priority),
            *native_members(name, [cpus[name]] * size, priority=priority),
        ]
        dice.shuffle(manifests)
        world.apply(*manifests)
        evicted = set()
        while victims := world.victims - evicted:
            for each in {victim[0] for victim in victims if specs[victim[0]][2] is ALL}:
                assert {member for member in bound() if member[0] == each} <= victims
            evicted |= victims
            world.delete(*sorted(victims))
        world.wait(11)
        world.victims -= evicted
        for each, (minimum, topology, _) in specs.items():
            hosts = [host for member, host in bound().items() if member[0] == each]
            assert not topology or len({host[0] for host in hosts}) <= 1
            assert each != name or not hosts or len(hosts) >= minimum
        for each in nodes:
            used = sum(
                cpus[member[0]] for member, host in bound().items() if host == each["metadata"]["name"]
            )
            assert used <= int(each["status"]["allocatable"]["cpu"])
