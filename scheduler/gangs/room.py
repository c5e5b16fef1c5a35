"""Estimates of where a gang has room, by arithmetic on arrays. They rank and rule out; a trial decides."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.nodes import Ints
from scheduler.framework import Diagnosis, Nodes, Pod
from scheduler.framework.filters import Reads
from scheduler.framework.shared_state import SharedState
from scheduler.gangs import late_members
from scheduler.gangs.members import members_of
from scheduler.gangs.packing import Packer
from scheduler.gangs.topology.levels import Domain, Scope
from scheduler.model.device_slices import RESOURCE_SLICES
from scheduler.preemption.reprieve import evictable_room

Floats = NDArray[np.float64]
Freed = Callable[[str], Ints] | None
"""For a resource, a column of what is taken to be free beyond what is free now."""

_MOST_SHAPES = 32


def copies(packer: Packer, pod: Pod, domain: Domain | None = None, freed: Freed = None) -> Floats:
    """For each row, how many such pods its node could take at most. Not rounded. Call it inside a trial."""
    table, filters = packer.cache.table, packer.estimate(pod, domain).filters
    diagnosis = Diagnosis(table)
    nodes = filters.run(table.all().after_freeing(freed), diagnosis, Reads.ROOM).respecting(filters.respected)
    # Arithmetic may rule the gang out although each member fits every node, and then no filter has objected.
    packer.findings.plugins |= diagnosis.plugins | packer.room_plugins
    most = np.full(len(nodes), 2.0**31)
    for resource, amount in counted(packer.shared, pod, {"pods": 1, **pod.requests}).items():
        most = np.minimum(most, nodes.free(resource) / float(min(amount, 2**63)))
    for resource in _served_by_devices(packer.shared, pod).keys() & pod.requests.keys():
        if amount := pod.requests[resource]:
            on_node = np.minimum(most, nodes.free(resource) / float(min(amount, 2**63)))
            most = np.where(nodes.allocatable(resource) > 0, on_node, most)
    column = np.zeros(table.size)
    # It has passed the filters, whatever the rounding of floats says.
    column[nodes.rows] = np.maximum(most, 1)
    return column


def counted(shared: SharedState, pod: Pod, amounts: Mapping[str, int]) -> dict[str, int]:
    """Those of the amounts for which the pod's profile demands room on every node."""
    is_counted = shared.counts_resource.get(pod.scheduler_name, lambda resource: False)
    served = _served_by_devices(shared, pod)
    return {
        name: amount for name, amount in amounts.items() if amount and is_counted(name) and name not in served
    }


def _served_by_devices(shared: SharedState, pod: Pod) -> Mapping[str, str]:
    """The extended resources that a node need not offer. With no ResourceSlice, there are none."""
    devices = shared.devices.get(pod.scheduler_name)
    return devices.classes if devices and shared.cache.store(RESOURCE_SLICES) else {}


def _samples(packer: Packer) -> list[tuple[Pod, int]] | None:
    """One member of each shape with their number, or None if there are too many shapes to be worth it."""
    alike = packer.alike
    return [(pods[0], len(pods)) for pods in alike] if len(alike) <= _MOST_SHAPES else None


def might_fit(packer: Packer, domain: Domain | None) -> bool:
    """False only if no arrangement can work: there are too few places, or too little room in all."""
    samples, missing = _samples(packer), packer.gang.quorum.missing
    if samples is None:
        return True
    with packer.trial():
        columns = [np.floor(copies(packer, pod, domain)) for pod, _ in samples]
        if (
            sum(min(column.sum(), count) for column, (_, count) in zip(columns, samples, strict=True))
            < missing
        ):
            return False
        usable = Nodes(packer.cache.table, np.sum(columns, axis=0).nonzero()[0])
        resources = counted(
            packer.shared, samples[0][0], {name: 1 for pod, _ in samples for name in pod.requests}
        )
        return all(packer.least_needed(resource) <= _total_free(usable, resource) for resource in resources)


def domains(packer: Packer, depth: int, freed: Freed = None) -> list[Domain]:
    """Those at the gang's first `depth` levels that might hold it, from the least room now to the most.

    In free room, those with places for more of the members come first, since the spare ones must follow.
    Between equals, the room in the domains above them decides.
    """
    gang, levels, alike = packer.gang, packer.topology.levels, packer.alike
    if home := packer.homes.home(Scope(levels), depth):
        return [home]
    if gang.home:
        return []
    with packer.trial():
        now = [copies(packer, pods[0]) for pods in alike[:_MOST_SHAPES]]
        then = [copies(packer, pods[0], None, freed) for pods in alike[:_MOST_SHAPES]] if freed else now

    def by_domain(level: int, column: Floats) -> Floats:
        """For each row, the sum over its domain."""
        ids = packer.network.domains(levels.keys[:level]).ids
        return np.bincount(ids, column)[ids].astype(np.float64)

    def places(level: int) -> Floats:
        of_shapes = zip(then, alike, strict=False)
        counts = [np.minimum(by_domain(level, np.floor(column)), len(pods)) for column, pods in of_shapes]
        return np.asarray(np.sum(counts, axis=0) + sum(map(len, alike[_MOST_SHAPES:])))

    whole, room = np.floor(now).sum(axis=0), np.sum(now, axis=0)
    keys = [] if freed else [-places(level) for level in (levels.depth, depth) if level]
    keys += [by_domain(level, column) for level in range(depth, 0, -1) for column in (whole, room)]
    categories = packer.network.domains(levels.keys[:depth])
    ids, rows = np.unique(categories.ids, return_index=True)
    is_possible = (ids > 0) & (places(depth)[rows] >= gang.quorum.missing)
    paths = [categories.values[each] for each in ids[is_possible].tolist()]
    ranked = sorted(zip(np.array(keys).T[rows[is_possible]].tolist(), paths, strict=True))
    return [Domain(levels.keys[:depth], path) for _, path in ranked]


def open_nodes(shared: SharedState, domain: Domain | None = None) -> Nodes:
    """Where members that do not exist yet might go. Nothing is known of their selectors and tolerations."""
    nodes = shared.cache.table.all()
    is_open = nodes.cached("open", lambda some: np.array([not node.unschedulable for node in some], np.bool_))
    return members_of(shared.cache).network.within(nodes[is_open], domain)


def lacking_min_resources(packer: Packer, domain: Domain | None, freed: Freed = None) -> dict[str, int]:
    """minResources may speak for pods that do not exist yet, so it is a sum over all open nodes."""
    gang, lead = packer.gang, packer.members[0]
    wanted = counted(packer.shared, lead, gang.outstanding)
    comes_by_claim = members_of(packer.cache).comes_by_claim
    wanted = {name: amount for name, amount in wanted.items() if not comes_by_claim(name, packer.members)}
    if not wanted:
        return {}
    with packer.trial():
        nodes = open_nodes(packer.shared, domain).after_freeing(freed)
        nodes = nodes.respecting(packer.cache.reservations.respected_by(lead))
        lacking = {resource: amount - _total_free(nodes, resource) for resource, amount in wanted.items()}
        if (late := gang.group.rules.late) and max(lacking.values()) <= 0:
            nodes = nodes if freed else within_reach(packer.shared, nodes, lead)
            lacking = late_members.lacking(nodes, late, partial(counted, packer.shared, lead))
    return {resource: amount for resource, amount in lacking.items() if amount > 0}


def within_reach(shared: SharedState, nodes: Nodes, member: Pod) -> Nodes:
    """With the room that members which are created later could preempt for themselves."""
    evictable = evictable_room(shared.cache.table, member.priority - 1) if member.may_preempt else None
    return nodes.after_freeing(evictable)


def _total_free(nodes: Nodes, resource: str) -> int:
    free = np.maximum(nodes.free(resource), 0)
    return int(free.sum() if free.sum(dtype=np.float64) < 2**62 else sum(free.tolist()))
