"""Decisions stay right where berth takes a shortcut through many resources, priorities or victims."""

import random

import numpy as np
import pytest

from scheduler.gangs import hints
from tests.core.offline import drain, offline, placements
from tests.gangs.support import Offline, gang, group, members, on
from tests.harness.objects import node, pod

RESOURCES = {f"example.com/r{number:03}": 1 for number in range(100)}


def test_a_refusal_names_32_resources_and_the_rest_are_still_enforced():
    first, last = dict.fromkeys(list(RESOURCES)[:50], 1), list(RESOURCES)[-1]
    scheduler = offline(
        node("bare"),
        node("half", extra=first),
        node("whole", extra=RESOURCES),
        pod("holder", requests={last: 1}, nodeName="whole"),
        pod("p", requests=RESOURCES),
    )
    (refusal,) = drain(scheduler)
    assert refusal.message.count("Insufficient example.com/") == 32
    assert "3 Insufficient other resources" in refusal.message

    scheduler.apply(pod("urgent", requests=RESOURCES, priority=5))
    assert [victim.name for each in drain(scheduler) for victim in each.victims] == ["holder"]
    scheduler.delete(pod("holder"))
    drain(scheduler)
    assert placements(scheduler) == {"p": "", "urgent": "whole"}


@pytest.mark.parametrize("seed", range(5))
def test_the_room_at_many_priorities_is_what_pods_of_that_priority_and_above_leave(seed):
    dice, names, placed = random.Random(seed), [f"n{number}" for number in range(12)], {}
    scheduler, levels = offline(*(node(name, cpu=100) for name in names)), np.arange(-2, 20, 2)
    for number in range(30):
        name = f"p{dice.randrange(20)}"
        if placed.pop(name, None):
            scheduler.delete(pod(name))
        else:
            host, priority, cpu = placed[name] = dice.choice(names), dice.randint(-3, 20), dice.randint(0, 4)
            scheduler.apply(pod(name, requests={"cpu": cpu}, priority=priority, nodeName=host))
        if number % 10 == 9:
            scheduler.delete(node(names.pop(dice.randrange(len(names)))))
        some, table = dice.sample(names, dice.randint(0, len(names))), scheduler.cache.table
        held = [(priority, cpu) for host, priority, cpu in placed.values() if host in some]
        left = [100 * len(some) - sum(cpu for priority, cpu in held if priority >= each) for each in levels]
        assert (hints._room_by_pods(table, table.named(some), "cpu", levels) / 1000).tolist() == left


def test_freed_room_wakes_the_gang_that_fits_among_gangs_of_many_priorities():
    world = Offline(node("a"), pod("holder", requests={"cpu": 4}, priority=99, nodeName="a"))
    for priority in range(12):
        world.apply(*gang(f"g{priority:02}", [2, 2] if priority == 3 else [3, 3], priority=priority))
    assert world.nodes("g") == []
    world.delete("holder")
    assert world.nodes("g") == world.nodes("g03") == ["a", "a"]


def test_freed_room_goes_to_as_many_incomplete_min_resources_as_it_serves():
    def reserved():
        reservations = world.cache.reservations.of_gangs.values()
        return sum(place.amounts["cpu"] for each in reservations for place in each.places.values()) / 1000

    world = Offline(
        node("a", cpu=3), node("b", cpu=3), pod("holder", requests={"cpu": 3}, priority=9, nodeName="b")
    )
    for name in "fgh":
        world.apply(*on("a", members(name, [1])))
    world.apply(*(group(name, 1, minResources={"cpu": "3"}) for name in "fgh"))
    assert reserved() == 0
    world.delete("holder")
    assert reserved() == 3
    world.apply(node("c", cpu=9))
    assert reserved() == 6


def test_a_disruption_budget_counts_only_while_it_selects_the_pod():
    def budget(app, namespace="default"):
        metadata, spec = {"name": "b", "namespace": namespace}, {"selector": {"matchLabels": {"app": app}}}
        return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}

    def victim():
        scheduler.binds = False
        scheduler.apply(preemptor := pod("p", requests={"cpu": 4}, priority=5))
        (chosen,) = drain(scheduler)[0].victims
        scheduler.delete(preemptor)
        scheduler.cache.evicting.clear()
        return chosen.name

    scheduler = offline(budget("low"), budget("low", "elsewhere"))
    for priority, name in enumerate(["low", "high"]):
        scheduler.apply(node(name))
        scheduler.apply(
            pod(name, requests={"cpu": 4}, labels={"app": name}, priority=priority, nodeName=name)
        )
    assert victim() == "high"
    scheduler.apply(budget("high"))
    assert victim() == "low"
    scheduler.apply(budget("low"))
    assert victim() == "high"
    scheduler.delete(budget("low"))
    assert victim() == "low"


@pytest.mark.parametrize(("overdraft", "victims"), [(600_000, 20), (0, 0)])
def test_the_search_of_one_node_goes_only_so_far_beyond_the_budget(monkeypatch, overdraft, victims):
    monkeypatch.setattr("scheduler.framework.budget.STEPS", 400)
    monkeypatch.setattr("scheduler.preemption.reprieve._OVERDRAFT", overdraft)
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "x"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    residents = [pod(f"r{number}", labels={"app": "x"}, nodeName="n") for number in range(20)]
    refusal = drain(offline(node("n"), *residents, pod("p", priority=5, affinity=apart)))[0]
    assert len(refusal.victims) == victims
    assert ("ran out of its budget" in refusal.message) == (not victims)
