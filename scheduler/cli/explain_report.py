"""An explanation, for people: one screen, however many nodes there are."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Console

from scheduler.cli.terminal import notes, say, section
from scheduler.explanation.explanation import Explanation, NodeVerdict
from scheduler.line import wording
from scheduler.model.job_settings import MOVABLE
from scheduler.report.figures import counted, some_of

_BEST_NODES = 3
_GROUPS = 6
_VICTIMS = 5


def report(out: Console, found: Explanation, *, wide: bool) -> None:
    if (workload := found.workload) and found.verdict != "empty":
        counts = f"{counted(workload.waiting, 'waiting pod')} and {workload.bound:,} bound"
        say(out, f"{workload.kind} {found.namespace}/{workload.name} has {counts}.", "bold")
    fitting = [node for node in found.nodes if not node.reasons]
    headline = wording.split(_headline(found, len(fitting)))[0]
    say(out, headline, "bold green" if found.verdict in ("bound", "fits") else "bold yellow")
    if (gang := wording.split(found.gang or "")[0]) not in headline:
        say(out, gang)
    if found.line:
        say(out, ("The scheduler says: " if found.live else "") + wording.again(found.line))
    if found.is_judged and not found.complete:
        say(out, "This answer is incomplete and may be wrong; the notes say what was left out.", "bold red")
    if found.is_judged:
        say(out, f"Judged by {found.config}.", "dim")
    notes(out, found.notes)
    if found.published:
        out.print()
        say(out, "Published in the cluster", "bold")
    for line in found.published:
        say(out, f"  {line}")
    _scores(out, found, fitting, wide)
    _rejections(out, found, wide)
    victims = [f"{each.namespace}/{each.name} on {each.node}" for each in found.victims]
    section(
        out,
        "Would be preempted",
        [[some_of(victims, len(victims) if wide else _VICTIMS)]] if victims else [],
    )
    _moves(out, found)
    if found.suggestions:
        out.print()
        subject = "This pod, if not its whole gang," if found.gang else "It"
        say(out, f"{subject} would fit with one of these changes", "bold")
    for each in found.suggestions:
        say(out, f"  {each.change}: {counted(each.nodes, 'node')}", "green")


def _headline(found: Explanation, fitting: int) -> str:
    pod, total = f"{found.namespace}/{found.name}", counted(len(found.nodes), "node")
    match found.verdict:
        case "empty":
            return f"{found.workload.kind if found.workload else ''} {pod} has no pods that wait or run."
        case "bound" if not found.is_judged:
            return f"{pod} is bound to {found.node}."
        case "preempts" if not found.is_judged:
            return f"{pod} is waiting for room to be made on {found.node}."
        case "moves" if not found.moves:
            return f"{pod} is waiting for other pods to move, and will then go to {found.node}."
        case "bound":
            return f"{pod} is bound to {found.node}. Scheduled anew, it would fit {fitting:,} of {total}."
        case "fits":
            return f"{pod} fits {fitting:,} of {total}, and would go to {found.node}."
        case "moves":
            return f"{pod} has no room, but can make some by moving {counted(len(found.moves), 'pod')}."
        case "preempts":
            return f"{pod} has no room, but can make some by preempting {counted(len(found.victims), 'pod')}."
        case "gated":
            return f"{pod} is gated: {found.reason}"
    if fitting or not found.nodes:
        return f"{pod} is pending: {found.reason}"
    _, _, remark = (found.reason or "").partition(" preemption: ")
    return f"{pod} fits none of {total}." + (f" Preemption: {remark}" if remark.startswith("not ") else "")


def _moves(out: Console, found: Explanation) -> None:
    rows = [
        [
            f"{each.namespace}/{each.name}",
            f"from {each.node} to {each.destination}",
            "" if each.marked else "not marked",
        ]
        for each in found.moves
    ]
    would_fit = f'It would fit if these pods moved, which needs the annotation {MOVABLE}: "true" on each'
    section(out, "Would be moved" if found.verdict == "moves" else would_fit, rows)


def _scores(out: Console, found: Explanation, fitting: list[NodeVerdict], wide: bool) -> None:
    best = [
        node for rank, node in enumerate(fitting) if wide or rank < _BEST_NODES or node.name == found.node
    ]
    if not best or not (plugins := list(best[0].scores)):
        return
    table: list[Sequence[object]] = [
        ["", *plugins, "total"],
        *([node.name, *node.scores.values(), sum(node.scores.values())] for node in best),
    ]
    header, *rows = table if wide else list(zip(*table, strict=True))
    section(out, "Best nodes, by weighted score", rows, list(map(str, header)), right=range(1, len(header)))


def _rejections(out: Console, found: Explanation, wide: bool) -> None:
    groups: dict[tuple[str, ...], list[str]] = {}
    for node in found.nodes:
        if node.reasons:
            groups.setdefault(tuple(node.reasons), []).append(node.name)
    if not groups:
        return
    out.print()
    say(out, "Rejected, nearest misses first", "bold")
    listed = list(groups.items())
    shown = len(listed) if wide else _GROUPS
    for reasons, names in listed[:shown]:
        say(out, f"  {counted(len(names), 'node')}: {'; '.join(reasons)}", "yellow")
        particulars = ", ".join(found.details.get(names[0], ()))
        named = [f"{names[0]} ({particulars})" if particulars else names[0], *names[1:]]
        say(out, f"    {some_of(named, len(named) if wide else 3)}", "dim")
    if rest := listed[shown:]:
        counts: Counter[str] = Counter()
        for reasons, names in rest:
            counts.update(dict.fromkeys(reasons, len(names)))
        total = counted(sum(len(names) for _, names in rest), "more node")
        say(out, f"  {total}, in {counted(len(rest), 'group')} that -o wide lists", "yellow")
        say(
            out, f"    {some_of([f'{count:,} {reason}' for reason, count in counts.most_common()], 6)}", "dim"
        )
