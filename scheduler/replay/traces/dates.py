"""Dates and times in their usual spellings. Nothing is guessed that would change a result in silence."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cached_property

from dateutil import parser

from scheduler.config.errors import show

EXPECTED = "expected seconds, or a date such as 2024-03-25 14:30:00"

# CST, IST and BST are left out, since each is in wide use for more than one offset.
_ZONE_HOURS = {
    "UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3,
    "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
    "JST": 9, "KST": 9, "SGT": 8, "HKT": 8, "AEST": 10, "AEDT": 11,
}  # fmt: skip
_YEAR_LAST = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)", re.ASCII)
_MINUTES_AND_SECONDS = re.compile(r"(?<=\d):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?![\d:.])", re.ASCII)
_ZONE_BEFORE_OFFSET = re.compile(r"(?:UTC|GMT)(?=[-+]\d)")  # dateutil would reverse the sign, as POSIX does.
_ZONE_AFTER_OFFSET = re.compile(r"(?<=[-+]\d{4}) (?:[A-Z]{3,5}|\(.*\))$")
# A date that comes out differently with these two lacks its year, month or day.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))


class Dates:
    """Reads the dates of one file, which all put the day and the month in one order."""

    def __init__(self, cells: Iterable[str]) -> None:
        self._cells = cells  # Looked at only if a date has two readings.
        self._hours: dict[str, datetime] = {}

    def parse(self, text: str) -> datetime:
        """With a time zone only if the text has one. Raises ValueError with the cause."""
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        # dateutil is slow, so it is asked once for each hour.
        hour, past = text, 0.0
        if (clock := _MINUTES_AND_SECONDS.search(text)) and ":" not in text[: clock.start()]:
            hour = f"{text[: clock.start()]}:00:00{text[clock.end() :]}"
            past = int(clock[1]) * 60 + float((clock[2] or "0").replace(",", "."))
        if hour not in self._hours:
            self._hours[hour] = self._parse_any(hour, text)
        return self._hours[hour] + timedelta(seconds=past)

    def _parse_any(self, text: str, written: str) -> datetime:
        if date := _YEAR_LAST.search(text):
            text = self._with_year_first(text, date, written)
        text = _ZONE_AFTER_OFFSET.sub("", _ZONE_BEFORE_OFFSET.sub("", text))
        try:
            first, second = (parser.parse(text, default=default, tzinfos=_zone) for default in _DEFAULTS)
        except _UnknownZone as zone:
            raise ValueError(f"the time zone {zone} is not known; write an offset such as +02:00") from None
        except (ValueError, ArithmeticError):
            raise ValueError(f"{EXPECTED}, got {show(written)}") from None
        if first != second:
            raise ValueError(f"{show(written)} lacks its year, month or day")
        return first

    def _with_year_first(self, text: str, date: re.Match[str], written: str) -> str:
        if date.start() and text[date.start() - 1].isdigit():  # The end of 2024/03/25.
            return text
        month, day, year = int(date[1]), int(date[3]), int(date[4])
        if day != month and self._is_day_first(date[2], written):
            day, month = month, day
        if len(date[4]) == 2:
            year += 2000 if year < 69 else 1900
        if month > 12:
            raise ValueError(f"{show(written)} has no month where the other dates have theirs")
        return f"{text[: date.start()]}{year}-{month:02}-{day:02}{text[date.end() :]}"

    def _is_day_first(self, separator: str, written: str) -> bool:
        if self._first_telling is not None:
            return int(self._first_telling[1]) > 12
        if separator == ".":  # Whoever writes dates with dots puts the day first.
            return True
        raise ValueError(
            f"{show(written)} could have its day or its month first, and no other date tells which;"
            " write dates as 2024-03-25"
        )

    @cached_property
    def _first_telling(self) -> re.Match[str] | None:
        """The first date whose day cannot be a month."""
        for cell in self._cells:
            date = _YEAR_LAST.search(cell)
            if date and not cell[: date.start()][-1:].isdigit() and max(int(date[1]), int(date[3])) > 12:
                return date
        return None


def to_utc(date: datetime) -> datetime:
    """A date with no time zone is taken to be in UTC."""
    return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)


class _UnknownZone(Exception):
    pass


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    if name is None:
        return None
    if name not in _ZONE_HOURS:
        raise _UnknownZone(name)
    return timezone(timedelta(hours=_ZONE_HOURS[name]))
