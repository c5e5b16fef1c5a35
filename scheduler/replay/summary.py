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
_LATE_AFTER = 60  # A start that only a backoff has delayed is not late.
_HOUR = 3600

SIZES = ("0", "<1", "1", "2-7", "8-31", "32+")
"""By the GPUs of the whole job."""
_SIZES_FROM = (1e-6, 1, 2, 8, 32)


class Seconds(msgspec.Struct):
    mean: float
    median: float
    p95: float
    longest: float


class Group(msgspec.Struct, rename="camel"):
    """How some of the jobs fared."""

    jobs: int
    never_started: int
    wait: Seconds | None
    """From arrival to first start, of those that started."""
    slowdown: float | None
    """The mean, of those that finished."""


class Estimates(msgspec.Struct):
    """How far the scheduler's first predictions were from the jobs' first starts."""

    jobs: int
    late: int
    """Those that were still waiting a minute after their estimate."""
    error: Seconds | None
    """Early or late, of those that started."""


class Fairness(msgspec.Struct):
    """Over the time in which a team had pods waiting for GPUs."""

    seconds: float
    use: float | None
    share: float | None
    """These two are parts of the cluster's GPU time, from 0 to 1."""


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
    estimates: Estimates | None
    by_size: dict[str, Group]
    by_team: dict[str, Group]
    while_backlogged: dict[str, Fairness]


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
        estimates=_estimates(history.jobs),
        by_size={size: _group(sizes[size]) for size in SIZES if size in sizes},
        by_team={team: _group(teams[team]) for team in sorted(teams)},
        while_backlogged={
            team: Fairness(each.seconds, _share(each.used, each.capacity), _share(each.share, each.capacity))
            for team, each in history.backlogs.items()
        },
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
    return Group(len(jobs), len(jobs) - len(waits), _seconds(waits), _mean(slowdowns) if slowdowns else None)


def _estimates(jobs: Sequence[JobHistory]) -> Estimates | None:
    estimated = [(job, job.estimate) for job in jobs if job.estimate is not None]
    if not estimated:
        return None
    late = sum(_waited_until(job) > estimate + _LATE_AFTER for job, estimate in estimated)
    errors = [abs(job.runs[0].start - estimate) for job, estimate in estimated if job.runs]
    return Estimates(len(estimated), late, _seconds(errors))


def _waited_until(job: JobHistory) -> float:
    if job.runs:
        return job.runs[0].start
    return math.inf if job.withdrawn is None else job.withdrawn


def _seconds(values: Sequence[float]) -> Seconds | None:
    if not values:
        return None
    return Seconds(_mean(values), *np.percentile(values, (50, 95, 100)).round(3).tolist())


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
