"""berth's own list of jobs. docs/traces.md describes the columns."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from scheduler.config.durations import parse_seconds
from scheduler.config.errors import nearest, show
from scheduler.model.selectors import LABEL_KEY
from scheduler.replay.traces.decimal_marks import DecimalMarks
from scheduler.replay.traces.moments import from_zero, moment_parser
from scheduler.replay.traces.rows import MAX_JOB_PODS, Row, Trace
from scheduler.replay.traces.table import Header, Table, key_of, read_table
from scheduler.replay.traces.values import (
    parse_bytes,
    parse_millicpus,
    parse_milligpus,
    parse_whole,
)

T = TypeVar("T")
U = TypeVar("U")

_REQUIRED = ("name", "submit", "duration")
_NUMERIC = ("submit", "duration", "pods", "cpu", "memory", "gpu", "priority", "time_limit")
_TEXTUAL = ("name", "gpu_model", "team", "namespace", "required_topology", "preferred_topology", "movable")
COLUMNS = (*_NUMERIC, *_TEXTUAL)

_TOTALS = ("total", "totals", "grandtotal")
_LONGEST_TEXT = 1000
_LEAST_PRIORITY, _MOST_PRIORITY = -(2**31), 2**31 - 1
_LIKELY_TYPO = 0.75
_SUSPICIOUS_BYTES = 2**20
_NAMESPACE = re.compile("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def read_berth_csv(lines: Sequence[str], source: str, header: Header) -> Trace:
    table = read_table(lines, source, header, _REQUIRED)
    _check_header(table)
    _skip_totals(table)
    if not table.rows:
        return Trace([], None, table.notes)
    marks = DecimalMarks(header.separator, table.cells(*_NUMERIC))

    def numbers(name: str, parse: Callable[[str], T], empty: U) -> list[T | U]:
        return table.read(name, lambda text: parse(marks.plain(text)), empty)

    table.require("name")
    names = table.read("name", str, "", _LONGEST_TEXT)
    table.require_unique("name", names)
    table.require("submit")
    moments = table.read("submit", moment_parser(table, ["submit"], marks.plain), 0.0)
    submits, zero = from_zero(table, "submit", moments)
    rows = list(
        map(  # In the order of Row's fields.
            Row,
            names,
            submits,
            numbers("duration", parse_seconds, None),
            numbers("pods", lambda text: parse_whole(text, 1, MAX_JOB_PODS), 1),
            numbers("cpu", parse_millicpus, 0),
            numbers("memory", parse_bytes, 0),
            numbers("gpu", parse_milligpus, 0),
            table.read("gpu_model", _gpu_models, (), _LONGEST_TEXT),
            table.read("team", str, "", _LONGEST_TEXT),
            table.read("namespace", _namespace, ""),
            numbers("priority", lambda text: parse_whole(text, _LEAST_PRIORITY, _MOST_PRIORITY), 0),
            numbers("time_limit", _time_limit, None),
            table.read("required_topology", _topology, "", _LONGEST_TEXT),
            table.read("preferred_topology", _topology, "", _LONGEST_TEXT),
            table.read("movable", _truth, None),
        )
    )
    table.note_rows(
        "memory is less than 1Mi; a number with no unit is bytes",
        [0 < row.memory < _SUSPICIOUS_BYTES for row in rows],
    )
    if not any(row.millicpus or row.memory or row.milligpus for row in rows):
        table.note("no job asks for any cpu, memory or gpu")
    return Trace(rows, zero, table.notes)


def _check_header(table: Table) -> None:
    header = table.header
    names = {key_of(name): name for name in COLUMNS}
    absent = [name for name in COLUMNS if name not in table]
    for column, (title, key) in enumerate(zip(header.titles, header.keys, strict=True)):
        if key in names:
            if "_" in names[key] and title.isalpha():
                table.note(f"the column {show(title)} was read as {names[key]}")
        elif meant := nearest(title, absent, _LIKELY_TYPO):
            raise table.error_at(header.line, column, f"unknown column; did you mean {meant!r}?")
        elif title:
            alike = nearest(title, absent)
            hint = f"; did you mean {alike!r}?" if alike else ""
            table.note(f"the column {show(title)} is unknown, and was passed over{hint}")
        elif any(row[column].strip() for row in table.rows if column < len(row)):
            table.note(f"column {column + 1} has no name, and was passed over")
    if missing := [name for name in _REQUIRED if name in absent]:
        raise table.header_error(f"the header lacks {' and '.join(missing)}")


def _skip_totals(table: Table) -> None:
    names = table.texts("name")
    if names and key_of(names[-1]) in _TOTALS:
        table.skip("this is a row of totals, and was passed over", [False] * (len(names) - 1) + [True])


def _time_limit(text: str) -> float:
    if not (seconds := parse_seconds(text)):
        raise ValueError("a limit must be above 0; leave it empty for none")
    return seconds


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "yes", "1", "false", "no", "0"):
        raise ValueError(f"expected true or false, got {show(text)}")
    return text.lower() in ("true", "yes", "1")


def _gpu_models(text: str) -> tuple[str, ...]:
    models = tuple(dict.fromkeys(filter(None, map(str.strip, text.split("|")))))
    if any(mark in model for model in models for mark in ",;"):
        raise ValueError(f"expected models split by '|', got {show(text)}")
    return models


def _namespace(text: str) -> str:
    if not _NAMESPACE.fullmatch(text):
        raise ValueError(f"expected at most 63 lower-case letters, digits and '-', got {show(text)}")
    return text


def _topology(text: str) -> str:
    keys = [key.strip() for key in text.split(",")]
    if not all(map(LABEL_KEY.fullmatch, keys)):
        raise ValueError(f"expected keys of node labels, split by commas, got {show(text)}")
    return ",".join(keys)
