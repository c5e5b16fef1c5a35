"""Textbook schedulers to set a replay beside. They share no code with berth, and never evict."""

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from benchmarks.public_traces import Job, Node


class _Run(NamedTuple):
    end: float
    limit_ends: float
    start: float
    gpus: int
    nodes: list[int]


@dataclass
class _Reservation:
    """When the limits say that the first waiting job fits, and each node's free GPUs at that time."""

    owner: Job
    time: float
    free: list[int]

    def spare_pods(self) -> int:
        """How many more of the owner's pods would fit than it has."""
        return sum(free // _gpus(self.owner) for free in self.free) - self.owner.pods

    def cost(self, node: int, gpus: int) -> int:
        """In the owner's pods, of keeping these GPUs past the time."""
        return self.free[node] // _gpus(self.owner) - (self.free[node] - gpus) // _gpus(self.owner)


class BatchQueue:
    """First come, first served, on whole GPUs; each pod goes to the fullest node that has room.

    With `backfill` it is EASY: a later job starts if, going by time limits, that cannot delay the first.
    Jobs with no limit are expected to end last, in the order in which they started.
    """

    def __init__(self, nodes: Sequence[Node], *, backfill: bool) -> None:
        self._backfill = backfill
        self._free = [node.gpus for node in nodes]
        self._running: list[_Run] = []
        # Jobs of one size and limit fare alike, so only the first of each line need be tried.
        self._lines = defaultdict[object, deque[tuple[int, Job]]](deque)
        self._starts: dict[str, float] = {}

    def play(self, jobs: Sequence[Job]) -> dict[str, float]:
        """When each job started. They are in order of arrival; one that is too large never starts."""
        due = deque(enumerate(job for job in jobs if self._fits_now(job)))
        while due or self._running:
            next_arrival = due[0][1].submit if due else math.inf
            now = min(next_arrival, self._running[0].end) if self._running else next_arrival
            while self._running and self._running[0].end == now:
                run = heapq.heappop(self._running)
                for node in run.nodes:
                    self._free[node] += run.gpus
            while due and (job := due[0][1]).submit == now:
                self._lines[job.pods, job.milligpus, job.time_limit].append(due.popleft())
            self._start_jobs(now)
        return self._starts

    def _start_jobs(self, now: float) -> None:
        firsts = sorted((line[0][0], line) for line in self._lines.values() if line)
        reservation = None
        while firsts and any(self._free):
            _, line = heapq.heappop(firsts)
            job = line[0][1]
            if self._try_to_start(job, now, reservation):
                line.popleft()
                if line:
                    heapq.heappush(firsts, (line[0][0], line))
            elif not self._backfill:
                return
            elif reservation is None:
                reservation = self._reserve(job, now)

    def _reserve(self, job: Job, now: float) -> _Reservation:
        reservation = _Reservation(job, now, list(self._free))
        missing = -reservation.spare_pods()
        for run in sorted(self._running, key=lambda run: (run.limit_ends, run.start)):
            reservation.time = max(now, run.limit_ends)  # One that has overrun may end at any moment.
            for node in run.nodes:
                reservation.free[node] += run.gpus
                missing -= reservation.cost(node, run.gpus)
            if missing <= 0:
                break
        return reservation

    def _try_to_start(self, job: Job, now: float, reservation: _Reservation | None) -> bool:
        if not self._fits_now(job):
            return False
        limit_ends = now + (job.time_limit or math.inf)
        if reservation and job.time_limit and limit_ends <= reservation.time:
            reservation = None
        gpus, nodes = _gpus(job), list[int]()
        spare = reservation.spare_pods() if reservation else 0
        for node in sorted(range(len(self._free)), key=self._free.__getitem__):
            count = min(self._free[node] // gpus, job.pods - len(nodes))
            if reservation and count:
                while reservation.cost(node, count * gpus) > spare:
                    count -= 1
                spare -= reservation.cost(node, count * gpus)
            nodes += [node] * count
        if len(nodes) < job.pods:
            return False
        for node in nodes:
            self._free[node] -= gpus
            if reservation:
                reservation.free[node] -= gpus
        assert job.duration is not None
        heapq.heappush(self._running, _Run(now + job.duration, limit_ends, now, gpus, nodes))
        self._starts[job.name] = now
        return True

    def _fits_now(self, job: Job) -> bool:
        gpus = _gpus(job)
        return max(self._free) >= gpus and sum(free // gpus for free in self._free) >= job.pods


def _gpus(job: Job) -> int:
    return job.milligpus // 1000


def fill(jobs: Sequence[Job], nodes: Sequence[Node], *, best_fit: bool) -> list[Job]:
    """Which of these single pods get a place, if none ever ends and none is tried twice.

    A pod takes the first node with room or, with `best_fit`, the one with the least GPU room. There it takes
    the fullest cards that hold it.
    """
    most = max(node.gpus for node in nodes)
    cards = np.array([[1000] * node.gpus + [0] * (most - node.gpus) for node in nodes])
    others = np.array([(node.millicpus, node.mebibytes) for node in nodes])
    models = np.array([node.gpu_model for node in nodes])
    placed = []
    for job in jobs:
        count, part = math.ceil(job.milligpus / 1000), min(job.milligpus, 1000)
        fits = (others >= (job.millicpus, job.mebibytes)).all(axis=1) & ((cards >= part).sum(axis=1) >= count)
        if job.gpu_models:
            fits &= np.isin(models, job.gpu_models)
        if not (found := np.flatnonzero(fits)).size:
            continue
        node = found[cards[found].sum(axis=1).argmin() if best_fit else 0]
        fullest_first = np.argsort(cards[node], kind="stable")
        cards[node, fullest_first[cards[node, fullest_first] >= part][:count]] -= part
        others[node] -= (job.millicpus, job.mebibytes)
        placed.append(job)
    return placed
