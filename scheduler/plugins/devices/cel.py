"""The CEL runtime, made to behave like Kubernetes'. No other module knows of it."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from time import thread_time
from typing import Any

from cel_expr_python import cel

from scheduler.model.device_slices import Attribute, DeviceProperties
from scheduler.plugins.devices import cel_library

_MAX_CPU_SECONDS = 0.5
_EXTENSIONS = ("bindings", "lists", "optional", "regex", "sets", "strings", "two-var-comprehensions")
_MIXED_NUMBERS = re.compile(r"overload for '_[<>]=?_' applied to '\((u?int|double), (u?int|double)\)'")
_TOKEN = re.compile(
    "|".join(
        (
            r"//[^\n]*",
            r"""[bB]?[rR](?P<raw>'''|\"\"\"|'|").*?(?P=raw)""",
            r"""(?P<quote>'''|\"\"\"|'|")(?:\\.|.)*?(?P=quote)""",
            r"(?P<index>\bdevice\s*\.\s*(?:attributes|capacity)\s*\[)(?P<optional>\s*\?)?",
            r"(?P<map>\bdevice\s*\.\s*(?:attributes|capacity))\s*\.\s*(?P<domain>\w+)(?=\s*[.\[])",
            rf"\.\s*(?P<method>{'|'.join(cel_library.REPLACED)})(?=\s*\()",
            r"\w+|[][]",
        )
    ),
    re.DOTALL,
)


class _Meter:
    """Ends an evaluation that spends too long in the library, whose cost Kubernetes rates as it is in Go.

    The runtime cannot be interrupted, but it stops after 10,000 iterations, and a call that fails is quick.
    """

    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        self._deadline, self.exceeded = thread_time() + _MAX_CPU_SECONDS, False

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def metered(*arguments: Any) -> Any:
            if self.exceeded or thread_time() > self._deadline:
                self.exceeded = True
                raise TimeoutError
            return function(*arguments)

        return metered


def compiled(expression: str) -> Callable[[DeviceProperties], bool | str]:
    """A function that gives the expression's value for a device, or the text of an error."""
    try:
        program = _compile(_adapted(expression))
    except RuntimeError as error:
        message = f"CEL compile error: {_reason(str(error))}"
        return lambda properties: message

    def evaluate(properties: DeviceProperties) -> bool | str:
        _METER.start()
        try:
            result = program.eval(data={"device": _device(properties)})
            kind, value = result.type(), result.plain_value()
        except (RuntimeError, ValueError) as error:
            return f"CEL runtime error: {_reason(str(error))}"
        if _METER.exceeded:
            return f"CEL runtime error: the selector takes more than {_MAX_CPU_SECONDS} s on one device"
        if isinstance(value, bool):
            return value
        # The runtime returns an error as a value.
        reason = _reason(str(value)) if kind == cel.Type.ERROR else f"the result is {kind}, not a bool"
        return f"CEL runtime error: {reason}"

    return evaluate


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
    """
    closers: list[str] = []

    def adapt(token: re.Match[str]) -> str:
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
    overloads: dict[str, list[Any]] = {}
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


@lru_cache(maxsize=1024)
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
