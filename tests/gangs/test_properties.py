"""Random gangs and quotas, with failed binds and restarts, against a brute-force judge."""

import copy
import random
from collections import Counter

import pytest

from scheduler.clock import VirtualClock
from scheduler.core.decisions import Placement
from scheduler.framework import Status
from scheduler.framework.status_error import StatusError
from tests.core.offline import OfflineCluster
from tests.gangs.support import LABEL, gang, quota, with_args
from tests.harness.objects import node, pod

TEAMS = ("red", "blue", "free")


def cpu(manifest):
    return int(manifest["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def team(manifest):
    return manifest["metadata"]["namespace"]


class Story:
    """`pods` and `objects` are the API server's truth. The scheduler hears of each change at once."""

    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        self.holds = seed % 2 == 1
        self.clock = VirtualClock()
        self.capacity = {f"n{n}": dice.randint(2, 6) for n in range(dice.randint(2, 4))}
        self.racks = {name: dice.choice("xy") for name in self.capacity}
        self.max = {name: dice.randint(3, 12) for name in TEAMS[:2]}
        self.objects = [
            *(
                node(name, cpu=size, labels={"rack": self.racks[name]})
                for name, size in self.capacity.items()
            ),
            *(quota(name, {"cpu": dice.randint(1, most)}, {"cpu": most}) for name, most in self.max.items()),
        ]
        self.pods, self.groups, self.arriving, self.victims = {}, {}, [], set()
        self.seen = Counter()
        self.restart()

    def restart(self):
        config = with_args("Coscheduling", holdAfterSeconds=30 if self.holds else 0)
        self.scheduler, self.binding = OfflineCluster(config, clock=self.clock), []
        self.scheduler.binds = False
        everything = [*self.objects, *self.pods.values()]
        for manifest in self.dice.sample(everything, len(everything)):
            self.scheduler.apply(manifest)
        self.scheduler.queue.reorder()

    def submit(self):
        dice, name = self.dice, f"j{self.seen['jobs']}"
        self.seen["jobs"] += 1
        common = {"namespace": dice.choice(TEAMS), "priority": dice.choice([0, 0, 0, 5])}
        if dice.random() < 0.35:
            self.arriving.append(pod(name, requests={"cpu": dice.randint(1, 2)}, **common))
            return
        sizes = [dice.randint(1, 3) for _ in range(dice.randint(2, 4))]
        minimum, rack = dice.randint(2, len(sizes)), dice.choice([None, None, "rack"])
        self.groups[name] = minimum, rack
        self.arriving += gang(name, sizes, minimum, required=rack, **common)

    def arrive(self):
        if self.arriving:
            manifest = self.arriving.pop(self.dice.randrange(len(self.arriving)))
            if manifest["kind"] == "Pod":
                self.pods[manifest["metadata"]["name"]] = manifest
            else:
                self.objects.append(manifest)
            self.scheduler.apply(manifest)

    def decide(self):
        decisions = self.scheduler.step()
        for decision in decisions:
            if isinstance(decision, Placement):
                self.binding.append(decision)
            else:
                self.victims |= {victim.name for victim in decision.victims}
                self.seen["victims"] += len(decision.victims)
        return decisions

    def bind(self, *, fails=False):
        if not self.binding:
            return
        placement = self.binding.pop(self.dice.randrange(len(self.binding)))
        name = placement.pod.name
        if fails or name not in self.pods:
            error = StatusError("DefaultBinder", Status.error("refused"))
            self.scheduler.scheduler.binding_failed(placement, error, self.clock.now())
            return
        self.pods[name] = copy.deepcopy(self.pods[name])
        self.pods[name]["spec"]["nodeName"] = placement.node.name
        self.scheduler.apply(self.pods[name])
        assert min(self.free().values()) >= 0, "a node is overfilled"
        assert all(self.used(name) <= most for name, most in self.max.items()), "a max is exceeded"

    def remove(self, name):
        if manifest := self.pods.pop(name, None):
            self.scheduler.delete(manifest)

    def finish_job(self):
        if bound := self.bound():
            job = self.dice.choice(bound)["metadata"]["name"].partition("-")[0]
            for name in [name for name in self.pods if name.partition("-")[0] == job]:
                self.remove(name)

    def evict(self):
        if self.victims:
            self.victims.remove(name := self.dice.choice(sorted(self.victims)))
            self.remove(name)

    def tick(self, seconds=4):
        self.clock.advance(seconds)

    def play(self):
        moves = {
            self.submit: 3, self.arrive: 12, self.decide: 12, self.bind: 9, lambda: self.bind(fails=True): 2,
            self.finish_job: 1, self.evict: 4, self.tick: 2, self.restart: 1,
        }  # fmt: skip
        for _ in range(3):
            for move in self.dice.choices(list(moves), list(moves.values()), k=60):
                move()
                self.seen["broken"] += move == self.restart and any(
                    self.is_partial(name) for name in self.groups
                )
            self.come_to_rest()
            self.judge()

    def come_to_rest(self):
        """The clock stops well short of the flush that would cover for a missing hint."""
        for _ in range(5):
            self.tick(11)
            for _ in range(300):
                if not (self.decide() or self.arriving or self.binding or self.victims):
                    break
                self.arrive(), self.bind(), self.evict()
            else:
                raise AssertionError("livelock")

    def judge(self):
        cache, held = self.scheduler.cache, self.scheduler.cache.reservations.of_gangs
        assert not cache.assumed and not cache.evicting
        assert not cache.nominations, "a nomination outlived its purpose"
        for name, free in self.free().items():
            assert cache.table.infos[name].requested.get("cpu", 0) == 1000 * (self.capacity[name] - free)
        self.seen["held"] += bool(held)
        for name, (minimum, rack) in self.groups.items():
            bound, waiting = self.members(name)
            homes = {self.racks[each["spec"]["nodeName"]] for each in bound}
            assert not rack or len(homes) <= 1, f"{name} is in several racks"
            self.seen["whole"] += len(bound) >= minimum
            if waiting and (not held or self.is_partial(name)):
                for allowed in (homes or "xy") if rack else ["xy"]:
                    needed = max(minimum - len(bound), 1)
                    assert not self.fits(waiting, needed, allowed), f"{name} waits, and would fit"
        for manifest in self.pods.values():
            if (
                not held
                and "nodeName" not in manifest["spec"]
                and LABEL not in manifest["metadata"]["labels"]
            ):
                assert not self.fits([manifest], 1, "xy")

    def fits(self, waiting, needed, racks):
        def search(sizes, needed, free, allowance):
            if not needed or len(sizes) < needed:
                return not needed
            size, *rest = sizes
            return search(rest, needed, free, allowance) or any(
                search(rest, needed - 1, {**free, name: room - size}, allowance - size)
                for name, room in free.items()
                if size <= min(room, allowance)
            )

        free = {name: room for name, room in self.free().items() if self.racks[name] in racks}
        namespace = team(waiting[0])
        return search(
            [cpu(each) for each in waiting], needed, free, self.max.get(namespace, 999) - self.used(namespace)
        )

    def members(self, name):
        mine = [each for each in self.pods.values() if each["metadata"]["labels"].get(LABEL) == name]
        return [m for m in mine if "nodeName" in m["spec"]], [m for m in mine if "nodeName" not in m["spec"]]

    def is_partial(self, name):
        return 0 < len(self.members(name)[0]) < self.groups[name][0]

    def bound(self):
        return [each for each in self.pods.values() if "nodeName" in each["spec"]]

    def free(self):
        return {
            n: size - sum(cpu(p) for p in self.bound() if p["spec"]["nodeName"] == n)
            for n, size in self.capacity.items()
        }

    def used(self, namespace):
        return sum(cpu(each) for each in self.bound() if team(each) == namespace)


@pytest.mark.parametrize("first", [0, *(pytest.param(first, marks=pytest.mark.slow) for first in (40, 80))])
def test_no_deadlock_no_leak_no_exceeded_max_and_no_gang_left_in_part(first):
    seen = Counter()
    for seed in range(first, first + 40):
        story = Story(seed)
        try:
            story.play()
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        seen += story.seen
    assert all(seen[kind] for kind in ("whole", "broken", "victims", "held")), seen
