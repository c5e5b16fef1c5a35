"""The output of Slurm's `sacct -P`, with whichever columns it was asked for."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from scheduler.config.durations import NUMBER, checked_seconds, parse_seconds
from scheduler.config.errors import show
from scheduler.replay.traces import slurm_resources
from scheduler.replay.traces.decimal_marks import plain_count
from scheduler.replay.traces.moments import Moment, from_zero, moment_parser, require_one_kind
from scheduler.replay.traces.rows import Row, Trace
from scheduler.replay.traces.table import Header, Table, key_of, read_table

_IDS = ("JobID", "JobIDRaw")
_MOMENTS = ("Submit", "Eligible", "Start", "End")
_LENGTHS = ("ElapsedRaw", "Elapsed", "TimelimitRaw", "Timelimit")
COLUMNS = (*_IDS, "Account", "State", *_MOMENTS, *_LENGTHS, *slurm_resources.COLUMNS)

_NO_VALUE = ("unknown", "none", "n/a", "invalid", "unlimited", "partition_limit")
_NEVER_STARTED = ("PENDING", "REVOKED")
_MAY_END_UNSTARTED = ("CANCELLED", "DEADLINE")
_NOT_ENDED = ("RUNNING", "SUSPENDED")
_MINUTES_AND_SECONDS = re.compile(r"\d+:\d\d")


def is_sacct(header: Header) -> bool:
    return "duration" not in header.keys and any(key_of(name) in header.keys for name in (*_IDS, "JobName"))


def read_sacct(lines: Sequence[str], source: str, header: Header) -> Trace:
    # sacct quotes nothing, so a quote in a job's name is text. A spreadsheet that saved the file does quote.
    quoted = header.separator != "|" or '"' in lines[header.line - 1]
    table = read_table(lines, source, header, COLUMNS, quoted)
    _check_header(table)
    id_column = next(name for name in _IDS if name in table)
    table.require(id_column)
    table.skip(
        "this is a step of a job, and was passed over", ["." in job_id for job_id in table.texts(id_column)]
    )
    times = _Times(table)
    table.skip("this job never ran, and was passed over", _never_ran(table, times))
    table.skip("this run is listed again, and was replayed once", _repeated(table, id_column, times))
    if not table.rows:
        return Trace([], None, table.notes)

    arrivals, zero = times.arrivals()
    durations = times.durations()
    rows = [
        Row(
            name,
            arrival,
            duration,
            pods.count,
            pods.millicpus,
            pods.memory,
            pods.gpus * 1000,
            pods.gpu_types,
            team=account,
            time_limit=limit or None,
        )
        for name, arrival, duration, pods, account, limit in zip(
            _names(table, id_column, arrivals),
            arrivals,
            durations,
            slurm_resources.read_pods(table),
            table.read("Account", str, ""),
            times.lengths("Timelimit", unit=60),
            strict=True,
        )
    ]
    _note_assumptions(table, id_column, durations)
    return Trace(rows, zero, table.notes, has_slurm_gpu_types=any(row.gpu_models for row in rows))


class _Times:
    """The times of the rows that the table has at the moment."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._parse_moment = moment_parser(table, _MOMENTS, plain_count)

    def moments(self, name: str) -> list[Moment | None]:
        parse = self._parse_moment
        return self._table.read(name, lambda text: None if text.lower() in _NO_VALUE else parse(text), None)

    def lengths(self, name: str, unit: int) -> list[float | None]:
        """From the column or its Raw twin. `unit` is the seconds in a plain number."""

        def parse(text: str) -> float | None:
            if text.lower() in _NO_VALUE:
                return None
            if NUMBER.fullmatch(text := plain_count(text)):
                return checked_seconds(float(text) * unit, text)
            return parse_seconds(f"0:{text:0>5}" if _MINUTES_AND_SECONDS.fullmatch(text) else text)

        return self._table.read(f"{name}Raw" if f"{name}Raw" in self._table else name, parse, None)

    def arrivals(self) -> tuple[list[float], datetime | None]:
        """A job that was held, or waited for another, arrives when it became eligible."""
        table, submits, eligibles = self._table, self.moments("Submit"), self.moments("Eligible")
        name = "Submit" if "Submit" in table else "Eligible"
        self._require_one_kind({"Submit": submits, "Eligible": eligibles})
        arrivals = []
        for row, pair in enumerate(zip(submits, eligibles, strict=True)):
            if not (known := [moment for moment in pair if moment is not None]):
                raise table.error(row, name, "a job that ran needs one, and this is unknown")
            arrivals.append(max(known))
        table.note_rows(
            "this job arrives when it became eligible, which was after it was submitted",
            [
                submit is not None and submit != arrival
                for submit, arrival in zip(submits, arrivals, strict=True)
            ],
        )
        return from_zero(table, name, arrivals)

    def durations(self) -> list[float | None]:
        durations = self.lengths("Elapsed", unit=1)
        if None not in durations:
            return durations
        starts, ends = self.moments("Start"), self.moments("End")
        self._require_one_kind({"Start": starts, "End": ends})
        for row, (start, end) in enumerate(zip(starts, ends, strict=True)):
            if durations[row] is None and start is not None and end is not None:
                try:
                    durations[row] = checked_seconds(_between(start, end), "End - Start")
                except ValueError as error:
                    raise self._table.error(row, "End", str(error)) from None
        return durations

    def _require_one_kind(self, columns: dict[str, list[Moment | None]]) -> None:
        for model_name, column in columns.items():
            for line, model in zip(self._table.lines, column, strict=True):
                if model is not None:
                    for name, moments in columns.items():
                        require_one_kind(self._table, name, moments, model, f"{model_name} on line {line}")
                    return


def _between(start: Moment, end: Moment) -> float:
    if isinstance(start, datetime) and isinstance(end, datetime):
        return (end - start).total_seconds()
    assert isinstance(start, float) and isinstance(end, float)
    return end - start


def _check_header(table: Table) -> None:
    def has(*names: str) -> bool:
        return any(name in table for name in names)

    needs = {
        "JobID": has(*_IDS),
        "Submit": has("Submit", "Eligible"),
        "ElapsedRaw": has("ElapsedRaw", "Elapsed") or (has("Start") and has("End")),
        "AllocTRES": has(*slurm_resources.COLUMNS),
    }
    if missing := [name for name, is_met in needs.items() if not is_met]:
        raise table.header_error(f"a replay needs more of sacct's columns; add {','.join(missing)} to its -o")
    known = set(map(key_of, COLUMNS))
    if others := [title for title in table.header.titles if title and key_of(title) not in known]:
        table.note(f"these columns were passed over: {', '.join(map(show, others))}")


def _states(table: Table) -> list[str]:
    """`CANCELLED by 123` is CANCELLED."""
    return table.read("State", lambda text: text.upper().split()[0].rstrip("+"), "")


def _never_ran(table: Table, times: _Times) -> list[bool]:
    """Some releases give a job that was cancelled in the queue a Start, and no time."""
    has_start = "Start" in table
    return [
        state in _NEVER_STARTED
        or (has_start and start.lower() in ("", *_NO_VALUE))
        or (state in _MAY_END_UNSTARTED and duration == 0)
        for state, start, duration in zip(
            _states(table), table.texts("Start"), times.durations(), strict=True
        )
    ]


def _repeated(table: Table, id_column: str, times: _Times) -> list[bool]:
    """Listings of two periods both have a run that spans them. The longer record is the later one."""
    runs = list(zip(*map(table.texts, (id_column, "Submit", "Eligible", "Start")), strict=True))
    if len(set(runs)) == len(runs):
        return [False] * len(runs)
    durations = times.durations()
    kept = {runs[row]: row for row in sorted(range(len(runs)), key=lambda row: durations[row] or 0)}
    return [kept[run] != row for row, run in enumerate(runs)]


def _names(table: Table, id_column: str, arrivals: Sequence[float]) -> list[str]:
    """A requeued job has a row for each run, and the second is `123#2`."""
    ids = table.read(id_column, str, "")
    names, runs = list(ids), Counter[str]()
    for row in sorted(range(len(ids)), key=arrivals.__getitem__):
        runs[ids[row]] += 1
        if runs[ids[row]] > 1:
            names[row] = f"{ids[row]}#{runs[ids[row]]}"
    table.note_rows(
        "this is another run of a requeued job, and was replayed as a job of its own",
        [name != job_id for name, job_id in zip(names, ids, strict=True)],
    )
    table.require_unique(id_column, names)
    return names


def _note_assumptions(table: Table, id_column: str, durations: Sequence[float | None]) -> None:
    table.note_rows(
        "this job has no elapsed time or end, so it never ends", [duration is None for duration in durations]
    )
    table.note_rows(
        "this job was still running, and ends after the time that it had run so far",
        [
            duration is not None and (state in _NOT_ENDED or end.lower() in _NO_VALUE)
            for duration, state, end in zip(durations, _states(table), table.texts("End"), strict=True)
        ],
    )
    table.note_rows(
        "this is a part of a heterogeneous job, and was replayed as a job of its own",
        ["+" in job_id for job_id in table.texts(id_column)],
    )
    table.note_rows(
        "this job has its partition's time limit, which sacct does not give, so it has none",
        [
            "partition_limit" in (raw.lower(), limit.lower())
            for raw, limit in zip(table.texts("TimelimitRaw"), table.texts("Timelimit"), strict=True)
        ],
    )
