"""Every reason for which each node rejects a pod. A scheduling cycle stops at the first."""

import copy
from typing import NamedTuple

from scheduler.cache.cache import Cache
from scheduler.framework import Diagnosis, Pod, Status
from scheduler.framework.status_error import StatusError
from scheduler.runtime.cycle import SchedulingCycle
from scheduler.runtime.framework import Framework
from scheduler.runtime.reserved_nodes import blame_reservations


class Reason(NamedTuple):
    plugin: str
    status: Status


def every_reason(framework: Framework, cache: Cache, pod: Pod) -> dict[str, list[Reason]]:
    """By node name. A plugin that rejects the pod outright, or fails, is skipped so that the rest run."""
    everywhere: list[Reason] = []
    while True:
        try:
            cycle = SchedulingCycle.outside_a_decision(
                without_plugins(framework, {each.plugin for each in everywhere}), pod
            )
            if cycle.filters.rejection is None:
                return {name: everywhere + own for name, own in _by_node(cycle, cache).items()}
            reason = Reason(*cycle.filters.rejection)
        except StatusError as failure:
            reason = Reason(failure.plugin, failure.status)
        if any(each.plugin == reason.plugin for each in everywhere):
            return {node.name: everywhere for node in cache.nodes}
        everywhere.append(reason)


def without_plugins(framework: Framework, plugins: set[str]) -> Framework:
    reduced = copy.copy(framework)
    reduced.steps = {
        point: tuple(step for step in steps if step.plugin not in plugins)
        for point, steps in framework.steps.items()
    }
    return reduced


def _by_node(cycle: SchedulingCycle, cache: Cache) -> dict[str, list[Reason]]:
    nodes, filtered, narrowed = cache.table.all(), Diagnosis(cache.table), Diagnosis(cache.table)
    names = dict(zip(nodes.indices.tolist(), (node.name for node in nodes), strict=True))
    reasons: dict[str, list[Reason]] = {name: [] for name in names.values()}
    cycle.filters.every_reason(nodes, filtered)
    for plugin, status, rows in filtered.rejections:
        for row in rows.tolist():
            reasons[names[row]].append(Reason(plugin, status))
    reserved = Diagnosis(cache.table)
    if respected := cycle.filters.respected:
        passing = cycle.filters.run_without_reservations(nodes.with_reservations(respected.priority))
        blame_reservations(cycle.pod, passing, respected, reserved)
    for plugin, status, rows in reserved.rejections:
        reasons |= {names[row]: [Reason(plugin, status)] for row in rows.tolist() if reasons[names[row]]}
    candidates = set(cycle.filters.candidates(narrowed).indices.tolist())
    for row in names.keys() - candidates:
        own = reasons[names[row]]
        if narrowed.plugins.isdisjoint(each.plugin for each in own):  # Else its filter has said it better.
            own += [Reason(min(narrowed.plugins), status) for status in narrowed.statuses(names[row])]
    return reasons
