"""Asking QueueingHints: does an event concern a rejected unit?"""

from collections import OrderedDict, deque
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from typing import Any

from scheduler.cache.events import PENDING_PODS, Event
from scheduler.framework import OWN_POD, PODS, Action, Hint, Pod
from scheduler.framework.hints import IndexedHint
from scheduler.model.resource import Resource
from scheduler.queue.unit import Policy, Unit

_MAX_IN_FLIGHT_EVENTS = 10_000


def wakes(unit: Unit, event: Event) -> bool:
    """Whether a hint of one of the unit's plugins fires, those about its own pods included."""
    own = event.resource is PENDING_PODS and event.new is not None and event.new.uid in unit.members
    return any(
        asking(hint, unit.policy, plugin, (unit,), event)
        for plugin in unit.retry.plugins
        for hint in unit.policy.hints_of(plugin)
        if ((own and hint.actions & event.action) if hint.resource is OWN_POD else concerns(hint, event))
    )


def concerns(hint: Hint, event: Event) -> bool:
    return (
        hint.resource.kind == event.resource.kind
        and hint.resource == event.resource
        and bool(hint.actions & event.action)
        and not (isinstance(hint, IndexedHint) and hint.concerns and not hint.concerns(event.old, event.new))
    )


def asking(hint: Hint, policy: Policy, plugin: str, units: Iterable[Unit], event: Event) -> list[Unit]:
    old, new, when = event.old, event.new, hint.when
    if event.resource is PODS:
        # A pod's own assumption or nomination coming and going is no news to it.
        subject = (old or new).uid
        units = [unit for unit in units if subject not in unit.members]
    if when is None:
        return list(units)
    woken = []
    for unit in units:
        try:
            if not any(when(pod, old, new) for pod in _asked_about(unit, hint, event)):
                continue
        except Exception as error:
            policy.hint_failed(plugin, error)
        woken.append(unit)
    return woken


def _asked_about(unit: Unit, hint: Hint, event: Event) -> Iterable[Pod]:
    if hint.resource is OWN_POD:
        return (event.new,)
    if isinstance(hint, IndexedHint) and hint.same_node:
        # Only a plugin that has rejected the unit may rule the node out, since no other could wake it later.
        plugins, node_name = unit.retry.plugins, event.old.node_name
        return (pod for pod in samples_of(unit) if not unit.policy.rules_out(plugins, pod, node_name))
    return samples_of(unit)


def samples_of(unit: Unit) -> Sequence[Pod]:
    members = unit.members
    return [members[pod.uid].pod for pod in unit.retry.samples if pod.uid in members] or (unit.pod,)


class InFlightEvents:
    """The events that units missed while they were being decided, kept for as long as any such unit is."""

    def __init__(self) -> None:
        self._events: deque[Event] = deque(maxlen=_MAX_IN_FLIGHT_EVENTS)
        self._count = 0
        self._since: OrderedDict[Unit, int] = OrderedDict()  # The longest in flight first.

    def open(self, unit: Unit) -> None:
        self._since.pop(unit, None)
        self._since[unit] = self._count

    def record(self, event: Event) -> None:
        if self._since and event.action:
            self._events.append(event)
            self._count += 1

    def force(self, units: Iterable[Unit] | None = None) -> None:
        """Have these units, or all in flight, retried whatever the hints say."""
        for unit in list(self._since) if units is None else units:
            self.close(unit)

    def wake(self, unit: Unit) -> bool:
        """Whether a missed event is worth a retry. So it is if some are lost, or were never kept."""
        since = self._since.get(unit)
        if since is None or self._count - since > len(self._events):
            return True
        return any(wakes(unit, event) for event in islice(reversed(self._events), self._count - since))

    def close(self, unit: Unit) -> None:
        self._since.pop(unit, None)
        # Events hold whole objects, and on a busy cluster some unit may always be in flight.
        needed = self._count - next(iter(self._since.values()), self._count)
        while len(self._events) > needed:
            self._events.popleft()


def event_label(event: Event) -> str:
    """Such as `NodeAdd` or `AssignedPodUpdatePodLabel`, for the `event` label of metrics."""
    return _label(event.resource, event.action)


@cache
def _label(resource: Resource[Any], action: Action) -> str:
    kind = {PODS: "AssignedPod", PENDING_PODS: "UnschedulablePod"}.get(resource, resource.kind)
    first = Action(action & -action)
    return kind + (first.name or "").replace("_OTHER", "").title().replace("_", "")
