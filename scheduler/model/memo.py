"""Memoization that is bounded in bytes, since users choose how large their objects are."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar, TypeVarTuple

import msgspec

Args = TypeVarTuple("Args")
V = TypeVar("V")

_ENTRY_OVERHEAD = 256

_encode = msgspec.json.Encoder(enc_hook=lambda _: None).encode


def encoded_size(value: object) -> int:
    """The length of the plain data in a value, as JSON. Other objects count for next to nothing."""
    try:
        return len(_encode(value))
    except (TypeError, ValueError):  # Such as a dict with tuples for keys.
        return len(repr(value))


def memoized(function: Callable[[*Args], V], max_bytes: int = 2**20) -> Callable[[*Args], V]:
    """Remembers results until their arguments add up to `max_bytes`, and then starts afresh.

    Keeping no order of use leaves a hit entirely to `functools.cache`, which is written in C.
    """
    held = 0

    def on_miss(*args: *Args) -> V:
        nonlocal held
        size = _ENTRY_OVERHEAD
        for arg in args:
            size += len(arg) if isinstance(arg, (str, bytes)) else encoded_size(arg)
        held += size
        if held > max_bytes:
            remembering.cache_clear()
            held = size
        return function(*args)

    remembering = cache(on_miss)
    return remembering  # type: ignore[return-value]  # `cache` erases the types of the arguments.
