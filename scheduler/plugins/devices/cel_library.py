"""The functions that Kubernetes adds to CEL: quantity, semver, lists, regex, URL, IP and CIDR.

The runtime has no opaque types, so a value of one is a map from the type's name to a canonical string.
Equal values are then equal maps, and `<` on them is an error, as it is in Kubernetes.
"""

import ipaddress
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qs, quote, urlsplit

from scheduler.model.quantity import INT64_MAX, NANO, parse_nanos

REPLACED = ("indexOf", "lastIndexOf", "substring")
"""The runtime lacks the first two for lists, and its `substring` cannot reach the end of a string."""

_Opaque = dict[str, str]
_Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_Prefix = ipaddress.IPv4Interface | ipaddress.IPv6Interface

_NUMBER = r"0|[1-9][0-9]*"
_IDENTIFIER = rf"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER = re.compile(
    rf"(({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_IDENTIFIER}(?:\.{_IDENTIFIER})*))?)"
    r"(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)


class Function(NamedTuple):
    name: str
    is_method: bool
    parameters: list[str]
    result: str
    implementation: Callable[..., Any]


def functions(find_all: Callable[[str, str], list[str]]) -> Iterator[Function]:
    """An implementation reports an error by raising it."""
    table = _QUANTITIES | _VERSIONS | _ORDER | _LISTS | _STRINGS | _URLS | _ADDRESSES
    table |= {
        "string.find(string) string": lambda text, pattern: next(iter(find_all(text, pattern)), ""),
        "string.findAll(string) list": find_all,
        "string.findAll(string, int) list": lambda text, pattern, most: find_all(text, pattern)[
            : None if most < 0 else most
        ],
    }
    for signature, implementation in table.items():
        call, _, result = signature.rpartition(" ")
        callee, _, arguments = call.removesuffix(")").partition("(")
        receiver, _, name = callee.rpartition(".")
        if receiver == "ip":  # A namespace, not a type.
            receiver, name = "", callee
        parameters = [each for each in (receiver, *arguments.split(", ")) if each]
        yield Function(name + "_" * (name in REPLACED), bool(receiver), parameters, result, implementation)


def to_value(kind: str, value: Any) -> Any:
    """A device's attribute or capacity, for the runtime."""
    if kind == "version":
        return _semver(value)
    return _of_nanos(value) if kind == "quantity" else value


def _content(value: _Opaque, kind: str) -> str:
    if f"<{kind}>" not in value:
        raise ValueError(f"no such overload: expected a value of type {kind}")
    return value[f"<{kind}>"]


def _succeeds(parse: Callable[..., object]) -> Callable[..., bool]:
    def succeeds(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return succeeds


def _sign(a: Any, b: Any) -> int:
    return int(a > b) - int(a < b)


# Quantities and versions


def _of_nanos(nanos: int) -> _Opaque:
    return {"<quantity>": str(nanos)}


def _quantity(text: str) -> _Opaque:
    if text != text.strip():
        raise ValueError(f"{text!r} is not a quantity")
    return _of_nanos(parse_nanos(text))


def _nanos(quantity: _Opaque) -> int:
    return int(_content(quantity, "quantity"))


def _as_integer(quantity: _Opaque) -> int:
    whole, rest = divmod(_nanos(quantity), NANO)
    if rest or abs(whole) > INT64_MAX:
        raise ValueError("cannot convert value to integer")
    return whole


def _semver(text: str, normalize: bool = False) -> _Opaque:
    """Build metadata takes no part in comparisons, so it is dropped."""
    if normalize:
        parts = [re.sub(r"^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
        text = ".".join([*parts, "0", "0"][:3])
    if not (match := _SEMVER.fullmatch(text)):
        raise ValueError(f"{text!r} is not a semantic version")
    return {"<semver>": match[1]}


def _precedence(version: _Opaque) -> tuple[Any, ...]:
    core, _, pre_release = _content(version, "semver").partition("-")
    identifiers = [(0, int(each)) if each.isdigit() else (1, each) for each in pre_release.split(".")]
    return (*map(int, core.split(".")), not pre_release, identifiers)


def _compare(a: _Opaque, b: _Opaque) -> int:
    key = _precedence if "<semver>" in a else _nanos
    return _sign(key(a), key(b))


_Table = dict[str, Callable[..., Any]]
_QUANTITIES: _Table = {
    "quantity(string) opaque": _quantity,
    "isQuantity(string) bool": _succeeds(_quantity),
    "sign(opaque) int": lambda q: _sign(_nanos(q), 0),
    "opaque.sign() int": lambda q: _sign(_nanos(q), 0),
    "opaque.isInteger() bool": _succeeds(_as_integer),
    "opaque.asInteger() int": _as_integer,
    "opaque.asApproximateFloat() double": lambda q: _nanos(q) / NANO,
    "opaque.add(opaque) opaque": lambda a, b: _of_nanos(_nanos(a) + _nanos(b)),
    "opaque.add(int) opaque": lambda a, b: _of_nanos(_nanos(a) + b * NANO),
    "opaque.sub(opaque) opaque": lambda a, b: _of_nanos(_nanos(a) - _nanos(b)),
    "opaque.sub(int) opaque": lambda a, b: _of_nanos(_nanos(a) - b * NANO),
}
_VERSIONS: _Table = {
    "semver(string) opaque": _semver,
    "semver(string, bool) opaque": _semver,
    "isSemver(string) bool": _succeeds(_semver),
    "isSemver(string, bool) bool": _succeeds(_semver),
    "opaque.major() int": lambda version: _precedence(version)[0],
    "opaque.minor() int": lambda version: _precedence(version)[1],
    "opaque.patch() int": lambda version: _precedence(version)[2],
}
_ORDER: _Table = {
    "opaque.compareTo(opaque) int": _compare,
    "opaque.isLessThan(opaque) bool": lambda a, b: _compare(a, b) < 0,
    "opaque.isGreaterThan(opaque) bool": lambda a, b: _compare(a, b) > 0,
}


# Lists and strings


def _positions(items: list[Any], wanted: Any) -> list[int]:
    """To Python, though not to CEL, `true` equals 1."""
    same_kind = [isinstance(item, bool) == isinstance(wanted, bool) for item in items]
    return [index for index, item in enumerate(items) if item == wanted and same_kind[index]]


def _sum(items: list[Any]) -> Any:
    total = sum(items[1:], items[0]) if items else 0
    if isinstance(total, int) and abs(total) > INT64_MAX:
        raise ValueError("integer overflow")
    return total


def _within(text: str, index: int) -> int:
    if not 0 <= index <= len(text):
        raise ValueError(f"index out of range: {index}")
    return index


def _substring(text: str, start: int, end: int) -> str:
    if start > end:
        raise ValueError(f"invalid substring range. start: {start}, end: {end}")
    return text[_within(text, start) : _within(text, end)]


_LISTS: _Table = {
    "list.isSorted() bool": lambda items: items == sorted(items),
    "list.sum() dyn": _sum,
    "list.min() dyn": min,
    "list.max() dyn": max,
}
for _kind in ("bool", "int", "uint", "double", "string", "bytes", "duration", "timestamp", "list", "opaque"):
    # The runtime never dispatches to a parameter of type `dyn`.
    _LISTS[f"list.indexOf({_kind}) int"] = lambda items, item: min(_positions(items, item), default=-1)
    _LISTS[f"list.lastIndexOf({_kind}) int"] = lambda items, item: max(_positions(items, item), default=-1)
_STRINGS: _Table = {
    "string.indexOf(string) int": lambda text, part: text.find(part),
    "string.indexOf(string, int) int": lambda text, part, start: text.find(part, _within(text, start)),
    "string.lastIndexOf(string) int": lambda text, part: text.rfind(part),
    "string.lastIndexOf(string, int) int": lambda text, part, start: text.rfind(
        part, 0, _within(text, start) + len(part)
    ),
    "string.substring(int) string": lambda text, start: _substring(text, start, len(text)),
    "string.substring(int, int) string": _substring,
}


# URLs and addresses


def _url(text: str) -> _Opaque:
    parts = urlsplit(text)
    malformed = re.search(r"[\0-\x1f\x7f]|^ ", text) or re.search(r"%(?![0-9a-fA-F]{2})", parts.path)
    port_is_sound = re.fullmatch(r"(.*@)?(\[.*\]|[^: ]*)(:[0-9]*)?", parts.netloc)
    if malformed or not port_is_sound or not (parts.scheme or text.startswith("/")):
        raise ValueError(f"{text!r} is neither an absolute URL nor an absolute path")
    return {"<url>": text}


def _parts(url: _Opaque) -> SplitResult:
    return urlsplit(_content(url, "url"))


def _host(url: _Opaque) -> str:
    return _parts(url).netloc.rpartition("@")[2]


def _port(url: _Opaque) -> str:
    return _host(url).rpartition("]")[2].partition(":")[2]


def _parse_address(text: str) -> _Address:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address) and (address.ipv4_mapped or address.scope_id):
        raise ValueError(f"{text!r} has a zone or is an IPv4-mapped address")
    return address


def _parse_prefix(text: str) -> _Prefix:
    address, _, length = text.partition("/")
    if not re.fullmatch(_NUMBER, length):
        raise ValueError(f"{text!r} is not a CIDR")
    return ipaddress.ip_interface(f"{_parse_address(address)}/{length}")


def _address(ip: _Opaque | str) -> _Address:
    return _parse_address(ip if isinstance(ip, str) else _content(ip, "ip"))


def _prefix(cidr: _Opaque | str) -> _Prefix:
    return _parse_prefix(cidr if isinstance(cidr, str) else _content(cidr, "cidr"))


def _contains_ip(cidr: _Opaque, ip: _Opaque | str) -> bool:
    return _address(ip) in _prefix(cidr).network


def _contains_cidr(cidr: _Opaque, other: _Opaque | str) -> bool:
    outer, inner = _prefix(cidr).network, _prefix(other).network
    return inner.network_address in outer and inner.prefixlen >= outer.prefixlen


def _is_link_local_multicast(ip: _Opaque) -> bool:
    octets = _address(ip).packed
    return octets[:3] == b"\xe0\0\0" if len(octets) == 4 else (octets[0], octets[1] & 0xF) == (0xFF, 2)


def _is_global_unicast(ip: _Opaque) -> bool:
    address = _address(ip)
    special = address.is_unspecified or address.is_loopback or address.is_multicast or address.is_link_local
    return not special and str(address) != "255.255.255.255"


_URLS: _Table = {
    "url(string) opaque": _url,
    "isURL(string) bool": _succeeds(_url),
    "opaque.getScheme() string": lambda url: _parts(url).scheme,
    "opaque.getHost() string": _host,
    "opaque.getHostname() string": lambda url: re.sub(r":[0-9]*$", "", _host(url)).strip("[]"),
    "opaque.getPort() string": _port,
    "opaque.getEscapedPath() string": lambda url: quote(_parts(url).path, safe="/%!$&'()*+,;=:@[]"),
    "opaque.getQuery() dyn": lambda url: parse_qs(_parts(url).query, keep_blank_values=True),
}
_ADDRESSES: _Table = {
    "ip(string) opaque": lambda text: {"<ip>": str(_address(text))},
    "isIP(string) bool": _succeeds(_address),
    "ip.isCanonical(string) bool": lambda text: str(_address(text)) == text,
    "opaque.family() int": lambda ip: _address(ip).version,
    "opaque.isUnspecified() bool": lambda ip: _address(ip).is_unspecified,
    "opaque.isLoopback() bool": lambda ip: _address(ip).is_loopback,
    "opaque.isLinkLocalUnicast() bool": lambda ip: _address(ip).is_link_local,
    "opaque.isLinkLocalMulticast() bool": _is_link_local_multicast,
    "opaque.isGlobalUnicast() bool": _is_global_unicast,
    "cidr(string) opaque": lambda text: {"<cidr>": str(_prefix(text))},
    "isCIDR(string) bool": _succeeds(_prefix),
    "opaque.containsIP(opaque) bool": _contains_ip,
    "opaque.containsIP(string) bool": _contains_ip,
    "opaque.containsCIDR(opaque) bool": _contains_cidr,
    "opaque.containsCIDR(string) bool": _contains_cidr,
    "opaque.ip() opaque": lambda cidr: {"<ip>": str(_prefix(cidr).ip)},
    "opaque.masked() opaque": lambda cidr: {"<cidr>": str(_prefix(cidr).network)},
    "opaque.prefixLength() int": lambda cidr: _prefix(cidr).network.prefixlen,
}
