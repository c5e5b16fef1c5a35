"""Telling a refused pod which nodes it would fit, were their room not reserved for somebody else."""

from datetime import UTC, datetime

import numpy as np

from scheduler.cache.events import RESERVATIONS
from scheduler.cache.reservation import Purpose, Reservation, Respected
from scheduler.framework import OWN_POD, Action, Diagnosis, Hint, Nodes, Pod, Status

# These stand where a plugin's name would, for refusals that a gang's reservation may have caused. A paused
# decision's reservation has a name of its own, or each would end by waking every waiting gang, its own too.
RESERVED = "reserved-room"
_PLACING = "gang-being-placed"
ONLY_ROOM = "reserved-room/resources"
"""For a pod whose filters read only room.

The plugin that demands room knows when enough has been given up.
"""
_NEW_TIME_LIMIT = Hint(OWN_POD, Action.UPDATE_OTHER | Action.UPDATE_POD_LABEL)
RESERVED_HINTS = {
    RESERVED: [Hint(RESERVATIONS, when=lambda pod, old, new: hint_name(old) == RESERVED), _NEW_TIME_LIMIT],
    _PLACING: [Hint(RESERVATIONS, when=lambda pod, old, new: hint_name(old) == _PLACING)],
    ONLY_ROOM: [_NEW_TIME_LIMIT],
}

_MOST_NAMED = 3


def hint_name(reservation: Reservation, *, reads_only_room: bool = False) -> str:
    if reservation.purpose is Purpose.PLACEMENT:
        return _PLACING
    return ONLY_ROOM if reads_only_room and reservation.purpose is Purpose.STARVATION else RESERVED


def blame_reservations(
    pod: Pod, nodes: Nodes, respected: Respected, diagnosis: Diagnosis, plugin: str = RESERVED
) -> None:
    """`nodes` pass every filter but for their reservations.

    For a nomination the filters' own words stay, since they are kube-scheduler's, and a sentence is added.
    """
    rows: dict[Reservation, list[int]] = {}
    for info in nodes.infos():
        if in_the_way := [each for each in info.reservations if respected.includes(each)]:
            first = min(in_the_way, key=lambda each: (each.purpose is Purpose.NOMINATION, each.owner_name))
            rows.setdefault(first, []).append(info.row)
    by_name = sorted(rows, key=lambda each: each.owner_name)
    if nominations := [each for each in by_name if each.purpose is Purpose.NOMINATION]:
        others = f" and {len(nominations) - 1} more" if len(nominations) > 1 else ""
        first_owner = _owner(nominations[0], pod)
        diagnosis.remark(
            f"Room on {len(nominations)} node(s) is reserved for {first_owner}{others} until bound."
        )
    gangs = [each for each in by_name if each.purpose is not Purpose.NOMINATION]
    for reservation in gangs[:_MOST_NAMED]:
        status = Status.unschedulable(f"node(s) were {reserved_for(reservation, pod)}")
        diagnosis.overrule(plugin, status, np.array(rows[reservation]))
    if rest := [row for reservation in gangs[_MOST_NAMED:] for row in rows[reservation]]:
        diagnosis.overrule(
            plugin, Status.unschedulable("node(s) were reserved for other gangs"), np.array(rest)
        )


def reserved_for(reservation: Reservation, reader: Pod) -> str:
    """For whom and until when."""
    if reservation.start is not None:
        until = f"{as_timestamp(reservation.start)} (its expected start)"
    else:
        until = "it is placed" if reservation.until is None else as_timestamp(reservation.until)
    return f"reserved for {_owner(reservation, reader)} until {until}"


def _owner(reservation: Reservation, reader: Pod) -> str:
    """Whoever reads a pod's status may have no rights in any other namespace."""
    return (
        reservation.owner_name if reservation.namespace == reader.namespace else "a job in another namespace"
    )


def as_timestamp(moment: float) -> str:
    latest = 253_402_300_799  # The end of the year 9999.
    return f"{datetime.fromtimestamp(min(moment, latest), UTC):%Y-%m-%dT%H:%M:%SZ}"
