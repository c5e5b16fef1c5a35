"""A long decision pauses, and the cluster moves on meanwhile. Each case is tried at every point of pause."""

import itertools

import pytest

from scheduler.framework import Plugin
from tests.core.offline import drain, offline, placements
from tests.gangs.support import gang, group, members, quota
from tests.harness.objects import node, pod

ZONE = {"zone": "z"}


class Slow(Plugin):
    """So slow that a gang's decision pauses after each member."""

    def reserve(self, state, pod, node):
        self.handle._shared.clock.advance(0.5 if pod.labels else 0)


def interrupted(manifests, change):
    """For each pause, a cluster that was changed during that pause and has come to rest."""
    for steps in itertools.count(1):
        cluster = offline(*manifests, plugins=[Slow])
        for _ in range(steps):
            cluster.scheduler.step()
        if cluster.last_decision:
            assert steps > 3, "the decision did not pause"
            return
        change(cluster)
        drain(cluster)
        cluster.clock.advance(11)
        drain(cluster)
        assert not cluster.cache.assumed and not cluster.cache.reservations
        yield {name for name, node_name in placements(cluster).items() if node_name}


def applying(manifest):
    return lambda cluster: cluster.apply(manifest)


def test_a_new_pod_goes_ahead_of_a_paused_gang():
    cluster = offline(node("a", cpu=9), *gang("g", [2] * 3), plugins=[Slow])
    cluster.scheduler.step()
    cluster.clock.advance(1)  # As the daemon does its I/O.
    cluster.apply(pod("p"))
    assert [each.pod.name for each in drain(cluster)] == ["p", "g-0", "g-1", "g-2"]


@pytest.mark.parametrize("priority", [0, 5])
def test_a_max_holds(priority):
    manifests = node("a", cpu=9), quota("default", None, {"cpu": 6}), *gang("g", [2] * 3)
    for bound in interrupted(manifests, applying(pod("p", requests={"cpu": 1}, priority=priority))):
        assert bound in ({"p"}, {"g-0", "g-1", "g-2"})


def test_anti_affinity_holds():
    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "g"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    manifests = (
        node("a", cpu=6, labels=ZONE),
        node("b", labels=ZONE),
        *gang("g", [2] * 3, labels={"app": "g"}),
    )
    stranger = pod("p", priority=5, preemptionPolicy="Never", affinity=apart)
    for bound in interrupted(manifests, applying(stranger)):
        assert bound in ({"p"}, {"g-0", "g-1", "g-2"})


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (applying(pod("g-0", requests={"cpu": 2})), {"g-0"}),
        (applying(pod("g-2", requests={"cpu": 2})), {"g-2"}),
        (applying(group("g", 5)), set()),
        (lambda cluster: cluster.delete(group("g", 3)), set()),
        (lambda cluster: cluster.delete(members("g", [2])[0]), set()),
    ],
    ids=["first member leaves", "last member leaves", "minimum rises", "group goes", "member goes"],
)
def test_a_gang_that_changes_is_not_placed_in_part(change, expected):
    for bound in interrupted((node("a", cpu=9), *gang("g", [2] * 3)), change):
        assert bound == expected


def test_the_last_node_may_go():
    cluster = offline(node("a", cpu=9), *gang("g", [2] * 3), plugins=[Slow])
    cluster.scheduler.step()
    cluster.delete(node("a"))
    assert len(drain(cluster)) == 3 and not any(placements(cluster).values())


@pytest.mark.parametrize("limits", [[], [quota("default", {"cpu": 1}, {"cpu": 4})]])
def test_refused_gangs_that_pause_do_not_keep_waking_each_other(limits):
    cluster = offline(node("a", cpu=5), *limits, *gang("g", [2] * 3), *gang("h", [2] * 3), plugins=[Slow])
    assert len(drain(cluster)) == 6
    cluster.clock.advance(20)
    assert not drain(cluster)


def test_a_group_that_is_deleted_while_its_starving_gang_chooses_nodes_reserves_nothing():
    residents = [pod(f"on-{name}", requests={"cpu": 3}, nodeName=name) for name in "abc"]
    for steps in itertools.count(1):
        cluster = offline(*map(node, "abc"), *residents, *gang("g", [4] * 3), plugins=[Slow])
        drain(cluster)
        cluster.clock.advance(61)
        cluster.last_decision = None
        for _ in range(steps):
            cluster.scheduler.step()
        if cluster.last_decision:
            assert steps > 3 and cluster.cache.reservations, "it did not pause while it chose nodes"
            return
        cluster.delete(group("g", 3))
        drain(cluster)
        assert not cluster.cache.reservations
        cluster.apply(pod("small", requests={"cpu": 1}))
        drain(cluster)
        assert placements(cluster)["small"]
