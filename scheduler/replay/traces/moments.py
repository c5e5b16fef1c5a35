"""A column of moments, which are all seconds or all dates."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from scheduler.config.errors import show
from scheduler.replay.traces.dates import Dates, to_utc
from scheduler.replay.traces.table import Table
from scheduler.replay.traces.values import MAX_SECONDS, MAX_YEARS, NUMBER, checked_seconds, parse_seconds

Moment = float | datetime

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LEAST_UNIX_TIME = 10**9  # September 2001
_YEARS = range(1900, 2200)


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
                    raise ValueError(f"expected seconds, or a date and time, got {show(text)}") from None
        if (date := dates.parse(text)).year not in _YEARS:
            raise ValueError(f"{show(text)} is not between the years {_YEARS.start} and {_YEARS.stop}")
        return date

    return parse


def from_zero(table: Table, name: str, moments: Sequence[Moment]) -> tuple[list[float], datetime | None]:
    """The column as seconds from the trace's zero, and that zero if it is a date."""
    require_one_kind(table, name, moments, moments[0], f"line {table.lines[0]}")
    if numbers := [moment for moment in moments if not isinstance(moment, datetime)]:
        if (first := min(numbers)) < _LEAST_UNIX_TIME:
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
