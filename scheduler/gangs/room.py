"""Estimates of where a gang has room, by arithmetic on arrays. They rank and rule out; a trial decides."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from scheduler.framework import Nodes, Pod
from scheduler.framework.experimental import Cache, Gang, Reads, demand, evictable_room
from scheduler.gangs.packing import Packer, shape

Floats = NDArray[np.float64]


def shapes(members: Sequence[Pod]) -> list[tuple[Pod, int]]:
    """One member of each shape, and how many there are."""
    samples = {shape(pod): pod for pod in members}
    return [(samples[key], count) for key, count in Counter(map(shape, members)).items()]


def copies(
    packer: Packer, cache: Cache, pod: Pod, domain: str | None = None, *, if_empty: bool = False
) -> Floats:
    """For each row, how many such pods its node could take at most: now, or were it empty. Not rounded."""
    filters = packer.attempt(pod, domain).filters
    nodes = cache.table.all().after_freeing(cache.table.requested if if_empty else None)
    nodes = filters.run(nodes, up_to=Reads.ROOM)
    most = np.full(len(nodes), np.inf)
    for resource in {"pods", *pod.requests}:
        if amount := demand(pod, resource):
            times = nodes.free(resource) / float(min(amount, 2**63))
            most = np.minimum(most, np.where(times < 1, np.inf, times))  # Short yet passed: it is ignored.
    column = np.zeros(cache.table.size)
    column[nodes.rows] = np.minimum(most, 2.0**31)
    return column


def domains(packer: Packer, cache: Cache, *, if_empty: bool = False) -> list[str]:
    """The values of the gang's topology key that might hold it, from the least room now to the most."""
    gang = packer.gang
    label = cache.table.label(gang.group.rules.topology_key)
    seats, whole, room = (np.zeros(len(label.values)) for _ in range(3))

    def by_domain(column: Floats) -> Floats:
        return np.bincount(label.ids, column, len(label.values)).astype(np.float64)

    for pod, count in shapes(packer.members):
        now = copies(packer, cache, pod)
        seats += np.minimum(
            by_domain(np.floor(copies(packer, cache, pod, if_empty=True) if if_empty else now)), count
        )
        whole += by_domain(np.floor(now))
        room += by_domain(now)
    possible = [number for number in (seats >= gang.quorum.missing).nonzero()[0].tolist() if number]
    ranked = [label.values[n] for n in sorted(possible, key=lambda n: (whole[n], room[n], label.values[n]))]
    return ranked if gang.home is None else [gang.home]


def outstanding(gang: Gang) -> dict[str, int]:
    """What minResources asks for beyond what the placed members hold."""
    return {
        resource: left
        for resource, amount in gang.group.rules.min_resources.items()
        if (left := amount - sum(demand(member, resource) for member in gang.placed)) > 0
    }


def short_of_min_resources(
    gang: Gang, cache: Cache, *, preempting: bool = False, if_empty: bool = False
) -> list[str]:
    """minResources may speak for pods that do not exist yet, so it is a sum over all open nodes."""
    wanted = outstanding(gang)
    if not wanted:
        return []
    priority = min(member.priority for member in gang.waiting)
    nodes: Nodes = cache.table.all()
    nodes = nodes[
        nodes.cached("open", lambda some: np.array([not node.unschedulable for node in some], np.bool_))
    ]
    if if_empty:
        nodes = nodes.after_freeing(cache.table.requested)
    else:
        freed = evictable_room(cache.table, priority - 1) if preempting else None
        nodes = nodes.holding_for(priority).after_freeing(freed)
    return sorted(
        resource
        for resource, amount in wanted.items()
        if np.maximum(nodes.free(resource), 0).sum(dtype=np.float64) < min(amount, 2**100)
    )
