"""Conversions between the basic types. Text is read and written as Go does it."""

import math
import re
from contextlib import suppress
from decimal import Decimal

from scheduler.plugins.devices.cel.library.table import Table
from scheduler.plugins.devices.cel.values import TYPE_NAMES, Type, Uint, checked_int, checked_uint

STEPS, LENGTH_PER_STEP = 5, 2

_BOOLS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True)
_BOOLS |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False)
_DIGITS = r"[0-9]+(_[0-9]+)*"
_DECIMAL = re.compile(rf"[+-]?({_DIGITS}(\.({_DIGITS})?)?|\.{_DIGITS})([eE][+-]?{_DIGITS})?")
_HEXADECIMAL = re.compile(r"[+-]?0x([\da-f]+(\.[\da-f]*)?|\.[\da-f]+)p[+-]?\d+", re.ASCII | re.IGNORECASE)
_NOT_FINITE = re.compile(r"[+-]?inf(inity)?|nan", re.ASCII | re.IGNORECASE)


def _cannot_convert(value: object, kind: str) -> ValueError:
    return ValueError(f"type conversion error from {value!r} to {kind}")


def _parse_integer(text: str, signs: str) -> int:
    digits = text[1:] if text[:1] in signs else text
    if not (digits.isascii() and digits.isdigit() and len(digits) < 1000):
        raise _cannot_convert(text, "an integer")
    return int(text)


def _parse_double(text: str) -> float:
    if _NOT_FINITE.fullmatch(text) or (_DECIMAL.fullmatch(text) and math.isfinite(float(text))):
        return float(text)
    if _HEXADECIMAL.fullmatch(text):
        with suppress(OverflowError):
            return float.fromhex(text)
    raise _cannot_convert(text, "double")


def _parse_bool(text: str) -> bool:
    if text not in _BOOLS:
        raise _cannot_convert(text, "bool")
    return _BOOLS[text]


def _double_to_int(number: float) -> int:
    if not -(2**63) < number < 2**63:
        raise ValueError("integer overflow")
    return int(number)


def _double_to_uint(number: float) -> Uint:
    if not 0 <= number < 2**64:
        raise ValueError("unsigned integer overflow")
    return Uint(number)


def double_text(number: float) -> str:
    """The fewest digits that identify it, with an exponent from a million up and below 0.0001."""
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "+Inf" if number > 0 else "-Inf"
    shortest = Decimal(repr(number)).normalize()
    if -4 <= (exponent := shortest.adjusted()) < 6:
        return f"{shortest:f}"
    return f"{shortest.scaleb(-exponent):f}e{exponent:+03}"


FUNCTIONS: Table = {
    "dyn(dyn)": lambda value: value,
    "type(dyn)": lambda value: Type(TYPE_NAMES[type(value)]),
    "bool(bool)": bool,
    "bool(string)": _parse_bool,
    "int(int|uint)": checked_int,
    "int(double)": _double_to_int,
    "int(string)": lambda text: checked_int(_parse_integer(text, "+-")),
    "uint(int|uint)": checked_uint,
    "uint(double)": _double_to_uint,
    "uint(string)": lambda text: checked_uint(_parse_integer(text, "")),
    "double(int|uint|double)": float,
    "double(string)": _parse_double,
    "bytes(bytes)": bytes,
    "bytes(string)": str.encode,
    "string(string|int|uint)": str,
    "string(bool)": lambda value: str(value).lower(),
    "string(double)": double_text,
    "string(bytes)": bytes.decode,
}
