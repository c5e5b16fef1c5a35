"""Every operator and function, chosen by the types of its arguments.

Each module has a table from signatures to implementations. `list.slice(int, int)` is a method, and
`sets::contains(list, list)` is the function `sets.contains`. `a|b` stands for either type, and `dyn` for any.
A module's `STEPS` is the cost of a call, and its `LENGTH_PER_STEP` is how many characters or items of the
arguments cost one step more. An implementation charges for any work beyond that.
"""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from scheduler.plugins.devices.cel.library import (
    addresses,
    conversions,
    lists,
    named_formats,
    operators,
    optionals,
    quantities,
    regex,
    semvers,
    string_format,
    strings,
    times,
    urls,
)
from scheduler.plugins.devices.cel.meter import spend
from scheduler.plugins.devices.cel.syntax import CompileError
from scheduler.plugins.devices.cel.values import TYPE_NAMES, ZEROS, EmptySum, no_overload

_STANDARD = (operators, conversions, times, optionals, strings, string_format, lists, regex)
_KUBERNETES = (quantities, semvers, urls, addresses, named_formats)


class _Overload(NamedTuple):
    implementation: Callable[..., Any]
    steps: int
    length_per_step: int
    """0 if the length of the arguments does not matter."""


class _Function:
    def __init__(self, name: str) -> None:
        self.name = name
        self.overloads: dict[tuple[type, ...], _Overload] = {}

    def call(self, *arguments: Any) -> Any:
        overload = self.overloads.get(tuple(map(type, arguments)))
        if overload is None:
            return self._call_with_zero(arguments)
        implementation, steps, length_per_step = overload
        if length_per_step:
            for argument in arguments:
                if type(argument) in (str, bytes, list):
                    steps += len(argument) // length_per_step
        spend(steps)
        return implementation(*arguments)

    def _call_with_zero(self, arguments: tuple[Any, ...]) -> Any:
        spend(10)
        for zero in ZEROS if EmptySum in map(type, arguments) else ():
            typed = [zero if type(each) is EmptySum else each for each in arguments]
            if tuple(map(type, typed)) in self.overloads:
                return self.call(*typed)
        raise no_overload(self.name, *arguments)


def has_function(name: str) -> bool:
    return name in _NAMES


def function(name: str, is_method: bool, arity: int) -> Callable[..., Any]:
    """A function of the arguments' values, which charges its steps."""
    if found := _FUNCTIONS.get((name, is_method, arity)):
        return found.call
    problem = "found no matching overload for" if name in _NAMES else "undeclared reference to"
    raise CompileError(f"{problem} '{name}'")


def _classes(parameter: str) -> list[type]:
    """A type goes by the last part of its name, in lower case."""
    wanted = parameter.split("|")
    return [
        cls
        for cls, name in TYPE_NAMES.items()
        if parameter == "dyn" or name.rpartition(".")[2].lower() in wanted
    ]


def _functions() -> dict[tuple[str, bool, int], _Function]:
    functions: dict[tuple[str, bool, int], _Function] = {}
    for module in (*_STANDARD, *_KUBERNETES):
        for signature, implementation in module.FUNCTIONS.items():
            callee, _, arguments = signature.removesuffix(")").partition("(")
            receiver, _, name = callee.rpartition(".")
            name, parameters = (
                name.replace("::", "."),
                [each for each in (receiver, *arguments.split(", ")) if each],
            )
            known = functions.setdefault((name, bool(receiver), len(parameters)), _Function(name))
            overload = _Overload(implementation, module.STEPS, module.LENGTH_PER_STEP)
            known.overloads |= dict.fromkeys(product(*map(_classes, parameters)), overload)
    return functions


_FUNCTIONS = _functions()
_NAMES = frozenset(name for name, _, _ in _FUNCTIONS)
