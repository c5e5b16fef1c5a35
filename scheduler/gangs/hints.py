"""Waking a gang only when there may be room for all of it, and not whenever there is room for one member."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from scheduler.cache.nodes import Ints
from scheduler.framework import Pod
from scheduler.framework.hints import Floats, IndexedHint
from scheduler.gangs import room
from scheduler.gangs.packing import Packer
from scheduler.preemption.reprieve import evictable_room
from scheduler.runtime.framework import Framework


def for_whole_gang(packer: Packer) -> tuple[str, Mapping[str, int]] | None:
    """The name of hints that replace those for room, and the least that the gang needs in all.

    None if the gang might evict more than the pods of lower priority, since the hints count only those.
    """
    framework, gang = packer.framework, packer.gang
    (plugin,) = packer.room_plugins
    if plugin not in framework.hints or packer.evicts_beyond_priority:
        return None
    key = gang.group.rules.topology_key if gang.group.rules.topology_required else ""
    name, in_domain = f"{plugin}/{key}", partial(_room_in_domain, framework, key)
    if name not in framework.hints:
        framework.hints[name] = [
            replace(hint, room=in_domain) if isinstance(hint, IndexedHint) else hint
            for hint in framework.hints[plugin]
        ]
    lead = packer.members[0]
    resources = room.counted(packer.shared, lead, {"pods": 1, **lead.requests})
    return name, {resource: packer.least_needed(resource) for resource in resources}


def _room_in_domain(
    framework: Framework, key: str, old: Any, new: Any, resource: str, priorities: Ints
) -> Floats:
    """What is free or held by pods of lower priority, in the domain of the node that has changed."""
    cache = framework.shared.cache
    nodes, changed = cache.table.all(), cache.nodes.get(old.node_name) if isinstance(old, Pod) else new
    if key:
        domain = changed.labels.get(key) if changed else None
        nodes = nodes[:0] if domain is None else nodes[nodes.label_is(key, domain)]
    levels, level_of = np.unique(priorities, return_inverse=True)
    freed = (nodes.after_freeing(evictable_room(cache.table, level - 1)) for level in levels.tolist())
    totals: Floats = np.array([np.maximum(each.free(resource), 0).sum(dtype=np.float64) for each in freed])
    return np.asarray(totals[level_of] * (1 + 1e-9))  # Rounding must not rule out a gang that just fits.
