"""Topology in the words of Kueue, KAI and Volcano."""

import pytest

from tests.gangs.support import VOLCANO, Offline, group
from tests.gangs.topology.support import REQUIRED, hyper_node, member, network, racks_of, ranked, topology
from tests.harness.objects import pod

KUEUE, KAI = "kueue.x-k8s.io/v1beta2", "kai.scheduler/v1alpha1"
POD_SET = "kueue.x-k8s.io/podset-"
NAMED = {"kai.scheduler/topology": "t"}
ROLE = "training.kubeflow.org/replica-type"


@pytest.mark.parametrize("place", ["annotations", "on_pods"])
@pytest.mark.parametrize(
    ("api", "terms"),
    [
        (KUEUE, {f"{POD_SET}required-topology": "rack"}),
        ("kueue.x-k8s.io/v1beta1", {f"{POD_SET}preferred-topology": "rack"}),
        (KAI, NAMED | {"kai.scheduler/topology-required-placement": "rack"}),
        (KAI, NAMED | {"kai.scheduler/topology-preferred-placement": "rack"}),
    ],
)
def test_a_level_gets_its_path_from_the_topology_object(api, terms, place):
    nodes = network(x1=[1], y1=[1], z2=[1, 1, 1])
    world = Offline(*nodes, topology(api, "t", "block", "rack"), *ranked(2, **{place: terms}))
    assert racks_of(world) == ["z2", "z2"]


@pytest.mark.parametrize(
    ("api", "terms"),
    [
        (KUEUE, {f"{POD_SET}slice-size": "2", f"{POD_SET}slice-required-topology": "rack"}),
        (
            KAI,
            {"kai.scheduler/segment-size": "2", "kai.scheduler/segment-topology-required-placement": "rack"},
        ),
    ],
)
def test_segments(api, terms):
    nodes = network(x1=[1], y1=[1], x2=[3], y2=[3])
    world = Offline(*nodes, topology(api, "t", "block", "rack"), *ranked(4, NAMED, on_pods=terms))
    assert racks_of(world) == ["x2", "x2", "y2", "y2"]


@pytest.mark.parametrize(("name", "racks"), [("", "x2 x2 x1 x1"), ("both", "x3 x3 x3 x3")])
def test_each_pod_set_of_kueue_has_its_own_domain_unless_they_are_grouped(name, racks):
    terms = {f"{POD_SET}required-topology": "rack", f"{POD_SET}group-name": name}
    pods = [member(index, terms, labels={ROLE: "worker" if index < 2 else "server"}) for index in range(4)]
    assert racks_of(Offline(*network(x1=[2], x2=[2], x3=[5]), group("g", 4), *pods)) == racks.split()


def test_a_launcher_without_the_annotation_is_not_bound_by_the_workers():
    workers = [member(index, {f"{POD_SET}required-topology": "rack"}, labels={ROLE: "w"}) for index in (1, 2)]
    assert racks_of(Offline(*network(x1=[1], x2=[2]), group("g", 3), member(0), *workers)) == [
        "x1",
        "x2",
        "x2",
    ]


def test_a_gang_waits_for_the_topology_that_it_names():
    world = Offline(
        *network(x1=[2]), *ranked(2, NAMED | {"kai.scheduler/topology-required-placement": "rack"})
    )
    assert "no Topology of KAI named 't'" in world.refusals["g-00"].message
    world.apply(topology(KAI, "t", "rack"))
    world.wait(11)
    assert racks_of(world) == ["x1", "x1"]


@pytest.mark.parametrize("place", ["annotations", "on_pods"])
@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({REQUIRED: "block,,rack"}, f"{REQUIRED} must be up to 16 label keys"),
        ({f"{POD_SET}required-topology": "row"}, 'no Topology of Kueue has the level "row"'),
        ({f"{POD_SET}required-topology": "rack"}, '"a", "b" differ above "rack"'),
        ({f"{POD_SET}slice-required-topology-constraints": "[]"}, "slice-required-topology-constraints"),
        ({f"{POD_SET}slice-size": "2"}, "slice-size needs"),
        ({f"{POD_SET}slice-required-topology": "block"}, "lacks a segment size"),
        ({"kai.scheduler/segment-size": "-1"}, "segment-size must be a whole number above 0, and is '-1'"),
        (
            {"kai.scheduler/topology-required-placement": "rack"},
            "needs the annotation kai.scheduler/topology",
        ),
        (NAMED | {"kai.scheduler/topology-required-placement": "row"}, 'has no level "row"'),
        ({"volcano.sh/network-topology-mode": "firm"}, "must be hard or soft"),
        ({"volcano.sh/network-topology-mode": "hard"}, "no HyperNode of tier 1"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(terms, cause, place):
    objects = topology(KUEUE, "a", "block", "rack"), topology(KUEUE, "b", "rack"), topology(KAI, "t", "rack")
    world = Offline(*network(x1=[2]), *objects, *ranked(2, **{place: terms}))
    assert racks_of(world) == []
    assert cause in world.refusals["g-01"].message
    assert world.refusals["g-01"].reason == "SchedulerError"


def exactly(*names):
    return [{"exactMatch": {"name": name}} for name in names]


def fabric():
    return [
        *network(x1=[1, 1], x2=[1, 1, 1], y1=[1]),
        hyper_node("leaf-x1", 1, *exactly("x1a", "x1b"), tierName="leaf"),
        hyper_node("leaf-x2", 1, {"regexMatch": {"pattern": "^x2"}}),
        hyper_node("leaf-y1", 1, {"labelMatch": {"matchLabels": {"block": "y"}}}),
        hyper_node("spine-x", 2, *exactly("leaf-x1", "leaf-x2"), tierName="spine"),
        hyper_node("core", 3, *exactly("spine-x", "leaf-y1")),
    ]


def volcano_member(index, part=0):
    metadata = {"annotations": {"scheduling.k8s.io/group-name": "g"}}
    return pod(f"g-{index}", requests={"cpu": 1}, labels={"part": str(part)}, metadata=metadata)


@pytest.mark.parametrize(
    ("size", "terms", "racks"),
    [
        (2, {"mode": "hard"}, "x1 x1"),
        (4, {"highestTierAllowed": 1}, ""),
        (4, {"highestTierName": "leaf"}, ""),
        (3, {"highestTierAllowed": 3}, "x2 x2 x2"),
        (4, {"highestTierName": "spine"}, "x2 x2 x2 x1"),
        (6, {"highestTierAllowed": 2}, ""),
        (6, {"mode": "soft", "highestTierAllowed": 1}, "x2 x2 x2 x1 x1 y1"),
    ],
)
def test_hyper_nodes_are_levels(size, terms, racks):
    header = group("g", size, api=VOLCANO, networkTopology=terms)
    assert racks_of(Offline(*fabric(), header, *map(volcano_member, range(size)))) == racks.split()


def test_a_gang_is_woken_by_a_hyper_node_that_grows():
    header = group("g", 4, api=VOLCANO, networkTopology={"highestTierAllowed": 1})
    world = Offline(*fabric(), header, *map(volcano_member, range(4)))
    world.apply(hyper_node("leaf-x2", 1, {"regexMatch": {"pattern": "^(x2|y1)"}}))
    world.wait(11)
    assert sorted(world.nodes()) == ["x2a", "x2b", "x2c", "y1a"]


@pytest.mark.parametrize("selector", [{"regexMatch": {"pattern": "("}}, {"globMatch": "x*"}, {}])
def test_a_hyper_node_that_cannot_be_read_is_named(selector):
    header = group("g", 1, api=VOLCANO, networkTopology={"mode": "hard"})
    world = Offline(*fabric(), hyper_node("odd", 1, selector), header, volcano_member(0))
    assert 'HyperNode "odd" is not valid' in world.refusals["g-0"].message


def test_a_soft_network_topology_needs_no_hyper_nodes():
    header = group("g", 1, api=VOLCANO, networkTopology={"mode": "soft"})
    assert racks_of(Offline(*network(x1=[1]), header, volcano_member(0))) == ["x1"]


POLICY = {"name": "p", "subGroupSize": 2, "matchLabelKeys": ["part"], "networkTopology": {"mode": "hard"}}


def test_subgroups_start_whole_and_each_in_one_hyper_node():
    world = Offline(*fabric(), group("g", 1, api=VOLCANO, subGroupPolicy=[POLICY | {"minSubGroups": 2}]))
    world.apply(*(volcano_member(index, index % 2) for index in range(3)))
    assert racks_of(world) == []
    world.apply(volcano_member(3, 1))
    world.wait(11)
    assert racks_of(world) == ["x1", "x2", "x1", "x2"]
    world.apply(volcano_member(4, 2))
    world.apply(volcano_member(5, 2))
    assert len(racks_of(world)) == 4


def test_an_unknown_field_of_a_subgroup_is_refused():
    header = group("g", 1, api=VOLCANO, subGroupPolicy=[POLICY | {"deviceTopology": {}}])
    assert "deviceTopology" in Offline(*fabric(), header, volcano_member(0)).refusals["g-0"].message
