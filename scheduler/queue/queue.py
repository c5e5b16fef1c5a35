"""The scheduling queue. Each waiting pod of ours is in one unit, and each unit is in one place:

    gated ←─PreEnqueue─→ active ──pop──→ in flight ──bound or deleted──→ gone
                           ↑                │  │
                        backoff ←──error────┘  │ rejected
                           ↑                   ↓
                           └──a hint fires── unschedulable

A pod arrives as a unit of its own. When the core finds that it belongs to a gang, it gathers the gang's pods
into one unit, which later members join. A pod stays in flight until the watch shows it bound, so that no
update can queue it a second time.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace

from scheduler.cache.events import PENDING_PODS, Event
from scheduler.clock import Clock
from scheduler.framework import Pod
from scheduler.queue.hints import event_label, wakes
from scheduler.queue.places import Places
from scheduler.queue.team_order import TeamRanks
from scheduler.queue.unit import Place, Policy, QueuedPod, Retry, Unit

_WAITING = (Place.UNSCHEDULABLE, Place.GATED)


class SchedulingQueue:
    def __init__(
        self,
        policies: Mapping[str, Policy],
        clock: Clock,
        *,
        initial_backoff: float,
        max_backoff: float,
        on_move: Callable[[Place, str, int], None],
        gang_key: Callable[[Pod], Hashable | None],
        urgent: Callable[[Pod], bool],
        least_wait: Callable[[Unit], float],
        teams: TeamRanks,
    ) -> None:
        """`on_move` hears of pods that enter a queue: what moved them, and how many.

        `urgent` pods go first. `least_wait` may put off the retries that no change has asked for: the flush,
        and those after an error or a search that was cut short.
        """
        self._policies = policies
        self._clock = clock
        self._initial_backoff = initial_backoff
        self._max_backoff = max_backoff
        self._gang_key = gang_key
        self._unit_of: dict[str, Unit] = {}
        self._gangs: dict[Hashable, Unit] = {}
        self._least_wait = least_wait
        order_changes = any(each.order_changes for each in policies.values())
        self._places = Places(clock, on_move, urgent, order_changes, least_wait, teams)
        self.flush = self._places.flush
        self.next_due = self._places.next_due
        self.end_backoffs = self._places.end_backoffs
        self.disband = self._places.disband
        self.retry_by = self._places.retry_by
        self.charge = self._places.active.charge

    def __iter__(self) -> Iterator[Unit]:
        return iter(dict.fromkeys(self._unit_of.values()))

    @property
    def has_active(self) -> bool:
        return bool(self._places.active)

    def has_active_above(self, priority: int) -> bool:
        unit = self._places.active.peek()
        return unit is not None and unit.pod.priority > priority

    def unit_of(self, pod: Pod) -> Unit | None:
        return self._unit_of.get(pod.uid)

    # What happens in the cluster

    def on_event(self, event: Event) -> None:
        if event.resource is PENDING_PODS:
            self._on_pending_pod(event)
            self._places.offer_room()  # A pod that was woken for some room may have been deleted.
        if event.action:
            self._places.in_flight_events.record(event)
            if woken := self._places.unschedulable.woken_by(event):
                cause = event_label(event)
                for unit in woken:
                    self._places.wake_with_equals(unit, cause)
            self._places.offer_room()

    def _on_pending_pod(self, event: Event) -> None:
        pod: Pod | None = event.new
        unit = self._unit_of.get((pod or event.old).uid)
        if pod is None or pod.terminating:
            if unit is not None:
                self._leave(unit, event.old.uid, event_label(event))
                del self._unit_of[event.old.uid]
        elif unit is None:
            if pod.scheduler_name in self._policies:
                self._add(
                    QueuedPod(pod, had_scheduling_gates=bool(pod.scheduling_gates)), "UnschedulablePodAdd"
                )
        else:
            unit.members[pod.uid].pod = pod
            if event.action:
                self._on_update(unit, pod, event)

    def _on_update(self, unit: Unit, pod: Pod, event: Event) -> None:
        cause = event_label(event)
        if unit.gang is not None and self._gang_key(pod) != unit.gang:
            self._add(self._leave(unit, pod.uid, cause), cause)
            return
        self._places.part_from_equals(unit)  # Its shape may have changed.
        if unit.place in _WAITING and wakes(unit, event):
            self._places.enqueue(unit, cause)
        self._places.sort_again(unit)

    def _add(self, member: QueuedPod, cause: str) -> None:
        gang = self._gangs.get(self._gang_key(member.pod)) if self._gangs else None
        policy = self._policies[member.pod.scheduler_name]
        if gang is None or policy.gate(member.pod):
            self._places.enqueue(self._alone(member), cause)
            return
        self._places.part_from_equals(gang)
        self._join(gang, member)
        only_grew = gang.only_grew or gang.place is Place.UNSCHEDULABLE
        self._wake(gang, cause)
        gang.only_grew = only_grew

    def _alone(self, member: QueuedPod) -> Unit:
        """A new unit, in flight."""
        pod = member.pod
        unit = self._unit_of[pod.uid] = Unit({pod.uid: member}, self._policies[pod.scheduler_name])
        return unit

    def _join(self, gang: Unit, member: QueuedPod) -> None:
        gang.members[member.pod.uid], self._unit_of[member.pod.uid] = member, gang
        if member.ready_since is None:
            member.ready_since = self._clock.now()

    def _leave(self, unit: Unit, uid: str, cause: str | None) -> QueuedPod:
        """With a `cause`, the rest of a gang is tried again, since it may now be incomplete."""
        if len(unit.members) == 1:
            self._places.take(unit)
            if unit.gang is not None:
                del self._gangs[unit.gang]
        member = unit.members.pop(uid)
        if unit.members and cause:
            self._wake(unit, cause)
        return member

    def reorder(self) -> None:
        """Whether a pod is urgent depends on objects that a first list may deliver after it."""
        for unit in self:
            self._places.sort_again(unit, only_if_urgent=True)

    def file_again(self) -> None:
        """Every pod's account has a new number. Each unit is tried again."""
        units = [unit for unit in self if unit.place is not Place.IN_FLIGHT]
        for unit in units:
            self._places.take(unit)
        for unit in units:
            self._places.enqueue(unit, "ForceActivate")

    def wake(self, plugin: str, pods: Iterable[Pod] | None = None, *, early: bool = True) -> None:
        """Retry these pods, or all that the plugin has rejected or may be about to.

        Unless `early`, they wait out their backoff even if berth has nothing else to do.
        """
        if pods is None:
            self._places.in_flight_events.force()
            for unit in self._places.unschedulable.rejected_by(plugin):
                unit.may_go_early &= early
                self._places.wake_with_equals(unit, "ForceActivate")
            return
        for unit in dict.fromkeys(each for each in map(self.unit_of, pods) if each):
            unit.may_go_early &= early or unit.place not in _WAITING
            self._wake(unit, "ForceActivate")

    def _wake(self, unit: Unit, cause: str) -> None:
        unit.only_grew = False
        if unit.place is Place.IN_FLIGHT:
            self._places.in_flight_events.force((unit,))
        else:
            self._places.part_from_equals(unit)
            if unit.place in _WAITING:
                self._places.enqueue(unit, cause)

    # What the core does

    def pop(self) -> Unit | None:
        """The next unit, now in flight. The caller owes a `requeue` unless its pods get bound."""
        unit = self._places.next()
        return unit and self.claim(unit)

    def claim(self, unit: Unit) -> Unit:
        """Put a unit in flight, whether or not it is its turn."""
        self._places.take(unit)
        self._places.in_flight_events.open(unit)
        for member in unit.members.values():
            member.attempts += 1
        return unit

    def gather(self, unit: Unit, gang: Hashable, pods: Iterable[Pod]) -> bool:
        """Make a unit in flight that of a gang, with all of these pods that are not gated.

        False if the gang's own unit is in flight already. That one then has this unit's pods too.
        """
        other = self._gangs.get(gang)
        if other is not None and other is not unit and other.place is Place.IN_FLIGHT:
            self._add(self._leave(unit, unit.pod.uid, None), "ForceActivate")
            return False
        for pod in pods:
            former = self._unit_of.get(pod.uid)
            if former is not None and former is not unit and former.place is not Place.GATED:
                member = self._leave(former, pod.uid, None)
                member.attempts += 1
                self._join(unit, member)
        if (other := self._gangs.get(gang)) and other is not unit:
            self.dissolve(other)
        unit.gang, self._gangs[gang] = gang, unit
        return True

    def split_off(self, unit: Unit, pod: Pod) -> Unit:
        """One pod of a unit in flight, as a unit in flight of its own."""
        if unit.gang is None:
            return unit
        flushed, alone = unit.flushed, self._alone(self._leave(unit, pod.uid, None))
        alone.flushed, alone.errors = flushed, unit.errors
        self._places.in_flight_events.open(alone)
        return alone

    def dissolve(self, unit: Unit) -> None:
        """Queue each pod of a gang's unit by itself."""
        for uid in list(unit.members) if unit.gang is not None else ():
            self._places.enqueue(self._alone(self._leave(unit, uid, None)), "ForceActivate")

    def put_back(self, unit: Unit) -> None:
        """Return a popped unit that got no decision."""
        if unit.members:
            self._places.enqueue(unit, "ForceActivate")

    def permitted(self, unit: Unit) -> None:
        """The pod is past Permit. Should its binding fail it backs off, so no events need be kept for it."""
        self._places.in_flight_events.close(unit)

    def requeue(self, unit: Unit, retry: Retry, *, is_cheap: bool = False) -> None:
        """Take back a unit that was refused. A refusal that `is_cheap` does not lengthen its backoff."""
        if not unit.members:
            return  # Bound, deleted or gathered meanwhile.
        now = self._clock.now()
        unit.retry, unit.flushed, unit.only_grew = retry, False, False
        unit.errors = 0 if retry.plugins else unit.errors + 1
        unit.rejections = 0 if is_cheap else unit.rejections + bool(retry.plugins)
        doublings = min((unit.errors or unit.rejections) - 1, 32)
        backoff = min(self._initial_backoff * 2**doublings, self._max_backoff)
        backoff = max(backoff, self._least_wait(unit)) if unit.errors or retry.within == 0 else backoff
        unit.backoff_until = 0.0 if is_cheap else now + backoff
        unit.may_go_early = not unit.errors and not retry.full_backoff
        unit.retry_at = math.inf if retry.within is None else now + retry.within
        if not retry.plugins or self._places.in_flight_events.wake(unit):
            unit.retry = replace(retry, shape=None)
            self._places.enqueue(unit, "ScheduleAttemptFailure")
        else:
            self._places.set_aside(unit)
