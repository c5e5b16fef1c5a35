"""What the core decides about a unit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from scheduler.framework import Node, Pod, Write
from scheduler.framework.diagnosis import fit_message
from scheduler.framework.status_error import StatusError
from scheduler.gangs.gang import Gang
from scheduler.model.victims import Move
from scheduler.queue.unit import QueuedPod, Retry, Unit
from scheduler.runtime.cycle import SchedulingCycle


class Placement:
    """A pod that is assumed on a node. It must end in a binding, or in `release`."""

    unit: Unit
    """The pod's own, which stays in flight until it is bound."""
    queued: QueuedPod
    placed_together = 1
    """How many pods its decision has placed."""

    def __init__(self, cycle: SchedulingCycle, node: Node) -> None:
        self.pod = cycle.pod
        self.node = node
        self.cycle = cycle
        self.waits: dict[str, float] = {}
        """The Permit plugins that hold the pod, with their timeouts."""
        self._cache = cycle.framework.shared.cache
        self._cache.assume(self.pod, node.name)
        self._info = self._cache.table.infos[node.name]
        self._checked_at = self._info.outside_changes

    @property
    def latest_pod(self) -> Pod:
        """As the API server last showed it."""
        return self._cache.assumed.get(self.pod.uid, self.pod)

    def release(self) -> None:
        self.cycle.unreserve(self.node)
        self._cache.forget(self.pod)

    def recheck(self) -> str | None:
        """Why the node no longer takes the pod, now that others may have changed it or bound pods to it."""
        if self._info.outside_changes == self._checked_at or self.pod.uid not in self._cache.assumed:
            return None
        with self._cache.trial() as trial:
            trial.remove(self.pod)
            cause = self.cycle.recheck(self.node)
        if cause is None:
            self._checked_at = self._info.outside_changes
        return cause


@dataclass(frozen=True, slots=True)
class Refusal:
    """A pod that waits. The cache already shows its nomination, and its victims as being evicted."""

    pod: Pod
    message: str
    reason: str = "Unschedulable"
    victims: tuple[Pod, ...] = ()
    displaced: tuple[Pod, ...] = ()
    """Pods of lower priority that have lost their nomination to this one."""
    tried_preemption: bool = False
    is_provisional: bool = False
    """It will soon be out of date, so the pod gets its condition and no Event."""
    expected_start: float | None = None
    moves: tuple[Move, ...] = ()
    """A gang's are all put down to its first member."""


@dataclass(frozen=True, slots=True)
class Decision:
    """Either placements or refusals. A gang's members beyond its minimum may be in neither."""

    placements: Sequence[Placement] = ()
    refusals: Sequence[Refusal] = ()
    retry: Retry = field(default_factory=Retry)
    writes: Sequence[Write] = ()
    """What PostFilter plugins have proposed."""
    gang: Gang | None = None
    awaits_victims: bool = False
    """The gang has its nodes, once this decision's victims or an earlier one's have gone."""
    lacks_room: bool = False
    """The unit is in the line. Any other refusal takes it out."""

    @classmethod
    def refusing(cls, pod: Pod, message: str, reason: str, plugin: str) -> "Decision":
        return cls(refusals=[Refusal(pod, message, reason)], retry=Retry(frozenset((plugin,))))

    @classmethod
    def from_error(cls, pod: Pod, error: StatusError) -> "Decision":
        status = error.status
        if not status.is_rejection:
            return cls(refusals=[Refusal(pod, status.message, "SchedulerError")])
        refusal = Refusal(pod, fit_message(1, {status.message: 1}), status.reason)
        # The pod was assumed, which may have woken others. Two such pods would wake each other without end.
        return cls(refusals=[refusal], retry=Retry(frozenset((error.plugin,)), full_backoff=True))

    @property
    def moves(self) -> Sequence[Move]:
        return self.refusals[0].moves if self.refusals else ()

    @property
    def result(self) -> Literal["scheduled", "preempting", "unschedulable", "error"]:
        if self.placements:
            return "scheduled"
        if self.awaits_victims:
            return "preempting"
        return "unschedulable" if self.retry.plugins else "error"
