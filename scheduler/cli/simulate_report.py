"""A simulation's result, for people."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from scheduler.cache.cache import Cache
from scheduler.cli.files import write_whole
from scheduler.cli.terminal import notes, say, section, text
from scheduler.report import simulate_figures
from scheduler.report.figures import counted, some_of
from scheduler.simulation.objects import Eviction
from scheduler.simulation.simulation import Result, differences
from scheduler.simulation.summary import Summary, Usage

_ROWS = 40


def report(out: Console, result: Result, cache: Cache, *, wide: bool) -> None:
    summary = result.summary
    total = counted(len(result.placements), "pod")
    nodes = counted(summary.nodes, "node")
    headline = f"Placed {summary.placed:,} of {total}; {summary.nodes_used:,} of {nodes} in use."
    say(out, headline, "bold green" if result.is_all_clear and not summary.pending else "bold yellow")
    if isinstance(summary.nodes_added, int):
        left = " More would not help the pods that stay pending." if summary.pending else ""
        say(out, f"That is with {counted(summary.nodes_added, 'node')} added.{left}", "bold")
    _warnings(out, result.warnings)
    _rollouts(out, result, wide)
    _evictions(out, result, wide)

    evicted = {each.key for each in result.evictions}
    placed = [(each.key, each.node) for each in result.placements if each.node and each.key not in evicted]
    _listing(out, "Placements", placed, ("POD", "NODE"), wide)
    victims = [(f"{each.namespace}/{each.name}", each.node, each.preemptor) for each in result.victims]
    _listing(out, "Victims", victims, ("POD", "NODE", "PREEMPTED BY"), wide)
    moves = [(f"{each.namespace}/{each.name}", each.node, each.waiting) for each in result.moves]
    _listing(out, "Moved", moves, ("POD", "FROM", "TO MAKE ROOM FOR"), wide)
    groups = simulate_figures.pending(result)
    if groups:
        out.print()
        say(out, "Pending", "bold")
    for reason, pods in groups if wide else groups[:_ROWS]:
        say(out, f"  {some_of(pods, len(pods) if wide else 3)}", "yellow")
        say(out, f"    {reason}")
    if not wide:
        _more(out, len(groups))

    usage = [
        (name, _bar(out, each, 30), simulate_figures.amounts(name, each))
        for name, each in summary.resources.items()
    ]
    section(out, "Utilisation", usage)
    if wide or summary.nodes <= _ROWS:
        _by_node(out, summary, cache)
    notes(out, [note for note in result.notes if note not in result.warnings])


def compare(out: Console, names: Sequence[str], results: Sequence[Result], *, wide: bool) -> None:
    first, second = results
    differing = [(a.key, a.node or "pending", b.node or "pending") for a, b in differences(first, second)]
    pods = len({each.key for result in results for each in result.placements})
    say(out, f"The two configs differ on {len(differing):,} of {counted(pods, 'pod')}.", "bold")
    _warnings(out, _of_either(names, first.warnings, second.warnings))
    rows = [
        (each.label, each.text(first), each.text(second), each.change(first, second))
        for each in simulate_figures.ALL
    ]
    added = first.summary.nodes_added, second.summary.nodes_added
    if isinstance(added[0], int) and isinstance(added[1], int):
        rows.append(("nodes added", f"{added[0]:,}", f"{added[1]:,}", f"{added[1] - added[0]:+,}"))
    section(out, "Comparison", rows, ("", *names, "change"), right=(1, 2, 3))
    usage = [
        (name, _bar(out, each, 20), _bar(out, second.summary.resources[name], 20))
        for name, each in first.summary.resources.items()
    ]
    section(out, "Utilisation", usage, ("", *names))
    _listing(out, "Pods that differ", differing, ("POD", *names), wide)
    notes(out, _of_either(names, *([n for n in each.notes if n not in each.warnings] for each in results)))


def _of_either(names: Sequence[str], *sentences: Sequence[str]) -> list[str]:
    """Each once, with its config's name unless it holds for both."""
    both = set.intersection(*map(set, sentences))
    labelled = (
        each if each in both else f"With {name}: {each}"
        for name, own in zip(names, sentences, strict=True)
        for each in own
    )
    return list(dict.fromkeys(labelled))


def _warnings(out: Console, warnings: Sequence[str]) -> None:
    for warning in warnings:
        say(out, f"WARNING: {warning}", "bold red")


def _rollouts(out: Console, result: Result, wide: bool) -> None:
    rows = [
        (
            f"{each.kind} {each.namespace}/{each.name}",
            each.strategy,
            f"{each.updated:,} of {each.replicas:,}",
            each.old,
            "sticks" if each.stuck else "completes",
        )
        for each in result.rollouts
    ]
    _listing(out, "Rollouts", rows, ("WORKLOAD", "STRATEGY", "UPDATED", "OLD", "RESULT"), wide)


def _evictions(out: Console, result: Result, wide: bool) -> None:
    """Those with nowhere to go come first, and those that stay where they were are left out."""
    places = {each.key: each.node or "pending" for each in result.placements}
    rows = [
        (each.key, each.cause, each.node, places.get(each.key) or _end_of(each))
        for each in result.evictions
        if places.get(each.key) != each.node
    ]
    rows.sort(key=lambda row: row[3] not in ("pending", "not replaced"))
    _listing(out, "Evicted", rows, ("POD", "BY", "FROM", "TO"), wide)


def _end_of(eviction: Eviction) -> str:
    """For a pod that has no entry in the placements."""
    return "rolled out or scaled away" if eviction.replaced else "not replaced"


def write_simulate_report(
    path: Path, labels: Sequence[str], results: Sequence[Result], caches: Sequence[Cache]
) -> None:
    from scheduler.report.simulate_page import simulate_page

    write_whole(path, [simulate_page(labels, results, caches)])


def _listing(
    out: Console, title: str, rows: Sequence[Sequence[object]], header: Sequence[str], wide: bool
) -> None:
    section(out, title, rows if wide else rows[:_ROWS], header)
    if not wide:
        _more(out, len(rows))


def _more(out: Console, rows: int) -> None:
    if rows > _ROWS:
        say(out, f"  and {rows - _ROWS:,} more; -o wide lists them all", "dim")


def _by_node(out: Console, summary: Summary, cache: Cache) -> None:
    names = simulate_figures.main_resources(summary)
    rows = []
    for node in sorted(cache.nodes, key=lambda node: node.name):
        info = cache.table.infos[node.name]
        bars = [_bar(out, Usage(info.requested.get(n, 0), node.allocatable.get(n, 0)), 10) for n in names]
        rows.append((node.name, len(info.pods), *bars))
    section(out, "Nodes", rows, ("NODE", "PODS", *names), right=(1,))


def _bar(out: Console, usage: Usage, width: int) -> Text:
    if not usage.allocatable:
        return text("")
    percent = min(999, usage.requested * 100 // usage.allocatable)
    filled = min(width, max(bool(usage.requested), percent * width // 100))
    full, empty = "#." if out.options.ascii_only else "█░"
    colour = "red" if percent > 100 else "yellow" if percent >= 90 else "green"
    return Text.assemble((full * filled, colour), (empty * (width - filled), "dim"), f" {percent:3}%")
