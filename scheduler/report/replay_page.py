"""The page of `berth replay --report`."""

from collections.abc import Sequence

import jinja2

from scheduler.replay.history import History
from scheduler.replay.summary import Summary
from scheduler.report import replay_figures as figures


def replay_page(labels: Sequence[str], summaries: Sequence[Summary], histories: Sequence[History]) -> bytes:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("scheduler.report"), autoescape=True)
    page = templates.get_template("replay.html").render(
        scope=figures.scope(summaries[0], histories[0]),
        labels=labels,
        summaries=summaries,
        figures=(*figures.OF_A_GROUP, *figures.OF_THE_CLUSTER),
    )
    return page.encode(errors="replace")
