"""A cluster's objects as one JSON `List`, as `kubectl get -o json` prints them, and its version."""

from collections.abc import Iterable
from typing import Any

import msgspec

from scheduler.gangs.topology.objects import NETWORK_RESOURCES
from scheduler.kube import discovery, wire
from scheduler.kube.access import Permission
from scheduler.kube.client import Client
from scheduler.kube.errors import ApiError, KubeError
from scheduler.kube.listing import list_all
from scheduler.model.resource import Json, Object, Resource
from scheduler.simulation.kinds import is_built_in
from scheduler.simulation.operators.kinds import OPERATOR_KINDS
from scheduler.simulation.reading import VERSION_KEY
from scheduler.simulation.scrubbing import scrubbed
from scheduler.teams.teams import OPTIONAL_SOURCES


class _Line(Object, kw_only=True):
    json: bytes


async def take(client: Client, kinds: Iterable[Resource[Any]], notes: list[str]) -> list[bytes]:
    """The pieces of the file, with an object a line. Raises `KubeError` if a needed kind is forbidden."""
    lines: list[bytes] = []
    forbidden = []
    for kind in kinds:
        try:
            lines += [line.json for line in await list_all(client, _as_lines(kind))]
        except ApiError as error:
            if error.code != 403:
                raise
            if kind in OPERATOR_KINDS:
                notes.append(f"You may not list {kind}, so they are left out, and their pods are no gangs.")
            elif kind in NETWORK_RESOURCES:
                notes.append(f"You may not list {kind}, so in this snapshot {NETWORK_RESOURCES[kind]}.")
            elif kind in OPTIONAL_SOURCES:
                notes.append(f"You may not list {kind}, so they are left out, and their limits with them.")
            else:
                forbidden.append(f"  {Permission('list', kind.group, kind.plural)}")
    if forbidden:
        raise KubeError(
            "\n".join(["a snapshot needs these permissions, in all namespaces:", *dict.fromkeys(forbidden)])
        )
    head = {"apiVersion": "v1", "kind": "List"}
    try:
        head[VERSION_KEY] = str(await discovery.server_version(client))
    except KubeError as error:
        notes.append(f"The cluster's version is left out, as it cannot be read: {error}")
    separated = (piece for index, line in enumerate(lines) for piece in (b",\n" if index else b"\n", line))
    return [msgspec.json.encode(head).removesuffix(b"}"), b',"items":[', *separated, b"\n]}\n"]


def _as_lines(kind: Resource[Any]) -> Resource[_Line]:
    def decode(json: Json) -> _Line:
        manifest = {"apiVersion": kind.api_version, "kind": kind.kind, **msgspec.json.decode(json)}
        line = msgspec.json.encode(scrubbed(manifest, built_in=is_built_in(kind)))
        return _Line(name=wire.metadata(json).name, json=line)

    return Resource(kind.api_version, kind.kind, kind.plural, decode)
