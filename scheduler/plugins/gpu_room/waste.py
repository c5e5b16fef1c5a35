"""How much GPU room a pod would make unusable on each node, beyond what it takes itself."""

import itertools
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from scheduler.framework import Nodes
from scheduler.framework.experimental import Bounded, Floats, Ints, NodeTable
from scheduler.model.gpus import WHOLE
from scheduler.model.selectors import NodeSelector, Selector
from scheduler.plugins.devices.cards import Cards
from scheduler.plugins.gpu_room.asks import Ask, Models
from scheduler.plugins.gpu_room.card_worth import card_worth
from scheduler.plugins.gpu_room.mix import Mix
from scheduler.plugins.gpu_room.node_states import Free, NodeStates

_MAX_KINDS = 60  # Each has a bit in an int64.
_ASKS_KEPT = 256
# This much of a node's room counts for a kind once one such pod fits. The rest counts only as far as the
# node's CPU and memory would last for such pods alone, since a real node gets a blend of kinds.
_IF_ONE_FITS = 2 / 3
# In cards, for each card that is free on the node. Where the waste is the same, the fuller node wins.
_BEST_FIT = 0.001


class Waste:
    """For one mix. Each result is kept by the pod's ask and the node's state."""

    def __init__(self, table: NodeTable, models: Models, mix: Mix) -> None:
        self.models, self.mix = models, mix
        self._table = table
        of_gpus = (kind for kind in mix.counts if any(models.sizes(kind.ask.gpus)))
        kinds = list(itertools.islice(of_gpus, _MAX_KINDS))
        counts = np.array([mix.counts[kind] for kind in kinds], np.float64)
        sizes = np.array([models.sizes(kind.ask.gpus) for kind in kinds], np.int64)
        # These two are by model and kind.
        self._sizes: Ints = sizes.reshape(len(kinds), len(models)).T.copy()
        self._weights: Floats = (self._sizes > 0) * counts / counts.sum()
        self.worth: Floats = np.array(list(map(card_worth, self._sizes, self._weights)))
        """By model, and by the free thousandths of a card."""
        self._cpu = np.array([max(kind.ask.cpu, 1e-9) for kind in kinds], np.float64)
        self._memory = np.array([max(kind.ask.memory, 1e-9) for kind in kinds], np.float64)
        self._bits: Ints = 1 << np.arange(len(kinds))
        self._bits_by_selector: dict[Selector | NodeSelector, int] = {}
        for kind, bit in zip(kinds, self._bits.tolist(), strict=True):
            for selector in kind.selectors:
                self._bits_by_selector[selector] = self._bits_by_selector.get(selector, 0) | bit
        self._welcome_as_of, self._welcome_by_row = -1, np.zeros(0, np.int64)
        self._forget()

    def _forget(self) -> None:
        self._states = NodeStates(self._table, self.models, self._welcome)
        self._usable_now: Floats = np.full(self._states.capacity, np.nan)
        self._by_ask: Bounded[Ask, Floats] = Bounded(_ASKS_KEPT, max_bytes=32 << 20)

    def of(self, ask: Ask, nodes: Nodes, versions: Ints, cards: Mapping[int, Cards]) -> Floats:
        """In cards, for nodes that the pod fits. It is below zero if the pod fills room that few could."""
        if self._states.is_full:
            self._forget()
        if (known := self._by_ask.get(ask)) is None:
            known = np.full(self._states.capacity, np.nan)
            self._by_ask.put(ask, known, known.nbytes)
        return _looked_up(known, self._states.of(nodes, versions, cards), partial(self._compute, ask))

    def _compute(self, ask: Ask, states: Ints) -> Floats:
        before = _looked_up(self._usable_now, states, lambda some: self._usable(self._states.free(some)))
        free = self._states.free(states)
        size = np.array(self.models.sizes(ask.gpus))[free.model]
        waste: Floats = before - self._usable(self._after(ask, size, free)) - size / WHOLE
        if not ask.gpus.resources:  # NodeResourcesFit packs the others by their GPUs.
            waste += _BEST_FIT * (free.whole + free.parts.sum(1) / WHOLE)
        return waste.round(9)  # So that what is equal on paper ties.

    def _after(self, ask: Ask, size: Ints, free: Free) -> Free:
        """A share goes to the card that loses the least worth by it."""
        whole, share = free.whole - size // WHOLE, (size % WHOLE)[:, None]
        parts = free.parts
        if share.any():
            parts = np.column_stack((parts, (whole > 0) * WHOLE))
            left, model = np.maximum(parts - share, 0), free.model[:, None]
            loss = self.worth[model, parts] - self.worth[model, left]
            card = np.arange(len(parts)), np.where(parts < share, np.inf, loss).argmin(1)
            parts[card] = left[card]
            whole = whole - (parts[:, -1] < WHOLE)
            parts[:, -1] %= WHOLE
        cpu, memory = np.maximum(free.cpu - ask.cpu, 0), np.maximum(free.memory - ask.memory, 0)
        return Free(free.model, free.welcome, cpu, memory, np.maximum(whole, 0), parts)

    def _usable(self, free: Free) -> Floats:
        """In cards: the mean, over the mix's pods, of how much of the node's room is of use to their kind."""
        worth = (free.whole + self.worth[free.model[:, None], free.parts].sum(1))[:, None]
        largest = np.maximum(free.whole * WHOLE, free.parts.max(1))[:, None]
        sizes = self._sizes[free.model]
        # Of seven free cards, pods of four can use only four.
        worth = worth - free.whole[:, None] % np.maximum(sizes // WHOLE, 1)
        # The small addend lets a kind that needs none of a resource fit where none is left.
        pods = np.minimum(
            (free.cpu + 1e-3)[:, None] / self._cpu, (free.memory + 1e-3)[:, None] / self._memory
        )
        fits = (pods >= 1) & (sizes <= largest) & (free.welcome[:, None] & self._bits > 0)
        room = _IF_ONE_FITS * worth + (1 - _IF_ONE_FITS) * np.minimum(worth, pods * sizes / WHOLE)
        usable: Floats = (room * self._weights[free.model] * fits).sum(1)
        return usable

    def _welcome(self, nodes: Nodes) -> Ints:
        if self._welcome_as_of != self._table.nodes_version:
            everywhere, column = self._table.all(), np.full(self._table.size, -1)
            for selector, bits in self._bits_by_selector.items():
                column[everywhere.indices[~everywhere.matching(selector)]] &= ~bits
            self._welcome_as_of, self._welcome_by_row = self._table.nodes_version, column
        return self._welcome_by_row[nodes.rows]


def _looked_up(known: Floats, states: Ints, compute: Callable[[Ints], Floats]) -> Floats:
    """`known[states]`, once the gaps in it are filled."""
    values = known[states]
    if len(missing := states[np.isnan(values)]):
        distinct = np.bincount(missing).nonzero()[0] if len(missing) > 1 else missing
        known[distinct] = compute(distinct)
        values = known[states]
    return values
