"""A history as amounts that are held for a time: the GPUs that exist, that are used and that are awaited."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scheduler.replay.history import History, JobHistory, Place, Run

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Spans:
    """Each holds its amount from its start until just before its end, which may be infinite."""

    start: Floats
    end: Floats
    amount: Floats

    @classmethod
    def of(cls, rows: Iterable[tuple[float, float | None, float]]) -> "Spans":
        table = [(start, math.inf if end is None else end, amount) for start, end, amount in rows]
        return cls(*np.array(table, np.float64).reshape(-1, 3).T)

    def counted(self) -> "Spans":
        return Spans(self.start, self.end, np.ones_like(self.amount))

    def total(self, start: float, end: float) -> float:
        """Amount times seconds, within a period."""
        return math.fsum(self.amount * (self.end.clip(start, end) - self.start.clip(start, end)))

    def at(self, times: Floats) -> Floats:
        """The amount that is held at each of some ascending times."""
        changes = np.zeros(len(times) + 1)
        np.add.at(changes, times.searchsorted(self.start), self.amount)
        np.subtract.at(changes, times.searchsorted(self.end), self.amount)
        # Shares of a card do not cancel exactly, and an empty cluster must come to 0.
        held: Floats = np.abs(changes[:-1].cumsum().round(6))
        return held

    def means(self, edges: Floats) -> Floats:
        """The mean amount from each of some ascending times to the next."""
        times = changes_within(edges, self)
        totals = np.concatenate([[0], (self.at(times[:-1]) * np.diff(times)).cumsum()])
        return np.diff(totals[times.searchsorted(edges)]) / np.diff(edges)


def changes_within(edges: Floats, *spans: Spans) -> Floats:
    """The edges and the times among them at which an amount changes, in order."""
    times = np.concatenate([edges, *(each.start for each in spans), *(each.end for each in spans)])
    return np.unique(times.clip(edges[0], edges[-1]))


def equal_steps(start: float, end: float, steps: int) -> Floats:
    """The edges of the steps. A period of no length has one edge and so no step."""
    return np.unique(np.linspace(start, end, steps + 1))


def period(history: History) -> tuple[float, float]:
    """From the first arrival, since a trace's zero may lie years before it."""
    return min((job.submit for job in history.jobs), default=history.end), history.end


def all_runs(history: History) -> list[Run]:
    return [run for job in history.jobs for run in job.runs] + history.others


def capacity(history: History) -> Spans:
    return Spans.of((node.start, node.end, node.gpus) for node in history.nodes)


def in_use(runs: Iterable[Run]) -> Spans:
    return Spans.of(
        (part.start, part.end, sum(pod.gpus for pod in part.pods)) for run in runs for part in parts(run)
    )


def parts(run: Run) -> list[Run]:
    """The run, split so that all pods of a part start and end with it."""
    if all(pod.start is None and pod.end is None for pod in run.pods):
        return [run]
    together: dict[tuple[float, float | None], list[Place]] = {}
    for pod in run.pods:
        times = run.start if pod.start is None else pod.start, run.end if pod.end is None else pod.end
        together.setdefault(times, []).append(Place(pod.node, pod.gpus, pod.cards))
    return [Run(start, end, pods, run.evicted) for (start, end), pods in together.items()]


def backlog(jobs: Iterable[JobHistory]) -> Spans:
    """The GPUs that waiting jobs ask for, with one span for each wait."""
    return Spans.of((start, end, job.gpus) for job in jobs for start, end in _waits(job))


def _waits(job: JobHistory) -> Iterator[tuple[float, float | None]]:
    since: float | None = job.submit
    for run in job.runs:
        if since is not None and since < run.start:
            yield since, run.start
        since = run.end if run.evicted else None
    if since is not None and not job.could_never_fit:
        yield since, job.withdrawn
