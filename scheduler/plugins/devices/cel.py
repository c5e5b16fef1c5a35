"""The CEL runtime, made to behave like Kubernetes'. No other module knows of it."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from cel_expr_python import cel

from scheduler.model.device_slices import Attribute, DeviceProperties
from scheduler.plugins.devices import cel_library

_MAX_STEPS = 400_000
_ITERATION = "berth_iteration"
_MACROS = "all|exists|exists_one|existsOne|filter|map|sortBy|transformList|transformMap|transformMapEntry"
_EXTENSIONS = ("bindings", "lists", "optional", "regex", "sets", "strings", "two-var-comprehensions")
_MIXED_NUMBERS = re.compile(r"overload for '_[<>]=?_' applied to '\((u?int|double), (u?int|double)\)'")
_COMMENTS_AND_STRINGS = (
    r"//[^\n]*",
    r"""[bB]?[rR](?P<raw>'''|\"\"\"|'|").*?(?P=raw)""",
    r"""[bB]?(?P<quote>'''|\"\"\"|'|")(?:\\.|.)*?(?P=quote)""",
)
_DOMAIN = r"""(?:\.\??\w+|\[\??\s*(?:'[\w.-]*'|"[\w.-]*"|device\.driver)\s*\])"""
_NAME = r"""(?:\.\??(?P<field>\w+)\b(?!\s*[(/])|\[\??(?P<mark>['"])(?P<key>\w+)(?P=mark)\])"""
_USE_OF_DEVICE = re.compile(
    "|".join(
        (
            *_COMMENTS_AND_STRINGS,
            r"device\.(?:driver|allowMultipleAllocations)\b",
            rf"device\.(?:attributes|capacity){_DOMAIN}\s*{_NAME}",
            r"(?P<other>device\b)",
            r"\w+",
        )
    ),
    re.DOTALL,
)
_TOKEN = re.compile(
    "|".join(
        (
            *_COMMENTS_AND_STRINGS,
            rf"(?P<macro>\.\s*(?:{_MACROS})\s*\((?:\s*\w+\s*,){{1,2}})",
            r"(?P<index>\bdevice\s*\.\s*(?:attributes|capacity)\s*\[)(?P<optional>\s*\?)?",
            r"(?P<map>\bdevice\s*\.\s*(?:attributes|capacity))\s*\.\s*(?P<domain>\w+)(?=\s*[.\[])",
            rf"\.\s*(?P<method>{'|'.join(cel_library.REPLACED)})(?=\s*\()",
            r"\w+|[][]",
        )
    ),
    re.DOTALL,
)


class _Meter:
    """Estimates an evaluation's steps from its iterations and its library calls, and ends a costly one.

    Kubernetes rates a selector by what it costs in Go, and the library here is far slower. The runtime
    cannot be interrupted, but it stops after 10,000 iterations, and a call that fails is quick.
    """

    def __init__(self) -> None:
        self.start(0)

    def start(self, steps_per_iteration: int) -> None:
        self.steps, self._steps_per_iteration = 0, steps_per_iteration

    def _spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > _MAX_STEPS:
            raise ValueError("too many steps")

    def iteration(self) -> bool:
        self._spend(self._steps_per_iteration)
        return False

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def metered(*arguments: Any) -> Any:
            self._spend(20 + sum(map(_steps_to_pass, arguments)))
            result = function(*arguments)
            self._spend(_steps_to_pass(result))
            return result

        return metered


def _steps_to_pass(value: object) -> int:
    if isinstance(value, list):
        return len(value)
    return len(value) // 4 if isinstance(value, str) else 0


def names_read(expression: str) -> tuple[str, ...] | None:
    """The attributes and capacities that an expression names. None if it uses `device` in any other way."""
    names = set()
    for use in _USE_OF_DEVICE.finditer(expression):
        if use["other"]:
            return None
        if name := use["field"] or use["key"]:
            names.add(name)
    return tuple(sorted(names))


def compiled(expression: str) -> Callable[[DeviceProperties], tuple[bool | str, int]]:
    """A function that gives the expression's value for a device, or the text of an error, and its steps."""
    try:
        program = _compile(_adapted(expression))
    except RuntimeError as error:
        message = f"CEL compile error: {_reason(str(error))}"
        return lambda properties: (message, 1)

    def evaluate(properties: DeviceProperties) -> tuple[bool | str, int]:
        _METER.start(8 + len(expression) // 16)
        result = _evaluate(program, properties)
        return result, 40 + len(expression) // 16 + 8 * properties.count + min(_METER.steps, _MAX_STEPS)

    return evaluate


def _evaluate(program: Any, properties: DeviceProperties) -> bool | str:
    try:
        result = program.eval(data={"device": _device(properties)})
        kind, value = result.type(), result.plain_value()
    except (RuntimeError, ValueError) as error:
        return f"CEL runtime error: {_reason(str(error))}"
    if _METER.steps > _MAX_STEPS:
        return f"CEL runtime error: the selector takes more than {_MAX_STEPS:,} steps on one device"
    if isinstance(value, bool):
        return value
    # The runtime returns an error as a value.
    reason = _reason(str(value)) if kind == cel.Type.ERROR else f"the result is {kind}, not a bool"
    return f"CEL runtime error: {reason}"


def _compile(expression: str) -> Any:
    try:
        return _ENVIRONMENT.compile(expression)
    except RuntimeError as error:
        # Kubernetes orders numbers of different types. So does the runtime, but its checker objects.
        complaints = re.findall(r"ERROR: .*", str(error))
        if complaints and all(_MIXED_NUMBERS.search(each) for each in complaints):
            return _ENVIRONMENT.compile(expression, disable_check=True)
        raise


def _adapted(expression: str) -> str:
    """Make an unknown domain read as an empty map, and call the library's methods where it replaces some.

    The runtime has no maps with a default, and lets nobody add overloads to its own functions.
    Nor does it report its work, so the body of each comprehension first calls the meter.
    """
    closers: list[str] = []

    def adapt(token: re.Match[str]) -> str:
        if token["macro"]:
            return f"{token[0]} {_ITERATION}() ? dyn(false) : "
        if token["index"]:
            closers.append("].or(optional.of({}))" if token["optional"] else "].orValue({})")
            return f"{token['index']}?"
        if token["map"]:
            return f"{token['map']}[?'{token['domain']}'].orValue({{}})"
        if token["method"]:
            return f".{token['method']}_"
        if token[0] == "[":
            closers.append("]")
        return closers.pop() if token[0] == "]" and closers else token[0]

    return _TOKEN.sub(adapt, expression)


def _reason(error: str) -> str:
    """The first line, less the runtime's status codes and its positions, which are in the adapted text."""
    line = re.sub(r"^[A-Z_]+: (ERROR: <input>:\S+ )?| \(in container ''\)", "", error.partition("\n")[0])
    return re.sub(r'^Key not found in map : "(.*)"$', r"no such key: \1", line)


def _device(properties: DeviceProperties) -> dict[str, Any]:
    return {
        "driver": properties.driver,
        "attributes": _by_domain(properties.driver, properties.attributes),
        "capacity": _by_domain(properties.driver, properties.capacity),
        "allowMultipleAllocations": properties.allow_multiple_allocations,
    }


def _by_domain(driver: str, attributes: tuple[Attribute, ...]) -> dict[str, dict[str, Any]]:
    domains: dict[str, dict[str, Any]] = {}
    for qualified, kind, value in attributes:
        domain, _, name = qualified.rpartition("/")
        domains.setdefault(domain or driver, {})[name] = cel_library.to_value(kind, value)
    return domains


def _environment() -> Any:
    overloads = {_ITERATION: [cel.Overload(_ITERATION, cel.Type.BOOL, [], impl=_METER.iteration)]}
    for function in cel_library.functions(_find_all):
        known = overloads.setdefault(function.name, [])
        known.append(
            cel.Overload(
                f"berth_{function.name}_{len(known)}",
                _type(function.result),
                [_type(name) for name in function.parameters],
                is_member=function.is_method,
                impl=_METER.around(function.implementation),
            )
        )
    listed = "".join(f"- name: {name}\n" for name in _EXTENSIONS)
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(f"extensions:\n{listed}"),
        variables={"device": cel.Type.Map(cel.Type.STRING, cel.Type.DYN)},
        functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
    )


def _type(name: str) -> Any:
    dyn = cel.Type.DYN
    containers = {"list": cel.Type.List(dyn), "opaque": cel.Type.Map(dyn, dyn)}
    return containers[name] if name in containers else getattr(cel.Type, name.upper())


@cache
def _replace() -> Any:
    return _ENVIRONMENT.compile("regex.replace(device.text, device.pattern, device.replacement)")


def _find_all(text: str, pattern: str) -> list[str]:
    """By the runtime's RE2, which has Go's syntax and, unlike `re`, takes linear time on any pattern."""
    mark = next(mark for mark in map(chr, range(0xE000, 0x110000)) if mark not in text)
    result = _replace().eval(
        data={"device": {"text": text, "pattern": pattern, "replacement": rf"{mark}\0{mark}"}}
    )
    if result.type() == cel.Type.ERROR:
        raise ValueError(_reason(result.plain_value()))
    return str(result.plain_value()).split(mark)[1::2]


_METER = _Meter()
_ENVIRONMENT = _environment()
