"""What DynamicResources tells the core, preemption, gangs and quotas about devices. It is private."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from scheduler.cache.cache import Cache
from scheduler.cache.nodes import Ints, Mask, Nodes
from scheduler.cache.store import Index
from scheduler.cache.trial import Trial
from scheduler.framework.diagnosis import Diagnosis
from scheduler.framework.hints import Hint
from scheduler.model.device_claims import RESOURCE_CLAIMS, Allocation, ResourceClaim
from scheduler.model.pod import Pod

PLUGIN = "DynamicResources"
QUOTA_SUFFIX = ".deviceclass.resource.k8s.io/devices"
"""With a class's name, it makes the resource that quotas count its devices as. No node has room of it."""


class Holders(Protocol):
    """Which pods hold which devices. Claims whose keys are in `keep` stay allocated."""

    def allocations_of(self, pod: Pod) -> Sequence[Allocation]:
        """Those of a placed pod's claims."""

    def release(self, trial: Trial, pods: Iterable[Pod], keep: Collection[str] = ()) -> None:
        """Take these pods to be gone, and free each claim that nobody else has reserved."""

    def restore(self, trial: Trial, pod: Pod) -> None:
        """Undo that for one of them."""

    def sharing_with(self, pods: Iterable[Pod]) -> Collection[Pod]:
        """The pods that reserve a claim which one of these shares with others."""

    def release_abandoned(self, trial: Trial, keep: Collection[str]) -> bool:
        """Free the claims that some pods have left, and that all the rest are leaving. False if none."""


class Needs(Protocol):
    """What waiting pods ask for, and where they lack it."""

    @property
    def hints_with_room(self) -> Sequence[Hint]:
        """They replace DynamicResources' and NodeResourcesFit's, and wake a pod only if it has both."""

    def kind(self, pod: Pod) -> str | None:
        """A resource of which those hints have `room` if the pod's devices fit. None before PreFilter."""

    def shape(self, pod: Pod) -> Hashable | None:
        """Equal for pods that need the same new allocations. None if the pod's own claims matter."""

    def rows_lacking(self, diagnosis: Diagnosis) -> Ints:
        """The nodes that were rejected for lack of free devices."""

    def are_lacking(self, pods: Sequence[Pod], node_name: str) -> bool:
        """Whether the node has too few free devices for these pods and those that it is reserved for."""

    def fit_if_empty(self, pod: Pod, nodes: Nodes) -> Mask:
        """False where the devices would not do even if all were free."""

    def held_below(self, priority: int, nodes: Nodes) -> bool:
        """Whether a pod of lower priority has devices on any of the nodes."""


class Counts(Protocol):
    def of(self, class_name: str) -> tuple[Ints, Ints]:
        """By row: how many devices of the class each node reaches, and how many of them are allocated."""


class Cards(Protocol):
    def free_parts(self) -> Mapping[int, Sequence[int]]:
        """By row, the free thousandths of each GPU that the node has as a device."""


@dataclass(frozen=True)
class Devices:
    """A profile has one if it runs DynamicResources' Filter."""

    classes: Mapping[str, str]
    """The name of the DeviceClass that answers to each extended resource."""
    preempt_by_priority: bool
    holders: Holders
    needs: Needs
    counts: Counts
    cards: Cards


def uses_devices(pod: Pod, classes: Mapping[str, str]) -> bool:
    """Whether the pod has claims, or asks for a resource that devices may serve."""
    return bool(pod.resource_claims or (classes and not classes.keys().isdisjoint(pod.requests)))


def claim_keys(pod: Pod) -> set[str]:
    """Of the claims that the pod's spec lists, as far as their names are known."""
    generated = {status.name: status.resource_claim_name for status in pod.resource_claim_statuses}
    names = (claim.resource_claim_name or generated.get(claim.name) for claim in pod.resource_claims)
    return {f"{pod.namespace}/{name}" for name in names if name}


def claims_by_consumer(cache: Cache) -> Index[ResourceClaim]:
    """By the UIDs in `status.reservedFor`."""
    return cache.shared_index(
        cache.store(RESOURCE_CLAIMS), "consumer", lambda claim: [c.get("uid") for c in claim.reserved_for]
    )
