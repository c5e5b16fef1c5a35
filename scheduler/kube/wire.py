"""The envelopes around objects in lists and watches. The objects themselves stay undecoded."""

import re
from collections.abc import Callable
from typing import TypeVar

import msgspec

from scheduler.kube.errors import ReplyLost
from scheduler.model.resource import Json

_E = TypeVar("_E")

_MAX_DEPTH = 200
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]|\\.)*+"|[][{}]')


class Metadata(msgspec.Struct, rename="camel", gc=False):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Page(msgspec.Struct, gc=False):
    metadata: Metadata
    items: list[msgspec.Raw] | None


class Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class _Object(msgspec.Struct, gc=False):
    metadata: Metadata


_PAGE = msgspec.json.Decoder(Page)
_EVENT = msgspec.json.Decoder(Event)
_OBJECT = msgspec.json.Decoder(_Object)


def page(data: Json) -> Page:
    return _decode(_PAGE, data)


def event(data: Json) -> Event:
    return _decode(_EVENT, data)


def metadata(data: Json) -> Metadata:
    return _decode(_OBJECT, data).metadata


def decode_any_depth(decode: Callable[[Json], _E], data: Json) -> _E:
    try:
        return decode(data)
    except RecursionError:
        return decode(_pruned(bytes(data)))


def _decode(decoder: msgspec.json.Decoder[_E], data: Json) -> _E:
    try:
        return decode_any_depth(decoder.decode, data)
    except ValueError as error:
        raise ReplyLost(f"unreadable reply: {error}") from None


def _pruned(data: bytes) -> bytes:
    """`data` with null for whatever is nested too deeply to parse.

    The server stores free-form fields, such as a claim's driver parameters, thousands of levels
    deep. No scheduling rule reads that far, and one such object must not spoil its whole page.
    """
    kept = []
    depth = start = 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == _MAX_DEPTH:
                kept.append(data[start : token.start()])
        elif token[0] in (b"]", b"}"):
            if depth == _MAX_DEPTH:
                start = token.end()
            depth -= 1
    if depth:
        raise ValueError("unbalanced brackets")
    return b"null".join([*kept, data[start:]])
