"""A replay's result, for people."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.text import Text

from scheduler.cli.files import write_whole
from scheduler.cli.terminal import notes, say, section, text
from scheduler.replay import spans
from scheduler.replay.history import History
from scheduler.replay.summary import Group, Summary
from scheduler.report import replay_figures as figures
from scheduler.report.figures import Figure, T, duration, notes_of, some_of, whole

_ROWS = 20
_STEPS = 48


def report(out: Console, summary: Summary, history: History, *, wide: bool) -> None:
    never = f"; {summary.never_started:,} never started" if summary.never_started else ""
    headline = f"Replayed {figures.scope(summary, history)} over {figures.LENGTH.text(summary)}{never}."
    say(out, headline, "bold yellow" if never else "bold green")

    sizes = figures.sizes(summary)
    _waits(out, "Waits by job size", "SIZE", sizes | {"all": summary} if len(sizes) > 1 else sizes)
    teams = list(figures.teams(summary))
    if len(teams) > 1:
        _waits(out, "Waits by team", "TEAM", {team: summary.by_team[team] for team in _first(teams, wide)})
        _more(out, teams, wide)
    _backlogs(out, summary, "", wide)
    _listed(out, "Cluster", figures.OF_THE_CLUSTER, summary)
    if summary.estimates:
        _listed(out, "Estimated starts", figures.OF_THE_ESTIMATES, summary.estimates)
    _over_time(out, [""], [summary], [history])
    _unfinished(out, history, "", wide)
    notes(out, history.notes)


def compare(
    out: Console,
    labels: Sequence[str],
    summaries: Sequence[Summary],
    histories: Sequence[History],
    *,
    wide: bool,
) -> None:
    first = summaries[0]
    say(out, f"Replayed {figures.scope(first, histories[0])} with {len(labels)} configs.", "bold")

    def table(title: str, rows: list[list[object]]) -> None:
        section(out, title, rows, ("", *labels))

    overall = [[each.label, *_compared(each, summaries)] for each in figures.OF_A_GROUP]
    overall += [
        [each.label, *_compared(each, summaries)] for each in (*figures.OF_THE_CLUSTER, figures.LENGTH)
    ]
    table("Comparison", overall)
    sizes = figures.compared_sizes(summaries).items()
    table("Mean wait by job size", [[size, *_compared(figures.MEAN_WAIT, row)] for size, row in sizes])
    teams = list(figures.teams(first))
    if len(teams) > 1:
        rows = {team: figures.of_team(team, summaries) for team in _first(teams, wide)}
        table("Mean wait by team", [[team, *_compared(figures.MEAN_WAIT, row)] for team, row in rows.items()])
        _more(out, teams, wide)
    for label, summary in zip(labels, summaries, strict=True):
        _backlogs(out, summary, f", with {label}", wide)
    if any(estimates := [each.estimates for each in summaries]):
        table(
            "Estimated starts",
            [[each.label, *_compared(each, estimates)] for each in figures.OF_THE_ESTIMATES],
        )
    _over_time(out, labels, summaries, histories)
    for label, history in zip(labels, histories, strict=True):
        _unfinished(out, history, f", with {label}", wide)
    notes(out, notes_of(labels, [history.notes for history in histories]))


def write_replay_report(
    path: Path, labels: Sequence[str], summaries: Sequence[Summary], histories: Sequence[History]
) -> None:
    from scheduler.report.replay_page import replay_page

    write_whole(path, [replay_page(labels, summaries, histories)])


def _waits(out: Console, title: str, column: str, groups: Mapping[str, Group]) -> None:
    header = [column, "JOBS", *(each.label.removesuffix(" wait").upper() for each in figures.OF_A_GROUP)]
    rows = [
        (name, whole(group.jobs), *(each.text(group) for each in figures.OF_A_GROUP))
        for name, group in groups.items()
    ]
    section(out, title, rows, header, right=range(1, len(header)))


def _backlogs(out: Console, summary: Summary, suffix: str, wide: bool) -> None:
    header = ["TEAM", *(each.label.upper() for each in figures.OF_A_BACKLOG)]
    rows = [
        (team, *(each.text(own) for each in figures.OF_A_BACKLOG))
        for team, own in figures.backlogged(summary).items()
    ]
    section(
        out,
        f"GPU time while a team was backlogged{suffix}",
        _first(rows, wide),
        header,
        right=range(1, len(header)),
    )
    _more(out, rows, wide)


def _listed(out: Console, title: str, rows: Sequence[Figure[T]], source: T) -> None:
    section(out, title, [(each.label, each.text(source)) for each in rows], right=(1,))


def _compared(figure: Figure[T], sources: Sequence[T | None]) -> list[object]:
    cells: list[object] = []
    for source, wins in zip(sources, figure.winners(sources), strict=True):
        change = figure.change(sources[0], source)
        value = (figure.text(source), "bold green" if wins else "")
        cells.append(Text.assemble(value, (f" ({change})" if change else "", "dim")))
    return cells


def _over_time(
    out: Console, labels: Sequence[str], summaries: Sequence[Summary], histories: Sequence[History]
) -> None:
    """Every config is drawn on the same scales."""
    start, end = summaries[0].start, max(each.end for each in summaries)
    if start == end:
        return
    edges = spans.equal_steps(start, end, _STEPS)
    uses, backlogs = [], []
    for history in histories:
        shown = edges[:-1] < history.end
        capacity, used = spans.capacity(history), spans.in_use(spans.all_runs(history))
        uses.append((used.means(edges) / capacity.means(edges).clip(min=1e-9))[shown])
        backlogs.append(spans.backlog(history.jobs).counted().means(edges)[shown])

    def chart(title: str, series: list[spans.Floats], top: float, style: str) -> None:
        lines = [_sparkline(out, each / top, style) for each in series]
        rows = zip(labels, lines, strict=True) if len(labels) > 1 else zip(lines)
        section(out, title, rows)

    steps = f"in steps of {duration((end - start) / _STEPS)}"
    if any(each.gpu_use is not None for each in summaries):
        chart(f"GPU use, from 0 to 100%, {steps}", uses, 1, "green")
    if top := math.ceil(np.concatenate(backlogs).max().round(6)):
        chart(f"Jobs waiting, from 0 to {top:,}, {steps}", backlogs, top, "yellow")


def _sparkline(out: Console, shares: spans.Floats, style: str) -> Text:
    levels = "_.:-=+*#" if out.options.ascii_only else "▁▂▃▄▅▆▇█"
    heights = (shares.clip(0, 1) * (len(levels) - 1)).round().astype(int)
    return text("".join(levels[height] for height in heights), style)


def _unfinished(out: Console, history: History, suffix: str, wide: bool) -> None:
    for title, groups in figures.unfinished(history).items():
        out.print()
        say(out, title + suffix, "bold")
        for reason, jobs in _first(groups, wide):
            say(out, f"  {some_of(jobs, len(jobs) if wide else 3)}", "yellow")
            say(out, f"    {reason}")
        _more(out, groups, wide)


def _first(rows: Sequence[T], wide: bool) -> Sequence[T]:
    return rows if wide else rows[:_ROWS]


def _more(out: Console, rows: Sequence[object], wide: bool) -> None:
    if not wide and len(rows) > _ROWS:
        say(out, f"  and {len(rows) - _ROWS:,} more; -o wide lists them all", "dim")
