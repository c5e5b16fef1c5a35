"""Which cluster a pod is judged on. The watches' events are played by hand, on a virtual clock."""

import asyncio
import itertools
import json
import random

import pytest
from prometheus_client import CollectorRegistry

from scheduler.clock import VirtualClock
from scheduler.config import parse_config
from scheduler.loading import registry_with
from scheduler.runtime.observer import Observer
from scheduler.shadow.comparison import Comparison
from scheduler.shadow.findings import Findings
from scheduler.shadow.judge import Judge
from scheduler.shadow.profiles import for_shadowing
from tests.harness import objects
from tests.shadow.bursts import BY_CPU, burst
from tests.shadow.support import OTHER, PACKING


def play(listed, watched, config=None):
    """`watched` has manifests, names of deleted pods, and seconds that pass. Returns the findings."""

    async def run():
        registry, clock, versions = registry_with(), VirtualClock(), itertools.count(1)
        profiles = for_shadowing(parse_config(config or {}, registry.catalog()), registry, OTHER)
        judge, findings = (
            Judge(profiles, registry, (), Observer(), clock),
            Findings(OTHER, CollectorRegistry()),
        )
        comparison = Comparison(judge, profiles, findings, lambda: comparing)
        feeds = {feed.resource.kind: feed for feed in comparison.feeds}

        def put(manifest):
            identity = {"uid": manifest["metadata"]["name"], "resourceVersion": str(next(versions))}
            feed = feeds[manifest["kind"]]
            feed.put(
                feed.resource.decode(
                    json.dumps(manifest | {"metadata": manifest["metadata"] | identity}).encode()
                )
            )

        comparing = False
        for manifest in listed:
            put(manifest)
        await comparison.load()
        comparing = True
        for event in [*watched, 40]:
            if isinstance(event, dict):
                put(event)
            elif isinstance(event, str):
                feeds["Pod"].delete(f"default/{event}")
            else:
                clock.advance(event)
            while await comparison.step():
                pass
        assert not judge.scheduler.cache.assumed
        return json.loads(findings.as_json())

    return asyncio.run(run())


def pod(name, cpu=1, on=None, **fields):
    return objects.pod(
        name, requests={"cpu": cpu}, schedulerName=OTHER, **fields, **({"nodeName": on} if on else {})
    )


def causes(found):
    return {cause: count for cause, count in found["mismatches"].items() if count}


A, B = objects.node("a"), objects.node("b", cpu=3)


@pytest.mark.parametrize("seed", range(5))
def test_bindings_in_any_order_are_judged_in_the_order_of_the_queue(seed):
    """The other scheduler here takes the node that would have the most CPU left, as a share of its own."""
    dice = random.Random(seed)
    sizes = {f"node-{n}": dice.randint(10, 40) for n in range(6)}
    used, waiting, bound = dict.fromkeys(sizes, 0), [], []
    for number in range(30):
        cpu = dice.randint(1, 3)
        best = max(sizes, key=lambda name: (sizes[name] - used[name] - cpu) * 100 // sizes[name])
        used[best] += cpu
        waiting.append(pod(f"p{number}", cpu))
        bound.append(pod(f"p{number}", cpu, on=best))
    dice.shuffle(bound)

    found = play([objects.node(name, cpu=cpu) for name, cpu in sizes.items()], [*waiting, *bound], BY_CPU)

    assert (found["decisions"]["agree"], causes(found)) == (30, {})


@pytest.mark.parametrize("seed", [2, *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 8))])
@pytest.mark.parametrize(
    ("per_second", "priorities"), [(120, 3), pytest.param(400, 8, marks=pytest.mark.slow)]
)
def test_late_bindings_of_several_priorities_among_deletions_make_no_difference(seed, per_second, priorities):
    listed, watched, _ = burst(
        seed, 150, binding_seconds=0.9, per_second=per_second, lag=0.05, priorities=priorities
    )
    assert play(listed, watched, BY_CPU)["decisions"] == {"agree": 150, "differ": 0, "refuse": 0}


@pytest.mark.slow
@pytest.mark.parametrize(("binding_seconds", "at_least"), [(0.02, 23), (0.3, 17)])
def test_a_burst_hides_only_some_wrong_decisions_and_blames_no_other_pod(binding_seconds, at_least):
    reported = 0
    for seed in range(6):
        listed, watched, wrong = burst(seed, 150, binding_seconds=binding_seconds, mistakes=5)
        differing = {each["pod"] for each in play(listed, watched, BY_CPU)["differences"]}
        assert differing <= wrong
        reported += len(differing)
    assert reported >= at_least


def test_a_pod_that_left_while_the_binding_was_on_its_way_is_timing():
    found = play([A, B, pod("old", 3, on="a")], [pod("p"), 0.5, "old", 0.5, pod("p", on="a")])
    assert (found["decisions"]["agree"], causes(found)) == (1, {"timing": 1})
    assert found["explained"][0]["berth"]["node"] == "b"


def test_a_pod_that_left_after_the_binding_explains_nothing():
    found = play([A, B, pod("old", 3, on="a")], [pod("p"), pod("p", on="a"), "old"])
    assert (found["decisions"]["differ"], causes(found)) == (1, {"unknown": 1})


@pytest.mark.parametrize(("seconds", "cause"), [(0.5, "timing"), (5, "unknown")])
def test_a_cordon_may_have_gone_unseen_for_a_moment_and_no_longer(seconds, cause):
    cordoned = objects.node("a", spec={"unschedulable": True})
    assert causes(play([A, B], [cordoned, seconds, pod("p"), pod("p", on="a")])) == {cause: 1}


def test_a_scheduler_that_was_away_has_seen_what_happened_meanwhile():
    cordoned = objects.node("a", spec={"unschedulable": True})
    assert causes(play([A, B], [pod("p"), 10, cordoned, 10, pod("p", on="b")])) == {}
    assert causes(play([A, B], [pod("p"), 10, cordoned, 10, pod("p", on="a")])) == {"unknown": 1}


def test_a_higher_priority_may_have_gone_first_though_it_came_and_was_bound_second():
    events = [pod("low"), pod("high", 2, priority=9), pod("low", on="b"), pod("high", 2, on="a", priority=9)]
    assert play([A, B], events)["decisions"] == {"agree": 2, "differ": 0, "refuse": 0}


def test_an_equal_priority_may_not():
    events = [pod("first"), pod("second", 2), pod("first", on="b"), pod("second", 2, on="a")]
    assert [each["pod"] for each in play([A, B], events)["differences"]] == ["default/first"]


def test_a_difference_that_the_config_makes_is_not_put_down_to_timing():
    """Without the pod that came just before, the packing config would have chosen the same node."""
    found = play([A, objects.node("b")], [pod("filler", 2, on="a"), pod("p"), pod("p", on="b")], PACKING)
    assert causes(found) == {"config": 1}


def test_a_nomination_that_announces_a_binding_does_not_give_the_node_away():
    announced = pod("p", status={"nominatedNodeName": "b"})
    assert causes(play([A, B], [pod("p"), announced, pod("p", on="b")])) == {"unknown": 1}


def test_a_preemptor_goes_to_its_nominated_node():
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    refused = pod("p", priority=9, status={"nominatedNodeName": "b", "conditions": [condition]})
    full = [A, B, pod("x", 4, on="a"), pod("y", 3, on="b")]
    found = play(full, [pod("p", priority=9), refused, 2, "x", "y", 2, pod("p", on="b", priority=9)])
    assert (found["decisions"]["agree"], causes(found)) == (2, {})


def test_a_pod_that_is_never_tried_holds_up_others_only_for_a_while():
    mount = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    assert play([A, B], [pod("stuck", volumes=mount), pod("p"), pod("p", on="a")])["decisions"]["agree"] == 1


@pytest.mark.parametrize(("rank", "cause"), [(20, "sampling"), (21, "unknown")])
def test_a_sample_explains_only_a_node_that_could_have_won_one(rank, cause):
    """Of 120 nodes kube-scheduler looks at 100, so it can miss 20 better ones."""
    nodes = [objects.node(f"n{n}", cpu=8 if n < rank else 4) for n in range(120)]
    assert causes(play(nodes, [pod("p"), pod("p", on="n119")])) == {cause: 1}
