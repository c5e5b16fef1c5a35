"""How much pods take and nodes have, with devices counted like any other resource."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from scheduler.cache.nodes import Ints
from scheduler.framework import Handle, Pod
from scheduler.framework.devices import QUOTA_SUFFIX, claim_keys
from scheduler.framework.experimental import allocates_devices
from scheduler.framework.shared_state import SharedState
from scheduler.model.device_slices import RESOURCE_SLICES
from scheduler.teams.devices import Devices, class_named_by
from scheduler.teams.quotas import is_device

GPU = "nvidia.com/gpu"
GPU_MODEL = "nvidia.com/gpu.product"
MODEL_PREFIX = f"{GPU}."
"""With a value of that node label, it makes a resource that a `max` can list."""

_COUNTING_STEPS = 10**9


def scarcity(resource: str) -> int:
    """Devices count for more than cpu, and cpu for more than the rest."""
    return 2 if is_device(resource) else int(resource == "cpu")


class Sizes:
    """It knows no devices until `watch` is called."""

    def __init__(self, shared: SharedState) -> None:
        self._shared = shared
        self._table = shared.cache.table
        self._devices: Devices | None = None
        self._profile = ""

    def watch(self, handle: Handle) -> None:
        if self._devices is None and allocates_devices(handle):
            self._devices, self._profile = Devices(handle), handle.profile

    # Pods

    def requested(self, pod: Pod) -> Mapping[str, int]:
        """Without the claims that it lists. A device counts under each of its names."""
        devices = self._devices
        if devices is None or not devices.extended_resources:
            return pod.requests
        return devices.under_other_names(devices.not_offered(pod)) + Counter(pod.requests)

    def claims(self, pod: Pod) -> Collection[str]:
        return claim_keys(pod) if pod.resource_claims and self._devices else ()

    def of_claim(self, key: str) -> Counter[str]:
        assert self._devices is not None
        return self._devices.as_resources(self._devices.of_claim(key))

    def of(self, pod: Pod) -> Mapping[str, int]:
        amounts = self.requested(pod)
        keys = self.claims(pod)
        return sum(map(self.of_claim, keys), Counter(amounts)) if keys else amounts

    def is_larger_than_any_node(self, pod: Pod) -> bool:
        largest = self._table.largest_allocatable
        return any(n > largest.get(name, n) and not self._class_of(name) for name, n in pod.requests.items())

    def main_name(self, resource: str) -> str:
        """Of a DeviceClass's names, the one under which its devices are shared out."""
        class_name = class_named_by(resource)
        if class_name is None or self._devices is None:
            return resource
        device_class = self._devices.classes.get(class_name)
        return (device_class and device_class.extended_resource_name) or class_name + QUOTA_SUFFIX

    # Nodes

    def on_nodes(self, resource: str) -> tuple[Ints, Ints]:
        """By row: how much each node has, and how much of that is in use."""
        size = self._table.size
        offered, used = self._table.allocatable(resource)[:size], self._table.requested(resource)[:size]
        class_name = self._class_of(resource)
        if class_name is None:
            return offered, used
        with self._shared.budget_of_its_own(_COUNTING_STEPS):
            reached, allocated = self._shared.devices[self._profile].counts.of(class_name)
        return np.where(offered > 0, offered, reached), np.where(offered > 0, used, allocated)

    def upper_bound(self, resource: str) -> float:
        """On the cluster's total.

        `on_nodes` counts a network-attached device for each node that reaches it.
        """
        offered = self._table.allocatable(resource).sum(dtype=np.float64)
        if self._class_of(resource) is None:
            return float(offered)
        return float(offered) + sum(len(each.devices) for each in self._shared.cache.store(RESOURCE_SLICES))

    def _class_of(self, resource: str) -> str | None:
        devices = self._devices
        if devices is None or not devices.classes:
            return None
        name = devices.extended_resources.get(resource) or class_named_by(resource)
        return name if name and devices.classes.get(name) else None
