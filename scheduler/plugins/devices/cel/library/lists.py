"""Functions of lists, and of lists taken as sets."""

from itertools import pairwise
from typing import Any

from scheduler.plugins.devices.cel.comprehensions import sorted_by
from scheduler.plugins.devices.cel.library import operators, times
from scheduler.plugins.devices.cel.library.table import Table
from scheduler.plugins.devices.cel.meter import spend
from scheduler.plugins.devices.cel.values import (
    ORDERED,
    Duration,
    EmptySum,
    Uint,
    compare,
    equal,
    holds,
    no_overload,
)

STEPS, LENGTH_PER_STEP = 3, 1

_ADDITION = {
    int: operators.FUNCTIONS["+(int, int)"],
    Uint: operators.FUNCTIONS["+(uint, uint)"],
    float: operators.FUNCTIONS["+(double, double)"],
    Duration: times.FUNCTIONS["+(duration, duration)"],
}


def _sum(items: list[Any]) -> Any:
    if not items:
        return EmptySum()
    spend(len(items))
    total = items[0]
    if type(total) not in _ADDITION:
        raise no_overload("sum", total)
    for item in items[1:]:
        if type(item) is not type(total):
            raise no_overload("+", total, item)
        total = _ADDITION[type(total)](total, item)
    return total


def _order(a: Any, b: Any) -> int:
    """Kubernetes' list library takes two values that cannot be compared with each other for equal."""
    spend(1 + (len(a) >> 8 if type(a) in (str, bytes) else 0))
    try:
        return compare(a, b)
    except ValueError:
        spend(5)
        return 0


def _comparable(function: str, items: list[Any]) -> list[Any]:
    for item in items:
        if type(item) not in ORDERED and type(item) is not EmptySum:
            raise no_overload(function, item)
    return items


def _extreme(function: str, items: list[Any]) -> Any:
    if not items:
        raise ValueError(f"{function} called on empty list")
    best, replaced_if = items[0], 1 if function == "min" else -1
    for item in _comparable(function, items):
        if _order(best, item) == replaced_if:
            best = item
    return best


def _index_of(items: list[Any], wanted: Any, indexes: range) -> int:
    return next((index for index in indexes if equal(items[index], wanted)), -1)


def _slice(items: list[Any], start: int, end: int) -> list[Any]:
    if not 0 <= start <= end <= len(items):
        raise ValueError(f"cannot slice({start}, {end}) of a list of length {len(items)}")
    return items[start:end]


def _flatten(items: list[Any], depth: int = 1) -> list[Any]:
    if depth < 0:
        raise ValueError("level must be non-negative")
    spend(1 + len(items))
    flat = []
    for item in items:
        flat += _flatten(item, depth - 1) if depth and type(item) is list else [item]
    spend(len(flat) // 8)
    return flat


def _distinct(items: list[Any]) -> list[Any]:
    kept: list[Any] = []
    for item in items:
        if not holds(kept, item):
            kept.append(item)
    return kept


def _range(length: int) -> list[int]:
    spend(max(length, 0) // 8)
    return list(range(length))


def _contains(items: list[Any], others: list[Any]) -> bool:
    return all(holds(items, other) for other in others)


FUNCTIONS: Table = {
    "list.isSorted()": lambda items: all(
        _order(a, b) <= 0 for a, b in pairwise(_comparable("isSorted", items))
    ),
    "list.sum()": _sum,
    "list.min()": lambda items: _extreme("min", items),
    "list.max()": lambda items: _extreme("max", items),
    "list.indexOf(dyn)": lambda items, wanted: _index_of(items, wanted, range(len(items))),
    "list.lastIndexOf(dyn)": lambda items, wanted: _index_of(items, wanted, range(len(items))[::-1]),
    "dyn.includes(dyn)": lambda value, wanted: any(
        equal(item, wanted) for item in (value if type(value) is list else [value])
    ),
    "list.slice(int, int)": _slice,
    "list.flatten()": _flatten,
    "list.flatten(int)": _flatten,
    "list.distinct()": _distinct,
    "list.reverse()": lambda items: items[::-1],
    "list.sort()": lambda items: sorted_by(items, items),
    "lists::range(int)": _range,
    "sets::contains(list, list)": _contains,
    "sets::equivalent(list, list)": lambda a, b: _contains(a, b) and _contains(b, a),
    "sets::intersects(list, list)": lambda a, b: any(holds(b, item) for item in a),
}
