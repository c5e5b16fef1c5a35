"""The scheduling queue. Each waiting pod of ours is in exactly one place:

    gated ←─PreEnqueue─→ active ──pop──→ in flight ──bound or deleted──→ gone
                           ↑                │  │
                        backoff ←──error────┘  │ rejected
                           ↑                   ↓
                           └──a hint fires── unschedulable

A pod stays in flight until the watch shows it bound, so that no update can queue it a second time.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import takewhile

from scheduler.framework import Pod
from scheduler.framework.experimental import PENDING_PODS, Event
from scheduler.queue.heap import Heap
from scheduler.queue.hints import InFlightEvents, UnschedulablePods, event_label, wakes
from scheduler.queue.unit import Place, Policy, QueuedPod

MAX_PARKED_SECONDS = 300.0


class SchedulingQueue:
    def __init__(
        self,
        policies: Mapping[str, Policy],
        *,
        initial_backoff: float = 1.0,
        max_backoff: float = 10.0,
        clock: Callable[[], float] = time.monotonic,
        on_move: Callable[[Place, str], None] = lambda place, cause: None,
        urgent: Callable[[Pod], bool] = lambda pod: False,
    ) -> None:
        """`on_move` hears of each pod that enters a queue, and of what moved it. `urgent` pods go first."""
        self._policies = policies
        self._initial_backoff = initial_backoff
        self._max_backoff = max_backoff
        self._clock = clock
        self._on_move = on_move
        self._urgent = urgent
        self._entries: dict[str, QueuedPod] = {}
        self._active: Heap[QueuedPod] = Heap()
        self._backoff: Heap[QueuedPod] = Heap()
        # Backoff only keeps a rejected pod from delaying others, so with no others it may go early.
        self._may_go_early: Heap[QueuedPod] = Heap()
        self._parked = UnschedulablePods()
        self._alarms: Heap[QueuedPod] = Heap()
        self._missed = InFlightEvents()

    def __iter__(self) -> Iterator[QueuedPod]:
        return iter(self._entries.values())

    @property
    def has_active(self) -> bool:
        return bool(self._active)

    def entry(self, pod: Pod) -> QueuedPod | None:
        return self._entries.get(pod.uid)

    # What happens in the cluster

    def on_event(self, event: Event) -> None:
        if event.resource is PENDING_PODS:
            self._on_pending_pod(event)
        if event.action:
            self._missed.record(event)
            if woken := self._parked.woken_by(event):
                cause = event_label(event)
                for entry in woken:
                    self._enqueue(entry, cause)

    def _on_pending_pod(self, event: Event) -> None:
        pod: Pod | None = event.new
        entry = self._entries.get((pod or event.old).uid)
        if pod is None or pod.terminating:
            if entry is not None:
                self._take(entry)
                del self._entries[entry.pod.uid]
        elif entry is None:
            if policy := self._policies.get(pod.scheduler_name):
                entry = self._entries[pod.uid] = QueuedPod(pod, policy)
                entry.had_scheduling_gates = bool(pod.scheduling_gates)
                self._enqueue(entry, "UnschedulablePodAdd")
        else:
            entry.pod = pod
            if not event.action:
                return
            if entry.place in (Place.UNSCHEDULABLE, Place.GATED) and wakes(entry, event):
                self._enqueue(entry, event_label(event))
            self._sort_again(entry)

    def reorder(self) -> None:
        """Whether a pod is urgent depends on objects that a first list may deliver after it."""
        for entry in self._entries.values():
            if self._urgent(entry.pod):
                self._sort_again(entry)

    def wake(self, plugin: str, pods: Iterable[Pod] | None = None) -> None:
        """Retry these pods, or all that the plugin has rejected or may be about to."""
        entries = None if pods is None else [entry for pod in pods if (entry := self.entry(pod))]
        self._missed.force(entries)
        for entry in self._parked.rejected_by(plugin) if entries is None else entries:
            if entry.place in (Place.UNSCHEDULABLE, Place.GATED):
                self._enqueue(entry, "ForceActivate")

    def flush(self) -> None:
        """Apply the passing of time: end backoffs, and retry pods that no hint has woken for too long."""
        now = self._clock()
        self._end_backoffs(now)
        while (due := self._alarms.peek()) and due.retry_at <= now:
            self._enqueue(due, "ForceActivate")
        for entry in list(takewhile(lambda entry: now - entry.parked_at >= MAX_PARKED_SECONDS, self._parked)):
            self._enqueue(entry, "UnschedulableTimeout")
            entry.flushed = entry.place is not Place.GATED

    def next_backoff_end(self) -> float | None:
        entry = self._backoff.peek()
        return entry.backoff_until if entry else None

    # What the scheduler does

    def pop(self) -> QueuedPod | None:
        """The next pod, now in flight. The caller owes a `requeue` unless the pod gets bound."""
        if self._backoff:
            self._end_backoffs(self._clock())
        entry = self._active.peek() or self._may_go_early.peek()
        if (early := self._may_go_early.peek()) and early is not entry and self._urgent(early.pod):
            entry = early
        if entry is not None:
            if entry.place is Place.BACKOFF:
                self._on_move(Place.ACTIVE, "PopFromBackoffQ")
            self.claim(entry)
        return entry

    def claim(self, entry: QueuedPod) -> None:
        """Put a pod in flight out of its turn."""
        self._take(entry)
        entry.attempts += 1
        self._missed.open(entry)

    def claim_with(self, popped: QueuedPod, pod: Pod) -> QueuedPod:
        """The entry, now in flight, of a pod that was decided together with a popped one."""
        entry = self._entries[pod.uid]
        if entry is not popped:
            self.claim(entry)
        return entry

    def put_back(self, entry: QueuedPod) -> None:
        """Return a popped pod that got no decision."""
        if self._entries.get(entry.pod.uid) is entry:
            self._enqueue(entry, "ForceActivate")

    def permitted(self, entry: QueuedPod) -> None:
        """The pod is past Permit. Should its binding fail it backs off, so no events need be kept for it."""
        self._missed.close(entry)

    def requeue(
        self,
        entry: QueuedPod,
        plugins: frozenset[str],
        *,
        retry_in: float | None = None,
        costly: bool = False,
    ) -> None:
        """Take back a pod that these plugins rejected or, with none, whose attempt failed.

        It is retried after `retry_in` seconds at the latest. If `costly`, it never leaves backoff early.
        """
        if self._entries.get(entry.pod.uid) is not entry:
            return  # Bound or deleted meanwhile.
        entry.plugins, entry.flushed, entry.costly = plugins, False, costly
        entry.errors = 0 if plugins else entry.errors + 1
        entry.rejections += bool(plugins)
        doublings = min((entry.errors or entry.rejections) - 1, 32)
        entry.backoff_until = self._clock() + min(self._initial_backoff * 2**doublings, self._max_backoff)
        if not plugins or self._missed.wake(entry):
            self._enqueue(entry, "ScheduleAttemptFailure")
        else:
            self._take(entry)
            self._park(entry, Place.UNSCHEDULABLE)
            if retry_in is not None:
                entry.retry_at = self._clock() + retry_in
                self._alarms.push(entry, entry.retry_at)
            self._on_move(Place.UNSCHEDULABLE, "ScheduleAttemptFailure")

    # Moving

    def _key(self, entry: QueuedPod) -> tuple[bool, object]:
        return not self._urgent(entry.pod), entry.policy.sort_key(entry.pod)

    def _sort_again(self, entry: QueuedPod) -> None:
        for heap in (self._active, self._may_go_early):
            if entry in heap:
                heap.push(entry, self._key(entry))

    def _end_backoffs(self, now: float) -> None:
        while (entry := self._backoff.peek()) and entry.backoff_until <= now:
            self._enqueue(entry, "BackoffComplete")

    def _enqueue(self, entry: QueuedPod, cause: str) -> None:
        before, now = entry.place, self._clock()
        self._take(entry)
        if gate := entry.policy.gate(entry.pod):
            entry.plugins = frozenset((gate,))
            self._park(entry, Place.GATED)
        elif entry.backoff_until > now:
            entry.place = Place.BACKOFF
            self._backoff.push(entry, entry.backoff_until)
            if not entry.errors and not entry.costly:
                self._may_go_early.push(entry, self._key(entry))
        else:
            entry.place = Place.ACTIVE
            self._active.push(entry, self._key(entry))
        if entry.ready_since is None and not gate:
            entry.ready_since = now
        if entry.place is not before:
            self._on_move(entry.place, cause)

    def _park(self, entry: QueuedPod, place: Place) -> None:
        entry.place, entry.parked_at = place, self._clock()
        self._parked.add(entry)

    def _take(self, entry: QueuedPod) -> None:
        """Out of wherever it is."""
        match entry.place:
            case Place.ACTIVE:
                self._active.discard(entry)
            case Place.BACKOFF:
                self._backoff.discard(entry)
                self._may_go_early.discard(entry)
            case Place.IN_FLIGHT:
                self._missed.close(entry)
            case _:
                self._parked.remove(entry)
                self._alarms.discard(entry)
        entry.place = Place.IN_FLIGHT
