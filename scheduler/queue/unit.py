"""A pod's record in the queue, and what the queue needs of its profile."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Protocol

from scheduler.framework import Hint, Pod


class Policy(Protocol):
    """A profile, as the queue sees it."""

    @property
    def name(self) -> str: ...

    def gate(self, pod: Pod) -> str | None: ...
    def sort_key(self, pod: Pod) -> Any: ...
    def hints_of(self, plugin: str) -> Sequence[Hint]: ...
    def hint_failed(self, plugin: str, error: Exception) -> None: ...


class Place(Enum):
    """The values are the `queue` labels of kube-scheduler's metrics."""

    ACTIVE = "active"
    BACKOFF = "backoff"
    UNSCHEDULABLE = "unschedulable"
    GATED = "gated"
    IN_FLIGHT = "in_flight"


@dataclass(eq=False, slots=True)
class QueuedPod:
    pod: Pod
    """The latest version."""
    policy: Policy
    place: Place = Place.IN_FLIGHT
    plugins: frozenset[str] = frozenset()
    """Those that rejected or gated the pod. Only their hints are asked."""
    attempts: int = 0
    rejections: int = 0
    errors: int = 0
    """Consecutive ones."""
    backoff_until: float = 0.0
    costly: bool = False
    parked_at: float = 0.0
    retry_at: float = 0.0
    ready_since: float | None = None
    """When the pod first passed PreEnqueue."""
    had_scheduling_gates: bool = False
    flushed: bool = False
    """No hint woke it: the periodic flush did."""
