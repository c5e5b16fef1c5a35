"""Shared parts of decoding API objects' JSON."""

from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from scheduler.model.memo import memoized

V = TypeVar("V")

ABSENT = Raw(b"null")
_LONG = 2**14  # Such a text seldom recurs, and would push the others out of `intern`.
Quantities = dict[str, str | int | float]


class Wire(msgspec.Struct, rename="camel", gc=False):
    """The fields that berth reads of some part of an object, as the API spells them."""


class Value(msgspec.Struct, frozen=True, cache_hash=True, rename="camel", gc=False):
    """An immutable part of an object, which can key a cache by its content."""


def shared(schema: Any, build: Callable[[Any], V], absent: V) -> Callable[[Raw], V]:
    """A decoder that gives one object for equal JSON.

    Replicas repeat each other's labels, tolerations and affinity byte for byte, so they are parsed
    once and stored once.
    """
    decode = msgspec.json.Decoder(schema | None).decode

    @memoized
    def parse(json: bytes) -> V:
        decoded = decode(json)
        return absent if decoded is None else build(decoded)

    return lambda raw: absent if raw is ABSENT else parse(bytes(raw))


# One object for equal strings that recur. Python 3.12 never frees what `sys.intern` is given.
intern: Callable[[str], str] = memoized(str, max_bytes=4 * 2**20)


def _interned(strings: dict[str, str]) -> dict[str, str]:
    return {intern(key): text if len(text) > _LONG else intern(text) for key, text in strings.items()}


def _without_last_applied(annotations: dict[str, str]) -> dict[str, str]:
    annotations.pop("kubectl.kubernetes.io/last-applied-configuration", None)
    return _interned(annotations)


NO_STRINGS: dict[str, str] = {}
decode_labels = shared(dict[str, str], _interned, NO_STRINGS)
decode_annotations = shared(dict[str, str], _without_last_applied, NO_STRINGS)


class Owner(Value, frozen=True):
    """An owner reference."""

    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


decode_controller: Callable[[Raw], Owner | None] = shared(
    list[Owner], lambda owners: next((owner for owner in owners if owner.controller), None), None
)


class Metadata(Wire):
    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: Raw = ABSENT
    annotations: Raw = ABSENT
    owner_references: Raw = ABSENT

    def identity(self) -> dict[str, Any]:
        """The fields of `Object`."""
        return {
            "name": self.name,
            "namespace": intern(self.namespace),
            "uid": self.uid,
            "resource_version": self.resource_version,
            "labels": decode_labels(self.labels),
        }


@lru_cache(maxsize=1024)
def epoch_seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


@memoized
def as_dict(json: bytes) -> dict[str, Any]:
    """Cached, because a per-node plugin asks for the same pod once for every node."""
    return msgspec.json.decode(json, type=dict[str, Any]) if json else {}


def only_fields(json: bytes | Raw, paths: frozenset[str]) -> bytes:
    """Cut an object down to dotted paths, such as `spec.runtimeClassName`. The empty path is all of it."""
    if "" in paths:
        return bytes(json)
    whole, kept = msgspec.json.decode(json), dict[str, Any]()
    for path in sorted(paths):
        *parents, leaf = path.split(".")
        source, target = whole, kept
        for parent in parents:
            source = source.get(parent) if isinstance(source, dict) else None
            if not isinstance(source, dict):
                break
            target = target.setdefault(parent, {})
        if isinstance(source, dict) and leaf in source:
            target[leaf] = source[leaf]
    return msgspec.json.encode(kept)
