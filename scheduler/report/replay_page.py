"""The page of `berth replay --report`. It holds every run, so that its charts are exact at any zoom."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC

from scheduler.replay import spans
from scheduler.replay.history import History, Run
from scheduler.replay.spans import Spans
from scheduler.replay.summary import Summary, team_of
from scheduler.report import lanes, page, replay_figures
from scheduler.report.figures import natural_order, notes_of

_SCRIPTS = ("time.js", "charts.js", "view.js", "node_chart.js", "replay.js")
_SHORTEST_VIEW = 60


def replay_page(labels: Sequence[str], summaries: Sequence[Summary], histories: Sequence[History]) -> bytes:
    """The histories are of one trace, and so have the same jobs."""
    first, start = histories[0], summaries[0].start
    end = max(history.end for history in histories)
    teams = _teams_by_use(first)
    team_numbers = {team: number for number, team in enumerate(teams)}
    names = {node.name for history in histories for node in history.nodes}
    names.update(pod.node for history in histories for run in spans.all_runs(history) for pod in run.pods)
    rows = {name: row for row, name in enumerate(sorted(names, key=natural_order))}
    has_gpus = any(node.gpus for history in histories for node in history.nodes)
    data = {
        "zero": first.zero.replace(tzinfo=first.zero.tzinfo or UTC).timestamp() if first.zero else None,
        # A little past the end, where a job that starts last and never ends can be seen.
        "period": [start, max(start + _SHORTEST_VIEW, end + (end - start) / 100)],
        "hasGpus": has_gpus,
        "band": lanes.BAND,
        "nodes": list(rows),
        "teams": teams,
        "waits": _waits(summaries),
        "jobs": {
            "name": [f"{job.namespace}/{job.name}" for job in first.jobs],
            "team": [team_numbers[team_of(job)] for job in first.jobs],
        },
        "configs": [_config(label, history, rows) for label, history in zip(labels, histories, strict=True)],
    }
    return page.render(
        "replay.html",
        [page.plotly_script(), *page.own_scripts(*_SCRIPTS)],
        data,
        figures=replay_figures,
        labels=labels,
        summaries=summaries,
        histories=histories,
        has_gpus=has_gpus,
        notes=notes_of(labels, [history.notes for history in histories]),
    )


def _teams_by_use(history: History) -> list[str]:
    """The first few get colours of their own."""
    seconds = Counter[str]()
    gpu_seconds = Counter[str]()
    for job in history.jobs:
        length = sum((history.end if run.end is None else run.end) - run.start for run in job.runs)
        seconds[team_of(job)] += round(length)
        gpu_seconds[team_of(job)] += round(length * job.gpus)
    return sorted(seconds, key=lambda team: (-gpu_seconds[team], -seconds[team], team))


def _waits(summaries: Sequence[Summary]) -> dict[str, object]:
    """For each chart, each config's value for each size."""
    sizes = replay_figures.compared_sizes(summaries)
    configs = list(zip(*sizes.values(), strict=True))
    charts = {"mean": replay_figures.MEAN_WAIT, "p95": replay_figures.P95_WAIT}
    values = {
        name: [list(map(figure.value, groups)) for groups in configs] for name, figure in charts.items()
    }
    return {"sizes": list(sizes), **values}


def _config(label: str, history: History, rows: dict[str, int]) -> dict[str, object]:
    owned: list[tuple[int | None, int, Run]] = [
        (number, restarts, part)
        for number, job in enumerate(history.jobs)
        for restarts, run in enumerate(job.runs)
        for part in spans.parts(run)
    ]
    owned += [(None, 0, run) for run in history.others if any(pod.gpus for pod in run.pods)]
    runs = [run for _, _, run in owned]
    most_gpus = {node.name: node.gpus for node in sorted(history.nodes, key=lambda node: node.gpus)}
    return {
        "label": label,
        "submit": [job.submit for job in history.jobs],
        "estimate": [job.estimate for job in history.jobs],
        "runs": _spans(spans.in_use(runs))
        | _columns(("job", "restarts", "evicted"), ((*owner, int(run.evicted)) for *owner, run in owned)),
        "boxes": _columns(
            ("run", "row", "top", "bottom"),
            ((run, rows[node], top, bottom) for run, node, top, bottom in lanes.lay_out(runs, most_gpus)),
        ),
        "stays": _spans(spans.capacity(history)) | {"row": [rows[node.name] for node in history.nodes]},
        "backlog": _spans(spans.backlog(history.jobs)),
    }


def _spans(each: Spans) -> dict[str, Sequence[object]]:
    ends = [None if end == math.inf else end for end in each.end.tolist()]
    return {"start": each.start.tolist(), "end": ends, "gpus": each.amount.tolist()}


def _columns(names: Sequence[str], rows: Iterable[Sequence[object]]) -> dict[str, Sequence[object]]:
    table = list(rows)
    return {name: [row[column] for row in table] for column, name in enumerate(names)}
