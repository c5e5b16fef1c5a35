"""Mistakes in a plugin's class that would otherwise show only once a pod arrives, or never."""

import difflib
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

from scheduler.framework import Plugin
from scheduler.runtime.faults import describe
from scheduler.runtime.registry import args_type, overrides

_METHODS = {name: value for name, value in vars(Plugin).items() if inspect.isfunction(value)}
_ALIKE = 0.8


def mistakes(plugin: type[Plugin]) -> Iterator[tuple[object, str]]:
    """Each with the class or function that has it."""
    for name, expected in _METHODS.items():
        if overrides(plugin, name) and (cause := _misdeclared(plugin, name, expected)):
            yield getattr(plugin, name), f"{plugin.__name__}.{name} {cause}"
    yield from _misspellings(plugin)
    if not _accepts(plugin, 0):
        yield plugin.__init__, f"{plugin.__name__}.__init__ must take no arguments; read self.args in setup()"
    for name in ("call_timeout", "await_timeout"):
        seconds = getattr(plugin, name)
        if not isinstance(seconds, int | float) or not 0 < seconds < 86400:
            yield plugin, f"{plugin.__name__}.{name} must be a number of seconds, above 0 and under a day"
    try:
        args_type(plugin)
    except Exception as error:
        yield plugin, f"cannot resolve the annotation of {plugin.__name__}.args: {describe(error)}"


def place_of(definition: Any) -> str:
    """`file:line`, as far as it is known."""
    if code := getattr(inspect.unwrap(definition), "__code__", None):
        return f"{code.co_filename}:{code.co_firstlineno}"
    try:
        return f"{inspect.getfile(definition)}:{inspect.getsourcelines(definition)[1]}"
    except (OSError, TypeError):
        return str(getattr(definition, "__module__", "a plugin"))


def _misdeclared(plugin: type[Plugin], name: str, expected: Any) -> str | None:
    method = getattr(plugin, name)
    if not callable(method):
        return "must be a method"
    layers = (method, inspect.unwrap(method))
    if inspect.iscoroutinefunction(expected):
        if not any(map(inspect.iscoroutinefunction, layers)):
            return "must be declared with `async def`"
    elif inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method):
        return "must be declared with `def`, not `async def`; do I/O in run() and keep the result"
    parameters = list(inspect.signature(expected).parameters)
    takes_self = inspect.isfunction(inspect.getattr_static(plugin, name))
    if takes_self and not _accepts(method, len(parameters)):
        return f"must take ({', '.join(parameters)})"
    return None


def _accepts(function: Any, count: int) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(*range(count))
    except TypeError:
        return False
    return True


def _misspellings(plugin: type[Plugin]) -> Iterator[tuple[object, str]]:
    """A method that the class itself uses is a helper, whatever its name."""
    members = [item for cls in plugin.__mro__ if cls is not Plugin for item in vars(cls).items()]
    code = [getattr(inspect.unwrap(member), "__code__", None) for _, member in members if callable(member)]
    used = {name for each in code if each for name in _names_in(each)}
    missing = {_plain(name): name for name in _METHODS if not overrides(plugin, name)}
    for name, member in members:
        if inspect.isfunction(member) and not name.startswith("_") and name not in {*_METHODS, *used}:
            for match in difflib.get_close_matches(_plain(name), missing, 1, _ALIKE):
                advice = f"did you mean {missing[match]}? If not, start its name with an underscore"
                yield member, f"berth never calls {plugin.__name__}.{name}; {advice}"


def _plain(name: str) -> str:
    return name.lower().replace("_", "")


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
