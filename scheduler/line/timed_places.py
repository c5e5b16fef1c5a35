"""On which nodes a job fits first, going by the time limits of the pods in its way."""

from collections.abc import Collection, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from scheduler.cache.nodes import Nodes
from scheduler.cache.reservation import Place, Purpose, Respected
from scheduler.framework import Diagnosis, Pod
from scheduler.framework.filters import Reads
from scheduler.framework.shared_state import SharedState
from scheduler.gangs import room
from scheduler.gangs.backtracking import arrange
from scheduler.gangs.packing import Packer
from scheduler.gangs.plans import Assignment
from scheduler.gangs.topology.levels import Domain
from scheduler.line.endings import Endings, Need
from scheduler.line.job import Job
from scheduler.line.untimed_places import SPARE_NODES, for_segments, places_for, stays
from scheduler.runtime.extender_calls import Resumable

_DOMAINS_TRIED = 4
_NODES_PER_SEGMENT_MEMBER = 8


class TimedPlaces(NamedTuple):
    start: float
    """0 if no pod is in the way."""
    places: dict[str, Place]


def is_plain(packer: Packer) -> bool:
    """Whether arithmetic alone tells where the gang fits: its members are alike, and need only room."""
    gang = packer.gang
    is_uniform = len(packer.alike) == 1 and not (
        gang.outstanding or gang.quorum.by_task or packer.topology.required_of_parts
    )
    return is_uniform and packer.reads <= Reads.ROOM and not packer.extender_results


def exact_need(packer: Packer, job: Job) -> Need:
    """On the nodes that pass its filters once they are empty. Its pool goes by selectors and taints alone."""
    table = packer.cache.table
    with packer.trial():
        filters = packer.estimate(job.pod, packer.gang.home).filters
        nodes = filters.candidates(Diagnosis(table))
        return job.need(
            packer.shared, filters.run(nodes.after_freeing(table.requested), up_to=Reads.ROOM).indices
        )


def by_arithmetic(
    shared: SharedState, endings: Endings, job: Job, need: Need, held: Collection[str]
) -> TimedPlaces | None:
    """For a plain job. It keeps the nodes that are `held` unless others are earlier."""
    cache, reservations = shared.cache, shared.cache.reservations
    holds = {each for each in reservations.of_gangs.values() if each.purpose is Purpose.STARVATION}
    has_others = reservations.nominations or len(reservations.of_gangs) > len(holds)
    preferred = np.zeros(cache.table.size, np.bool_)
    preferred[[cache.table.infos[name].row for name in held]] = True
    opening = endings.earliest(need, Respected(job.pod.priority, holds) if has_others else None, preferred)
    if opening is None:
        return None
    members, by_node = iter(job.gang.waiting), dict[str, list[Pod]]()
    for row, count in zip(opening.rows.tolist(), opening.counts.tolist(), strict=True):
        by_node.setdefault(cache.table.nodes_by_row[row].name, []).extend(islice(members, count))
    return TimedPlaces(opening.time, {name: Place.of(pods) for name, pods in by_node.items()})


def by_trials(packer: Packer, endings: Endings, need: Need) -> Resumable[TimedPlaces | None]:
    """For any job. Arithmetic picks the nodes that may be first, and trials find the time by bisection."""
    best: TimedPlaces | None = None
    for _ in range(_DOMAINS_TRIED if need.domains is not None else 1):
        domain, within = None, need
        if need.domains is not None:
            if (opening := endings.earliest(need)) is None or (best and best.start <= opening.time):
                break
            domain = packer.network.domain(
                packer.cache.table.nodes_by_row[opening.rows[0]], packer.topology.required
            )
            is_in = need.domains == need.domains[need.rows == opening.rows[0]][0]
            within = need._replace(rows=need.rows[is_in], domains=None)
            need = need._replace(rows=need.rows[~is_in], domains=need.domains[~is_in])
        found = yield from _in_domain(packer, endings, within, domain)
        if packer.has_paused:  # The rows may be other nodes' by now.
            return best or found
        best = found if found and (best is None or found.start < best.start) else best
    return best


def _in_domain(
    packer: Packer, endings: Endings, need: Need, domain: Domain | None
) -> Resumable[TimedPlaces | None]:
    # Many of the first nodes to open are in domains that never gather a whole segment.
    most = len(packer.members) * (_NODES_PER_SEGMENT_MEMBER if packer.topology.required_of_parts else 1)
    nearest = need.rows[endings.first_openings(need).argsort(kind="stable")[: most + SPARE_NODES]]
    infos = dict.fromkeys((*Nodes(packer.cache.table, nearest).infos(), *for_segments(packer, domain)))
    ends = [each for info in infos for each in endings.on(info) if not stays(each[1], packer.gang)]
    times, best = sorted({time for time, _ in ends}), None
    low, high = 0, len(times)
    while low < high and not packer.shared.budget.runs_out():
        middle = (low + high) // 2 if best else high - 1
        if assignments := (
            yield from _without(packer, [pod for at, pod in ends if at <= times[middle]], domain)
        ):
            best, high = TimedPlaces(times[middle], places_for(packer, domain, assignments)), middle
        else:
            low = middle + 1
    return best


def _without(
    packer: Packer, pods: Sequence[Pod], domain: Domain | None
) -> Resumable[list[Assignment] | None]:
    with packer.without(pods, for_good=True):
        if room.lacking_min_resources(packer, domain) or not room.might_fit(packer, domain):
            return None
        return (yield from arrange(packer, domain))
