"""Preemption by arithmetic, preemption by trial and a naive reference choose the same victims."""

from collections import Counter
from typing import NamedTuple

import pytest

from scheduler.framework import Plugin
from scheduler.framework.experimental import Reads
from scheduler.runtime.cycle import SchedulingCycle
from tests.core.offline import offline
from tests.harness import objects
from tests.parity.dice import Dice

PRIORITY = 5
GPU = "example.com/gpu"


class Opaque(Plugin):
    """It passes every node, but might read anything, so that only trials will do."""

    def filter(self, state, pod, node):
        return None


class Resident(NamedTuple):
    name: str
    namespace: str
    node: str
    app: str | None
    priority: int
    day: int | None
    size: Counter
    nominee: bool


class Case:
    def __init__(self, seed):
        dice = Dice(seed)
        names = [f"node-{number}" for number in range(dice.choice([2, 6, 14, 30]))]
        self.capacity = {
            n: Counter({"cpu": 8, GPU: dice.choice([0, 2, 2]), "pods": dice.choice([4, 9])}) for n in names
        }
        self.holes = dice.some(names, 3, least=0)[: len(names) - 1]
        self.want = Counter({"cpu": dice.randint(3, 7), GPU: dice.choice([0, 1]), "pods": 1})
        self.allowed = {app: dice.randint(0, 2) for app in dice.some(["web", "db"], 2, least=0)}
        self.residents = [
            Resident(
                f"{node}-{number}",
                dice.choice(["default"] * 5 + ["protected"]),
                node,
                dice.choice(["web", "db", None]),
                dice.choice([-2, 0, 0, 1, 4, 5, 9]),
                dice.choice([None, 1, 2, 3]),
                Counter({"cpu": dice.choice([1, 2, 2, 3]), GPU: dice.choice([0, 0, 0, 1]), "pods": 1}),
                dice.chance(0.12),
            )
            for node in names
            for number in range(dice.randint(3, 6))
        ]
        self.disrupted = {each.name for each in self.residents if dice.chance(0.1)}

    def scheduler(self, plugins, protected=("protected",)):
        scheduler = offline(plugins=plugins, args={"DefaultPreemption": {"protectedNamespaces": protected}})
        for name, size in self.capacity.items():
            scheduler.apply(objects.node(name, cpu=size["cpu"], pods=size["pods"], extra={GPU: size[GPU]}))
        for each in self.residents:
            status = {"startTime": f"2030-01-0{each.day}T00:00:00Z"} if each.day else {}
            where = {"status": {"nominatedNodeName": each.node}} if each.nominee else {"nodeName": each.node}
            labels = {"app": each.app} if each.app else {}
            fields = {"status": status, "schedulerName": "other", "priority": each.priority, **where}
            scheduler.apply(self.pod(each.name, each.size, namespace=each.namespace, labels=labels, **fields))
        for app, allowed in self.allowed.items():
            scheduler.apply(self.budget(app, allowed))
        for name in self.holes:
            scheduler.delete(objects.node(name))
        scheduler.apply(self.pod("preemptor", self.want, priority=PRIORITY))
        return scheduler

    def budget(self, app, allowed):
        return {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": app, "namespace": "default"},
            "spec": {"selector": {"matchLabels": {"app": app}}},
            "status": {"disruptionsAllowed": allowed, "disruptedPods": dict.fromkeys(self.disrupted, "")},
        }

    def change(self, dice):
        """A manifest that alters some node's victims."""
        node, resident = dice.choice(list(self.capacity)), dice.choice(self.residents)
        fields = {
            "namespace": resident.namespace,
            "schedulerName": "other",
            "priority": dice.choice([0, 4, 9]),
        }
        return dice.choice(
            [
                self.budget(dice.choice(["web", "db"]), dice.randint(0, 2)),
                objects.node(node, cpu=dice.randint(7, 9), pods=9, extra={GPU: 2}),
                self.pod(resident.name, resident.size, nodeName=node, **fields),
                self.pod(resident.name, resident.size, status={"nominatedNodeName": node}, **fields),
                self.pod(resident.name, resident.size, status={"phase": "Succeeded"}, **fields),
            ]
        )

    def pod(self, name, size, **fields):
        return objects.pod(name, requests={"cpu": size["cpu"], GPU: size[GPU]}, **fields)

    def fits(self, node, present):
        used = sum((each.size for each in present), self.want)
        return all(used[resource] <= self.capacity[node][resource] for resource in +self.want)

    def victims_on(self, node):
        """The victims and the number that break a budget, by the book. No victims if the pod fits."""
        here = [r for r in self.residents if r.node == node and (not r.nominee or r.priority >= PRIORITY)]
        lesser = [each for each in here if each.priority < PRIORITY and each.namespace != "protected"]
        staying = [each for each in here if each not in lesser]
        if not self.fits(node, staying):
            return None
        lesser.sort(key=lambda each: (-each.priority, each.day or 99, each.name))
        left, violating, victims = dict(self.allowed), [], []
        for each in lesser:
            if each.app in left and each.name not in self.disrupted:
                left[each.app] -= 1
                violating += [each] if left[each.app] < 0 else []
        for each in violating + [each for each in lesser if each not in violating]:
            (staying if self.fits(node, [*staying, each]) else victims).append(each)
        return victims, sum(each in violating for each in victims)


def price(victims, violations):
    top = max(each.priority for each in victims)
    earliest = min(each.day or 99 for each in victims if each.priority == top)
    return violations, top, sum(each.priority + 2**31 for each in victims), len(victims), -earliest


def test_both_forms_agree_with_the_reference():
    seen = Counter()
    for seed in range(120):
        case = Case(seed)
        found = {node: case.victims_on(node) for node in case.capacity if node not in case.holes}
        expected = {node: each for node, each in found.items() if each}
        if any(not victims for victims, _ in expected.values()):
            continue  # The pod fits as it is.
        outcomes = []
        for plugins, reads in (([], Reads.ROOM), ([Opaque], Reads.ANYTHING)):
            scheduler = case.scheduler(plugins)
            cache = scheduler.cache
            attempt = SchedulingCycle(scheduler.frameworks["berth"], cache.pods.get("preemptor", "default"))
            assert (len(attempt.feasible()), attempt.filters.reads) == (0, reads)
            candidates = attempt.post_filter().preemption.candidates
            assert {node: ([v.name for v in c.pods], c.pdb_violations) for node, c in candidates.items()} == {
                node: ([v.name for v in victims], count) for node, (victims, count) in expected.items()
            }, f"seed {seed}"
            (refusal,) = scheduler.step()
            outcomes.append((cache.nominated_node(refusal.pod), refusal.message))
        assert outcomes[0] == outcomes[1], f"seed {seed}"
        if chosen := outcomes[0][0]:
            assert price(*expected[chosen]) == min(price(*each) for each in expected.values()), f"seed {seed}"
        seen.update(
            preempted=bool(chosen),
            refused=not chosen,
            by_arrays=len(expected) > 8,
            violations=any(count for _, count in expected.values()),
        )
    assert min(seen.values()) >= 3, seen


def candidates_for(scheduler, name):
    cache = scheduler.cache
    attempt = SchedulingCycle(scheduler.frameworks["berth"], cache.pods.get(name, "default"))
    preemption = None if attempt.feasible() else attempt.post_filter().preemption
    return preemption.candidates if preemption else {}


def test_victims_that_are_remembered_from_one_replica_to_the_next_are_never_stale():
    seen, remembered = {}, 0
    for seed in range(40):
        case, dice = Case(seed), Dice(-seed)
        remembering, searching = (case.scheduler(plugins, protected=()) for plugins in ([], [Opaque]))
        for number in range(30):
            size = case.want + Counter(cpu=dice.chance(0.2))
            status = {"nominatedNodeName": dice.choice(list(case.capacity))} if dice.chance(0.2) else {}
            replica = case.pod(f"replica-{number}", size, priority=dice.choice([3, 5, 5]), status=status)
            for manifest in (case.change(dice), replica):
                remembering.apply(manifest)
                searching.apply(manifest)
            found = candidates_for(remembering, f"replica-{number}")
            assert found == candidates_for(searching, f"replica-{number}"), f"seed {seed}"
            remembered += sum(id(victims) in seen for victims in found.values())
            seen.update((id(victims), victims) for victims in found.values())
    assert remembered > 500


def test_a_nominee_and_its_twin_do_not_share_victims():
    residents = [objects.pod(name, requests={"cpu": 1}, nodeName="n") for name in "abcd"]
    nominee = objects.pod("nominee", requests={"cpu": 2}, priority=1, status={"nominatedNodeName": "n"})
    twin = objects.pod("twin", requests={"cpu": 2}, priority=1)
    scheduler = offline(objects.node("n", cpu=4), *residents, nominee, twin)
    assert [len(candidates_for(scheduler, name)["n"].pods) for name in ("nominee", "twin")] == [2, 4]


@pytest.mark.parametrize("plugins", [[], [Opaque]])
def test_oversized_victims_are_counted_exactly(plugins):
    giants = [objects.pod(name, requests={"memory": "7Ei"}, nodeName="n") for name in "ab"]
    small = objects.pod("small", requests={"memory": "1Gi"}, nodeName="n")
    pod = objects.pod("p", requests={"memory": "1Gi"}, priority=1)
    (refusal,) = offline(objects.node("n"), *giants, small, pod, plugins=plugins).step()
    assert [victim.name for victim in refusal.victims] == ["a", "b"]
