"""How many GPUs a node has and a pod takes, whether they are a resource or devices."""

from collections.abc import Mapping

from scheduler.core import Scheduler
from scheduler.framework import Node, Pod
from scheduler.model.device_claims import Allocation
from scheduler.model.device_slices import RESOURCE_SLICES, Device
from scheduler.model.gpus import is_gpu, is_of_gpus
from scheduler.replay.history import Place
from scheduler.replay.timeline import JobPod, rounded
from scheduler.simulation.objects import dig


class Gpus:
    def __init__(self, scheduler: Scheduler) -> None:
        self._devices = next(iter(scheduler.shared.devices.values()), None)
        if self._devices:
            self._slices = scheduler.cache.shared_index(
                scheduler.cache.store(RESOURCE_SLICES),
                "gpus-by-node",
                lambda each: [each.node_selection.node_name] if is_of_gpus(each.driver) else [],
            )

    def on(self, node: Node) -> int:
        return _counted(node.allocatable) or len(self._cards(node.name))

    def place_of(self, pod: Pod) -> Place:
        """For a pod that has its node."""
        allocations = self._devices.holders.allocations_of(pod) if self._devices else ()
        cards = self._cards(pod.node_name) if allocations else []
        parts = {
            index: part
            for index, card in enumerate(cards)
            if (part := sum(_part(card, allocation) for allocation in allocations))
        }
        if not parts:
            return Place(pod.node_name, _counted(pod.requests))
        return Place(pod.node_name, rounded(sum(parts.values())), tuple(parts))

    def _cards(self, node_name: str) -> list[Device]:
        slices = sorted(self._slices[node_name], key=lambda each: each.name) if self._devices else ()
        return [device for each in slices for device in each.devices]


def asked_by(pod: Pod, plan: JobPod) -> int:
    """For a pod that has never had a node. A share counts as a whole card."""
    requests = [each for claim in plan.claims for each in dig(claim, "spec", "devices").get("requests", ())]
    exact = (dig(request, "exactly") for request in requests)
    claimed = sum(each.get("count", 1) for each in exact if is_of_gpus(each.get("deviceClassName", "")))
    return _counted(pod.requests) + int(claimed)


def _counted(amounts: Mapping[str, int]) -> int:
    return sum(amount for resource, amount in amounts.items() if is_gpu(resource))


def _part(card: Device, allocation: Allocation) -> float:
    """How much of the card the allocation takes, by the capacity that it uses most."""
    shares = [share.consumed for share in allocation.shares if share.device == card.id]
    if not shares:
        return int(card.id in allocation.held)
    sizes = {capacity.name: capacity.value for capacity in card.consumable}
    return sum(
        max((amount / sizes[name] for name, amount in share if sizes.get(name)), default=0)
        for share in shares
    )
