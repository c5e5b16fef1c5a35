"""Optional values. `or`, `orValue` and the two macros skip an operand, so the compiler has them."""

from typing import Any

from scheduler.plugins.devices.cel.library.table import Table
from scheduler.plugins.devices.cel.meter import spend
from scheduler.plugins.devices.cel.values import FIRST_INSTANT, NONE, Duration, Optional, no_overload

STEPS, LENGTH_PER_STEP = 2, 0


def _value(optional: Optional) -> Any:
    if not optional.has_value:
        raise ValueError("optional.none() dereference")
    return optional.value


def _unwrap(optionals: list[Any]) -> list[Any]:
    spend(len(optionals) // 4)
    for each in optionals:
        if type(each) is not Optional:
            raise no_overload("optional.unwrap", each)
    return [each.value for each in optionals if each.has_value]


FUNCTIONS: Table = {
    "optional::none()": lambda: NONE,
    "optional::of(dyn)": lambda value: Optional(True, value),
    "optional::ofNonZeroValue(dyn)": lambda value: (
        Optional(True, value) if value and value not in (Duration(0), FIRST_INSTANT) else NONE
    ),
    "optional::unwrap(list)": _unwrap,
    "list.unwrapOpt()": _unwrap,
    "list.first()": lambda items: Optional(True, items[0]) if items else NONE,
    "list.last()": lambda items: Optional(True, items[-1]) if items else NONE,
    "optional_type.hasValue()": lambda optional: optional.has_value,
    "optional_type.value()": _value,
}
