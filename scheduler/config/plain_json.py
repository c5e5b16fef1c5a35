"""The quick way to read a large JSON dump. Anything unusual is left to the reader that can explain it."""

from collections.abc import Callable, Iterator
from mmap import mmap
from typing import Any

import msgspec
import numpy as np

_ITEMS_AT_A_TIME = 100
_ALL_BUT_BRACKETS_AND_QUOTES = bytes(set(range(256)) - set(b'[]{}"'))


Compact = Callable[[Any], Any]
"""Gives an item of a list in a smaller form, which must encode to the same JSON."""


class _Item:
    """msgspec calls a hook for a type that it does not know, as soon as it has decoded the value."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


_TopLevel = dict[str, list[_Item] | dict[str, Any] | str | int | float | bool | None]


def read_plain(data: bytes | mmap, depth: int, compact: Compact | None = None) -> dict[str, Any] | None:
    """None unless it is one object in valid UTF-8, with no repeated key, and nested no deeper than this."""
    if not data[:1024].lstrip().startswith(b"{"):
        return None
    colons = 0
    try:
        value: dict[str, Any] = _compacted(data, compact) if compact else msgspec.json.decode(data)
        for piece in map(msgspec.json.encode, _pieces(value)):
            if _depth(piece) > depth:
                return None
            colons += _colons(piece) - 1
    except (ValueError, RecursionError):
        return None
    # A repeated key takes its colon with it. An escaped colon could make up for that.
    escapes_a_colon = data.find(b"\\") >= 0 and max(data.find(b"\\u003a"), data.find(b"\\u003A")) >= 0
    return value if colons + 1 == _colons(data) and not escapes_a_colon else None


def _compacted(data: bytes | mmap, compact: Compact) -> dict[str, Any]:
    """Each item of the object's lists is compacted before the next is decoded, into the same memory."""
    decoded = msgspec.json.decode(data, type=_TopLevel, dec_hook=lambda _, item: _Item(compact(item)))
    return {
        key: [item.value for item in value] if isinstance(value, list) else value
        for key, value in decoded.items()
    }


def _pieces(value: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A list's items come a few at a time, each lot with the key again, so that no large copy is made."""
    items = value.get("items")
    if not isinstance(items, list):
        yield value
        return
    yield value | {"items": []}
    for start in range(0, len(items), _ITEMS_AT_A_TIME):
        yield {"items": items[start : start + _ITEMS_AT_A_TIME]}


def _colons(text: bytes | mmap) -> int:
    """Several times faster than `bytes.count`, in pieces that stay in the processor's cache."""
    codes, piece = np.frombuffer(text, np.uint8), 2**18
    return sum(
        int(np.count_nonzero(codes[at : at + piece] == ord(":"))) for at in range(0, len(codes), piece)
    )


def _depth(json: bytes) -> int:
    unescaped = json.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in json else json
    skeleton = unescaped.translate(bytes.maketrans(b"{}", b"[]"), _ALL_BUT_BRACKETS_AND_QUOTES)
    outside_strings = b"".join(skeleton.replace(b'""', b"").split(b'"')[::2])
    steps = np.where(np.frombuffer(outside_strings, np.uint8) == ord("["), np.int8(1), np.int8(-1))
    return int(steps.cumsum(dtype=np.int32).max())
