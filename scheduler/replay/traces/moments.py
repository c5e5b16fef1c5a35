"""A column of moments, which are all seconds or all dates."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from scheduler.config.durations import MAX_SECONDS, MAX_YEARS, NUMBER, checked_seconds, parse_seconds
from scheduler.config.errors import show
from scheduler.replay.traces.dates import EXPECTED, Dates, to_utc
from scheduler.replay.traces.table import Table

Moment = float | datetime

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LEAST_UNIX_TIME = 10**9  # September 2001
_YEARS = range(1900, 2200)
_COMPACT_DATE = re.compile(r"20\d\d(0[1-9]|1[0-2])[0-3]\d")
_SPREADSHEET_DAYS = (40_179, 54_789)  # 2010 to 2050, as a spreadsheet counts them


def moment_parser(table: Table, names: Sequence[str], plain: Callable[[str], str]) -> Callable[[str], Moment]:
    dates = Dates(table.cells(*names))

    def parse(text: str) -> Moment:
        if not (text[:4].isdigit() and text[4:5] == "-"):  # Spares the usual kind of date the other tries.
            if NUMBER.fullmatch(number := plain(text)):
                return checked_seconds(float(number), text)
            try:
                return parse_seconds(number)
            except ValueError:
                if not any(character.isdigit() for character in text):
                    raise ValueError(f"{EXPECTED}, got {show(text)}") from None
        if (date := dates.parse(text)).year not in _YEARS:
            raise ValueError(f"{show(text)} is not between the years {_YEARS.start} and {_YEARS.stop}")
        return date

    return parse


def from_zero(table: Table, name: str, moments: Sequence[Moment]) -> tuple[list[float], datetime | None]:
    """The column as seconds from the trace's zero, and that zero if it is a date."""
    require_one_kind(table, name, moments, moments[0], f"line {table.lines[0]}")
    if numbers := [moment for moment in moments if not isinstance(moment, datetime)]:
        if (first := min(numbers)) < _LEAST_UNIX_TIME:
            _check_not_dates(table, name, numbers)
            return numbers, None
        table.note(f"the numbers under {name} were taken to be Unix times")
        return [round(number - first, 3) for number in numbers], _UNIX_EPOCH + timedelta(seconds=first)

    dates = [moment for moment in moments if isinstance(moment, datetime)]
    if dates[0].tzinfo is None:
        table.note("the dates have no time zone, and were taken to be in UTC")
    zero = min(dates)
    seconds = [round((date - zero).total_seconds(), 3) for date in dates]
    if (last := max(seconds)) > MAX_SECONDS:
        cause = f"more than the limit of {MAX_YEARS} years after line {table.lines[dates.index(zero)]}"
        raise table.error(seconds.index(last), name, cause)
    return seconds, to_utc(zero)


def _check_not_dates(table: Table, name: str, numbers: Sequence[float]) -> None:
    """A spreadsheet saves a date as a number of days, if its cell has lost its format."""
    if all(_COMPACT_DATE.fullmatch(f"{number:.10g}") for number in numbers):
        table.note(f"the numbers under {name} were taken to be seconds; write dates as 2024-03-25")
    if not _SPREADSHEET_DAYS[0] <= min(numbers) <= max(numbers) <= _SPREADSHEET_DAYS[1]:
        return
    if any(number % 1 for number in numbers):
        raise table.error(
            0,
            name,
            "these numbers could be seconds, or a spreadsheet's dates in days;"
            " format the column as dates, or count the seconds from the first job",
        )
    table.note(f"the numbers under {name} were taken to be seconds, and not a spreadsheet's dates in days")


def require_one_kind(
    table: Table, name: str, moments: Sequence[Moment | None], model: Moment, place_of_model: str
) -> None:
    """Moments of different kinds cannot be put in order."""
    expected = _kind(model)
    for row, moment in enumerate(moments):
        if moment is not None and (kind := _kind(moment)) != expected:
            cause = f"this is {kind}, but {place_of_model} has {expected}; write them all in one way"
            raise table.error(row, name, cause)


def _kind(moment: Moment) -> str:
    if not isinstance(moment, datetime):
        return "a number of seconds"
    return "a date with a time zone" if moment.tzinfo else "a date with no time zone"
