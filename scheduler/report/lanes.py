"""Lays runs out on the chart of nodes against time, so that no two cover each other.

Each node is a band with a lane for each GPU. A pod whose cards are known lies in their lanes, and any other
in the first that are free. Pods without GPUs get a lane each in a strip of their own.
"""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from scheduler.replay.history import Place, Run

BAND = 10_000
_LANE = 100  # A lane's bits. A share of a card takes some of them.
_STRIP = BAND // 5


class Box(NamedTuple):
    """A part of one node's band, which goes from 0 to BAND, for as long as a run lasts."""

    run: int
    node: str
    top: int
    bottom: int


class _Lanes:
    """What is taken is the set bits of an integer. Runs must come in the order of their starts."""

    def __init__(self) -> None:
        self.stretches: list[tuple[int, int, int]] = []
        """A run, its first bit, and the bit after its last."""
        self.height = 0
        self._taken = 0
        self._releases: list[tuple[float, int]] = []

    def take(self, index: int, run: Run, first: int, count: int) -> None:
        """Takes so many free bits, from `first` on."""
        while self._releases and self._releases[0][0] <= run.start:
            self._taken &= ~heapq.heappop(self._releases)[1]
        while count:
            first += _lowest_bit(~self._taken >> first)
            beyond = self._taken >> first
            length = min(count, _lowest_bit(beyond)) if beyond else count
            bits = ((1 << length) - 1) << first
            self._taken |= bits
            heapq.heappush(self._releases, (math.inf if run.end is None else run.end, bits))
            self.stretches.append((index, first, first + length))
            self.height = max(self.height, first + length)
            count -= length

    def boxes(self, node: str, top: int, bottom: int, height: int = 0) -> Iterator[Box]:
        height = max(height, self.height)
        for run, first, last in self.stretches:
            yield Box(
                run, node, top + (bottom - top) * first // height, top + (bottom - top) * last // height
            )


def lay_out(runs: Sequence[Run], gpus_of_nodes: Mapping[str, int]) -> list[Box]:
    lanes: dict[str, tuple[_Lanes, _Lanes]] = {}
    for index, run in sorted(enumerate(runs), key=lambda each: each[1].start):
        if run.end == run.start:
            continue
        on_node: dict[str, list[Place]] = {}
        for pod in run.pods:
            on_node.setdefault(pod.node, []).append(pod)
        for node, pods in on_node.items():
            gpus, strip = lanes.get(node) or lanes.setdefault(node, (_Lanes(), _Lanes()))
            for pod in pods:
                for card in pod.cards or ():
                    gpus.take(index, run, card * _LANE, _bits(pod.gpus / len(pod.cards or ())))
            gpus.take(index, run, 0, sum(_bits(pod.gpus) for pod in pods if not pod.cards))
            strip.take(index, run, 0, sum(not pod.gpus for pod in pods))
    boxes: list[Box] = []
    for node, (gpus, strip) in lanes.items():
        height = max(gpus.height, gpus_of_nodes.get(node, 0) * _LANE)
        border = 0 if not height else BAND - _STRIP if strip.height else BAND
        boxes += gpus.boxes(node, 0, border, height)
        boxes += strip.boxes(node, border, BAND)
    return boxes


def _bits(gpus: float) -> int:
    """Rounded down, so that the shares of a full card stay in its lane."""
    return max(1, int(gpus * _LANE + 1e-6)) if gpus else 0


def _lowest_bit(bits: int) -> int:
    return (bits & -bits).bit_length() - 1
