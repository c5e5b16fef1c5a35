"""The figures by which a replay is judged. docs/reports.md defines each."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from scheduler.replay import spans
from scheduler.replay.history import History, JobHistory
from scheduler.replay.spans import Spans

_STEPS = 48
_SLOWDOWN_BOUND = 60  # A job of fewer seconds counts as this long, or such jobs would decide the mean.
_HOUR = 3600

SIZES = ("0", "<1", "1", "2-7", "8-31", "32+")
"""By the GPUs of the whole job."""
_SIZES_FROM = (1e-6, 1, 2, 8, 32)


class Waits(msgspec.Struct):
    """Seconds from a job's arrival to its first start."""

    mean: float
    median: float
    p95: float
    longest: float


class Group(msgspec.Struct, rename="camel"):
    """How some of the jobs fared."""

    jobs: int
    never_started: int
    wait: Waits | None
    """Of those that started."""
    slowdown: float | None
    """The mean, of those that finished."""


class Summary(Group):
    """`summary` in the JSON, key for key."""

    start: float
    end: float
    gpu_use: float | None
    """From 0 to 1."""
    gpu_use_over_time: list[float | None]
    """In equal steps from start to end."""
    gpu_hours_idle_while_waiting: float
    gpu_hours_lost: float
    evictions: int
    by_size: dict[str, Group]
    by_team: dict[str, Group]


def summarize(history: History) -> Summary:
    start, end = spans.period(history)
    runs = spans.all_runs(history)
    evicted = [run for run in runs if run.evicted]
    capacity, used = spans.capacity(history), spans.in_use(runs)
    edges = spans.equal_steps(start, end, _STEPS)
    sizes, teams = defaultdict(list), defaultdict(list)
    for job in history.jobs:
        sizes[size_of(job)].append(job)
        teams[team_of(job)].append(job)
    return Summary(
        **msgspec.structs.asdict(_group(history.jobs)),
        start=start,
        end=end,
        gpu_use=_share(used.total(start, end), capacity.total(start, end)),
        gpu_use_over_time=list(map(_share, used.means(edges), capacity.means(edges))),
        gpu_hours_idle_while_waiting=round(_idle_while_waiting(history, capacity, used) / _HOUR, 3),
        gpu_hours_lost=round(spans.in_use(evicted).total(start, end) / _HOUR, 3),
        evictions=len(evicted),
        by_size={size: _group(sizes[size]) for size in SIZES if size in sizes},
        by_team={team: _group(teams[team]) for team in sorted(teams)},
    )


def size_of(job: JobHistory) -> str:
    return SIZES[bisect_right(_SIZES_FROM, round(job.gpus, 6))]  # Ten tenths of a card are one GPU.


def team_of(job: JobHistory) -> str:
    return job.team or job.namespace


def _group(jobs: Sequence[JobHistory]) -> Group:
    waits = [job.runs[0].start - job.submit for job in jobs if job.runs]
    slowdowns = [
        max(1, (last.end - job.submit) / max(_SLOWDOWN_BOUND, last.end - last.start))
        for job in jobs
        if job.runs and (last := job.runs[-1]).end is not None and not last.evicted
    ]
    wait = None
    if waits:
        median, p95, longest = np.percentile(waits, (50, 95, 100)).round(3).tolist()
        wait = Waits(_mean(waits), median, p95, longest)
    return Group(len(jobs), len(jobs) - len(waits), wait, _mean(slowdowns) if slowdowns else None)


def _mean(values: Sequence[float]) -> float:
    return round(math.fsum(values) / len(values), 3)


def _share(used: float, capacity: float) -> float | None:
    return round(float(used / capacity), 4) if capacity else None


def _idle_while_waiting(history: History, capacity: Spans, used: Spans) -> float:
    """In GPU-seconds. A job that asks for no GPU has no use for an idle one."""
    waiting = spans.backlog(job for job in history.jobs if job.gpus).counted()
    times = spans.changes_within(np.array(spans.period(history)), capacity, used, waiting)
    starts = times[:-1]
    idle = (capacity.at(starts) - used.at(starts)).clip(min=0)
    return math.fsum((idle * np.diff(times))[waiting.at(starts) > 0])
