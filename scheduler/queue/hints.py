"""Asking QueueingHints: which rejected pods does an event concern?"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

from scheduler.framework import OWN_POD, PODS, Action, Hint
from scheduler.framework.experimental import PENDING_PODS, Event
from scheduler.queue.unit import Policy, QueuedPod

_MAX_IN_FLIGHT_EVENTS = 10_000


class UnschedulablePods:
    """Unschedulable and gated pods, oldest first, filed under the plugins that they wait for."""

    def __init__(self) -> None:
        self._entries: dict[QueuedPod, None] = {}
        self._by_plugin: dict[tuple[Policy, str], dict[QueuedPod, None]] = {}

    def __iter__(self) -> Iterator[QueuedPod]:
        return iter(self._entries)

    def add(self, entry: QueuedPod) -> None:
        self._entries[entry] = None
        for plugin in entry.plugins:
            self._by_plugin.setdefault((entry.policy, plugin), {})[entry] = None

    def remove(self, entry: QueuedPod) -> None:
        del self._entries[entry]
        for plugin in entry.plugins:
            waiting = self._by_plugin[entry.policy, plugin]
            del waiting[entry]
            if not waiting:
                del self._by_plugin[entry.policy, plugin]

    def rejected_by(self, plugin: str) -> list[QueuedPod]:
        return [
            entry for (_, name), entries in self._by_plugin.items() if name == plugin for entry in entries
        ]

    def woken_by(self, event: Event) -> Iterable[QueuedPod]:
        """An event for which no plugin has a hint costs nothing per pod."""
        woken: dict[QueuedPod, None] = {}
        for (policy, plugin), entries in self._by_plugin.items():
            for hint in policy.hints_of(plugin):
                if hint.resource is not OWN_POD and _concerns(hint, event):
                    woken.update(dict.fromkeys(_asking(hint, policy, plugin, entries, event)))
        return woken


def wakes(entry: QueuedPod, event: Event) -> bool:
    """Whether a hint of one of the pod's plugins fires, those about the pod itself included."""
    own = event.resource is PENDING_PODS and event.new is not None and event.new.uid == entry.pod.uid
    return any(
        _asking(hint, entry.policy, plugin, (entry,), event)
        for plugin in entry.plugins
        for hint in entry.policy.hints_of(plugin)
        if ((own and hint.actions & event.action) if hint.resource is OWN_POD else _concerns(hint, event))
    )


def _concerns(hint: Hint, event: Event) -> bool:
    return (
        hint.resource.kind == event.resource.kind
        and hint.resource == event.resource
        and bool(hint.actions & event.action)
    )


def _asking(
    hint: Hint, policy: Policy, plugin: str, entries: Iterable[QueuedPod], event: Event
) -> list[QueuedPod]:
    old, new, when = event.old, event.new, hint.when
    if event.resource is PODS:
        # A pod's own assumption or nomination coming and going is no news to it.
        subject = (old or new).uid
        entries = [entry for entry in entries if entry.pod.uid != subject]
    if when is None:
        return list(entries)
    woken = []
    for entry in entries:
        try:
            if not when(entry.pod, old, new):
                continue
        except Exception as error:
            policy.hint_failed(plugin, error)
        woken.append(entry)
    return woken


class InFlightEvents:
    """The events that pods missed while they were being decided, kept for as long as any such pod is."""

    def __init__(self) -> None:
        self._events: deque[Event] = deque(maxlen=_MAX_IN_FLIGHT_EVENTS)
        self._count = 0
        self._since: dict[QueuedPod, int | None] = {}

    def open(self, entry: QueuedPod) -> None:
        self._since[entry] = self._count

    def record(self, event: Event) -> None:
        if self._since and event.action:
            self._events.append(event)
            self._count += 1

    def force(self, entries: Iterable[QueuedPod] | None = None) -> None:
        """Have these pods, or all in flight, retried whatever the hints say."""
        for entry in self._since if entries is None else entries:
            if entry in self._since:
                self._since[entry] = None

    def wake(self, entry: QueuedPod) -> bool:
        """Whether a missed event is worth a retry. So it is if some are lost, or were never kept."""
        since = self._since.get(entry)
        if since is None or self._count - since > len(self._events):
            return True
        return any(wakes(entry, event) for event in islice(reversed(self._events), self._count - since))

    def close(self, entry: QueuedPod) -> None:
        self._since.pop(entry, None)
        if not self._since:
            self._events.clear()


def event_label(event: Event) -> str:
    """Such as `NodeAdd` or `AssignedPodUpdatePodLabel`, for the `event` label of metrics."""
    kind = {PODS: "AssignedPod", PENDING_PODS: "UnschedulablePod"}.get(event.resource, event.resource.kind)
    first = Action(event.action & -event.action)
    return kind + (first.name or "").replace("_OTHER", "").title().replace("_", "")
