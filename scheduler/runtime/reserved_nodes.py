"""Telling a refused pod which nodes it would fit, were their room not reserved for somebody else."""

from datetime import UTC, datetime

import numpy as np

from scheduler.cache.events import RESERVATIONS
from scheduler.cache.reservation import Purpose, Reservation, Respected
from scheduler.framework import Diagnosis, Hint, Nodes, Status

# These stand where a plugin's name would, for refusals that a gang's reservation may have caused. A paused
# decision's reservation has a name of its own, or each would end by waking every waiting gang, its own too.
RESERVED = "reserved-room"
_PLACING = "gang-being-placed"
RESERVED_HINTS = {
    RESERVED: [Hint(RESERVATIONS, when=lambda pod, old, new: hint_name(old) == RESERVED)],
    _PLACING: [Hint(RESERVATIONS, when=lambda pod, old, new: hint_name(old) == _PLACING)],
}

_MOST_NAMED = 3


def hint_name(reservation: Reservation) -> str:
    return _PLACING if reservation.purpose is Purpose.PLACEMENT else RESERVED


def blame_reservations(nodes: Nodes, respected: Respected, diagnosis: Diagnosis) -> None:
    """`nodes` pass every filter but for their reservations.

    For a nomination the filters' own words stay, since they are kube-scheduler's, and a sentence is added.
    """
    rows: dict[Reservation, list[int]] = {}
    for info in nodes.infos():
        if in_the_way := [each for each in info.reservations if respected.includes(each)]:
            first = min(in_the_way, key=lambda each: (each.purpose is Purpose.NOMINATION, each.owner_name))
            rows.setdefault(first, []).append(info.row)
    nominations = sorted(each.owner_name for each in rows if each.purpose is Purpose.NOMINATION)
    if nominations:
        others = f" and {len(nominations) - 1} more" if len(nominations) > 1 else ""
        diagnosis.remark(
            f"Room on {len(nominations)} node(s) is reserved for {nominations[0]}{others} until bound."
        )
    gangs = sorted(
        (each for each in rows if each.purpose is not Purpose.NOMINATION), key=lambda r: r.owner_name
    )
    for reservation in gangs[:_MOST_NAMED]:
        status = Status.unschedulable(
            f"node(s) were reserved for {reservation.owner_name} {until_when(reservation)}"
        )
        diagnosis.overrule(RESERVED, status, np.array(rows[reservation]))
    if rest := [row for reservation in gangs[_MOST_NAMED:] for row in rows[reservation]]:
        diagnosis.overrule(
            RESERVED, Status.unschedulable("node(s) were reserved for other gangs"), np.array(rest)
        )


def until_when(reservation: Reservation) -> str:
    if reservation.until is None:
        return "until it is placed"
    return f"until {datetime.fromtimestamp(reservation.until, UTC):%Y-%m-%dT%H:%M:%SZ}"
