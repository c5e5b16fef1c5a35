"""The sentences that end a waiting job's message: how they are written, and how they are read back.

`berth queue` and `explain` read them from pods' conditions, perhaps those of another release of berth.
"""

import re
from datetime import datetime

import msgspec

from scheduler.config.errors import show
from scheduler.runtime.reserved_nodes import as_timestamp

_NEVER = "the nodes could not take it even if they were empty"
NEVER_FITS = f"It has no expected start, as {_NEVER}."

_SENTENCES = re.compile(
    r"It is number (?P<place>[0-9]{1,9}) in line(?: in team '(?P<team>[^' ]+)'?)? for (?P<resource>\S+)\. "
    r"Its expected start is (?:(?P<start>[-0-9]{10}T[:0-9]{8}Z)|unknown, as (?P<why>.+))\.\Z"
    rf"|{re.escape(NEVER_FITS)}\Z"
)


class InLine(msgspec.Struct, frozen=True, rename="camel"):
    place: int | None
    """Among its team's jobs that want the same nodes. None for a job that no node could take."""
    team: str | None
    resource: str | None
    expected_start: datetime | None
    why_unknown: str | None


def sentences(place: int, team: str, resource: str, start: float | str) -> str:
    """`start` is a time, or why it is unknown."""
    in_team = f" in team {show(team)}" if team else ""
    when = f"unknown, as {start}" if isinstance(start, str) else as_timestamp(start)
    return f"It is number {place} in line{in_team} for {resource}. Its expected start is {when}."


def again(told: InLine) -> str:
    """The sentences that it was read from."""
    if told.place is None:
        return NEVER_FITS
    start = told.expected_start.timestamp() if told.expected_start else told.why_unknown or ""
    return sentences(told.place, told.team or "", told.resource or "", start)


def split(message: str) -> tuple[str, str]:
    """The cause of a refusal, and these sentences if it has them."""
    found = _SENTENCES.search(message)
    return (message[: found.start()].rstrip(), found[0]) if found else (message, "")


def read(message: str) -> InLine | None:
    found = _SENTENCES.search(message)
    if found is None:
        return None
    if not found["place"]:
        return InLine(None, None, None, None, _NEVER)
    try:
        start = datetime.fromisoformat(found["start"]) if found["start"] else None
    except ValueError:
        return None
    return InLine(int(found["place"]), found["team"], found["resource"], start, found["why"])
