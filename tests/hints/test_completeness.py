"""Whenever a change makes a parked pod schedulable, that change requeues it."""

from collections import Counter

import pytest

from scheduler.framework import Action
from tests.hints import streams
from tests.hints.completeness import Checker, MissedWakeUp
from tests.parity.dice import Dice
from tests.parity.world import World

REJECTED_BY = {
    "cordon": "NodeUnschedulable",
    "taint": "TaintToleration",
    "selector": "NodeAffinity",
    "ports": "NodePorts",
    "room": "NodeResourcesFit",
    "spread": "PodTopologySpread",
    "defaults": "PodTopologySpread",
    "near": "InterPodAffinity",
    "apart": "InterPodAffinity",
    "gates": "SchedulingGates",
}


def play(seed, rules, spoil=lambda hints: None, **options):
    stream = streams.Narrow(seed, rules, **options)
    checker = Checker(stream.config)
    profile = checker.scheduler.frameworks["berth"]
    # PostFilter plugins' hints are asked about every pod, and could cover for a filter's missing one.
    profile.hints.update(dict.fromkeys(profile.post_filter_hinters, ()))
    spoil(profile.hints)
    stream.play(checker, 150)
    return checker.cured


@pytest.mark.parametrize("rule", streams.RULES)
def test_each_kind_of_rule_by_itself(rule):
    cured = sum((play(seed, [rule]) for seed in range(6)), Counter())
    assert cured[REJECTED_BY[rule]] >= 5


def test_mixed_rules_with_priorities_and_preemption():
    cured = Counter()
    for seed in range(25):
        cured += play(seed, Dice(seed).some(streams.RULES, 4, least=2), priorities=(0, 0, 5, 9))
    assert cured.keys() >= set(REJECTED_BY.values())


def test_generated_clusters_and_profiles():
    cured = Counter()
    for seed, nodes in enumerate([2, 3, 4, 10, 12]):
        world = World(seed, nodes=nodes)
        checker = Checker(world.config)
        streams.broad(checker, world, 150)
        cured += checker.cured
    assert cured.total() >= 20


@pytest.mark.parametrize(
    ("rule", "kind", "action"),
    [
        ("cordon", "Node", Action.UPDATE_NODE_TAINT),
        ("taint", "OwnPod", Action.UPDATE_POD_TOLERATION),
        ("selector", "Node", Action.UPDATE_NODE_LABEL),
        ("ports", "Pod", Action.DELETE),
        ("room", "Pod", Action.UPDATE_POD_SCALE_DOWN),
        ("room", "OwnPod", Action.UPDATE_POD_SCALE_DOWN),
        ("spread", "Pod", Action.UPDATE_POD_TERMINATING),
        ("spread", "OwnPod", Action.UPDATE_POD_LABEL),
        ("defaults", "Service", Action.DELETE),
        ("defaults", "StatefulSet", Action.UPDATE_OTHER),
        ("near", "Namespace", Action.UPDATE_OTHER),
        ("apart", "Node", Action.DELETE),
        ("gates", "OwnPod", Action.UPDATE_POD_SCHEDULING_GATES_ELIMINATED),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_hint_that_misses_one_action_is_found_out(rule, kind, action):
    def spoil(hints):
        plugin = REJECTED_BY[rule]
        hints[plugin] = [
            type(hint)(hint.resource, hint.actions & ~action, hint.when)
            if hint.resource.kind == kind
            else hint
            for hint in hints[plugin]
        ]

    with pytest.raises(MissedWakeUp, match=REJECTED_BY[rule]):
        for seed in range(200):
            play(seed, [rule], spoil)
