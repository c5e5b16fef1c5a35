"""Sparing victims: evict all that may go, then put each back, in order, if the preemptor still fits.

Both forms take each node's possible victims, and return those that must go, or None where evicting
all of them is not enough.
"""

from collections.abc import Callable
from functools import cache as memoize

import numpy as np

from scheduler.cache.cache import Cache
from scheduler.cache.node_info import NodeInfo, demand
from scheduler.cache.nodes import Ints, Mask, Nodes
from scheduler.cache.table import NodeTable
from scheduler.framework.diagnosis import Diagnosis
from scheduler.framework.filters import Filters
from scheduler.model.pod import Pod
from scheduler.model.quantity import INT64_MAX


def evictable_room(table: NodeTable, highest_priority: int) -> Callable[[str], Ints]:
    """For a resource, a column of what the pods of at most this priority hold."""

    def held(info: NodeInfo, resource: str) -> int:
        pods = info.pods.values()
        return min(
            sum([demand(pod, resource) for pod in pods if pod.priority <= highest_priority]), INT64_MAX
        )

    return lambda resource: table.derived(
        ("evictable", resource, highest_priority),
        lambda nodes: np.array([held(info, resource) for info in nodes.infos()], np.int64),
        reads_pods=True,
    )


def reprieve_by_trial(
    cache: Cache, filters: Filters, nodes: Nodes, evictable: list[list[Pod]], diagnosis: Diagnosis
) -> list[list[Pod] | None]:
    """Right for any filters, at the cost of running them once per pod."""

    def on_node(node: Nodes, pods: list[Pod]) -> list[Pod] | None:
        with cache.trial() as trial:
            for pod in pods:
                trial.remove(pod)
            if not filters.run(node, diagnosis):
                return None
            victims = []
            for pod in pods:
                without_it = trial.checkpoint()
                trial.add(pod, pod.node_name)
                if not filters.run(node):
                    trial.rollback(without_it)
                    victims.append(pod)
            return victims

    return [on_node(nodes[i : i + 1], pods) if pods else None for i, pods in enumerate(evictable)]


def reprieve_by_arithmetic(
    cache: Cache, filters: Filters, nodes: Nodes, evictable: list[list[Pod]], diagnosis: Diagnosis
) -> list[list[Pod] | None]:
    """For filters that read only room. One run of them puts back one pod on every node at once."""
    if any(max(info.requested.values(), default=0) >= INT64_MAX for info in nodes.infos()):
        return reprieve_by_trial(cache, filters, nodes, evictable, diagnosis)  # The columns are saturated.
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
