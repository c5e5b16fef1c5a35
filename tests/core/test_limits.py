"""What plugins and extenders cannot make the core do."""

from types import SimpleNamespace

import pytest

from scheduler.framework import Plugin, Status, Victims
from tests.core.offline import drain, offline
from tests.harness import objects


def test_pods_that_permit_refuses_do_not_keep_each_other_spinning():
    """Each one's assumption is a change that wakes the other."""

    class Closed(Plugin):
        def permit(self, state, pod, node):
            return Status.unschedulable("closed")

    scheduler = offline(objects.node("n"), objects.pod("a"), objects.pod("b"), plugins=[Closed])
    assert [len(scheduler.step()) for _ in range(3)] == [1, 1, 0]


def test_a_plugin_may_run_the_filters_while_it_walks_a_nodes_pods():
    enough = []

    class Single(Plugin):
        def post_filter(self, state, pod, diagnosis):
            node = self.handle.nodes.get("n")
            for other in self.handle.pods_on(node):
                if self.handle.run_filters(state, node, [other]) is None:
                    enough.append(other.name)

    residents = [objects.pod(name, requests={"cpu": 1}, nodeName="n") for name in "abcd"]
    drain(offline(objects.node("n"), *residents, objects.pod("p", requests={"cpu": 1}), plugins=[Single]))
    assert enough == list("abcd")


def test_an_extender_cannot_add_a_protected_victim():
    scheduler = offline(
        objects.node("n"),
        objects.pod("victim", requests={"cpu": 4}, nodeName="n"),
        objects.pod("dns", namespace="kube-system", nodeName="n"),
        objects.pod("p", requests={"cpu": 4}, priority=5),
        args={"DefaultPreemption": {"protectedNamespaces": ["kube-system"]}},
    )
    verbs = {"filters": False, "prioritizes": False, "preempts": True, "preempt": print}
    scheduler.scheduler.pods._extenders = [
        SimpleNamespace(**verbs, ignorable=False, is_interested=lambda pod: True)
    ]
    steps = scheduler.scheduler.pods.decide(scheduler.queue.pop().pod)
    next(steps)
    with pytest.raises(StopIteration) as stop:
        steps.send({"n": Victims(tuple(scheduler.cache.table.infos["n"].pods.values()))})
    assert [refusal.victims for refusal in stop.value.value.refusals] == [()]
