"""Random small gangs, against a search of every assignment."""

import random
from collections import Counter
from itertools import product

import pytest

from tests.gangs.support import Offline
from tests.gangs.topology.support import PREFERRED, REQUIRED, member, network, ranked, segments
from tests.harness.objects import pod

LEVELS = ("block", "rack")
SEEDS = [range(120), pytest.param(range(120, 1500), marks=pytest.mark.slow)]


class Case:
    """A node's name begins with its path, so a prefix of it is a domain."""

    def __init__(self, seed):
        dice = random.Random(seed)
        racks = {}
        for _ in range(dice.randint(3, 5)):
            racks.setdefault(dice.choice("xy") + dice.choice("12"), []).append(dice.randint(1, 4))
        self.nodes = network(**racks)
        self.room = {
            each["metadata"]["name"]: int(each["status"]["allocatable"]["cpu"]) for each in self.nodes
        }
        self.cpus = [
            dice.choice(dice.choice([[1], [1, 2, 3]]) if seed % 2 else [1]) for _ in range(dice.randint(2, 5))
        ]
        self.depth, self.segment = dice.randint(0, 2), dice.choice([0, 2, 2, 3])
        self.terms = {REQUIRED: ",".join(LEVELS[: self.depth]), PREFERRED: "block,rack"}
        self.terms |= segments(self.segment) if self.segment else {}
        self.dice = dice

    def gang(self, **fields):
        pods = [member(index, cpu=cpu, **fields) for index, cpu in enumerate(self.cpus)]
        return [ranked(len(pods), self.terms)[0], *pods]

    def allows(self, hosts, room):
        used = Counter()
        for host, cpu in zip(hosts, self.cpus, strict=True):
            used[host] += cpu
        size = self.segment or 1
        return (
            all(used[host] <= room[host] for host in used)
            and shared_depth(hosts) >= self.depth
            and all(shared_depth(hosts[first : first + size]) == 2 for first in range(0, len(hosts), size))
        )

    def solutions(self, room):
        return [hosts for hosts in product(room, repeat=len(self.cpus)) if self.allows(hosts, room)]


def shared_depth(hosts):
    return sum(len({host[:length] for host in hosts}) == 1 for length in (1, 2))


@pytest.mark.parametrize("seeds", SEEDS)
def test_a_gang_is_placed_if_it_can_be_and_equal_members_get_the_narrowest_and_tightest_domain(seeds):
    for seed in seeds:
        case = Case(seed)
        hosts, solutions = Offline(*case.nodes, *case.gang()).nodes(), case.solutions(case.room)
        assert tuple(hosts) in solutions if solutions else not hosts, seed
        if not solutions or (case.segment and len(set(case.cpus)) > 1):
            continue
        depth = max(map(shared_depth, solutions))
        assert shared_depth(hosts) == depth, seed
        if set(case.cpus) == {1}:
            sizes = {
                each[0][:depth]: sum(
                    cpu for name, cpu in case.room.items() if name[:depth] == each[0][:depth]
                )
                for each in solutions
                if shared_depth(each) == depth
            }
            assert sizes[hosts[0][:depth]] == min(sizes.values()), seed


@pytest.mark.parametrize("seeds", [range(60), pytest.param(range(60, 800), marks=pytest.mark.slow)])
def test_a_gang_preempts_if_and_only_if_that_lets_it_keep_to_its_levels(seeds):
    for seed in seeds:
        case = Case(seed)
        residents = [
            (name, case.dice.choice([0, 0, 0, 9])) for name, cpu in case.room.items() for _ in range(cpu)
        ]
        pods = [
            pod(f"r{number}", requests={"cpu": 1}, nodeName=name, priority=priority)
            for number, (name, priority) in enumerate(residents)
        ]
        room = {name: residents.count((name, 0)) for name in case.room}
        world = Offline(*case.nodes, *pods, *case.gang(priority=5))
        victims = set(world.victims)
        world.delete(*victims)
        world.wait(11)
        if solutions := case.solutions(room):
            assert tuple(world.nodes("g-")) in solutions, seed
            assert len(world.victims) == sum(case.cpus), seed
        else:
            assert not victims and not world.nodes("g-"), seed


@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 400), marks=pytest.mark.slow)])
def test_while_pods_come_and_go_a_gang_keeps_to_its_levels_and_starts_as_soon_as_it_fits(seeds):
    for seed in seeds:
        case, others = Case(seed), {}
        dice, gang = case.dice, case.gang()
        for name, cpu in case.room.items():
            limit = {"berth.scheduler/time-limit": f"{dice.randint(1, 9)}h"} if seed % 3 else {}
            others[name] = pod(name, requests={"cpu": cpu}, nodeName=name, metadata={"annotations": limit})
        world = Offline(*case.nodes, *others.values(), *gang)
        while others:
            world.delete(others.pop(dice.choice(sorted(others)))["metadata"]["name"])
            world.wait(40)
            solutions = case.solutions({name: cpu * (name not in others) for name, cpu in case.room.items()})
            if solutions:
                assert tuple(world.nodes("g-")) in solutions, seed
                break
            assert not world.nodes("g-"), seed
            for reservation in world.cache.reservations.of_gangs.values():
                assert shared_depth(list(reservation.places)) >= case.depth, seed
        if world.nodes("g-"):
            index = dice.randrange(len(case.cpus))
            world.delete(f"g-{index:02}", *others)
            world.apply(gang[1 + index])
            assert case.allows(world.nodes("g-"), case.room), seed
