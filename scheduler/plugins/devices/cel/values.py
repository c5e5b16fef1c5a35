"""CEL's values, and how they are compared and looked into.

A value's CEL type is its exact Python class, so `True` is no int. An evaluation error is a `ValueError`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address
from typing import Any

from scheduler.plugins.devices.cel.meter import spend

INT_RANGE = range(-(2**63), 2**63)
UINT_RANGE = range(2**64)


class Uint(int):
    __slots__ = ()


class EmptySum(int):
    """The sum of an empty list: the zero of whichever type its use calls for."""

    __slots__ = ()


class Domains(dict[str, Any]):
    """`device.attributes` or `device.capacity`, in which an unknown domain reads as an empty map."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Optional:
    has_value: bool
    value: Any = None


@dataclass(frozen=True, slots=True)
class Type:
    name: str


@dataclass(frozen=True, slots=True, order=True)
class Duration:
    nanos: int


@dataclass(frozen=True, slots=True, order=True)
class Timestamp:
    nanos: int
    offset_seconds: int = field(default=0, compare=False)


@dataclass(frozen=True, slots=True, order=True)
class Quantity:
    """Kubernetes' answers to `isInteger` and `asApproximateFloat` depend on how it holds the number."""

    nanos: int
    exponent: int = field(compare=False)
    """It is held as a whole multiple of ten to this power."""
    is_int64: bool = field(compare=False)
    """Whether that multiple is held in 64 bits."""
    is_computed: bool = field(default=False, compare=False)
    """Kubernetes does not take the result of `add` or `sub` for a quantity on the right of `==`."""


@dataclass(frozen=True, slots=True, order=True)
class Semver:
    """It sorts by precedence, in which build metadata takes no part."""

    major: int
    minor: int
    patch: int
    is_release: bool
    pre_release: tuple[tuple[bool, int | str], ...]
    length: int = field(compare=False)
    """Of its text, which bounds the work of a comparison."""


@dataclass(frozen=True, slots=True)
class URL:
    scheme: str
    user: str | None
    host: str
    escaped_path: str
    opaque: str
    query: str | None
    fragment: str


@dataclass(frozen=True, slots=True)
class IP:
    address: IPv4Address | IPv6Address


@dataclass(frozen=True, slots=True)
class CIDR:
    address: IPv4Address | IPv6Address
    length: int


@dataclass(frozen=True, slots=True)
class Format:
    name: str


NONE = Optional(False)
FIRST_INSTANT = Timestamp(-62_135_596_800 * 10**9)
TYPE_NAMES: dict[type, str] = {
    bool: "bool",
    int: "int",
    Uint: "uint",
    float: "double",
    str: "string",
    bytes: "bytes",
    type(None): "null_type",
    list: "list",
    dict: "map",
    Domains: "map",
    Optional: "optional_type",
    Type: "type",
    Duration: "google.protobuf.Duration",
    Timestamp: "google.protobuf.Timestamp",
    Quantity: "kubernetes.Quantity",
    Semver: "kubernetes.Semver",
    URL: "kubernetes.URL",
    IP: "net.IP",
    CIDR: "net.CIDR",
    Format: "kubernetes.NamedFormat",
}
ZEROS = (0, Uint(0), 0.0, Duration(0))
ORDERED = frozenset({bool, int, Uint, float, str, bytes, Duration, Timestamp})
_NUMBERS = frozenset({int, Uint, float, EmptySum})
_KUBERNETES = frozenset({Quantity, Semver, URL, IP, CIDR, Format})


def no_overload(function: str, *arguments: Any) -> ValueError:
    types = ", ".join(TYPE_NAMES.get(type(each), "int") for each in arguments)
    return ValueError(f"no such overload: {function}({types})")


def checked_int(number: int) -> int:
    if int(number) not in INT_RANGE:
        raise ValueError("integer overflow")
    return int(number)


def checked_uint(number: int) -> Uint:
    if int(number) not in UINT_RANGE:
        raise ValueError("unsigned integer overflow")
    return Uint(number)


def equal(a: Any, b: Any) -> bool | None:
    """None if `a` is of one of Kubernetes' types and `b` is of another. Only `==` makes an error of that."""
    spend(2)
    kind, other = type(a), type(b)
    if kind is list:
        return other is list and len(a) == len(b) and False not in map(equal, a, b)
    if isinstance(a, dict):
        if not isinstance(b, dict) or len(a) != len(b):
            return False
        spend(4 * len(a))
        return all(
            (found := find(b, key)).has_value and equal(value, found.value) is not False
            for key, value in entries(a)
        )
    if kind is other and not (kind is Quantity and b.is_computed):
        if kind is Optional and a.has_value and b.has_value:
            return equal(a.value, b.value)
        if kind is str or kind is bytes:
            spend(len(a) >> 10)
        elif kind is Semver:
            spend(a.length >> 4)
        return bool(a == b)
    if kind in _NUMBERS and other in _NUMBERS:
        return float(a) == float(b) if float in (kind, other) else bool(a == b)
    if EmptySum in (kind, other) and Duration(0) in (a, b):
        return True
    return None if kind in _KUBERNETES and b is not None else False


def compare(a: Any, b: Any) -> int:
    """-1, 0 or 1. Numbers of different types are ordered too."""
    kind, other = type(a), type(b)
    if kind in _NUMBERS and other in _NUMBERS:
        if kind is float or other is float:
            a, b = float(a), float(b)
            if a != a or b != b:
                raise ValueError("NaN values cannot be ordered")
    elif kind is not other or kind not in ORDERED:
        raise no_overload("compare", a, b)
    return -1 if a < b else int(a > b)


def stored_key(key: Any) -> Any:
    """To Python `True` and 1 are one key, so a bool is stored in a tuple."""
    if type(key) is str:
        spend(len(key) >> 6)
    elif not isinstance(key, int | float | None):
        raise ValueError(f"unsupported key type: {TYPE_NAMES[type(key)]}")
    return (key,) if type(key) is bool else key


def entries(container: Any) -> Iterator[tuple[Any, Any]]:
    """A map's keys and values, or a list's indexes and items."""
    if type(container) is list:
        return enumerate(container)
    if isinstance(container, dict):
        return ((key[0] if type(key) is tuple else key, value) for key, value in container.items())
    raise no_overload("iterate", container)


def holds(items: Iterable[Any], wanted: Any) -> bool:
    return any(equal(wanted, item) for item in items)


def find(container: Any, key: Any) -> Optional:
    """`container[?key]`. A value that is no container has no members."""
    if type(container) is Optional:
        container = container.value
    if isinstance(container, dict):
        if (key := stored_key(key)) in container:
            return Optional(True, container[key])
        return Optional(True, {}) if type(container) is Domains else NONE
    if type(container) is list:
        if type(key) not in _NUMBERS or key % 1 != 0:
            raise no_overload("index", container, key)
        if 0 <= key < len(container):
            return Optional(True, container[int(key)])
    return NONE


def member(container: Any, key: Any) -> Any:
    """`container[key]`. Whatever is read from an optional is optional."""
    if type(key) is str and len(key) < 64 and isinstance(container, dict) and key in container:
        return container[key]
    found = find(container, key)
    if type(container) is Optional:
        return found
    if found.has_value:
        return found.value
    raise ValueError(f"{'index out of bounds' if type(container) is list else 'no such key'}: {key}")
