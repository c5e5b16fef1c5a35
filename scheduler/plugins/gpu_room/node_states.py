"""What each node has free, as a number that is the same for all nodes that are alike in that."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from scheduler.framework import Nodes
from scheduler.framework.experimental import Ints, NodeTable
from scheduler.model.gpus import WHOLE
from scheduler.plugins.devices.cards import Cards
from scheduler.plugins.gpu_room.asks import LARGEST, Models

_MAX_PARTS = 16
_SCALARS = 5


class Free(NamedTuple):
    """Arrays with an element for each of some states."""

    model: Ints
    welcome: Ints
    """A bit for each kind in the mix, which is set if its selector and affinity allow the node."""
    cpu: Ints
    memory: Ints
    whole: Ints
    """The number of free cards."""
    parts: Ints
    """A row of the thousandths that are left of shared cards, filled up with zeros."""


class NodeStates:
    """Numbers are never used again, so it fills up, and must then be replaced."""

    def __init__(self, table: NodeTable, models: Models, welcome: Callable[[Nodes], Ints]) -> None:
        self._table = table
        self._models = models
        self._welcome = welcome
        self.capacity = 3 * table.size + 1024
        self._numbers: dict[tuple[int, ...], int] = {}
        self._states: Ints = np.zeros((self.capacity, _SCALARS + _MAX_PARTS), np.int64)
        self._width = _SCALARS + 1
        self._number_of_row: Ints = np.zeros(self.capacity, np.int64)
        self._version_of_row: Ints = np.full(self.capacity, -1)

    @property
    def is_full(self) -> bool:
        return len(self._numbers) + self._table.size > self.capacity

    def of(self, nodes: Nodes, versions: Ints, cards: Mapping[int, Cards]) -> Ints:
        """Each node's number. Its version must rise whenever it, its pods or its cards change."""
        stale = (self._version_of_row[nodes.rows] != versions).nonzero()[0]
        if len(stale):
            changed = nodes[stale]
            self._version_of_row[changed.rows] = versions[stale]
            for row, welcome in zip(changed.indices.tolist(), self._welcome(changed).tolist(), strict=True):
                self._number_of_row[row] = self._number(self._state(row, welcome, cards.get(row)))
        return self._number_of_row[nodes.rows]

    def free(self, numbers: Ints) -> Free:
        """The arrays are copies."""
        states = self._states[numbers, : self._width]
        model, welcome, cpu, memory, whole = states.T[:_SCALARS]
        return Free(model, welcome, cpu, memory, whole, states[:, _SCALARS:])

    def _state(self, row: int, welcome: int, cards: Cards | None) -> tuple[int, ...]:
        """Where a device plugin offers GPUs, they go before the node's devices."""
        info = self._table.by_row[row]
        assert info is not None and info.node is not None
        offered, requested = info.node.allocatable, info.requested

        def free(resource: str) -> int:
            return max(0, min(offered.get(resource, 0) - requested.get(resource, 0), LARGEST))

        for model, resource in enumerate(self._models.resources, 1):
            if offered.get(resource):
                return model, welcome, free("cpu"), free("memory"), free(resource)
        if cards is None:
            return (0,) * _SCALARS
        parts = sorted([part for part in cards.free if 0 < part < WHOLE])[-_MAX_PARTS:]
        model = self._models.first_of_devices + cards.model
        return model, welcome, free("cpu"), free("memory"), cards.free.count(WHOLE), *parts

    def _number(self, state: tuple[int, ...]) -> int:
        number = self._numbers.get(state)
        if number is None:
            number = self._numbers[state] = len(self._numbers)
            self._states[number, : len(state)] = state
            self._width = max(self._width, len(state))
        return number
