"""On which nodes to reserve room, and how much, when nobody knows when the pods in the way will end."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from scheduler.cache.reservation import Place, total_demand
from scheduler.framework import NodeInfo, Nodes, Pod
from scheduler.framework.filters import Reads
from scheduler.gangs import room
from scheduler.gangs.backtracking import arrange
from scheduler.gangs.gang import Gang
from scheduler.gangs.packing import Packer
from scheduler.gangs.plans import Assignment, places_of
from scheduler.gangs.podgroups import group_of
from scheduler.gangs.topology import arranging
from scheduler.gangs.topology.levels import Domain
from scheduler.model.pod import is_daemon
from scheduler.runtime.extender_calls import Resumable

_DOMAINS_TRIED = 4
SPARE_NODES = 16

Shapes = list[tuple[Sequence[Pod], frozenset[str]]]
"""The members of each shape, and the nodes that could take one if they were empty."""


def choose_places(packer: Packer) -> Resumable[tuple[Shapes, dict[str, Place]] | None]:
    """Where to reserve, if the gang could ever fit."""
    depth, empty = packer.topology.levels.depth, packer.cache.table.requested
    domains: Sequence[Domain | None] = room.domains(packer, depth, empty)[::-1] if depth else [None]
    for domain in domains[:_DOMAINS_TRIED]:
        if room.lacking_min_resources(packer, domain, empty):
            continue
        shapes = [(pods, _eligible(packer, pods[0], domain)) for pods in packer.alike]
        named = [(pods, frozenset(node.name for node in nodes)) for pods, nodes in shapes]
        if assignments := (yield from _once_vacated(packer, domain, shapes)):
            return named, places_for(packer, domain, assignments)
    return None


def places_for(packer: Packer, domain: Domain | None, assignments: Sequence[Assignment]) -> dict[str, Place]:
    places = places_of(assignments)
    return places | _for_min_resources(packer, domain, places)


def _eligible(packer: Packer, pod: Pod, domain: Domain | None) -> Nodes:
    """The nodes that could take the pod if they were empty."""
    table, devices = packer.cache.table, packer.shared.devices_for(pod)
    with packer.trial():
        filters = packer.estimate(pod, domain).filters
        nodes = filters.run(table.all().after_freeing(table.requested), up_to=Reads.ROOM)
        if devices and nodes:
            nodes = nodes[devices.needs.fit_if_empty(pod, nodes)]
            if devices.needs.shape(pod) is None:  # A claim that has its devices may tie it to some nodes.
                nodes = filters.run(nodes, up_to=Reads.PODS) or nodes
        return nodes.after_freeing(None)


def _nearest_first(nodes: Nodes, pod: Pod) -> Nodes:
    nodes = nodes.shuffled_for(pod.key)
    shares = [nodes.free(name) / float(min(amount, 2**63)) for name, amount in pod.requests.items() if amount]
    return nodes[np.argsort(-np.min(shares, axis=0) if shares else -nodes.free("pods"), kind="stable")]


def for_segments(packer: Packer, domain: Domain | None) -> list[NodeInfo]:
    """Nodes that would hold whole segments if they were empty, in the domains that are nearest to that."""
    table = packer.cache.table
    proposal = (
        arranging.propose(packer, domain, table.requested) if packer.topology.required_of_parts else None
    )
    return [table.infos[node.name] for _, node in proposal or ()]


def _once_vacated(
    packer: Packer, domain: Domain | None, shapes: list[tuple[Sequence[Pod], Nodes]]
) -> Resumable[list[Assignment] | None]:
    """Empty more and more nodes, those nearest to having room first, until the gang fits."""
    nearest = (_nearest_first(nodes, pods[0])[: len(pods) + SPARE_NODES].infos() for pods, nodes in shapes)
    infos = list(dict.fromkeys(info for some in (for_segments(packer, domain), *nearest) for info in some))
    vacated = 0
    while vacated < len(infos) and not packer.shared.budget.runs_out():
        vacated = 2 * vacated + 1
        leaving = (
            pod for info in infos[:vacated] for pod in info.pods.values() if not stays(pod, packer.gang)
        )
        with packer.without(leaving, for_good=True):
            if room.might_fit(packer, domain) and (assignments := (yield from arrange(packer, domain))):
                return assignments
    return None


def _for_min_resources(
    packer: Packer, domain: Domain | None, of_members: dict[str, Place]
) -> dict[str, Place]:
    """minResources speaks for pods that do not exist yet.

    Their room is reserved on the nodes nearest to having it.
    """
    gang, places = packer.gang, dict[str, Place]()
    left = Counter(room.counted(packer.shared, packer.members[0], gang.outstanding))
    if not left - total_demand(packer.members):
        return {}
    others = _nearest_first(room.open_nodes(packer.shared, domain), packer.members[0])
    for info in dict.fromkeys((*packer.cache.table.named(of_members).infos(), *others.infos())):
        if amounts := left & _room_if_empty(info, gang):
            place = of_members.get(info.name, Place({}))
            places[info.name], left = Place(amounts | Counter(place.amounts), place.pods), left - amounts
        if not left:
            break
    return places


def _room_if_empty(info: NodeInfo, gang: Gang) -> Counter[str]:
    assert info.node is not None
    return Counter(info.node.allocatable) - total_demand(
        pod for pod in info.pods.values() if stays(pod, gang)
    )


def most_that_fits(gang: Gang, shapes: Shapes, info: NodeInfo) -> Place:
    left, members = _room_if_empty(info, gang), list[Pod]()
    offered = +Counter(info.node.allocatable if info.node else {})
    for pods, nodes in shapes:
        if info.name in nodes:
            # What an eligible node does not offer, devices serve.
            wanted = {name: n for name, n in total_demand(pods[:1]).items() if n and name in offered}
            fitting = pods[: min((left[name] // amount for name, amount in wanted.items()), default=0)]
            members += fitting
            left -= total_demand(fitting)
    place = Place.of(members)
    if not members or not gang.outstanding:
        return place
    return place._replace(
        amounts=Counter(place.amounts) | (Counter(gang.outstanding) & _room_if_empty(info, gang))
    )


def readiness(info: NodeInfo, place: Place) -> float:
    """The share of a place that is free already."""
    allocatable = info.node.allocatable if info.node else {}
    free = {name: allocatable.get(name, 0) - info.requested.get(name, 0) for name in place.amounts}
    return min(free[name] / amount for name, amount in place.amounts.items() if amount)


def stays(pod: Pod, gang: Gang) -> bool:
    """The gang's own members, DaemonSet pods and static pods never make way."""
    return is_daemon(pod) or (group_of(pod) == gang.ref and not pod.terminating)
