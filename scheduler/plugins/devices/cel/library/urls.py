"""URLs. Kubernetes accepts what may stand in an HTTP request: an absolute URL or an absolute path."""

import re
from urllib.parse import quote, unquote, unquote_plus, unquote_to_bytes

from scheduler.plugins.devices.cel.library.table import Table, succeeds
from scheduler.plugins.devices.cel.meter import spend
from scheduler.plugins.devices.cel.values import URL

STEPS, LENGTH_PER_STEP = 20, 1

_PARTS = re.compile(r"(?:([A-Za-z][A-Za-z0-9+.-]*):)?([^?]*)(?:\?(.*))?", re.DOTALL)
_CONTROL = re.compile(r"[\0-\x1f\x7f]")
_BAD_ESCAPE = re.compile(r"%(?![0-9a-fA-F]{2})")
_USER = re.compile(r"[\w.:~!$&'()*+,;=%@-]*", re.ASCII)
_HOST = re.compile(r"""(?:[\w.~!$&'()*+,;=:[\]<>"-]|[^\0-\x7f]|%25|%[89a-fA-F][0-9a-fA-F])*""", re.ASCII)
_ESCAPED_PATH = re.compile(r"[\w.~!$&'()*+,;=:@[\]%/-]*", re.ASCII)
_PORT = re.compile(r"(?::[0-9]*)?")


def parse(text: str, *, is_request: bool = True) -> URL:
    """In a request `#` is an ordinary character, and without a scheme so is a leading `//`."""
    rest, _, fragment = (text, "", "") if is_request else text.partition("#")
    match = _PARTS.fullmatch(rest)
    assert match
    scheme, path, authority, opaque = (match[1] or "").lower(), match[2], "", ""
    if scheme and not path.startswith("/"):
        opaque, path = path, ""
    elif path.startswith("//") and (scheme or not (is_request or path.startswith("///"))):
        authority, slash, path = path[2:].partition("/")
        path = slash + path
    user, at, host = authority.rpartition("@")
    if (
        not (scheme or match[2].startswith("/") or rest == "*")
        or _CONTROL.search(rest)
        or any(map(_BAD_ESCAPE.search, (user, path, fragment)))
        or not (_USER.fullmatch(user) and _is_host(host))
    ):
        raise ValueError(f"{text!r} is neither an absolute URL nor an absolute path")
    if not _ESCAPED_PATH.fullmatch(path):
        path = quote(unquote_to_bytes(path), safe="$&+,/:;=@")
    return URL(scheme, user if at else None, unquote(host), path, opaque, match[3], fragment)


def _is_host(host: str) -> bool:
    if host.startswith("["):
        port = host.rpartition("]")[2]
    else:
        port = "".join(host.rpartition(":")[1:]) if ":" in host else ""
    return bool(_PORT.fullmatch(port) and _HOST.fullmatch(host))


def _url(text: str) -> URL:
    parse(text)
    return parse(text, is_request=False)


def _name_and_port(url: URL) -> tuple[str, str]:
    spend(len(url.host) // 16)
    name, colon, port = url.host.rpartition(":")
    if not (colon and _PORT.fullmatch(colon + port)):
        name, port = url.host, ""
    return name[1:-1] if name.startswith("[") and name.endswith("]") else name, port


def _query(url: URL) -> dict[str, list[str]]:
    """A pair that is malformed is left out."""
    spend(2 * len(url.query or ""))
    values: dict[str, list[str]] = {}
    for pair in (url.query or "").split("&"):
        if pair and ";" not in pair and not _BAD_ESCAPE.search(pair):
            key, _, value = pair.partition("=")
            values.setdefault(unquote_plus(key), []).append(unquote_plus(value))
    return values


FUNCTIONS: Table = {
    "url(string)": _url,
    "isURL(string)": succeeds(parse),
    "url.getScheme()": lambda url: url.scheme,
    "url.getHost()": lambda url: url.host,
    "url.getHostname()": lambda url: _name_and_port(url)[0],
    "url.getPort()": lambda url: _name_and_port(url)[1],
    "url.getEscapedPath()": lambda url: url.escaped_path,
    "url.getQuery()": _query,
}
