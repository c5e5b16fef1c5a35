"""The quick way to read a large JSON dump. Anything unusual is left to the reader that can explain it."""

from typing import Any

import msgspec
import numpy as np

_ALL_BUT_BRACKETS_AND_QUOTES = bytes(set(range(256)) - set(b'[]{}"'))


def read_plain(data: bytes, depth: int) -> dict[str, Any] | None:
    """None unless it is one object in valid UTF-8, with no repeated key, and nested no deeper than this."""
    if not data[:1024].lstrip().startswith(b"{"):
        return None
    try:
        value: dict[str, Any] = msgspec.json.decode(data)
        compact = msgspec.json.encode(value)
    except (ValueError, RecursionError):
        return None
    # A repeated key takes its colon with it. An escaped colon could make up for that.
    escaped = data.count(b"\\u003a") + data.count(b"\\u003A") if b"\\" in data else 0
    return value if not escaped and _colons(compact) == _colons(data) and _depth(compact) <= depth else None


def _colons(text: bytes) -> int:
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
