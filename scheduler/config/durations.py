"""Lengths of time as people write them. Each function raises ValueError with the cause."""

import re

from pytimeparse.timeparse import timeparse

from scheduler.config.errors import show

MAX_YEARS = 100
MAX_SECONDS = MAX_YEARS * 365.25 * 86400
LONGEST_VALUE = 100

NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?", re.ASCII)
_TWO_PART_CLOCK = re.compile(r"\d+:\d\d")


def parse_seconds(text: str) -> float:
    """A length of time, such as `90`, `1h30m`, `2 days` or `1-12:00:00`, rounded to milliseconds."""
    text = text.strip()
    if _TWO_PART_CLOCK.fullmatch(text):
        raise ValueError(f"{show(text)} could be hours or minutes; write it as 1:30:00 or 1h30m")
    seconds = None
    if len(text) <= LONGEST_VALUE:
        seconds = float(text) if NUMBER.fullmatch(text) else timeparse(text)
    if seconds is None:
        raise ValueError(f"expected seconds, or a length of time such as 1h30m, got {show(text)}")
    return checked_seconds(seconds, text)


def checked_seconds(seconds: float, text: str) -> float:
    if seconds < 0:
        raise ValueError(f"{show(text)} is negative")
    if seconds > MAX_SECONDS:
        raise ValueError(f"{show(text)} is past the limit of {MAX_YEARS} years")
    return round(abs(float(seconds)), 3)


def format_seconds(seconds: float) -> str:
    """Such as `1h30m`, to the second."""
    minutes, rest = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"
