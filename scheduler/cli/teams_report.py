"""The teams and the waiting jobs, for people."""

from collections.abc import Mapping
from datetime import datetime

from rich.console import Console

from scheduler.cli.terminal import notes, say, section
from scheduler.config.durations import format_seconds
from scheduler.explanation.job_table import JobRow, JobTable
from scheduler.explanation.team_table import TeamRow, TeamTable
from scheduler.line import wording
from scheduler.report.figures import MISSING, by_reason, counted, some_of
from scheduler.teams.sizes import GPU, scarcity

_JOBS = 100
_REASONS = 10
_UNKNOWN = "?"
_TEAM_COLUMNS = (
    "TEAM",
    "KIND",
    "WEIGHT",
    "MIN",
    "MAX",
    "USED",
    "SHARE",
    "PAST USE",
    "WAITING",
    "WAITING PODS",
)
_JOB_COLUMNS = ("TEAM", "PLACE", "NAMESPACE", "JOB", "PODS", "SIZE", "LIMIT", "WAITS FOR", "EXPECTED START")


def report_teams(out: Console, table: TeamTable, resource: str | None, *, wide: bool) -> None:
    known = table.resources() or [GPU]
    if not table.teams:
        say(out, "There are no Teams, Queues or ElasticQuotas.")
    else:
        troubled = sum(bool(team.problems) for team in table.teams)
        headline = counted(len(table.teams), "team") + (
            f", {troubled:,} with a problem." if troubled else "."
        )
        say(out, headline, "bold yellow" if troubled else "bold")
    for name in [resource] if resource else known if wide else known[:1]:
        rows = [_team_row(team, name) for team in table.teams]
        section(out, name, rows, _TEAM_COLUMNS, right=range(2, len(_TEAM_COLUMNS)))
    section(out, "Problems", [(team.name, each.message) for team in table.teams for each in team.problems])
    absent = [f"No team uses or lists {resource}, only {some_of(known, 8)}."] if resource else []
    notes(out, table.notes + (absent if table.teams and resource not in known else []))


def _team_row(team: TeamRow, resource: str) -> list[object]:
    def cell(amounts: Mapping[str, float] | None, otherwise: str = "0") -> str:
        if amounts is None:
            return _UNKNOWN
        return _amount(resource, amounts[resource]) if resource in amounts else otherwise

    return [
        "  " * team.depth + team.name,
        team.kind,
        f"{team.weight:g}",
        cell(team.min, MISSING),
        cell(team.max, MISSING),
        cell(team.used),
        cell(team.share, MISSING),
        cell(team.past_use),
        cell(team.waiting),
        _UNKNOWN if team.waiting_pods is None else f"{team.waiting_pods:,}",
    ]


def report_queue(out: Console, table: JobTable, *, wide: bool) -> None:
    jobs = table.jobs if wide else table.jobs[:_JOBS]
    say(out, f"{counted(len(table.jobs), 'job')} waiting.", "bold")
    section(out, "By team and place in line", map(_job_row, jobs), _JOB_COLUMNS, right=(1, 4))
    if len(jobs) < len(table.jobs):
        say(out, f"  and {len(table.jobs) - len(jobs):,} more; -o wide lists them all", "dim")
    reasons = by_reason((why, f"{job.namespace}/{job.name}") for job in jobs if (why := _why(job, wide)))
    if reasons:
        out.print()
        say(out, "Why" if wide else "Why some have no expected start", "bold")
    for reason, names in reasons if wide else reasons[:_REASONS]:
        say(out, f"  {some_of(names, len(names) if wide else 3)}", "yellow")
        say(out, f"    {reason}")
    if not wide and len(reasons) > _REASONS:
        say(out, f"  and {counted(len(reasons) - _REASONS, 'more reason')}; -o wide lists them all", "dim")
    notes(out, table.notes)


def _job_row(job: JobRow) -> list[object]:
    main = (
        job.resource if job.resource in job.requests else min(job.requests, key=_scarcest_first, default=None)
    )
    return [
        job.team or MISSING,
        job.place or MISSING,
        job.namespace,
        job.name,
        job.pods,
        f"{_amount(main, job.requests[main])} {main}" if main else MISSING,
        MISSING if job.time_limit is None else format_seconds(job.time_limit),
        job.resource or job.reason,
        _local_time(job.expected_start) if job.expected_start else "unknown" if job.place else MISSING,
    ]


def _why(job: JobRow, wide: bool) -> str:
    cause, _ = wording.split(job.message)
    if job.place is None:
        return job.message
    unknown = f"Its start is unknown, as {job.why_unknown}." if job.why_unknown else ""
    return f"{cause} {unknown}".rstrip() if wide else unknown


def _scarcest_first(resource: str) -> tuple[int, str]:
    return -scarcity(resource), resource


def _local_time(moment: datetime) -> str:
    try:
        moment = moment.astimezone()
    except (OverflowError, ValueError):  # At the very end of the calendar.
        return moment.isoformat()
    return f"{moment:%Y-%m-%d %H:%M %Z}"


def _amount(resource: str, value: float) -> str:
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        for power, suffix in ((4, "Ti"), (3, "Gi"), (2, "Mi"), (1, "Ki")):
            if value >= 1024**power:
                return f"{value / 1024**power:,.1f}".removesuffix(".0") + suffix
    return f"{value:,.2f}".rstrip("0").rstrip(".")
