"""`'%s of %d'.format([...])`, in the version of CEL's strings extension that Kubernetes has chosen."""

import math
import re
from typing import Any

from scheduler.plugins.devices.cel.library import strings
from scheduler.plugins.devices.cel.library.conversions import double_text
from scheduler.plugins.devices.cel.library.table import Table
from scheduler.plugins.devices.cel.library.times import duration_text, timestamp_text
from scheduler.plugins.devices.cel.meter import spend
from scheduler.plugins.devices.cel.values import (
    Duration,
    EmptySum,
    Timestamp,
    Type,
    Uint,
    entries,
    no_overload,
)

STEPS, LENGTH_PER_STEP = 5, 4

_CLAUSE = re.compile(r"%%|%(?:\.([0-9]+))?(.?)", re.DOTALL)
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "+")
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def _format(template: str, arguments: list[Any]) -> str:
    remaining = arguments[::-1]

    def filled(clause: re.Match[str]) -> str:
        spend(5)
        if clause[0] == "%%":
            return "%"
        if not remaining:
            raise ValueError(f"index {len(arguments)} out of range")
        text = _clause(clause[2], int(clause[1] or 6), remaining.pop())
        spend(len(text) // LENGTH_PER_STEP)
        return text

    return _CLAUSE.sub(filled, template)


def _clause(verb: str, precision: int, value: Any) -> str:
    match verb, value:
        case "s", _:
            return _text(value)
        case "b", bool():
            return str(int(value))
        case "d" | "b" | "o" | "x" | "X", int() if type(value) is not bool:
            return format(value, verb)
        case "x" | "X", str() | bytes():
            digits = (value.encode() if isinstance(value, str) else value).hex()
            return digits.upper() if verb == "X" else digits
        case "f" | "e", str() if value in _NOT_FINITE:
            return _double(verb, precision, _NOT_FINITE[value])
        case "f" | "e", float() | EmptySum():
            return _double(verb, precision, float(value))
    raise no_overload(f"%{verb}", value)


def _double(verb: str, precision: int, number: float) -> str:
    """As it is written in American English. For `%e` the precision is taken as a width."""
    spend(precision)
    if not math.isfinite(number):
        text = "NaN" if math.isnan(number) else "∞" if number > 0 else "-∞"
    elif verb == "f":
        text = f"{number + 0.0:,.{precision}f}"
    else:
        digits, _, exponent = f"{number + 0.0:e}".partition("e")
        text = f"{digits}\u00d710{exponent.translate(_SUPERSCRIPTS)}"
    return text.rjust(precision if verb == "e" else 0)


def _text(value: Any) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case str() | int():
            return str(value)
        case float():
            return double_text(value)
        case bytes():
            return value.decode()
        case Duration():
            return duration_text(value)
        case Timestamp():
            return timestamp_text(value)
        case Type():
            return value.name
        case list():
            return f"[{', '.join(map(_item, value))}]"
        case dict():
            pairs = sorted((_key(key), _item(item)) for key, item in entries(value))
            return f"{{{', '.join(f'{key}:{item}' for key, item in pairs)}}}"
    raise no_overload("%s", value)


def _quoted(text: str) -> str:
    spend(len(text))
    return "".join(each if each.isprintable() else _escaped(ord(each)) for each in strings.quoted(text))


def _escaped(code: int) -> str:
    return f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


def _key(key: Any) -> str:
    if type(key) not in (bool, int, Uint, str):
        raise no_overload("%s", key)
    return _item(key)


def _item(value: Any) -> str:
    """Inside a list or a map, a value is written much as its literal is."""
    text = _text(value)
    spend(5 + len(text) // LENGTH_PER_STEP)
    match value:
        case str():
            return _quoted(text)
        case bytes():
            return f"b{_quoted(text)}"
        case float():
            return f"{value:.6f}" if math.isfinite(value) else _quoted(text)
        case Duration() | Timestamp():
            return f"{type(value).__name__.lower()}({_quoted(text)})"
    return text


FUNCTIONS: Table = {"string.format(list)": _format}
