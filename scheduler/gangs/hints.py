"""Waking a gang only when there may be room for all of it, and not whenever there is room for one member."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.nodes import Ints, Nodes
from scheduler.cache.reservation import Reservation, demand
from scheduler.cache.table import NodeTable
from scheduler.framework import Pod
from scheduler.framework.hints import Floats, IndexedHint
from scheduler.gangs import room
from scheduler.gangs.members import members_of
from scheduler.gangs.packing import Packer
from scheduler.gangs.topology.levels import Keys
from scheduler.model.quantity import INT64_MAX
from scheduler.preemption.reprieve import evictable_room
from scheduler.runtime.framework import Framework

_FEW_LEVELS = 8  # Up to this many priorities, each has a cached column.


def for_whole_gang(packer: Packer) -> tuple[str, Mapping[str, int]] | None:
    """The name of hints that replace those for room, and the least that the gang needs in all.

    None if the gang might evict more than the pods of lower priority, since the hints count only those.
    """
    framework = packer.framework
    (plugin,) = packer.room_plugins
    if plugin not in framework.hints or packer.evicts_beyond_priority:
        return None
    keys = packer.topology.required
    name, in_domain = f"{plugin}/{','.join(keys)}", partial(_room_in_domain, framework, keys)
    if name not in framework.hints:
        framework.hints[name] = [
            replace(hint, room=in_domain) if isinstance(hint, IndexedHint) else hint
            for hint in framework.hints[plugin]
        ]
    lead = packer.members[0]
    resources = room.counted(packer.shared, lead, {"pods": 1, **lead.requests})
    return name, {resource: packer.least_needed(resource) for resource in resources}


def _room_in_domain(
    framework: Framework, keys: Keys, old: Any, new: Any, resource: str, priorities: Ints
) -> Floats:
    """What is free or held by pods of lower priority, in the domain of the node that has changed."""
    cache = framework.shared.cache
    nodes, changed = cache.table.all(), cache.nodes.get(old.node_name) if isinstance(old, Pod) else new
    if keys and not isinstance(old, Reservation):
        network = members_of(cache).network
        domain = network.domain(changed, keys)
        nodes = nodes[:0] if domain is None else network.within(nodes, domain)
    levels, level_of = np.unique(priorities, return_inverse=True)
    totals = (_room_by_columns if len(levels) <= _FEW_LEVELS else _room_by_pods)(
        cache.table, nodes, resource, levels
    )
    return np.asarray(totals[level_of] * (1 + 1e-9))  # Rounding must not rule out a gang that just fits.


def _room_by_columns(table: NodeTable, nodes: Nodes, resource: str, levels: Ints) -> Floats:
    freed = (nodes.after_freeing(evictable_room(table, level - 1)) for level in levels.tolist())
    return np.array([np.maximum(each.free(resource), 0).sum(dtype=np.float64) for each in freed])


def _room_by_pods(table: NodeTable, nodes: Nodes, resource: str, levels: Ints) -> Floats:
    """One pass for any number of priorities. It is a little too generous where a node is overcommitted."""

    def held(some: Nodes) -> NDArray[np.object_]:
        by_node = (
            [(pod.priority, min(demand(pod, resource), INT64_MAX)) for pod in info.pods.values()]
            for info in some.infos()
        )
        return np.fromiter((np.array(each, np.int64).reshape(-1, 2) for each in by_node), object, len(some))

    column = table.derived(("priorities and requests", resource), held, reads_pods=True)
    priorities, amounts = np.concatenate([np.zeros((0, 2), np.int64), *column[nodes.rows]]).T
    # A pod counts for every level above its own priority.
    evictable = np.bincount(levels.searchsorted(priorities, side="right"), amounts, len(levels)).cumsum()
    totals: Floats = evictable[: len(levels)] + np.maximum(nodes.free(resource), 0).sum(dtype=np.float64)
    return totals
