"""Output for people. All text goes in as `Text`, so none of it is taken for markup."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from scheduler.cli.options import printable

_WIDTH_OF_A_PIPE = 200


def console() -> Console:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    width = None if sys.stdout.isatty() else _WIDTH_OF_A_PIPE
    return Console(markup=False, emoji=False, highlight=False, width=width)


def text(content: object, style: str = "") -> Text:
    return Text(printable(str(content)).replace("\n", "\\n"), style)


def say(out: Console, content: object, style: str = "") -> None:
    """One line, which the terminal may wrap."""
    out.print(text(content, style), soft_wrap=True)


def section(
    out: Console,
    title: str,
    rows: Iterable[Sequence[object]],
    header: Sequence[str] = (),
    right: Sequence[int] = (),
) -> None:
    """A table under a title, or nothing if it has no rows. `right` lists the columns of numbers."""
    cells: list[list[RenderableType]] = [[c if isinstance(c, Text) else text(c) for c in row] for row in rows]
    if not cells:
        return
    table = Table(box=None, show_header=bool(header), header_style="dim", pad_edge=False)
    for column in range(len(cells[0])):
        label = text(header[column] if header else "")
        table.add_column(label, justify="right" if column in right else "left", overflow="fold")
    for row in cells:
        table.add_row(*row)
    out.print()
    say(out, title, "bold")
    with out.capture() as captured:
        out.print(Padding.indent(table, 2))
    out.file.write(re.sub(r" +$", "", captured.get(), flags=re.MULTILINE))


def notes(out: Console, lines: Sequence[str]) -> None:
    if lines:
        out.print()
    for line in lines:
        say(out, f"Note: {line}", "yellow")


def log_line(_logger: object, level: str, event: Mapping[str, Any]) -> str:
    """A structlog renderer. A plugin's traceback follows on lines of its own."""
    fields = (f"{key}={value}" for key, value in event.items() if key not in ("event", "exception"))
    line = text(" ".join((f"{level}: {event.get('event')}", *fields))).plain
    return f"{line}\n{printable(str(event.get('exception', '')))}".rstrip()


def print_json(value: Any) -> None:
    """In ASCII, so that no character of the cluster's reaches a terminal."""
    sys.stdout.write(json.dumps(msgspec.to_builtins(value), indent=2) + "\n")
