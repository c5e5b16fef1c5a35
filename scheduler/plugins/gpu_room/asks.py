"""What a pod asks for, and how much of a card that is on each model of GPU."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from scheduler.framework import Handle, Pod
from scheduler.framework.experimental import Bounded, current_budget, key_bytes
from scheduler.model.device_claims import DeviceClaim, Request, ResourceClaim
from scheduler.model.device_slices import Device, DeviceClass
from scheduler.model.gpus import WHOLE, is_gpu
from scheduler.plugins.devices.cards import part_taken
from scheduler.plugins.devices.limits import OutOfSteps, StepLimit
from scheduler.plugins.devices.requests import PodRequests
from scheduler.plugins.devices.selectors import SelectorCache

LARGEST = 2**50
"""Amounts are cut off here, so that arithmetic on them cannot overflow."""

_STEPS_PER_ASK = 10_000


class Gpus(NamedTuple):
    """What a pod asks for that may be GPUs."""

    resources: tuple[tuple[str, int], ...]
    requests: tuple[Request, ...]
    """Those of its claims, each by its first alternative."""


class Ask(NamedTuple):
    cpu: int
    memory: int
    gpus: Gpus

    @classmethod
    def of(cls, pod: Pod, claims: Sequence[ResourceClaim]) -> "Ask":
        amounts = pod.requests
        resources = [(name, min(count, LARGEST)) for name, count in amounts.items() if count and is_gpu(name)]
        requests = [each[0] for claim in claims for each in claim.demand.requests if each]
        gpus = Gpus(tuple(resources), tuple([each for each in requests if not each.admin_access]))
        return cls(min(amounts.get("cpu", 0), LARGEST), min(amounts.get("memory", 0), LARGEST), gpus)


class Classes(NamedTuple):
    by_name: Mapping[str, DeviceClass]
    answering: Mapping[str, str]
    """The name of the class that answers to each extended resource."""


class Models:
    """The cluster's models of GPU, by number. It is replaced when one of its arguments changes.

    Number 0 stands for no GPU. Then come the resources of device plugins, and then the devices' models.
    """

    def __init__(
        self, handle: Handle, resources: Sequence[str], cards: Sequence[Device], classes: Classes
    ) -> None:
        self._handle = handle
        self._cards = cards
        self._classes = classes
        self._selectors = SelectorCache()
        self._sizes: Bounded[Hashable, tuple[int, ...]] = Bounded(4096, max_bytes=16 << 20)
        self.resources = resources
        self.first_of_devices = 1 + len(resources)

    def __len__(self) -> int:
        return self.first_of_devices + len(self._cards)

    def sizes(self, gpus: Gpus) -> tuple[int, ...]:
        """By model, the thousandths of cards that the pod takes: a part of one, or some whole ones."""
        if (sizes := self._sizes.get(gpus)) is None:
            counts = dict(gpus.resources)
            counted = [min(WHOLE * counts.get(name, 0), LARGEST) for name in self.resources]
            sizes = self._sizes.put(gpus, (0, *counted, *self._of_devices(gpus)), key_bytes(gpus))
        return sizes

    def _of_devices(self, gpus: Gpus) -> list[int]:
        by_name, answering = self._classes
        extended = [
            Request(name, answering[name], (), count, False, (), b"")
            for name, count in gpus.resources
            if name in answering
        ]
        known = tuple((each,) for each in (*gpus.requests, *extended) if each.device_class in by_name)
        alternatives = PodRequests([DeviceClaim(known)], by_name.get, self._selectors).alternatives
        budget = current_budget(self._handle)
        limit = StepLimit(budget, budget.spent + _STEPS_PER_ASK)
        try:
            totals = [
                sum(
                    (each.request.count or 1) * part_taken(each, card)
                    for each in alternatives
                    if each.selects(card, limit) is True
                )
                for card in self._cards
            ]
        except OutOfSteps:
            return [0] * len(self._cards)
        return [total if total < WHOLE else min(total + -total % WHOLE, LARGEST) for total in totals]
