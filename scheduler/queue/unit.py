"""A unit is what is queued, ordered, woken and decided: one pod, or the waiting members of one gang."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Protocol

from scheduler.framework import Hint, Pod
from scheduler.queue.heap import Heap


class Policy(Protocol):
    """A profile's plugins, as the queue sees them."""

    @property
    def name(self) -> str: ...
    @property
    def order_changes(self) -> bool: ...

    def gate(self, pod: Pod) -> str | None: ...
    def sort_key(self, pod: Pod) -> Any: ...
    def current_sort_key(self, pod: Pod) -> Any: ...
    def hints_of(self, plugin: str) -> Sequence[Hint]: ...
    def rules_out(self, plugins: frozenset[str], pod: Pod, node_name: str) -> bool: ...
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
    attempts: int = 0
    ready_since: float | None = None
    """When the pod first passed PreEnqueue."""
    had_scheduling_gates: bool = False


@dataclass(frozen=True, slots=True)
class Retry:
    """When a refused unit is to be tried again."""

    plugins: frozenset[str] = frozenset()
    """Those whose hints may wake it. With none its attempt failed, and it is retried after a backoff."""
    within: float | None = None
    """Seconds after which it is retried even if nothing has changed."""
    full_backoff: bool = False
    """It waits out its backoff even if berth has nothing else to do."""
    samples: Sequence[Pod] = ()
    """For a gang, one member of each shape. Hints are asked about these."""
    requests: Mapping[str, int] | None = None
    """What a gang needs in all, if the hints that it waits for tell of room in all."""
    shape: Hashable | None = None
    """Units of the same shape would get the same refusal. None if that cannot be said of any other."""
    rank: Any = None
    """Its order among those."""


_AFTER_BACKOFF = Retry()


@dataclass(eq=False, slots=True)
class Unit:
    members: dict[str, QueuedPod]
    """By UID. The first is the one by which the unit is ordered."""
    policy: Policy
    gang: Hashable | None = None
    own_place: Place = Place.IN_FLIGHT
    equals: "EqualUnits | None" = None
    retry: Retry = _AFTER_BACKOFF
    rejections: int = 0
    errors: int = 0
    """Consecutive ones."""
    backoff_until: float = 0.0
    may_go_early: bool = False
    flush_at: float = 0.0
    retry_at: float = 0.0
    tried_after: int = 0
    """The number of the last event that its refusal took into account."""
    flushed: bool = False
    """No hint woke it: the periodic flush did."""
    only_grew: bool = False
    """It is a gang, and nothing but new members has woken it."""

    @property
    def pod(self) -> Pod:
        return next(iter(self.members.values())).pod

    @property
    def pods(self) -> list[Pod]:
        return [member.pod for member in self.members.values()]

    @property
    def place(self) -> Place:
        return (self.equals.first if self.equals else self).own_place

    @property
    def plugins(self) -> frozenset[str]:
        """Those that rejected or gated it."""
        return (self.equals.first if self.equals else self).retry.plugins

    @property
    def attempts(self) -> int:
        return max(member.attempts for member in self.members.values())


@dataclass(eq=False, slots=True)
class EqualUnits:
    """Refused units of one shape. Only the first is in a queue, and hints are asked about it alone.

    When it is taken, the next stands in its place. When it is refused again, they all wait on.
    """

    shape: Hashable
    first: Unit
    rest: Heap[Unit]
    told: tuple[str, str] = ("", "")
    told_at: float = 0.0
    """The reason and message that all of them were last given, and when."""
