from itertools import groupby

import pytest

from scheduler.framework import Plugin, Status
from scheduler.loading import registry_with
from tests.core.offline import enabling
from tests.gangs.support import Offline, group
from tests.gangs.topology.support import (
    INDEX,
    PREFERRED,
    REQUIRED,
    filling,
    member,
    network,
    racks_of,
    ranked,
    segments,
)
from tests.harness.objects import node, pod


def test_two_racks_of_one_name_are_two_domains():
    world = Offline(*network(x1=[1], y1=[1]), *ranked(2, {REQUIRED: "block, rack"}))
    assert racks_of(world) == []
    assert 'in one domain of "block,rack"' in world.refusals["g-00"].message
    world.apply(network(y1=[1, 1])[1])
    assert racks_of(world) == ["y1", "y1"]


@pytest.mark.parametrize(
    ("size", "racks"),
    [(2, "y1 y1"), (3, "x1 x1 x1"), (4, "y1 y1 y2 y3"), (5, "x1 x1 x1 x2 x2"), (7, "x1 x1 x1 x2 x2 x2 y2")],
)
def test_a_preference_climbs_the_levels_and_spans_few_domains(size, racks):
    nodes = network(x1=[1, 1, 1], x2=[1, 1, 1], y1=[1, 1], y2=[1], y3=[1])
    assert racks_of(Offline(*nodes, *ranked(size, {PREFERRED: "block,rack"}))) == racks.split()


def test_of_equal_racks_that_in_the_tighter_block_is_taken():
    assert (
        racks_of(Offline(*network(x1=[2], x2=[2], y1=[2]), *ranked(2, {REQUIRED: "block,rack"})))
        == ["y1"] * 2
    )


def test_a_node_without_a_preferred_label_is_used_last():
    nodes = [node("bare", cpu=8, labels={"block": "x"}), *network(x1=[2], x2=[1])]
    world = Offline(*nodes, *ranked(4, {REQUIRED: "block", PREFERRED: "rack"}))
    assert world.nodes() == ["x1a", "x1a", "x2a", "bare"]


@pytest.mark.parametrize("levels", ["rack", "block,rack"])
def test_neighbouring_ranks_share_nodes_in_whatever_order_they_came(levels):
    header, *pods = ranked(12, {REQUIRED: levels})
    world = Offline(*network(x1=[4, 4, 4]), header, *pods[1::2], *pods[::2])
    assert [len(list(ranks)) for _, ranks in groupby(world.nodes())] == [4, 4, 4]


def test_the_terms_of_the_group_and_of_any_member_all_hold():
    nodes = network(x1=[1], x2=[1], y1=[1], z1=[2, 2])
    world = Offline(*nodes, group("g", 2, required="block"), member(0), member(1, {REQUIRED: "rack"}))
    assert racks_of(world) == ["z1", "z1"]


def test_the_gang_starts_when_the_member_that_asked_too_much_has_gone():
    world = Offline(
        *network(x1=[1], x2=[1]), group("g", 2), member(0), member(1), member(2, {REQUIRED: "rack"})
    )
    assert racks_of(world) == []
    world.delete("g-02")
    world.wait(11)
    assert len(racks_of(world)) == 2


def test_segments_take_the_tightest_racks_and_never_straddle():
    nodes = network(x1=[1, 1, 1], x2=[1], x3=[1, 1], x4=[1] * 5)
    assert racks_of(Offline(*nodes, *ranked(4, segments(2)))) == ["x3", "x3", "x1", "x1"]
    world = Offline(*nodes, *ranked(10, segments(2)))
    assert racks_of(world) == []
    assert world.refusals["g-00"].message.count('with each segment in one domain of "rack"') == 1
    assert "gave up" not in world.refusals["g-00"].message


def test_a_preferred_segment_straddles_only_if_it_must():
    world = Offline(*network(x1=[1, 1, 1], x2=[1, 1, 1]), *ranked(6, segments(2, form="preferred")))
    assert racks_of(world) == ["x1", "x1", "x2", "x2", "x1", "x2"]


def test_a_replacement_returns_to_its_segment_or_waits():
    world = Offline(*network(x1=[1, 1], x2=[1, 1, 1]), *ranked(4, segments(2)))
    host = world.nodes()[1]
    world.delete("g-01")
    world.apply(*filling(host), member(1))
    assert racks_of(world) == ["x1", "x2", "x2"]
    world.delete(f"on-{host}")
    world.wait(11)
    assert racks_of(world) == ["x1", "x1", "x2", "x2"]


def test_spare_segments_are_placed_whole_and_later_members_follow_their_own():
    world = Offline(*network(x1=[2], x2=[1], x3=[2], x4=[3]), *ranked(4, segments(2), minimum=2))
    assert racks_of(world) == ["x1", "x1", "x3", "x3"]
    world.apply(member(4, cpu=2), member(5))
    assert racks_of(world)[4:] == ["x4", "x4"]


def test_the_segments_of_a_jobset_run_across_its_jobs():
    def of_job(job, index):
        return member(2 * job + index, labels={"jobset.sigs.k8s.io/job-index": str(job), INDEX: str(index)})

    pods = [of_job(job, index) for job in range(4) for index in range(2)]
    nodes = network(x1=[2], x2=[2], x3=[4], x4=[6])
    assert racks_of(Offline(*nodes, ranked(8, segments(4))[0], *pods)) == ["x3"] * 4 + ["x4"] * 4


def test_members_that_need_a_node_each_for_their_port_are_laid_out_by_that():
    header, *pods = ranked(4, segments(2))
    for each in pods:
        each["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    world = Offline(*network(x1=[2], x2=[4], x3=[4, 4], x4=[4, 4, 4]), header, *pods)
    assert racks_of(world) == ["x3", "x3", "x4", "x4"]


def test_domains_are_ranked_by_more_than_room_where_more_counts():
    header, *pods = ranked(2, {PREFERRED: "block,rack"})
    for each in pods:
        each["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    assert racks_of(Offline(*network(x1=[3], x2=[2, 2, 2], x3=[8, 8]), header, *pods)) == ["x3", "x3"]


def test_a_users_plugin_sees_every_member_and_has_its_way_within_the_domain():
    seen = {"filter": set(), "score": set(), "reserve": []}

    class Picky(Plugin):
        def filter(self, state, pod, node):
            seen["filter"].add(pod.name)
            return Status.unschedulable("no") if (pod.name, node.name) == ("g-01", "x1d") else None

        def score(self, state, pod, node):
            seen["score"].add(pod.name)
            return 25 * "abcd".index(node.name[-1])

        def reserve(self, state, pod, node):
            seen["reserve"].append(pod.name)

        def unreserve(self, state, pod, node):
            seen["reserve"].remove(pod.name)

    options = {"config": {"profiles": [enabling(Picky)]}, "registry": registry_with([Picky])}
    world = Offline(*network(x1=[1] * 4, y1=[2] * 4), *ranked(3, {PREFERRED: "block,rack"}), **options)
    assert world.nodes() == ["x1d", "x1c", "x1b"]
    assert [sorted(names) for names in seen.values()] == [["g-00", "g-01", "g-02"]] * 3


OF_A_JOB = [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "r", "uid": "r", "controller": True}]


def test_pods_that_require_a_topology_and_are_no_gang_are_told_so():
    def alone(name, annotations, owners=OF_A_JOB):
        return pod(name, metadata={"annotations": annotations, "ownerReferences": owners})

    kueue = {"kueue.x-k8s.io/podset-required-topology": "rack"}
    world = Offline(
        *network(x1=[4]),
        alone("requires", {REQUIRED: "rack"}),
        alone("prefers", {PREFERRED: "rack"}),
        alone("bare", {REQUIRED: "rack"}, []),
        alone("admitted", kueue | {"kueue.x-k8s.io/workload": "w"}),
    )
    assert list(world.refusals) == ["requires"]
    assert f"{REQUIRED} needs a gang" in world.refusals["requires"].message


def test_a_member_with_no_index_has_no_segment():
    nameless = member(1, labels={INDEX: "first"})
    world = Offline(*network(x1=[4]), *ranked(2, segments(2))[:2], nameless)
    assert racks_of(world) == []
    assert 'the segment of pod "g-01", which lacks an index' in world.refusals["g-01"].message
