"""What is said about a replay, in a terminal and on a page alike."""

from collections.abc import Sequence

from scheduler.replay.history import History, JobHistory
from scheduler.replay.summary import Group, Summary
from scheduler.report.figures import Figure, counted, duration, number, percent

NEVER_STARTED = Figure[Group]("never started", lambda group: group.never_started)
MEAN_WAIT = Figure[Group]("mean wait", lambda group: group.wait.mean if group.wait else None, duration)
MEDIAN_WAIT = Figure[Group]("median wait", lambda group: group.wait.median if group.wait else None, duration)
P95_WAIT = Figure[Group]("p95 wait", lambda group: group.wait.p95 if group.wait else None, duration)
LONGEST_WAIT = Figure[Group](
    "longest wait", lambda group: group.wait.longest if group.wait else None, duration
)
SLOWDOWN = Figure[Group]("slowdown", lambda group: group.slowdown, number)

OF_A_GROUP = (MEAN_WAIT, MEDIAN_WAIT, P95_WAIT, LONGEST_WAIT, SLOWDOWN, NEVER_STARTED)
OF_THE_CLUSTER = (
    Figure[Summary]("GPU use", lambda summary: summary.gpu_use, percent, best=max),
    Figure[Summary](
        "GPU-hours idle while jobs waited", lambda summary: summary.gpu_hours_idle_while_waiting, number
    ),
    Figure[Summary]("GPU-hours lost to evictions", lambda summary: summary.gpu_hours_lost, number),
    Figure[Summary]("evictions", lambda summary: summary.evictions),
)
LENGTH = Figure[Summary]("first arrival to last event", lambda summary: summary.end - summary.start, duration)


def scope(summary: Summary, history: History) -> str:
    nodes = len({node.name for node in history.nodes})
    return f"{counted(summary.jobs, 'job')} on {counted(nodes, 'node')}"


def size_label(size: str) -> str:
    return {"0": "no GPU", "<1": "under 1 GPU", "1": "1 GPU"}.get(size, f"{size} GPUs")


def busiest_teams(summary: Summary) -> list[str]:
    return sorted(summary.by_team, key=lambda team: -summary.by_team[team].jobs)


def unfinished(history: History) -> dict[str, list[tuple[str, list[str]]]]:
    """Under a title, the names of the jobs that were left without a place, by reason, commonest first."""
    lists = {
        "Never started": [job for job in history.jobs if not job.runs],
        "Evicted, and never started again": [
            job for job in history.jobs if job.runs and job.runs[-1].evicted
        ],
    }
    return {title: _by_reason(jobs) for title, jobs in lists.items() if jobs}


def _by_reason(jobs: Sequence[JobHistory]) -> list[tuple[str, list[str]]]:
    names: dict[str, list[str]] = {}
    for job in jobs:
        names.setdefault(_reason(job), []).append(f"{job.namespace}/{job.name}")
    return sorted(names.items(), key=lambda group: -len(group[1]))


def _reason(job: JobHistory) -> str:
    if job.withdrawn is not None:
        return "withdrawn while it waited"
    reason = job.reason or "no reason was given"
    return f"could never fit: {reason}" if job.could_never_fit else reason
