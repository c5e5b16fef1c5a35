"""Sparing victims: evict all that may go, then put each back, in order, if the preemptor still fits.

Each form takes a node's possible victims, and returns those that must go, or None where evicting
all of them is not enough.
"""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache as memoize
from functools import partial

import numpy as np

from scheduler.cache.cache import Cache
from scheduler.cache.node_info import NodeInfo
from scheduler.cache.nodes import Ints, Mask, Nodes
from scheduler.cache.reservation import demand
from scheduler.cache.table import NodeTable
from scheduler.framework.budget import Budget
from scheduler.framework.diagnosis import Diagnosis
from scheduler.framework.filters import Filters
from scheduler.model.pod import Pod
from scheduler.model.quantity import INT64_MAX
from scheduler.preemption.devices import DeviceRelease
from scheduler.preemption.one_node import OneNode

_MOVED_AT_ONCE = 4
_OVERDRAFT = 600_000  # Steps.


def evictable_room(table: NodeTable, highest_priority: int) -> Callable[[str], Ints]:
    """For a resource, a column of what the pods of at most this priority hold."""

    def held(info: NodeInfo, resource: str) -> int:
        pods = info.pods.values()
        return min(
            sum([demand(pod, resource) for pod in pods if pod.priority <= highest_priority]), INT64_MAX
        )

    def compute(resource: str, nodes: Nodes) -> Ints:
        in_use, column = nodes.requested(resource) > 0, np.zeros(len(nodes), np.int64)
        column[in_use] = [held(info, resource) for info in nodes[in_use].infos()]
        return column

    return lambda resource: table.derived(
        ("evictable", resource, highest_priority), partial(compute, resource), reads_pods=True
    )


def reprieve_on_one_node(
    cache: Cache, filters: Filters, node: OneNode, pods: list[Pod], diagnosis: Diagnosis, budget: Budget
) -> list[Pod] | None:
    """Right for any filters. It also gives None if the budget cuts it short."""
    if node.needs_no_moves:
        return _reprieve_by_bisection(node, pods, diagnosis)
    if sum(map(node.matters_beyond_room, pods)) > _MOVED_AT_ONCE:
        return _reprieve_by_trial(
            cache, filters, cache.table.named((node.name,)), pods, diagnosis, node.devices, budget
        )
    if not node.fits_without(pods, diagnosis):
        return None
    victims: list[Pod] = []
    spare = {name: node.frees(pods, name) - amount for name, amount in node.lacking.items()}
    for position, pod in enumerate(pods):
        left = {name: amount - node.frees((pod,), name) for name, amount in spare.items()}
        if min(left.values(), default=0) >= 0 and (
            not node.matters_beyond_room(pod) or node.fits_without([*victims, *pods[position + 1 :]])
        ):
            spare = left
        else:
            victims.append(pod)
    return victims


def _reprieve_by_bisection(node: OneNode, pods: list[Pod], diagnosis: Diagnosis) -> list[Pod] | None:
    """Where more victims never hurt, this finds the same ones with a few runs of the filters for each.

    The next victim is the first of the shortest tail that makes room together with the victims so far.
    """
    victims: list[Pod] = []

    def tail_is_enough(length: int) -> bool:
        return node.fits_without([*victims, *pods[len(pods) - length :]])

    while not tail_is_enough(0):
        most = 1
        while most < len(pods) and not tail_is_enough(most):
            most *= 2
        most = min(most, len(pods))
        if not tail_is_enough(most):
            node.fits_without(pods, diagnosis)
            return None
        length = bisect_left(range(most), True, lo=most // 2, key=tail_is_enough)
        victims.append(pods[-length])
        pods = pods[len(pods) - length + 1 :]
    return victims


def _reprieve_by_trial(
    cache: Cache,
    filters: Filters,
    node: Nodes,
    pods: list[Pod],
    diagnosis: Diagnosis,
    devices: DeviceRelease | None = None,
    budget: Budget | None = None,
) -> list[Pod] | None:
    """Moves each pod twice, and runs the filters once for each."""
    with cache.trial() as trial:
        for pod in pods:
            trial.remove(pod)
        if devices:
            devices.release(trial, pods)
        if not filters.run(node, diagnosis):
            return None
        victims = []
        for pod in pods:
            if budget and _is_overdrawn(budget):
                return None
            without_it = trial.checkpoint()
            trial.add(pod, pod.node_name)
            if devices:
                devices.restore(trial, pod)
            if not filters.run(node):
                trial.rollback(without_it)
                victims.append(pod)
        return victims


def _is_overdrawn(budget: Budget) -> bool:
    """A node that has been begun is finished beyond the budget, unless that would hold up other pods."""
    return (budget.left < -_OVERDRAFT or budget.should_pause) and budget.runs_out()


def reprieve_by_arithmetic(
    cache: Cache, filters: Filters, nodes: Nodes, evictable: list[list[Pod]], diagnosis: Diagnosis
) -> list[list[Pod] | None]:
    """For filters that read only room.

    Round n tries to spare the nth pod of every node, in one array operation.
    """
    if any(max(info.requested.values(), default=0) >= INT64_MAX for info in nodes.infos()):
        # The columns are saturated, so subtracting from them would be wrong.
        each = (nodes[position : position + 1] for position in range(len(nodes)))
        return [
            _reprieve_by_trial(cache, filters, node, pods, diagnosis) if pods else None
            for node, pods in zip(each, evictable, strict=True)
        ]
    lengths = np.array([len(pods) for pods in evictable])
    real = np.arange(lengths.max()) < lengths[:, np.newaxis]  # Node by pod; short rows are padded.
    evicted = real.copy()

    @memoize
    def demands(resource: str) -> Ints:
        matrix = np.zeros(real.shape, np.int64)
        matrix[real] = [demand(pod, resource) for pods in evictable for pod in pods]
        return matrix

    def freed(resource: str) -> Ints:
        column = np.zeros(cache.table.size, np.int64)
        column[nodes.rows] = (demands(resource) * evicted).sum(axis=1)
        return column

    def fit(some: Nodes, diagnosis: Diagnosis | None = None) -> Mask:
        passed = np.zeros(cache.table.size, np.bool_)
        passed[filters.run(some.after_freeing(freed), diagnosis).rows] = True
        return passed[nodes.rows]

    possible = fit(nodes[lengths > 0], diagnosis)
    for turn in range(real.shape[1]):
        evicted[:, turn] = False
        evicted[:, turn] = real[:, turn] & ~fit(nodes)
    return [
        [pod for pod, goes in zip(pods, verdicts, strict=False) if goes] if helps else None
        for pods, verdicts, helps in zip(evictable, evicted.tolist(), possible.tolist(), strict=True)
    ]
