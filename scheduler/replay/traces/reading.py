"""Opens a trace, and tells its format by what it holds."""

import gzip
import sys
import zlib
from pathlib import Path

from scheduler.config.documents import DocumentError, decode
from scheduler.replay.traces import berth_csv
from scheduler.replay.traces.rows import MAX_TRACE_PODS, Trace
from scheduler.replay.traces.table import find_header
from scheduler.simulation.objects import InputError

MAX_BYTES = 256 * 2**20


def read_trace(path: Path) -> Trace:
    """`-` is standard input. Raises InputError."""
    source = "standard input" if str(path) == "-" else str(path)
    try:
        trace = _parse(decode(_read_bytes(path, source), source), source)
    except DocumentError as error:
        raise InputError(f"{error}; save the trace as text in UTF-8") from None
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


def _parse(text: str, source: str) -> Trace:
    if header := find_header(text, berth_csv.COLUMNS):
        return berth_csv.read_berth_csv(text, source, header)
    raise InputError(f"{source}: expected a header with name, submit and duration")
