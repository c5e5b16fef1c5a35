"""Random jobs that keep to their time limits. The oracle knows only their sizes, limits and arrivals."""

import math
import random
from collections import Counter
from dataclasses import dataclass, field

import pytest

from scheduler.cache.reservation import Purpose
from scheduler.line.line import Line
from tests.gangs.support import LABEL
from tests.teams.support import World, gang, gpu_node, job

PORT = {"name": "port", "ports": [{"hostPort": 80}]}


@dataclass
class Job:
    name: str
    pods: int
    gpus: int
    limit: int
    grace: int
    duration: int
    has_port: bool
    rack: str | None
    arrival: float
    start: float | None = None
    nodes: list = field(default_factory=list)

    @property
    def gone_by(self):
        return self.start + self.limit + self.grace

    def manifests(self):
        fields = {"limit": str(self.limit), "terminationGracePeriodSeconds": self.grace}
        fields |= {"nodeSelector": {"rack": self.rack}} if self.rack else {}
        one = self.pods == 1
        made = (
            [job(self.name, self.gpus, **fields)] if one else gang(self.name, self.pods, self.gpus, **fields)
        )
        for each in made[-self.pods :] if self.has_port else ():
            each["spec"]["containers"].append(PORT)
        return made


class History(World):
    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        self.by_run_time = seed % 2 == 1
        self.racks = {f"n{n}": "xy"[n % 2] for n in range(dice.randint(2, 4))}
        self.jobs, self.promises, self.seen = {}, {}, Counter()
        nodes = [gpu_node(name, labels={"rack": rack}) for name, rack in self.racks.items()]
        args = {"Coscheduling": {"holdForSinglePods": True}}
        super().__init__(*nodes, preset="gpu" if self.by_run_time else None, args=args)
        self.cache.reservations.listeners.append(self._on_reservation)
        self._bind, self.cluster.bind = self.cluster.bind, self._on_placement

    def play(self):
        arrivals = [self.began + 7 * n for n in sorted(self.dice.sample(range(150), 20))]
        while arrivals or self.manifests:
            running = [each for each in self.jobs.values() if each.nodes]
            assert arrivals or running, "jobs wait in an empty cluster"
            now = min([*arrivals[:1], *(each.start + each.duration for each in running)])
            self.wait(now - self.clock.now())
            for each in running:
                if each.start + each.duration <= now:
                    each.nodes = []
                    self.end(*(pod["metadata"]["name"] for pod in each.manifests()[-each.pods :]))
            if arrivals and arrivals[0] <= now:
                self._submit(arrivals.pop(0))
            self._disturb()
        assert not self.cache.reservations
        return self.seen

    def _submit(self, now):
        dice, name = self.dice, f"j{len(self.jobs)}"
        pods, gpus = dice.choice([(1, 1), (1, 1), (1, 2), (1, 4), (1, 8), (2, 2), (2, 4), (2, 8)])
        limit, grace = dice.choice([90, 200, 500, 900]), dice.choice([0, 30])
        duration = dice.choice([limit + grace, dice.randint(limit // 2, limit)])
        rack = dice.choice([None, None, None, "x", "y"]) if pods == 1 else None
        self.jobs[name] = Job(name, pods, gpus, limit, grace, duration, dice.random() < 0.15, rack, now)
        self.apply(*self.jobs[name].manifests())

    def _disturb(self):
        """In ways that must change nothing."""
        waiting, placed = [pod for pod in self.cache.pods if not pod.node_name], len(self.placed)
        if not waiting or self.dice.random() < 0.6:
            return
        if self.dice.random() < 0.5:
            self.cluster.queue.wake("", waiting)
            self.settle()
        else:
            manifest = self.manifests[self.dice.choice(waiting).name]
            labels = {**manifest["metadata"]["labels"], "touched": str(self.clock.now())}
            self.apply(manifest | {"metadata": manifest["metadata"] | {"labels": labels}})
        assert self.placed[placed:] == [], "it could have been placed before"
        self.seen["forced retries"] += 1

    def on_victims(self, refusals, victims):
        """A pod that is in its grace period has reached its limit."""
        for victim in map(self._job_of, victims):
            assert self.clock.now() >= victim.start + victim.limit

    def _job_of(self, pod):
        return self.jobs[pod.labels.get(LABEL, pod.name)]

    def _may_be_senior(self, one, other):
        goes_sooner = one.limit < other.limit or one.pods * one.gpus > other.pods * other.gpus
        return one.arrival < other.arrival or (self.by_run_time and goes_sooner)

    def _take_over(self, senior, until=math.inf):
        for name, start in list(self.promises.items()):
            if until > start and self._may_be_senior(senior, self.jobs[name]):
                del self.promises[name]

    def _on_reservation(self, old, new):
        if new and not old and new.purpose is Purpose.STARVATION and not self.cache.in_trial:
            owner = self._job_of(new.sample)
            assert new.start is not None, "every pod has a limit"
            if owner.name not in self.promises:
                assert self.cache.nominations or new.start == self._first_fit(owner), owner
                self._take_over(owner)
                self.promises[owner.name] = new.start

    def _first_fit(self, owner):
        running, now = [each for each in self.jobs.values() if each.nodes], self.clock.now()
        for time in sorted({now, *(each.gone_by for each in running)}):
            copies = 0
            for node in (name for name, rack in self.racks.items() if owner.rack in (None, rack)):
                staying = [each for each in running if each.gone_by > time for at in each.nodes if at == node]
                most = int(not any(each.has_port for each in staying)) if owner.has_port else math.inf
                copies += min((8 - sum(each.gpus for each in staying)) // owner.gpus, most)
            if copies >= owner.pods:
                return time
        return None

    def _on_placement(self, placement, started):
        placed, now = self._job_of(placement.pod), self.clock.now()
        assert not placement.unit.flushed, f"nothing woke {placed}"
        placed.start = now
        placed.nodes.append(placement.node.name)
        if placed.name in self.promises:
            assert now <= self.promises.pop(placed.name), placed
            self.seen["promises kept"] += 1
        if any(placement.node.name in each.places for each in self.cache.reservations.of_gangs.values()):
            self.seen["on reserved nodes"] += 1
            self._take_over(placed, until=placed.gone_by)  # It needs no reservation for room that is free.
        self._bind(placement, started)


def play(seeds):
    seen = Counter()
    for seed in seeds:
        try:
            seen += History(seed).play()
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    return seen


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 150), marks=pytest.mark.slow)], ids=str)
def test_a_job_starts_by_the_time_that_it_was_first_given_and_no_wake_up_is_missed(seeds):
    seen = play(seeds)
    assert min(seen[what] for what in ("promises kept", "on reserved nodes", "forced retries")) > len(seeds)


def test_the_oracle_notices_backfill_that_ignores_time_limits(monkeypatch):
    monkeypatch.setattr(Line, "_may_backfill", lambda self, pod, reservation: True)
    with pytest.raises(AssertionError):
        play(range(8))
