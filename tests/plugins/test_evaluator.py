"""The public preemption evaluator, as a plugin with a policy of its own uses it."""

import time

import pytest
from structlog.testing import CapturingLogger

from scheduler.framework import Plugin, PreemptionContext, PreemptionEvaluator, Status, Victims
from tests.core.offline import drain, enabling, offline
from tests.harness import objects

PREEMPTOR = objects.pod("preemptor", requests={"cpu": 4}, priority=5)


def full(count):
    """Nodes that one pod each fills."""
    for number in range(count):
        yield objects.node(f"node-{number}")
        yield objects.pod(f"victim-{number}", requests={"cpu": 4}, nodeName=f"node-{number}")


def with_policy(manifests, evaluator=PreemptionEvaluator, ctx=None, **options):
    class Policy(Plugin):
        def setup(self):
            self.evaluator = evaluator(self.handle, **options)

        def post_filter(self, state, pod, diagnosis):
            return self.evaluator.preempt(ctx or PreemptionContext(), state, pod, diagnosis)

    profile = enabling(Policy)
    profile["plugins"]["multiPoint"]["disabled"] = [{"name": "DefaultPreemption"}]
    return offline(*manifests, PREEMPTOR, plugins=[Policy], config={"profiles": [profile]})


def decide(*arguments, **options):
    (refusal,) = with_policy(*arguments, **options).step()
    return refusal


class NodeByNode(PreemptionEvaluator):
    def select_victims_on_node(self, ctx, state, pod, node):
        return super().select_victims_on_node(ctx, state, pod, node)


@pytest.mark.parametrize("evaluator", [PreemptionEvaluator, NodeByNode])
@pytest.mark.parametrize("end", [{"deadline": time.monotonic()}, {"cancelled": True}], ids=list)
def test_a_search_that_may_not_start_is_an_error_and_is_logged(evaluator, end):
    log = CapturingLogger()
    scheduler = with_policy(full(3), evaluator, PreemptionContext(log=log, **end))
    (refusal,) = scheduler.step()
    assert "the search for victims was cut short" in refusal.message
    assert (refusal.victims, scheduler.last_decision.result) == ((), "error")
    assert [call.kwargs["pod"] for call in log.calls] == ["default/preemptor"]


def test_a_cancelled_search_settles_for_what_it_has_found():
    asked = []

    class Impatient(PreemptionEvaluator):
        def may_evict(self, ctx, pod, victim):
            asked.append(victim)
            ctx.cancel()
            return True

    refusal = decide(full(20), Impatient, min_candidate_nodes_absolute=2)
    assert len(asked) == 2
    assert refusal.victims[0] in asked


def test_eligibility_gets_the_callers_context():
    given = PreemptionContext()

    class Shy(PreemptionEvaluator):
        def pod_eligible_to_preempt_others(self, ctx, pod, diagnosis):
            return Status.unschedulable("not today.") if ctx is given else None

    assert decide(full(1), Shy, given).message.endswith("1 Insufficient cpu. preemption: not today.")


def test_an_overridden_victim_selection_is_the_one_that_is_used():
    class Partial(PreemptionEvaluator):
        def select_victims_on_node(self, ctx, state, pod, node):
            return Victims(tuple(self.handle.pods_on(node))) if node.name == "node-7" else None

    assert [victim.name for victim in decide(full(12), Partial).victims] == ["victim-7"]
    assert decide(full(3), Partial).message.endswith("3 No preemption victims found for incoming pod.")


def test_a_victim_that_is_listed_twice_is_evicted_once():
    class Repeating(PreemptionEvaluator):
        def select_victims_on_node(self, ctx, state, pod, node):
            return Victims(2 * tuple(self.handle.pods_on(node)))

    assert [victim.name for victim in decide(full(1), Repeating).victims] == ["victim-0"]


def test_no_eviction_frees_a_resource_that_no_node_offers():
    found = []

    class Probe(Plugin):
        def setup(self):
            self.evaluator = PreemptionEvaluator(self.handle)

        def post_filter(self, state, pod, diagnosis):
            node = self.handle.nodes.get("n")
            found.append(self.evaluator.select_victims_on_node(PreemptionContext(), state, pod, node))

    gpu = {"example.com/gpu": 1}
    pods = objects.pod("holder", requests=gpu, nodeName="n"), objects.pod("p", requests=gpu, priority=1)
    offline(objects.node("n"), *pods, plugins=[Probe]).step()
    assert found == [None]


def test_a_pod_whose_priority_cannot_be_read_is_no_victim():
    unreadable = objects.pod("critical", requests={"cpu": "lots"}, nodeName="n", priority=2_000_000_000)
    (refusal,) = offline(objects.node("n"), unreadable, PREEMPTOR).step()
    assert refusal.victims == ()


def test_there_is_no_second_round_while_victims_leave():
    scheduler = offline(*full(2), PREEMPTOR)
    (first,) = drain(scheduler)
    scheduler.queue.wake("", [first.pod])
    (second,) = drain(scheduler)
    assert (len(first.victims), second.victims) == (1, ())
    assert second.message.endswith("not eligible due to a terminating pod on the nominated node.")


def test_a_preemptor_displaces_lesser_nominees_and_they_look_elsewhere():
    scheduler = offline(*full(1), PREEMPTOR)
    drain(scheduler)
    scheduler.apply(objects.pod("greater", requests={"cpu": 4}, priority=9))
    greater, *later = drain(scheduler)
    assert [pod.name for pod in greater.displaced] == ["preemptor"]
    assert "preemptor" in [decision.pod.name for decision in later]
    assert list(scheduler.cache.nominations) == ["default/greater"]
