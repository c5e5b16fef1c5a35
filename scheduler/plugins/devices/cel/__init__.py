"""An interpreter of CEL as Kubernetes sets it up for device selectors.

No CEL library for Python can be made to do this. Kubernetes adds types of its own and a map with a
default, accepts deeper nesting than they do, and berth must be able to stop an evaluation at any point.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from scheduler.model.device_slices import Attribute, DeviceProperties
from scheduler.plugins.devices.cel import compiler, reads
from scheduler.plugins.devices.cel.library import quantities, semvers
from scheduler.plugins.devices.cel.meter import MAX_STEPS, METER, Abort
from scheduler.plugins.devices.cel.syntax import CompileError, parse
from scheduler.plugins.devices.cel.values import TYPE_NAMES, Domains

_MAX_MESSAGE = 300


@lru_cache(256)
def names_read(expression: str) -> tuple[str, ...] | None:
    """The attributes and capacities that an expression names. None if it might read any."""
    try:
        return reads.names_read(parse(expression))
    except CompileError:
        return ()


def compiled(expression: str) -> Callable[[DeviceProperties], tuple[bool | str, int]]:
    """A function that gives the expression's value for a device, or the text of an error, and its steps."""
    try:
        tree = parse(expression)
        program, size = compiler.evaluator(tree, ("device",)), tree.size
    except CompileError as error:
        message = f"CEL compile error: {error}"[:_MAX_MESSAGE]
        return lambda properties: (message, 1)

    def evaluate(properties: DeviceProperties) -> tuple[bool | str, int]:
        METER.steps = 10 + size + 4 * properties.count
        return _evaluate(program, properties), min(METER.steps, MAX_STEPS)

    return evaluate


def _evaluate(program: compiler.Evaluator, properties: DeviceProperties) -> bool | str:
    try:
        result = program((_device(properties),))
    except (ValueError, Abort) as error:
        return f"CEL runtime error: {error}"[:_MAX_MESSAGE]
    except RecursionError:
        return "CEL runtime error: a value is nested too deeply"
    if type(result) is not bool:
        return f"CEL runtime error: the result is of type {TYPE_NAMES.get(type(result), 'int')}, not bool"
    return result


def _device(properties: DeviceProperties) -> dict[str, Any]:
    return {
        "driver": properties.driver,
        "attributes": _by_domain(properties.driver, properties.attributes),
        "capacity": _by_domain(properties.driver, properties.capacity),
        "allowMultipleAllocations": properties.allow_multiple_allocations,
    }


def _by_domain(driver: str, attributes: tuple[Attribute, ...]) -> Domains:
    domains = Domains()
    for qualified, kind, value in attributes:
        if kind == "version":
            value = semvers.parse(str(value))
        elif kind == "quantity":
            value = quantities.of_nanos(value)
        domain, _, name = qualified.rpartition("/")
        domains.setdefault(domain or driver, {})[name] = value
    return domains
