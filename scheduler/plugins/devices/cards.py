"""The GPUs that each node has as devices, and how much of each is free."""

import math
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from scheduler.framework import Handle
from scheduler.framework.experimental import budget_of_its_own, node_table, shared_index
from scheduler.model.device_slices import RESOURCE_SLICES, Device
from scheduler.model.gpus import WHOLE, is_of_gpus
from scheduler.plugins.devices.limits import StepLimit
from scheduler.plugins.devices.requests import Alternative
from scheduler.plugins.devices.tracker import DeviceTracker

_MODEL_ATTRIBUTES = ("productName", "model", "family", "architecture")
_MAX_MODELS = 32  # Any further ones count as the last.


class Cards(NamedTuple):
    model: int
    """That of the node's first card, as an index into `NodeCards.samples`."""
    free: tuple[int, ...]
    """In thousandths, for each card."""


def is_card(device: Device) -> bool:
    """Partitions overlap, so counting them would count one card many times."""
    return is_of_gpus(device.id.driver) and not device.counters


def part_taken(alternative: Alternative, card: Device) -> int:
    """In thousandths, by the capacity that it uses most. Zero if even an unused card is too small."""
    if (share := alternative.share_of(card)) is None:
        return 0
    if not card.allow_multiple_allocations:
        return WHOLE
    return max([1, *_in_thousandths(card, share)])


def _in_thousandths(card: Device, amounts: tuple[int, ...]) -> Iterator[int]:
    """Parts taken and parts left both round down, so that a share that fits is never the larger."""
    for capacity, amount in zip(card.consumable, amounts, strict=True):
        if capacity.value > 0:
            yield WHOLE * amount // capacity.value


class NodeCards:
    """Only local devices count. Nothing is worked out until it is asked for."""

    def __init__(self, handle: Handle, tracker: DeviceTracker) -> None:
        self._handle = handle
        self._tracker = tracker
        self._table = node_table(handle)
        self._gpu_slices = shared_index(
            handle,
            handle.watch(RESOURCE_SLICES),
            "node of GPUs",
            lambda each: [each.node_selection.node_name] if is_of_gpus(each.driver) else [],
        )
        self._version = 0
        self._by_row: dict[int, Cards] = {}
        self._models: dict[Hashable, int] = {}
        self.samples: list[Device] = []
        """A card of each model. The list only grows."""

    def by_row(self) -> dict[int, Cards]:
        """It may still have the rows of nodes that have gone."""
        if self._version != self._tracker.version:
            changed = (self._tracker.changed_at() > self._version) & self._table.present
            with budget_of_its_own(self._handle, 0) as budget:
                for row in changed.nonzero()[0].tolist():
                    self._update(row, StepLimit(budget, math.inf))
            self._version = self._tracker.version
        return self._by_row

    def free_parts(self) -> dict[int, tuple[int, ...]]:
        return {row: cards.free for row, cards in self.by_row().items()}

    def free_part(self, card: Device) -> int:
        """In thousandths, by the capacity of which least is left."""
        held = self._tracker.held
        if card.id not in held:
            return WHOLE
        if held.is_taken(card):
            return 0
        return max(0, min([WHOLE - 1, *_in_thousandths(card, held.free_capacity(card))]))

    def _update(self, row: int, limit: StepLimit) -> None:
        has_gpus = self._table.nodes_by_row[row].name in self._gpu_slices
        pools = self._tracker.pools(row, limit) if has_gpus else ()
        local = (device for pool in pools if not pool.network_id for device in pool.devices)
        if cards := list(filter(is_card, local)):
            self._by_row[row] = Cards(self._model_of(cards[0]), tuple(map(self.free_part, cards)))
        else:
            self._by_row.pop(row, None)

    def _model_of(self, card: Device) -> int:
        key = card.properties.only(_MODEL_ATTRIBUTES), card.properties.capacity, card.consumable
        if key not in self._models and len(self.samples) < _MAX_MODELS:
            self._models[key] = len(self.samples)
            self.samples.append(card)
        return self._models.get(key, _MAX_MODELS - 1)
