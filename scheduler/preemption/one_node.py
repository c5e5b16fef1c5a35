"""Whether a pod would fit one node with some of its pods gone."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from scheduler.cache.cache import Cache
from scheduler.cache.nodes import Ints, Nodes
from scheduler.cache.reservation import demand, total_demand
from scheduler.framework import Diagnosis, Pod
from scheduler.framework.filters import Filters
from scheduler.framework.shared_state import SharedState
from scheduler.model.quantity import INT64_MAX
from scheduler.preemption.devices import DEVICES, DeviceRelease
from scheduler.preemption.judge import Judge

_STEPS_TO_MOVE_A_POD = 30
_STEPS_TO_FILTER_FOR_DEVICES = 200


def lacking(
    shared: SharedState, pod: Pod, node_name: str, wanted: Mapping[str, int] | None = None
) -> dict[str, int]:
    """How much more of each resource the node would need for this pod, or for `wanted` in its name."""
    cache, is_counted = shared.cache, shared.counts_resource.get(pod.scheduler_name)
    info = cache.table.infos.get(node_name)
    if info is None or info.node is None or is_counted is None:
        return {}
    respected = cache.reservations.respected_by(pod) if info.reservations else None
    devices, short = shared.devices.get(pod.scheduler_name), {}
    for resource, amount in (wanted or {"pods": 1, **pod.requests}).items():
        if devices and resource in devices.classes and not info.node.allocatable.get(resource):
            continue
        used = info.requested.get(resource, 0) + (info.reserved(resource, respected) if respected else 0)
        excess = used + amount - min(info.node.allocatable.get(resource, 0), INT64_MAX - 1)
        if amount and excess > 0 and is_counted(resource):
            short[resource] = excess
    return short


def short_of(
    shared: SharedState, devices: DeviceRelease | None, pods: Sequence[Pod], node_name: str
) -> set[str]:
    """What the node has too little of for these pods together, as the victim rules are told it."""
    short = set(lacking(shared, pods[0], node_name, total_demand(pods) if len(pods) > 1 else None))
    return short | {DEVICES} if devices and devices.needs.are_lacking(pods, node_name) else short


class OneNode:
    """Most pods matter to the filters only by their requests. Only the others are moved in a trial."""

    def __init__(self, shared: SharedState, filters: Filters, judge: Judge, node: Nodes) -> None:
        self._cache: Cache = shared.cache
        self._budget = shared.budget
        self._filters = filters
        self._node = node
        self._verdicts: dict[frozenset[str], bool] = {}
        self.name = node[0].name
        self.lacking = lacking(shared, judge.preemptor, self.name)
        self.devices = judge.devices
        self.needs_no_moves = filters.read_only_room_and_devices
        """It is enough to subtract the victims' requests, and to free such devices as may be taken."""

    def matters_beyond_room(self, other: Pod) -> bool:
        return self._filters.depend_on(other)

    def frees(self, pods: Iterable[Pod], resource: str) -> int:
        return sum([demand(pod, resource) for pod in pods if pod.node_name == self.name])

    def fits_without(self, pods: Collection[Pod], diagnosis: Diagnosis | None = None) -> bool:
        """`pods` are on this node, or share a claim with one that is.

        With a `diagnosis`, the filters always run, so that it gets their reasons.
        """
        self._budget.spent += len(pods)
        has_room = all(self.frees(pods, resource) >= amount for resource, amount in self.lacking.items())
        if not has_room and diagnosis is None:
            return False
        moved = [pod for pod in pods if self.matters_beyond_room(pod)]
        key = frozenset(pod.uid for pod in moved)
        if diagnosis is None and key in self._verdicts:
            return self._verdicts[key]
        fits = self._run_filters(moved, [pod for pod in pods if pod.uid not in key], diagnosis)
        if has_room:
            self._verdicts[key] = fits
        return fits

    def _run_filters(self, moved: list[Pod], counted: list[Pod], diagnosis: Diagnosis | None) -> bool:
        holders = moved
        if self.needs_no_moves:
            moved, counted = [], moved + counted
        if max(self._node.infos()[0].requested.values(), default=0) >= INT64_MAX:
            moved, counted = moved + counted, []  # The node's columns are saturated, so subtracting fails.

        def freed(resource: str) -> Ints:
            amount = np.int64(self.frees(counted, resource))
            return np.broadcast_to(amount, self._cache.table.size)

        self._budget.spent += _STEPS_TO_MOVE_A_POD * len(moved)
        with self._cache.trial() as trial:
            for pod in moved:
                trial.remove(pod)
            if self.devices:
                self._budget.spent += _STEPS_TO_FILTER_FOR_DEVICES
                self.devices.release(trial, holders)
            return bool(self._filters.run(self._node.after_freeing(freed if counted else None), diagnosis))
