"""Quantities. Their values are exact; see `Quantity` for what else is kept."""

import math
import re

from scheduler.model.quantity import INT64_MAX, NANO, parse_nanos
from scheduler.plugins.devices.cel.library.table import Table, comparisons, succeeds
from scheduler.plugins.devices.cel.values import INT_RANGE, Quantity

STEPS, LENGTH_PER_STEP = 6, 1

_PARTS = re.compile(r"([+-]?)(\d*)(?:\.(\d*))?([KMGTPE]i|[eE][+-]?\d{1,18}|[numkMGTPE]?)", re.ASCII)
_EXPONENTS = {suffix: 3 * power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)}
_INT64_DIGITS = {"Ki": 11, "Mi": 8, "Gi": 5, "Ti": 2, "Pi": 0, "Ei": 0}
"""With more digits than this before a binary suffix, or 18 before any other, 64 bits are not used."""


def _parse(text: str) -> Quantity:
    if not text or not (match := _PARTS.fullmatch(text)):
        raise ValueError(f"{text!r} is not a quantity")
    sign, whole, fraction, suffix = match.groups("")
    nanos = parse_nanos(f"{sign}0{whole}.{fraction}{suffix}")
    digits = max(1, len(whole.lstrip("0"))) + len(fraction)
    if suffix in _INT64_DIGITS:
        nanos = max(-INT64_MAX * NANO, min(nanos, INT64_MAX * NANO))
        exponent, is_int64 = 0, not fraction and digits <= _INT64_DIGITS[suffix]
    else:
        exponent = (_EXPONENTS[suffix] if suffix in _EXPONENTS else int(suffix[1:])) - len(fraction)
        is_int64 = digits <= 18 and exponent >= -9
    if not (is_int64 or whole or fraction):
        raise ValueError(f"{text!r} is not a quantity")
    return Quantity(nanos, min(exponent, 350) if is_int64 else -9, is_int64)


def of_nanos(nanos: int) -> Quantity:
    """A device's capacity. The API server writes it with the largest suffix that leaves no fraction."""
    if nanos and nanos % (NANO << 40) == 0:
        tebibytes = nanos // (NANO << 40)
        return Quantity(nanos, 0, True) if abs(tebibytes) < 100 else Quantity(nanos, -9, False)
    multiple, exponent = (nanos, -9) if nanos else (0, 0)
    while multiple and multiple % 1000 == 0 and exponent < 18:
        multiple, exponent = multiple // 1000, exponent + 3
    return Quantity(nanos, exponent, True) if abs(multiple) < 10**18 else Quantity(nanos, -9, False)


def _multiple(nanos: int, exponent: int) -> int:
    return int(nanos // 10 ** (exponent + 9))


def _add(a: Quantity, b: Quantity | int, sign: int) -> Quantity:
    if isinstance(b, int):
        b = Quantity(b * NANO, 0, True)
    nanos, exponent = a.nanos + sign * b.nanos, min(a.exponent, b.exponent)
    if not (a.is_int64 and b.is_int64):
        is_int64 = False
    elif a.nanos and b.nanos:
        is_int64 = all(_multiple(each, exponent) in INT_RANGE for each in (a.nanos, b.nanos, nanos))
    else:
        exponent, is_int64 = b.exponent if b.nanos else a.exponent, True
    return Quantity(nanos, exponent, is_int64, is_computed=True)


def _as_integer(quantity: Quantity) -> int:
    if not quantity.is_int64 or quantity.exponent < 0 or quantity.nanos // NANO not in INT_RANGE:
        raise ValueError("cannot convert value to integer")
    return quantity.nanos // NANO


def _as_float(quantity: Quantity) -> float:
    try:
        return _multiple(quantity.nanos, quantity.exponent) * float(f"1e{quantity.exponent}")
    except OverflowError:
        return math.inf * _sign(quantity)


def _sign(quantity: Quantity) -> int:
    return (quantity.nanos > 0) - (quantity.nanos < 0)


FUNCTIONS: Table = {
    "quantity(string)": _parse,
    "isQuantity(string)": succeeds(_parse),
    "sign(quantity)": _sign,
    "quantity.sign()": _sign,
    "quantity.isInteger()": succeeds(_as_integer),
    "quantity.asInteger()": _as_integer,
    "quantity.asApproximateFloat()": _as_float,
    "quantity.add(quantity|int)": lambda a, b: _add(a, b, 1),
    "quantity.sub(quantity|int)": lambda a, b: _add(a, b, -1),
    **comparisons("quantity"),
}
