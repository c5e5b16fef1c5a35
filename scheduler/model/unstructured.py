"""Objects of any other resource, custom ones included, kept as plain JSON."""

from typing import Any

import msgspec

from scheduler.model.resource import Json, Object, Resource
from scheduler.model.wire import Metadata, Wire


class Unstructured(Object, kw_only=True):
    raw: dict[str, Any]
    """The object as the API server sent it, less managedFields and resourceVersion."""


class _Envelope(Wire):
    metadata: Metadata


def _decode(json: Json) -> Unstructured:
    identity = msgspec.json.decode(json, type=_Envelope).metadata.identity()
    raw = msgspec.json.decode(json)
    for bookkeeping in ("managedFields", "resourceVersion"):
        raw["metadata"].pop(bookkeeping, None)
    return Unstructured(**identity, raw=raw)


def resource(api_version: str, kind: str, plural: str) -> Resource[Unstructured]:
    """Name a resource for `Handle.watch`, such as `resource("example.com/v1", "Rack", "racks")`."""
    return Resource(api_version, kind, plural, _decode)
