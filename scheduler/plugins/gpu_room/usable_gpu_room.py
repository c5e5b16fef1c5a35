"""UsableGPURoom: prefers the node and the card that leave the most room usable by the cluster's GPU pods."""

from collections.abc import Hashable, Sequence

from scheduler.framework import MAX_SCORE, CycleState, Node, Nodes, Plugin, Pod, Status
from scheduler.framework.experimental import (
    Ints,
    allocates_devices,
    extended_resource_classes,
    node_table,
    shared_instance,
)
from scheduler.model.device_claims import ResourceClaim
from scheduler.model.device_slices import DEVICE_CLASSES, Device
from scheduler.model.gpus import WHOLE, is_gpu
from scheduler.plugins.arithmetic import rounded
from scheduler.plugins.devices.allocator import DeviceCost
from scheduler.plugins.devices.cards import Cards, is_card, part_taken
from scheduler.plugins.devices.requests import Alternative
from scheduler.plugins.devices.shared import Shared
from scheduler.plugins.gpu_room.asks import Ask, Classes, Models
from scheduler.plugins.gpu_room.mix import MixLearner
from scheduler.plugins.gpu_room.waste import Waste

# A node that wastes this much of a card more than the best one scores half. Such small amounts add up, and
# a steep curve lets them count without a weight that would drown a pod's own preferences.
_HALVING_WASTE = 0.01


class UsableGPURoom(Plugin):
    def setup(self) -> None:
        handle = self.handle
        self._table = node_table(handle)
        self._devices: Shared | None = None
        if allocates_devices(handle):
            self._devices = shared_instance(handle, Shared, lambda: Shared(handle))
            self._devices.device_costs[handle.profile] = self._card_costs
            self._classes = handle.watch(DEVICE_CLASSES)
        self._learner = MixLearner(handle, self._claims_of)
        self._resources: list[str] = []
        self._resources_as_of = -1
        self._models_as_of: Hashable = None
        self._waste: Waste | None = None

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | None:
        if self._learner.mix().needs_only_whole_gpus and not pod.resource_claims:
            return None  # Best fit, which NodeResourcesFit gives, is all that there is to do.
        cards, waste = self._current()
        if len(waste.models) == 1:
            return None
        versions, claims = nodes.versions(), self._claims_of(pod) or ()
        if devices := self._devices:
            versions = versions + devices.tracker.changed_at()[nodes.rows]
            claims = [claim for claim in claims if devices.assume_cache.allocation(claim) is None]
        wasted = waste.of(Ask.of(pod, claims), nodes, versions, cards)
        return rounded(MAX_SCORE / (1 + (wasted - wasted.min()) / _HALVING_WASTE))

    def _card_costs(self, node: Node) -> DeviceCost | None:
        """For DynamicResources, which allocates. None unless the node has a card that is partly taken."""
        assert self._devices is not None
        node_cards = self._devices.cards
        cards = node_cards.by_row().get(self._table.infos[node.name].row)
        if cards is None or not any(0 < free < WHOLE for free in cards.free):
            return None
        _, waste = self._current()
        worth = waste.worth[waste.models.first_of_devices + cards.model]

        def lost_worth(alternative: Alternative, device: Device) -> float:
            if not is_card(device):
                return 1
            free = node_cards.free_part(device)
            return float(worth[free] - worth[max(0, free - part_taken(alternative, device))])

        return lost_worth

    def _claims_of(self, pod: Pod) -> Sequence[ResourceClaim] | None:
        claims = self._devices.pod_claims.of(pod) if self._devices and pod.resource_claims else ()
        return None if isinstance(claims, Status) else claims

    def _current(self) -> tuple[dict[int, Cards], Waste]:
        """Brought up to date with the mix and with the cluster's models of GPU."""
        devices, mix = self._devices, self._learner.mix()
        if self._resources_as_of != self._table.nodes_version:
            self._resources_as_of = self._table.nodes_version
            self._resources = sorted(filter(is_gpu, self._table.largest_allocatable), key=_dedicated_first)
        cards = devices.cards.by_row() if devices else {}
        as_of = tuple(self._resources), devices and (len(devices.cards.samples), self._classes.version)
        if self._waste is None or self._models_as_of != as_of:
            self._models_as_of, self._waste = as_of, Waste(self._table, self._models(), mix)
        elif self._waste.mix is not mix:
            self._waste = Waste(self._table, self._waste.models, mix)
        return cards, self._waste

    def _models(self) -> Models:
        if self._devices is None:
            return Models(self.handle, self._resources, (), Classes({}, {}))
        classes = Classes({each.name: each for each in self._classes}, extended_resource_classes(self.handle))
        return Models(self.handle, self._resources, tuple(self._devices.cards.samples), classes)


def _dedicated_first(resource: str) -> tuple[bool, str]:
    """Of a node's GPU resources only the first counts, and Intel's may be the graphics in its processor."""
    return resource.startswith("gpu.intel.com/"), resource
