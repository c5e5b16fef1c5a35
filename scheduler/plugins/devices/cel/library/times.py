"""Durations and timestamps, to the nanosecond."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from scheduler.model.quantity import NANO
from scheduler.plugins.devices.cel.library.operators import quotient
from scheduler.plugins.devices.cel.library.table import Table
from scheduler.plugins.devices.cel.meter import spend
from scheduler.plugins.devices.cel.values import FIRST_INSTANT, Duration, Timestamp, checked_int

STEPS, LENGTH_PER_STEP = 15, 1

_UNITS = {"ns": 1, "us": 10**3, "\u00b5s": 10**3, "\u03bcs": 10**3, "ms": 10**6}
_UNITS |= {"s": NANO, "m": 60 * NANO, "h": 3600 * NANO}
_TERM = re.compile(rf"(\d+(?:\.\d*)?|\.\d+)({'|'.join(_UNITS)})", re.ASCII)
_DURATION = re.compile(rf"[+-]?(?:0|(?:{_TERM.pattern})+)", re.ASCII)
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\dT)(\d?\d:\d\d:\d\d)(?:[.,](\d+))?(Z|[+-]\d\d:\d\d)", re.ASCII)
_OFFSET = re.compile(r"([+-]?)(\d{1,2}):([0-5]?\d)", re.ASCII)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECONDS = range(FIRST_INSTANT.nanos // NANO, 253_402_300_800)
"""The years 1 to 9999."""


def _duration(nanos: int) -> Duration:
    return Duration(checked_int(nanos))


def _parse_duration(text: str) -> Duration:
    spend(4 * len(text))
    if not _DURATION.fullmatch(text):
        raise ValueError(f"{text!r} is not a duration")
    nanos = sum(int(Fraction(number) * _UNITS[unit]) for number, unit in _TERM.findall(text))
    return _duration(-nanos if text[0] == "-" else nanos)


def duration_text(duration: Duration) -> str:
    whole = quotient(duration.nanos, NANO)
    seconds = whole + (duration.nanos - whole * NANO) / NANO
    return f"{Decimal(repr(seconds)).normalize():f}s"


def _timestamp(nanos: int, offset_seconds: int = 0) -> Timestamp:
    if nanos // NANO not in _SECONDS:
        raise ValueError("timestamp overflow")
    return Timestamp(nanos, offset_seconds)


def _parse_timestamp(text: str) -> Timestamp:
    if not (match := _TIMESTAMP.fullmatch(text)):
        raise ValueError(f"{text!r} is not a timestamp")
    moment = datetime.fromisoformat(match[1] + match[2].zfill(8) + match[4])
    nanos = (moment - _EPOCH) // timedelta(seconds=1) * NANO + int((match[3] or "")[:9].ljust(9, "0"))
    return _timestamp(nanos, int((moment.utcoffset() or timedelta()).total_seconds()))


def _local(timestamp: Timestamp, zone: tzinfo) -> datetime:
    try:
        return (_EPOCH + timedelta(microseconds=timestamp.nanos // 1000)).astimezone(zone)
    except OverflowError:
        raise ValueError("timestamp overflow") from None


def timestamp_text(timestamp: Timestamp) -> str:
    text = _local(timestamp, timezone(timedelta(seconds=timestamp.offset_seconds))).isoformat(
        timespec="seconds"
    )
    fraction = f".{timestamp.nanos % NANO:09}".rstrip("0").rstrip(".")
    return text[:19] + fraction + (text[19:] if timestamp.offset_seconds else "Z")


def _zone(name: str) -> tzinfo:
    if name in ("", "UTC"):
        return UTC
    if match := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3]))
        return timezone(-offset if match[1] == "-" else offset)
    spend(1000)  # It may have to read a file.
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, OSError, ValueError, TypeError):
        raise ValueError(f"unknown time zone {name}") from None


def _getter(part: Callable[[datetime], int]) -> Callable[..., int]:
    return lambda timestamp, zone="UTC": part(_local(timestamp, _zone(zone)))


_PARTS: dict[str, Callable[[datetime], int]] = {
    "getFullYear": lambda moment: moment.year,
    "getMonth": lambda moment: moment.month - 1,
    "getDate": lambda moment: moment.day,
    "getDayOfMonth": lambda moment: moment.day - 1,
    "getDayOfWeek": lambda moment: moment.isoweekday() % 7,
    "getDayOfYear": lambda moment: moment.timetuple().tm_yday - 1,
    "getHours": lambda moment: moment.hour,
    "getMinutes": lambda moment: moment.minute,
    "getSeconds": lambda moment: moment.second,
    "getMilliseconds": lambda moment: moment.microsecond // 1000,
}
FUNCTIONS: Table = {
    "duration(duration)": lambda duration: duration,
    "duration(string)": _parse_duration,
    "timestamp(timestamp)": lambda timestamp: timestamp,
    "timestamp(string)": _parse_timestamp,
    "timestamp(int)": lambda seconds: _timestamp(seconds * NANO),
    "int(duration)": lambda duration: duration.nanos,
    "int(timestamp)": lambda timestamp: timestamp.nanos // NANO,
    "string(duration)": duration_text,
    "string(timestamp)": timestamp_text,
    "-(duration)": lambda duration: _duration(-duration.nanos),
    "+(duration, duration)": lambda a, b: _duration(a.nanos + b.nanos),
    "+(timestamp, duration)": lambda a, b: _timestamp(a.nanos + b.nanos, a.offset_seconds),
    "+(duration, timestamp)": lambda a, b: _timestamp(a.nanos + b.nanos, b.offset_seconds),
    "-(duration, duration)": lambda a, b: _duration(a.nanos - b.nanos),
    "-(timestamp, timestamp)": lambda a, b: _duration(a.nanos - b.nanos),
    "-(timestamp, duration)": lambda a, b: _timestamp(a.nanos - b.nanos, a.offset_seconds),
    "duration.getHours()": lambda duration: quotient(duration.nanos, _UNITS["h"]),
    "duration.getMinutes()": lambda duration: quotient(duration.nanos, _UNITS["m"]),
    "duration.getSeconds()": lambda duration: quotient(duration.nanos, _UNITS["s"]),
    "duration.getMilliseconds()": lambda duration: quotient(duration.nanos, _UNITS["ms"]),
    **{
        f"timestamp.{name}({zone})": _getter(part) for name, part in _PARTS.items() for zone in ("", "string")
    },
}
