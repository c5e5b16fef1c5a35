"""Arithmetic, comparison, membership and size."""

import math
import operator
from typing import Any

from scheduler.plugins.devices.cel.library.table import Table
from scheduler.plugins.devices.cel.meter import spend
from scheduler.plugins.devices.cel.values import (
    checked_int,
    checked_uint,
    compare,
    equal,
    holds,
    no_overload,
    stored_key,
)

STEPS, LENGTH_PER_STEP = 1, 0


def quotient(a: int, b: int) -> int:
    """Rounded towards zero."""
    if b == 0:
        raise ValueError("division by zero")
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _divide_doubles(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _equals(a: Any, b: Any) -> bool:
    if (result := equal(a, b)) is None:
        if type(a) is type(b):
            raise ValueError("no such overload: the result of add() or sub() must be on the left of ==")
        raise no_overload("==", a, b)
    return result


def _compare(a: Any, b: Any) -> int:
    if type(a) in (str, bytes):
        spend(len(a) >> 8)
    return compare(a, b)


def _concatenate(a: Any, b: Any) -> Any:
    spend((len(a) + len(b)) // 16)
    return a + b


FUNCTIONS: Table = {
    "!(bool)": operator.not_,
    "-(int)": lambda a: checked_int(-a),
    "-(double)": operator.neg,
    "+(int, int)": lambda a, b: checked_int(a + b),
    "-(int, int)": lambda a, b: checked_int(a - b),
    "*(int, int)": lambda a, b: checked_int(a * b),
    "/(int, int)": lambda a, b: checked_int(quotient(a, b)),
    "%(int, int)": lambda a, b: a - b * checked_int(quotient(a, b)),
    "+(uint, uint)": lambda a, b: checked_uint(a + b),
    "-(uint, uint)": lambda a, b: checked_uint(a - b),
    "*(uint, uint)": lambda a, b: checked_uint(a * b),
    "/(uint, uint)": lambda a, b: checked_uint(quotient(a, b)),
    "%(uint, uint)": lambda a, b: checked_uint(a - b * quotient(a, b)),
    "+(double, double)": operator.add,
    "-(double, double)": operator.sub,
    "*(double, double)": operator.mul,
    "/(double, double)": _divide_doubles,
    "+(string, string)": _concatenate,
    "+(bytes, bytes)": _concatenate,
    "+(list, list)": _concatenate,
    "==(dyn, dyn)": _equals,
    "!=(dyn, dyn)": lambda a, b: not equal(a, b),
    "in(dyn, list)": lambda item, items: holds(items, item),
    "in(dyn, map)": lambda key, mapping: isinstance(key, int | float | str) and stored_key(key) in mapping,
    "size(string|bytes|list|map)": len,
    "string|bytes|list|map.size()": len,
}
for _kind in ("int|uint|double", "bool", "string", "bytes", "duration", "timestamp"):
    FUNCTIONS |= {
        f"<({_kind}, {_kind})": lambda a, b: _compare(a, b) < 0,
        f"<=({_kind}, {_kind})": lambda a, b: _compare(a, b) <= 0,
        f">({_kind}, {_kind})": lambda a, b: _compare(a, b) > 0,
        f">=({_kind}, {_kind})": lambda a, b: _compare(a, b) >= 0,
    }
