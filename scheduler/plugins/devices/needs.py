"""What waiting pods need of devices, for the queue and for preemption."""

from collections.abc import Hashable, Sequence

import numpy as np

from scheduler.framework import Diagnosis, Handle, Mask, NodeInfo, Nodes, Pod, Status
from scheduler.framework.devices import PLUGIN
from scheduler.framework.experimental import (
    Ints,
    extended_resource_classes,
    node_table,
    reserved_pods,
    uses_devices,
)
from scheduler.model.device_claims import ResourceClaim
from scheduler.model.device_slices import DEVICE_CLASSES
from scheduler.model.quantity import INT64_MAX
from scheduler.plugins.devices.filter_cache import NO_FIT, TIMEOUT
from scheduler.plugins.devices.freed_devices import FreedDevices
from scheduler.plugins.devices.limits import OutOfSteps
from scheduler.plugins.devices.nominees import Nominees
from scheduler.plugins.devices.requests import AllocationError
from scheduler.plugins.devices.shared import Shared
from scheduler.plugins.devices.unallocated import Unallocated


class Needs:
    """Its public methods are described in `framework.devices`."""

    def __init__(self, handle: Handle, shared: Shared, steps_per_node: int, *, preempts: bool) -> None:
        self._handle = handle
        self._shared = shared
        self._steps_per_node = steps_per_node
        self._table = node_table(handle)
        self._classes = handle.watch(DEVICE_CLASSES)
        self._extended_resources = extended_resource_classes(handle)
        self.freed = FreedDevices(handle, shared, steps_per_node, self._could_preempt if preempts else None)
        self.hints_with_room = self.freed.hints_with_room()

    def kind(self, pod: Pod) -> str | None:
        return self.freed.resource_of_kind(pod)

    def shape(self, pod: Pod) -> Hashable | None:
        pod_claims = self._shared.pod_claims
        claims, unallocated = pod_claims.of(pod), pod_claims.unallocated(pod)
        if unallocated is None or unallocated.claims != claims or pod_claims.leftovers(pod):
            return None
        return unallocated.shape

    def rows_lacking(self, diagnosis: Diagnosis) -> Ints:
        rows = [
            each.rows
            for each in diagnosis.rejections
            if each.plugin == PLUGIN
            and (each.status is TIMEOUT or each.status.message.startswith(NO_FIT.message))
        ]
        return np.concatenate(rows) if rows else np.zeros(0, np.int64)

    def are_lacking(self, pods: Sequence[Pod], node_name: str) -> bool:
        node, own = self._table.named((node_name,)), dict[str, ResourceClaim]()
        if not node:
            return False
        for unallocated in filter(None, map(self._shared.pod_claims.unallocated, pods)):
            if not isinstance(claims := unallocated.on(node[0]), Status):
                own |= {claim.key: claim for claim in claims}
        others = reserved_pods(self._handle, pods[0], node_name)
        nominees = Nominees(self._handle, self._shared, others, node[0], self._steps_per_node)
        try:
            together = Unallocated([*own.values(), *nominees.competing_with(list(own.values()))])
        except (AllocationError, OutOfSteps):
            return True
        return any(together.rejections(self._shared.filter_cache, node, self._steps_per_node))

    def fit_if_empty(self, pod: Pod, nodes: Nodes) -> Mask:
        return self._fit_if_empty(self._shared.pod_claims.unallocated(pod) or Unallocated([]), nodes)

    def _fit_if_empty(self, unallocated: Unallocated, nodes: Nodes) -> Mask:
        return unallocated.might_fit(self._shared.filter_cache_if_empty, nodes, self._steps_per_node)

    def held_below(self, priority: int, nodes: Nodes) -> bool:
        lowest = self._table.derived(
            ("lowest priority with devices", self._classes.version),
            lambda some: np.array([self._lowest_priority(info) for info in some.infos()], np.int64),
            reads_pods=True,
        )
        return bool((lowest[nodes.rows] < priority).any())

    def _lowest_priority(self, info: NodeInfo) -> int:
        holders = (pod for pod in info.pods.values() if uses_devices(pod, self._extended_resources))
        return min((pod.priority for pod in holders), default=INT64_MAX)

    def _could_preempt(self, unallocated: Unallocated, priority: int, nodes: Nodes) -> bool:
        return self.held_below(priority, nodes) and bool(self._fit_if_empty(unallocated, nodes).any())
