"""Functions of strings. Positions count code points."""

import string
from typing import Any

from scheduler.plugins.devices.cel.library.table import Table
from scheduler.plugins.devices.cel.meter import spend
from scheduler.plugins.devices.cel.values import no_overload

STEPS, LENGTH_PER_STEP = 2, 8

_TO_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_TO_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)
_ESCAPES = str.maketrans(
    {raw: f"\\{letter}" for raw, letter in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)}
)
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def _within(text: str, index: int) -> int:
    if not 0 <= index <= len(text):
        raise ValueError(f"index out of range: {index}")
    return index


def _substring(text: str, start: int, end: int) -> str:
    if start > end:
        raise ValueError(f"invalid substring range. start: {start}, end: {end}")
    return text[_within(text, start) : _within(text, end)]


def _index_of(text: str, part: str, start: int = 0) -> int:
    if not part:
        return start
    if start < 0:
        raise ValueError(f"index out of range: {start}")
    return text.find(part, start)


def _last_index_of(text: str, part: str, start: int) -> int:
    if not part:
        return start
    if start < 0:
        raise ValueError(f"index out of range: {start}")
    spend(len(text) * len(part) >> 10)  # Searching backwards can take quadratic time.
    return text.rfind(part, 0, start + len(part)) if start < len(text) else -1


def _replace(text: str, old: str, new: str, most: int = -1) -> str:
    count = text.count(old) if most < 0 else min(most, text.count(old))
    spend(count * len(new) // LENGTH_PER_STEP)
    return text.replace(old, new, count)


def _split(text: str, separator: str, most: int = -1) -> list[str]:
    if most == 0:
        return []
    if separator:
        return text.split(separator, max(most - 1, -1))
    return [*text[: most - 1], text[most - 1 :]] if 0 < most < len(text) else list(text)


def _join(items: list[Any], separator: str = "") -> str:
    for item in items:
        if type(item) is not str:
            raise no_overload("join", item)
        spend(1 + (len(item) + len(separator)) // LENGTH_PER_STEP)
    return separator.join(items)


FUNCTIONS: Table = {
    "string.contains(string)": lambda text, part: part in text,
    "string.startsWith(string)": str.startswith,
    "string.endsWith(string)": str.endswith,
    "string.charAt(int)": lambda text, index: text[_within(text, index) : index + 1],
    "string.indexOf(string)": _index_of,
    "string.indexOf(string, int)": _index_of,
    "string.lastIndexOf(string)": lambda text, part: _last_index_of(
        text, part, max(0, len(text) - bool(part))
    ),
    "string.lastIndexOf(string, int)": _last_index_of,
    "string.lowerAscii()": lambda text: text.translate(_TO_LOWER),
    "string.upperAscii()": lambda text: text.translate(_TO_UPPER),
    "string.replace(string, string)": _replace,
    "string.replace(string, string, int)": _replace,
    "string.split(string)": _split,
    "string.split(string, int)": _split,
    "string.substring(int)": lambda text, start: _substring(text, start, len(text)),
    "string.substring(int, int)": _substring,
    "string.trim()": lambda text: text.strip(_SPACES),
    "list.join()": _join,
    "list.join(string)": _join,
    "strings::quote(string)": quoted,
}
