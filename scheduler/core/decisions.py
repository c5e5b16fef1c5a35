"""What the engine decides about a pod."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from time import perf_counter

from scheduler.framework import Code, Diagnosis, Node, Pod, Status, Write
from scheduler.framework.diagnosis import fit_message
from scheduler.framework.experimental import Cache
from scheduler.framework.status_error import StatusError
from scheduler.gangs.podgroups import group_of
from scheduler.runtime.cycle import SchedulingCycle
from scheduler.runtime.framework import status_label


@dataclass(frozen=True, slots=True)
class Refusal:
    """The pod waits. The cache already shows its nomination, and its victims as being evicted."""

    pod: Pod
    message: str
    reason: str = "Unschedulable"
    plugins: frozenset[str] = frozenset()
    """Whose hints may wake the pod. With none it is an error, and the pod is retried after a backoff."""
    victims: tuple[Pod, ...] = ()
    displaced: tuple[Pod, ...] = ()
    """Pods of lower priority that have lost their nomination to this one."""
    writes: tuple[Write, ...] = ()
    tried_preemption: bool = False
    retry_in: float | None = None
    """Seconds after which the pod is to be tried again, even if nothing has changed."""
    costly: bool = False
    """The pod waits out its backoff even if berth has nothing else to do."""

    @classmethod
    def from_error(cls, pod: Pod, failure: StatusError) -> "Refusal":
        status = failure.status
        if not status.is_rejection:
            return cls(pod, status.message, "SchedulerError")
        # Its assumption was news to others. Two such pods would otherwise wake each other without end.
        message = fit_message(1, {status.message: 1})
        return cls(pod, message, status.reason, frozenset((failure.plugin,)), costly=True)


class Placement:
    """The pod is assumed on a node. It must end in a binding, or in `release`."""

    def __init__(self, cycle: SchedulingCycle, cache: Cache, node: Node) -> None:
        self.pod = cycle.pod
        self.node = node
        self.profile = cycle.framework
        self.waits: dict[str, float] = {}
        """The Permit plugins that hold the pod, with their timeouts."""
        self._cache = cache
        self._filters = cycle.filters
        self._args = (cycle.state, cycle.pod, node)
        cache.assume(self.pod, node.name)
        self._info = cache.table.infos[node.name]
        self._checked_at = self._info.outside_changes

    def reserve(self) -> None:
        self._run("reserve", "Reserve")

    def permit(self) -> None:
        self._run("permit", "Permit")

    def release(self) -> None:
        started = perf_counter()
        for step in self.profile.steps["unreserve"]:
            with contextlib.suppress(StatusError):  # Logged and counted; the other plugins must still let go.
                self.profile.call(step, *self._args)
        self.profile.observe("Unreserve", started)
        self._cache.forget(self.pod)

    def recheck(self) -> str | None:
        """Why the node no longer takes the pod, now that others may have changed it or bound pods to it."""
        if self._info.outside_changes == self._checked_at or self.pod.uid not in self._cache.assumed:
            return None
        if self._info.node is None or self._info.node.uid != self.node.uid:
            return f"node {self.node.name} was deleted"
        diagnosis = Diagnosis(self._cache.table)
        with self._cache.trial() as trial:
            trial.remove(self.pod)
            try:
                fits = self._filters.recheck(self._cache.table.named((self.node.name,)), diagnosis)
            except StatusError as failure:
                return str(failure)
        if not fits:
            reasons = ", ".join(status.message for status in diagnosis.statuses(self.node.name))
            return f"node {self.node.name} changed before the binding was sent: {reasons}"
        self._checked_at = self._info.outside_changes
        return None

    async def pre_bind(self) -> None:
        await self._run_async("preBind", "PreBind", until_one_acts=False)

    async def bind(self) -> None:
        if not await self._run_async("bind", "Bind", until_one_acts=True):
            raise StatusError("", Status.error("every Bind plugin skipped the pod"))

    async def post_bind(self) -> None:
        started = perf_counter()
        for step in self.profile.steps["postBind"]:
            with contextlib.suppress(StatusError):  # Logged and counted; the pod is bound regardless.
                await self.profile.call_async(step, *self._args)
        self.profile.observe("PostBind", started)

    def _run(self, point: str, label: str) -> None:
        started, outcome = perf_counter(), "Error"
        try:
            for step in self.profile.steps[point]:
                status = self.profile.call(step, *self._args)
                if status is not None and status.code is Code.WAIT:
                    self.waits[step.plugin] = status.timeout
                elif status is not None:
                    outcome = status_label(status)
                    raise StatusError(step.plugin, status)
            outcome = "Wait" if self.waits else "Success"
        finally:
            self.profile.observe(label, started, outcome)

    async def _run_async(self, point: str, label: str, *, until_one_acts: bool) -> bool:
        started, outcome, acted = perf_counter(), "Error", False
        try:
            for step in self.profile.steps[point]:
                status = await self.profile.call_async(step, *self._args)
                if status is not None and status.is_rejection:
                    outcome = status_label(status)
                    raise StatusError(step.plugin, status)
                acted = status is None
                if acted and until_one_acts:
                    break
            outcome = "Success"
            return acted
        finally:
            self.profile.observe(label, started, outcome)


Decision = Placement | Refusal


def place(cycle: SchedulingCycle, cache: Cache, node: Node) -> Placement:
    """Assume, Reserve and Permit. Raises `StatusError` with nothing held."""
    placement = Placement(cycle, cache, node)
    try:
        placement.reserve()
        placement.permit()
    except StatusError:
        placement.release()
        raise
    return placement


def nominate(cache: Cache, pod: Pod, node_name: str, victims: Iterable[Pod]) -> tuple[Pod, ...]:
    """Hold a node for a preemptor, or with "" none. Returns the nominees that this displaces."""
    cache.nominate(pod, node_name)
    if not node_name:
        return ()
    cache.evicting.update(victim.uid for victim in victims)
    nominees = cache.table.infos[node_name].nominees.values()
    gang = group_of(pod)
    displaced = tuple(
        nominee
        for nominee in nominees
        if nominee.priority < pod.priority and not (gang and group_of(nominee) == gang)
    )
    for nominee in displaced:
        cache.nominate(nominee, "")
    return displaced
