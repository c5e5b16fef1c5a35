"""For QueueingHints: whether a node has room for a pod now, or would have after a preemption."""

from collections.abc import Callable, Mapping
from itertools import accumulate

import numpy as np

from scheduler.framework import NodeInfo, Pod
from scheduler.framework.devices import QUOTA_SUFFIX
from scheduler.framework.experimental import Floats, Ints, NodeTable, demand
from scheduler.model.quantity import INT64_MAX


class NodeRoom:
    def __init__(
        self,
        table: NodeTable,
        is_counted: Callable[[str], bool],
        device_classes: Mapping[str, str],
        held_against: Callable[[Pod, NodeInfo], Mapping[str, int]] = lambda pod, info: {},
    ) -> None:
        """Whoever gives `held_against` needs a hint for when that room is given up."""
        self._table = table
        self._held_against = held_against
        self._is_counted = is_counted
        self._device_classes = device_classes

    def could_fit(self, pod: Pod, node_name: str) -> bool:
        info = self._table.infos.get(node_name)
        if info is None or info.node is None:
            return False
        if not self._could_fit(pod, info, {}):
            return False
        held = self._held_against(pod, info) if info.reservations else None
        return not held or self._could_fit(pod, info, held)

    def _could_fit(self, pod: Pod, info: NodeInfo, held: Mapping[str, int]) -> bool:
        assert info.node is not None
        allocatable, requested = info.node.allocatable, info.requested
        for resource, request in (*pod.requests.items(), ("pods", 1)):
            if not request or not self._needs_room(resource, allocatable):
                continue
            spare = allocatable.get(resource, 0) - held.get(resource, 0) - request
            if spare < 0:
                return False
            if requested.get(resource, 0) > spare:
                staying = (other for other in info.pods.values() if other.priority >= pod.priority)
                if sum(demand(other, resource) for other in staying) > spare:
                    return False
        return True

    def most(self, node_name: str, resource: str, priorities: Ints) -> Floats | float:
        """`could_fit` for many pods at once: what a pod of each priority could get."""
        info = self._table.infos.get(node_name)
        if info is None or info.node is None:
            return 0.0
        if resource.endswith(QUOTA_SUFFIX) or not self._needs_room(resource, info.node.allocatable):
            return np.inf
        pods = sorted(info.pods.values(), key=lambda pod: -pod.priority)
        left = accumulate(
            (-demand(pod, resource) for pod in pods), initial=info.node.allocatable.get(resource, 0)
        )
        staying = np.searchsorted([-pod.priority for pod in pods], -priorities, side="right")
        return np.array([max(min(amount, INT64_MAX), 0) for amount in left], np.float64)[staying]

    def _needs_room(self, resource: str, allocatable: Mapping[str, int]) -> bool:
        by_devices = resource in self._device_classes and not allocatable.get(resource)
        return not by_devices and self._is_counted(resource)
