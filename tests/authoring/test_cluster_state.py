"""What a plugin can know of the whole cluster: aggregates, trials, the clock, and the other nodes."""

from collections import Counter

import numpy as np
import pytest

from examples.checkpointed_preemption import CheckpointedPreemption
from scheduler.framework import Plugin, Preemption, Status, Victims
from scheduler.testing import Cluster, PluginFailed, node, pod
from tests.core.offline import drain, offline
from tests.gangs.support import gang, on, quota
from tests.harness import objects


class PodsByNode:
    def __init__(self):
        self.counts = Counter()

    def add(self, pod, node):
        if "poison" in pod.labels:
            raise ValueError("poisoned")
        self.counts[node.name] += 1

    def remove(self, pod, node):
        self.counts[node.name] -= 1


class OnePerNode(Plugin):
    def setup(self):
        self.pods = self.handle.aggregate(PodsByNode)

    def filter(self, state, pod, node):
        return Status.unschedulable("taken") if self.pods.counts[node.name] else None


def test_an_aggregate_follows_placements_departures_and_trials():
    cluster = Cluster(OnePerNode, node("a"), node("b"), old := pod("old", node="a"))
    cluster.apply(*gang("g", [1, 1]))
    assert +cluster.plugin(OnePerNode).pods.counts == {"a": 1}
    assert "has room for 1" in cluster.outcome("g-0").message
    cluster.delete(old)
    assert {cluster.outcome(name).node for name in ("g-0", "g-1")} == {"a", "b"}
    assert cluster.schedule(pod("urgent", priority=5)).victims == ("g-0", "g-1")
    assert +cluster.plugin(OnePerNode).pods.counts == {"a": 1, "b": 1}


def test_a_pod_that_an_aggregate_fails_on_is_left_out_of_it():
    cluster, poison = Cluster(OnePerNode, node("a")), pod("p", node="a", labels={"poison": ""})
    with pytest.raises(PluginFailed, match="poisoned"):
        cluster.apply(poison)
    cluster.delete(poison)
    assert cluster.plugin(OnePerNode).pods.counts["a"] == 0


def test_a_gangs_members_are_reserved_in_a_trial_first():
    calls = []

    class Recording(Plugin):
        def reserve(self, state, pod, node):
            calls.append(("reserve", pod.name, self.handle.in_trial))

        def unreserve(self, state, pod, node):
            calls.append(("unreserve", pod.name, self.handle.in_trial))

    Cluster(Recording, node("a"), *gang("g", [1, 1]))
    assert calls == [
        ("reserve", "g-0", True),
        ("reserve", "g-1", True),
        ("unreserve", "g-1", True),
        ("unreserve", "g-0", True),
        ("reserve", "g-0", False),
        ("reserve", "g-1", False),
    ]


@pytest.mark.parametrize("whom", [lambda pod: None, lambda pod: [pod]], ids=["all", "one"])
@pytest.mark.parametrize("point", ["reserve", "unreserve", "pre_filter"])
def test_a_plugin_that_wakes_during_a_refusal_makes_no_gang_spin(point, whom):
    def wake(self, state, pod, *_):
        self.handle.wake(whom(pod))

    waking = type("Waking", (Plugin,), {point: wake})
    scheduler = offline(objects.node("a"), *gang("g", [3, 3]), *gang("h", [3, 3]), plugins=[waking])
    attempts = Counter()
    for _ in range(600):
        attempts.update(each.pod.name for each in drain(scheduler))
        scheduler.clock.advance(0.1)
    # In a minute, a backoff that doubles from 1 s to 10 s allows nine attempts.
    assert 1 <= attempts["g-0"] <= (1 if point == "unreserve" else 9)


def test_a_plugin_reads_the_clock_and_can_wake_a_pod_later():
    class NotBefore(Plugin):
        def setup(self):
            self.opens = self.handle.now() + 90

        def hints(self):
            return []

        def pre_filter(self, state, pod):
            if (left := self.opens - self.handle.now()) > 0:
                self.handle.wake([pod], after=left)
                return Status.unresolvable("closed")
            return None

    cluster = Cluster(NotBefore, node("a"), pod("p"))
    cluster.advance(89)
    assert (cluster.outcome("p").node, cluster.outcome("p").attempts) == (None, 1)
    cluster.advance(1)
    assert cluster.outcome("p").node == "a"


@pytest.mark.parametrize("fractional", [True, False])
def test_fractional_scores_break_ties(fractional):
    class Last(Plugin):
        fractional_scores = fractional

        def score(self, state, pod, node):
            return int(node.name) / 100

    nodes = [node(f"{number:02}") for number in range(30)]
    chosen = {Cluster(Last, *nodes).schedule(pod(name)).node for name in "pqrs"}
    assert (chosen == {"29"}) == fractional


def test_the_mask_picks_the_feasible_nodes_out_of_all():
    seen = []

    class Looking(Plugin):
        def score_nodes(self, state, pod, nodes):
            seen.append(np.sort(self.handle.all_nodes().allocatable("cpu")[nodes.mask]).tolist())

    gone = node("gone", cpu=9)
    cluster = Cluster(Looking, gone, *(node(f"n{cpu}", cpu=cpu) for cpu in (1, 2, 3, 4)))
    cluster.delete(gone)
    cluster.schedule(pod("p", requests={"cpu": 3}))
    assert seen == [[3000, 4000]]


def test_filters_see_no_pod_that_does_not_exist_while_room_is_reserved():
    names = set()

    class Looking(Plugin):
        def filter(self, state, pod, node):
            names.update(each.name for each in self.handle.pods_on(node))

    cluster = Cluster(Looking, node("a"), pod("old", node="a", requests={"cpu": 3}), *gang("g", [2, 2]))
    cluster.advance(61)
    assert 'reserved for PodGroup "default/g"' in cluster.schedule(pod("p", requests={"cpu": 1})).message
    cluster.schedule(pod("empty"))
    assert {"old"} <= names <= {"old", "g-0", "g-1"}


class Naming(Plugin):
    """It uses no evaluator, and names the first pod of each node."""

    def post_filter(self, state, pod, diagnosis):
        firsts = {each.name: self.handle.pods_on(each)[:1] for each in self.handle.nodes}
        return Preemption({name: Victims(pods) for name, pods in firsts.items()})


@pytest.mark.parametrize("plugin", [CheckpointedPreemption, Naming])
class TestVictimRulesBindUsersPlugins:
    CHECKPOINTED = {"annotations": {"example.com/checkpointed": "true"}}  # noqa: RUF012

    def victims(self, plugin, *manifests):
        cluster = Cluster(plugin, node("a"), *manifests, disable=["DefaultPreemption"])
        return cluster.schedule(pod("urgent", requests={"cpu": 1}, priority=9)).victims

    def test_a_gang_goes_whole(self, plugin):
        members = on("aaaa", gang("g", [1] * 4, metadata=self.CHECKPOINTED))
        assert self.victims(plugin, *members) == ("g-0", "g-1", "g-2", "g-3")

    @pytest.mark.parametrize(("minimum", "evicted"), [(4, 0), (3, 1)])
    def test_a_pod_within_its_minimum_stays(self, plugin, minimum, evicted):
        fields = {"namespace": "red", "requests": {"cpu": 1}, "nodeName": "a", "metadata": self.CHECKPOINTED}
        pods = [objects.pod(name, **fields) for name in "wxyz"]
        assert len(self.victims(plugin, quota("red", {"cpu": minimum}), *pods)) == evicted
