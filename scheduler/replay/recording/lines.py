"""The lines of a recording. Each stands alone, so a file that is cut anywhere loses only its last line."""

from datetime import datetime
from typing import Annotated, Any

import msgspec

from scheduler.model.resource import Resource

SUFFIX = ".jsonl"
VERSION = 1

Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class Versioned(msgspec.Struct, rename="camel"):
    """What the first line of every version has."""

    berth_recording: int


class Header(Versioned):
    start: Annotated[datetime, msgspec.Meta(tz=True)]
    schedulers: list[str]
    """The names of berth's profiles in the cluster."""
    kinds: list[str]
    """Those that were asked for, as `name_of` spells them."""
    kubernetes_version: str | None = None


class Line(msgspec.Struct, tag=str.lower):
    time: Seconds
    """When the recorder learnt of it, from the header's `start`. The first state has exactly 0."""


class Put(Line):
    """An object, whole. One with another UID ends its namesake."""

    object: dict[str, Any]


class Delete(Line):
    kind: str
    key: str
    """`namespace/name`, or the name alone."""


class Listed(Line):
    """The first state is complete, but for the kinds that have a gap."""


class Gap(Line):
    """Changes of a kind may come late, or be lost, from `since` until its next `Resumed`."""

    kind: str
    since: Seconds
    cause: str


class Resumed(Line):
    kind: str


class Note(Line):
    text: str


AnyLine = Put | Delete | Listed | Gap | Resumed | Note


def name_of(kind: Resource[Any]) -> str:
    return f"{kind.api_version} {kind.kind}"


def is_about_rights(cause: str) -> bool:
    return cause.startswith("missing permission")
