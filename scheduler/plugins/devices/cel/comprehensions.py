"""What each comprehension makes of its iterations.

An iteration is the tuple of all variables in scope, of which the comprehension's own come last.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from scheduler.plugins.devices.cel.meter import spend
from scheduler.plugins.devices.cel.values import ORDERED, entries, no_overload, stored_key

STEPS_PER_ERROR = 10

_Iterations = Iterable[tuple[Any, ...]]
_Body = Callable[[tuple[Any, ...]], Any]


def truth(value: Any) -> bool:
    if type(value) is not bool:
        raise no_overload("condition", value)
    return value


def decide(decisive: bool, cases: Iterable[Any], evaluate: Callable[[Any], Any]) -> bool:
    """`||` if `decisive` is true, else `&&`. A decisive case outweighs an error, also an earlier one."""
    failure = None
    for case in cases:
        try:
            if truth(evaluate(case)) is decisive:
                return decisive
        except ValueError as error:
            spend(STEPS_PER_ERROR)
            failure = failure or error
    if failure:
        raise failure
    return not decisive


def sorted_by(keys: list[Any], items: list[Any]) -> list[Any]:
    for key in keys:
        if type(key) is not type(keys[0]) or type(key) not in ORDERED:
            raise no_overload("sort", keys[0], key)
        spend(len(keys).bit_length() * (1 + (len(key) >> 10 if type(key) in (str, bytes) else 0)))
    return [items[index] for index in sorted(range(len(items)), key=keys.__getitem__)]


def _kept(iterations: _Iterations, conditions: tuple[_Body, ...]) -> _Iterations:
    """There is one condition or none."""
    return (each for each in iterations if truth(conditions[0](each))) if conditions else iterations


def _exists_one(iterations: _Iterations, condition: _Body) -> bool:
    return sum(truth(condition(each)) for each in iterations) == 1


def _filter(iterations: _Iterations, condition: _Body) -> list[Any]:
    return [each[-1] for each in iterations if truth(condition(each))]


def _transform_list(iterations: _Iterations, *bodies: _Body) -> list[Any]:
    return [bodies[-1](each) for each in _kept(iterations, bodies[:-1])]


def _transform_map(iterations: _Iterations, *bodies: _Body) -> dict[Any, Any]:
    return {stored_key(each[-2]): bodies[-1](each) for each in _kept(iterations, bodies[:-1])}


def _transform_map_entry(iterations: _Iterations, *bodies: _Body) -> dict[Any, Any]:
    result = {}
    for each in _kept(iterations, bodies[:-1]):
        if not isinstance(added := bodies[-1](each), dict):
            raise no_overload("transformMapEntry", added)
        spend(2 * len(added))
        for key, value in entries(added):
            if stored_key(key) in result:
                raise ValueError(f"insert failed: key {key} already exists")
            result[stored_key(key)] = value
    return result


def _sort_by(iterations: _Iterations, key: _Body) -> list[Any]:
    listed = list(iterations)
    return sorted_by([key(each) for each in listed], [each[-1] for each in listed])


_FOLDS: dict[str, Callable[..., Any]] = {
    "all(x, condition)": partial(decide, False),
    "all(k, v, condition)": partial(decide, False),
    "exists(x, condition)": partial(decide, True),
    "exists(k, v, condition)": partial(decide, True),
    "exists_one(x, condition)": _exists_one,
    "exists_one(k, v, condition)": _exists_one,
    "existsOne(k, v, condition)": _exists_one,
    "filter(x, condition)": _filter,
    "map(x, result)": _transform_list,
    "map(x, condition, result)": _transform_list,
    "sortBy(x, result)": _sort_by,
    "transformList(k, v, result)": _transform_list,
    "transformList(k, v, condition, result)": _transform_list,
    "transformMap(k, v, result)": _transform_map,
    "transformMap(k, v, condition, result)": _transform_map,
    "transformMapEntry(k, v, result)": _transform_map_entry,
    "transformMapEntry(k, v, condition, result)": _transform_map_entry,
}
FORMS = {
    (form.partition("(")[0], 2 + form.count(",")): (2 if "(k, v" in form else 1, fold)
    for form, fold in _FOLDS.items()
}
"""By name and number of operands, the receiver included: how many variables it declares, and its fold."""
