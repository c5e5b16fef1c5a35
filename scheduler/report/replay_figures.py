"""What is said about a replay, in a terminal and on a page alike."""

from collections.abc import Sequence

from scheduler.replay.history import History, JobHistory
from scheduler.replay.summary import SIZES, Estimates, Fairness, Group, Summary
from scheduler.report.figures import Figure, by_reason, counted, duration, number, percent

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
OF_THE_ESTIMATES = (
    Figure[Estimates]("jobs with an estimate", lambda each: each.jobs, best=None),
    Figure[Estimates]("median error", lambda each: each.error.median if each.error else None, duration),
    Figure[Estimates]("p95 error", lambda each: each.error.p95 if each.error else None, duration),
    Figure[Estimates]("more than a minute late", lambda each: each.late / each.jobs, percent),
)
SHARE_GAP = Figure[Fairness](
    "use minus share",
    lambda each: None if each.use is None or each.share is None else each.use - each.share,
    lambda gap: f"{round(gap * 100, 1) + 0:+.1f} points",
    best=None,
)
OF_A_BACKLOG = (
    Figure[Fairness]("backlogged for", lambda each: each.seconds, duration, best=None),
    Figure[Fairness]("use", lambda each: each.use, percent, best=None),
    Figure[Fairness]("share", lambda each: each.share, percent, best=None),
    SHARE_GAP,
)
LENGTH = Figure[Summary]("first arrival to last event", lambda summary: summary.end - summary.start, duration)


def scope(summary: Summary, history: History) -> str:
    nodes = len({node.name for node in history.nodes})
    return f"{counted(summary.jobs, 'job')} on {counted(nodes, 'node')}"


def _size_label(size: str) -> str:
    return {"0": "no GPU", "<1": "under 1 GPU", "1": "1 GPU"}.get(size, f"{size} GPUs")


def sizes(summary: Summary) -> dict[str, Group]:
    return {_size_label(size): group for size, group in summary.by_size.items()}


def compared_sizes(summaries: Sequence[Summary]) -> dict[str, list[Group | None]]:
    """A config may lack a size, since a claim's share of a card is known only once its job has started."""
    groups = {_size_label(size): [summary.by_size.get(size) for summary in summaries] for size in SIZES}
    return {label: row for label, row in groups.items() if any(row)}


def teams(summary: Summary) -> dict[str, Group]:
    """Those with the most jobs come first."""
    return dict(sorted(summary.by_team.items(), key=lambda each: -each[1].jobs))


def backlogged(summary: Summary) -> dict[str, Fairness]:
    """Those furthest from their shares come first."""
    return dict(
        sorted(summary.while_backlogged.items(), key=lambda each: -abs(SHARE_GAP.value(each[1]) or 0))
    )


def of_team(team: str, summaries: Sequence[Summary]) -> list[Group]:
    return [summary.by_team[team] for summary in summaries]


def unfinished(history: History) -> dict[str, list[tuple[str, list[str]]]]:
    """Under a title, the names of the jobs that were left without a place, by reason."""
    lists = {
        "Never started": [job for job in history.jobs if not job.runs],
        "Evicted, and never started again": [
            job for job in history.jobs if job.runs and job.runs[-1].evicted
        ],
    }
    return {
        title: by_reason((_reason(job), f"{job.namespace}/{job.name}") for job in jobs)
        for title, jobs in lists.items()
        if jobs
    }


def _reason(job: JobHistory) -> str:
    if job.withdrawn is not None:
        return "withdrawn while it waited"
    reason = job.reason or "no reason was given"
    return f"could never fit: {reason}" if job.could_never_fit else reason
