"""Opens a trace, and tells its format by what it holds."""

import gzip
import sys
import zlib
from pathlib import Path

from scheduler.config.documents import DocumentError, decode
from scheduler.config.errors import show
from scheduler.replay.traces import berth_csv, sacct, swf
from scheduler.replay.traces.rows import MAX_TRACE_PODS, Trace
from scheduler.replay.traces.table import HEADER_WITHIN, find_header
from scheduler.simulation.objects import InputError

MAX_BYTES = 256 * 2**20
MAX_LINES = 2_000_000


def read_trace(path: Path) -> Trace:
    """`-` is standard input. Raises InputError."""
    source = "standard input" if str(path) == "-" else str(path)
    try:
        text = decode(_read_bytes(path, source), source)
    except DocumentError as error:
        raise InputError(f"{error}; save the trace as text in UTF-8") from None
    trace = _parse(_split_lines(text, source), source)
    if not trace.rows:
        raise InputError("\n".join([f"{source}: there are no jobs to replay", *trace.notes]))
    if (pods := sum(row.pods for row in trace.rows)) > MAX_TRACE_PODS:
        raise InputError(
            f"{source}: {pods:,} pods are more than the limit of {MAX_TRACE_PODS:,}; replay a shorter period"
        )
    return trace


def _read_bytes(path: Path, source: str) -> bytes:
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{source}: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_BYTES >> 20} MiB; replay a shorter period")
    return data


def _split_lines(text: str, source: str) -> list[str]:
    """Not by `str.splitlines`, which also splits at characters that an editor does not count as lines."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{source}: longer than the limit of {MAX_LINES:,} lines; replay a shorter period")
    return text.split("\n")


def _parse(lines: list[str], source: str) -> Trace:
    if swf.is_swf(lines):
        return swf.read_swf(lines, source)
    header = find_header(lines, (*berth_csv.COLUMNS, *sacct.COLUMNS))
    if header and sacct.is_sacct(header):
        return sacct.read_sacct(lines, source, header)
    if header:
        return berth_csv.read_berth_csv(lines, source, header)
    if swf.is_swf(lines, titles=HEADER_WITHIN):
        return swf.read_swf(lines, source)
    number, first = next(((number, line) for number, line in enumerate(lines, 1) if line.strip()), (1, ""))
    if not first:
        raise InputError(f"{source}: the trace is empty")
    if first.split()[0] in ("JobID", "JobIDRaw"):
        raise InputError(f"{source}:{number}: this is sacct's table for the screen; run it again with -P")
    raise InputError(
        f"{source}:{number}: expected a CSV header with name, submit and duration,"
        f" the header of `sacct -P`, or an SWF log, got {show(first)}"
    )
