"""Logs in the Standard Workload Format, version 2.2, of the Parallel Workloads Archive."""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from itertools import islice

from scheduler.config.durations import NUMBER, checked_seconds
from scheduler.config.errors import show
from scheduler.replay.traces.rows import MAX_JOB_PODS, Row, Trace
from scheduler.replay.traces.table import Header, Table
from scheduler.replay.traces.values import parse_number, parse_whole

_FIELDS = [
    "job", "submit", "wait", "run time", "allocated processors", "CPU time", "used memory",
    "requested processors", "requested time", "requested memory", "status", "user", "group", "executable",
    "queue", "partition", "preceding job", "think time",
]  # fmt: skip
_FACT = re.compile(r"\s*;\s*(MaxNodes|MaxProcs|UnixStartTime)\s*:\s*([0-9]{1,10})\b", re.IGNORECASE)
_UNKNOWN = -1
_PARTIAL, _CANCELLED = (2, 3, 4), 5
_LARGEST = 10**12
_TELLING_FIELDS = 3


def is_swf(lines: Sequence[str], titles: int = 0) -> bool:
    """Whether a job comes after comments, and at most so many other lines."""
    return any(map(_is_job, islice(filter(None, map(_fields, lines)), titles + 1)))


def read_swf(lines: Sequence[str], source: str) -> Trace:
    table = _table(lines, source)
    facts = {fact[1].lower(): int(fact[2]) for fact in map(_FACT.match, lines[: table.lines[0]]) if fact}
    summed_run_times = _join_partial_runs(table)
    table.skip(
        "this job never ran, or its submit time, run time or size is unknown, so it was passed over",
        [
            submit == _UNKNOWN or run_time == _UNKNOWN or size <= 0 or (status == _CANCELLED and not run_time)
            for submit, run_time, size, status in zip(
                _times(table, "submit"),
                _times(table, "run time"),
                _processors(table),
                _integers(table, "status"),
                strict=True,
            )
        ],
    )
    table.require_unique("job", names := list(map(str, _integers(table, "job"))))

    node_size = _node_size(table, facts)
    rows: list[Row] = []
    for name, submit, run_time, processors, kibibytes, group, limit in zip(
        names,
        _times(table, "submit"),
        _times(table, "run time"),
        _processors(table),
        _first_known(table, _kibibytes, "requested memory", "used memory"),
        _integers(table, "group"),
        _times(table, "requested time"),
        strict=True,
    ):
        cpus = math.gcd(processors, node_size)
        if processors // cpus > MAX_JOB_PODS:
            cause = f"{processors:,} would be more than the limit of {MAX_JOB_PODS:,} pods in a job"
            raise table.error(len(rows), "allocated processors", cause)
        rows.append(
            Row(
                name,
                submit,
                summed_run_times.get(name, run_time),
                pods=processors // cpus,
                millicpus=cpus * 1000,
                memory=math.ceil(kibibytes * 1024) * cpus,
                team="" if group == _UNKNOWN else f"group-{group}",
                time_limit=limit if limit > 0 else None,
            )
        )
    _note_what_is_left_out(table)
    start = facts.get("unixstarttime")
    return Trace(rows, datetime.fromtimestamp(start, UTC) if start else None, table.notes)


def _fields(line: str) -> list[str]:
    return line.partition(";")[0].split()


def _is_job(fields: Sequence[str]) -> bool:
    return len(fields) >= _TELLING_FIELDS and all(map(NUMBER.fullmatch, fields[:_TELLING_FIELDS]))


def _table(lines: Sequence[str], source: str) -> Table:
    table = Table(source, Header(0, " ", _FIELDS))
    titles = []
    for number, line in enumerate(lines, 1):
        if not (fields := _fields(line)):
            continue
        if not table.rows and not NUMBER.fullmatch(fields[0]):
            titles.append(number)
            continue
        if len(fields) != len(_FIELDS):
            cause = f"an SWF line has {len(_FIELDS)} fields, and this has {len(fields)}"
            raise table.error_at(number, min(len(fields), len(_FIELDS)), cause)
        table.rows.append(list(map(sys.intern, fields)))  # Most are -1.
        table.lines.append(number)
    table.note("this is above the first job, and was passed over", titles)
    return table


def _join_partial_runs(table: Table) -> dict[str, float]:
    """Leaves one line for a job that ran in parts. Returns the run times of those that had no summary."""
    is_part = [status in _PARTIAL for status in _integers(table, "status")]
    if not any(is_part):
        return {}
    names = list(map(str, _integers(table, "job")))
    seen = {name for name, part in zip(names, is_part, strict=True) if not part}
    sums = defaultdict[str, float](float)
    unwanted = []
    for name, part, run_time in zip(names, is_part, _times(table, "run time"), strict=True):
        unwanted.append(part and (name in seen or name in sums))
        if part and name not in seen:
            sums[name] = round(sums[name] + max(0, run_time), 3)
    table.skip("this is a part of a job, and the job was replayed in one piece", unwanted)
    return sums


def _node_size(table: Table, facts: dict[str, int]) -> int:
    """Processors in each node of the logged machine, or 1 if the header does not tell."""
    processors, nodes = facts.get("maxprocs", 0), facts.get("maxnodes", 0)
    if not 0 < nodes < processors or processors % nodes:
        table.note("each processor became a pod with one CPU; SWF has no GPUs")
        return 1
    size = processors // nodes
    table.note(f"a node had {size} processors, so jobs became pods of up to {size} CPUs; SWF has no GPUs")
    return size


def _note_what_is_left_out(table: Table) -> None:
    table.note_rows(
        "this job waited for another, and arrives at its submit time all the same",
        [job > 0 for job in _integers(table, "preceding job")],
    )
    for name in ("queue", "partition"):
        if len(set(table.texts(name))) > 1:
            table.note(f"the jobs differ in their {name}, which was passed over")


def _processors(table: Table) -> list[int]:
    return list(map(int, _first_known(table, _integers, "allocated processors", "requested processors")))


def _first_known(table: Table, read: Callable[[Table, str], Sequence[float]], *names: str) -> list[float]:
    """For each row, the first of these columns that is above 0, or else 0."""
    preferred, other = (read(table, name) for name in names)
    return [first if first > 0 else max(second, 0) for first, second in zip(preferred, other, strict=True)]


def _integers(table: Table, name: str) -> list[int]:
    return table.read(name, lambda text: parse_whole(text, _UNKNOWN, _LARGEST), _UNKNOWN)


def _kibibytes(table: Table, name: str) -> list[float]:
    return table.read(name, lambda text: float(parse_number(text, _UNKNOWN, _LARGEST)), _UNKNOWN)


def _times(table: Table, name: str) -> list[float]:
    return table.read(name, _time, _UNKNOWN)


def _time(text: str) -> float:
    if not NUMBER.fullmatch(text):
        raise ValueError(f"expected seconds, or -1, got {show(text)}")
    return _UNKNOWN if (seconds := float(text)) == _UNKNOWN else checked_seconds(seconds, text)
