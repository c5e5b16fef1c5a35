"""A cluster's objects as one JSON `List`, which is what `kubectl get -o json` prints."""

from collections.abc import Iterable
from typing import Any

import msgspec

from scheduler.kube import wire
from scheduler.kube.access import Permission
from scheduler.kube.client import Client
from scheduler.kube.errors import ApiError, KubeError
from scheduler.kube.listing import list_all
from scheduler.model.resource import Json, Object, Resource
from scheduler.simulation.kinds import is_built_in
from scheduler.simulation.scrubbing import scrubbed


class _Line(Object, kw_only=True):
    json: bytes


async def take(client: Client, kinds: Iterable[Resource[Any]]) -> list[bytes]:
    """The pieces of the file, with an object a line. Raises `KubeError` unless it is complete."""
    lines: list[bytes] = []
    forbidden = []
    for kind in kinds:
        try:
            lines += [line.json for line in await list_all(client, _as_lines(kind))]
        except ApiError as error:
            if error.code != 403:
                raise
            forbidden.append(f"  {Permission('list', kind.group, kind.plural)}")
    if forbidden:
        raise KubeError("\n".join(["a snapshot needs these permissions, in all namespaces:", *forbidden]))
    separated = (piece for index, line in enumerate(lines) for piece in (b",\n" if index else b"\n", line))
    return [b'{"apiVersion":"v1","kind":"List","items":[', *separated, b"\n]}\n"]


def _as_lines(kind: Resource[Any]) -> Resource[_Line]:
    def decode(json: Json) -> _Line:
        manifest = {"apiVersion": kind.api_version, "kind": kind.kind, **msgspec.json.decode(json)}
        line = msgspec.json.encode(scrubbed(manifest, built_in=is_built_in(kind)))
        return _Line(name=wire.metadata(json).name, json=line)

    return Resource(kind.api_version, kind.kind, kind.plural, decode)
