"""Keeping a node's devices for the pods that it is reserved for, such as a preemptor."""

from collections.abc import Collection, Iterator, Sequence

from scheduler.framework import Handle, Node, Pod, Status
from scheduler.framework.experimental import current_budget, node_table
from scheduler.model.device_claims import DeviceClaim, ResourceClaim
from scheduler.model.device_slices import Device, DeviceId
from scheduler.plugins.devices.limits import StepLimit
from scheduler.plugins.devices.shared import Shared

_STEPS = 100_000


class Nominees:
    """The unallocated claims of some waiting pods on one node.

    Its methods raise `AllocationError` or `OutOfSteps`.
    """

    def __init__(
        self, handle: Handle, shared: Shared, pods: Sequence[Pod], node: Node, steps_per_node: int
    ) -> None:
        self._filter_cache = shared.filter_cache
        self._steps_per_node = steps_per_node
        self._limit = StepLimit.within(current_budget(handle), _STEPS)
        self._claims: dict[str, ResourceClaim] = {}
        for unallocated in filter(None, map(shared.pod_claims.unallocated, pods)):
            if not isinstance(claims := unallocated.on(node), Status):
                self._claims |= {claim.key: claim for claim in claims}
        row = node_table(handle).infos[node.name].row
        pools = shared.tracker.pools(row, self._limit) if self._claims else ()
        self._devices = [device for pool in pools for device in pool.devices]

    def competing_with(self, own: Sequence[ResourceClaim]) -> list[ResourceClaim]:
        """Those that must still find devices once these claims have theirs."""
        if not own or not self._claims:
            return []
        keys = {claim.key for claim in own}
        wanting = self.wanting({device.id for device in self._selected(own, self._devices)})
        return [claim for claim in wanting if claim.key not in keys]

    def wanting(self, ids: Collection[DeviceId]) -> list[ResourceClaim]:
        """Those that could use one of these devices, or another that draws on the same counters."""
        counters = {name for each in self._devices if each.id in ids for name in _counter_sets(each)}
        devices = [d for d in self._devices if d.id in ids or not counters.isdisjoint(_counter_sets(d))]
        wants: dict[DeviceClaim, bool] = {}
        for claim in self._claims.values():
            if claim.demand not in wants:
                wants[claim.demand] = any(self._selected([claim], devices))
        return [claim for claim in self._claims.values() if wants[claim.demand]]

    def _selected(self, claims: Sequence[ResourceClaim], devices: list[Device]) -> Iterator[Device]:
        for alternative in self._filter_cache.requests(claims, self._steps_per_node).alternatives:
            for device in devices:
                self._limit.charge(alternative.steps_for(device))
                if alternative.selects(device, self._limit):
                    yield device


def _counter_sets(device: Device) -> list[tuple[str, str, str]]:
    return [(device.id.driver, device.id.pool, name) for name in device.counter_sets]
