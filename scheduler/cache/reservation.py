"""Room that is kept for somebody who cannot use it yet."""

import itertools
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from scheduler.model.pod import Pod
from scheduler.model.quantity import INT64_MAX


def demand(pod: Pod, resource: str) -> int:
    """A pod's request, where every pod also takes one of `pods`."""
    return pod.requests.get(resource, 1 if resource == "pods" else 0)


def total_demand(pods: Iterable[Pod]) -> Counter[str]:
    total: Counter[str] = Counter()
    for pod in pods:
        for resource, amount in pod.requests.items():
            total[resource] += amount
        total["pods"] += "pods" not in pod.requests
    return total


def neighbor_key(pod: Pod) -> Hashable:
    """Pods with one key matter alike to the built-in filters of other pods, apart from their sizes.

    Replicas share the objects whose identities are in it. So it is good only while the pod is held.
    """
    if pod.volumes or pod.resource_claims:
        return pod.uid
    return pod.namespace, id(pod.labels), id(pod.pod_affinity), pod.host_ports, pod.terminating, *pod.requests


class Purpose(Enum):
    NOMINATION = auto()
    """One pod's node, while its victims leave or its binding is retried."""
    STARVATION = auto()
    """Room that frees up, for a gang or a pod that has waited too long."""
    MIN_RESOURCES = auto()
    """Room for the members of a started gang that do not exist yet."""
    PLACEMENT = auto()
    """The nodes chosen so far for a gang whose decision has paused."""
    MOVE = auto()
    """The destination of a moved pod, until its replacement is placed."""


class Place(NamedTuple):
    """What is kept on one node."""

    amounts: Mapping[str, int]
    pods: tuple[Pod, ...] = ()
    """The waiting pods that are meant to go there. Their ports, devices and anti-affinity count too."""

    @classmethod
    def of(cls, pods: Iterable[Pod]) -> "Place":
        pods = tuple(pods)
        return cls({name: min(amount, INT64_MAX) for name, amount in total_demand(pods).items()}, pods)


@dataclass(frozen=True, eq=False)
class Reservation:
    """It is never changed: a new one with the same owner and purpose replaces it."""

    purpose: Purpose
    owner: Hashable
    """A pod's UID, or a reference to a gang."""
    owner_name: str
    """For messages, such as `PodGroup "vision/train"`."""
    namespace: str
    priority: int
    """The highest that must respect it."""
    places: Mapping[str, Place]
    """By node name."""
    needed: Mapping[str, int] = field(default_factory=dict)
    """What a gang will use in all. A starving gang's places may add up to more than that."""
    until: float | None = None
    """When it ends, if the owner has not used it by then."""
    start: float | None = None
    """When time limits say that the room will be free.

    Until then, it is open to pods that will have ended.
    """
    sample: Pod | None = None
    """One of the owner's pods."""
    serial: int = field(default_factory=itertools.count().__next__)
    """Stands for it in the keys of caches, which must not keep its pods alive."""

    @property
    def node_name(self) -> str:
        """Of a nomination or a move."""
        return next(iter(self.places))

    @property
    def pod(self) -> Pod:
        """Of a nomination."""
        return self.places[self.node_name].pods[0]


class Respected(NamedTuple):
    """The reservations that one pod must respect: those of at least its priority, less the exempt ones."""

    priority: int
    exempt: Collection[Reservation] = ()

    def includes(self, reservation: Reservation) -> bool:
        return reservation.priority >= self.priority and reservation not in self.exempt
