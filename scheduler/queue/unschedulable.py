"""The units that wait for a change, and which of them a change wakes.

If a pod ends while thousands of different pods wait for room, waking all that would fit is a waste: the first
takes the room. So they are woken one at a time, in order, for as long as some of the room is left.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from scheduler.cache.events import Event
from scheduler.framework import Hint, Pod
from scheduler.framework.hints import IndexedHint
from scheduler.queue.hints import asking, concerns, event_label, samples_of
from scheduler.queue.requests import RequestTable
from scheduler.queue.team_order import TeamRanks
from scheduler.queue.unit import Policy, Unit

_FEW = 2  # Up to this many units are simply all asked about.


def _tells_room(hint: Hint) -> bool:
    return isinstance(hint, IndexedHint) and bool(hint.room or hint.team_room)


class _Rejected:
    """The units that wait for one plugin of one profile."""

    def __init__(self, policy: Policy, plugin: str, urgent: Callable[[Pod], bool], teams: TeamRanks) -> None:
        self.policy = policy
        self.plugin = plugin
        self.units: dict[Unit, None] = {}
        self.by_namespace: dict[str, dict[Unit, None]] = {}
        self.hints: dict[str, list[Hint]] = {}
        """By the kind of object that they are about."""
        for hint in policy.hints_of(plugin):
            self.hints.setdefault(hint.resource.kind, []).append(hint)
        waits_for_room = any(map(_tells_room, policy.hints_of(plugin)))
        # The table knows only the built-in orders.
        self.requests = RequestTable(urgent, teams) if waits_for_room and not policy.order_changes else None
        makers = (hint.index for hint in policy.hints_of(plugin) if isinstance(hint, IndexedHint))
        self.indexes = {make: make() for make in makers if make}


class _FreedRoom(NamedTuple):
    rejected: _Rejected
    hint: IndexedHint
    event: Event
    event_number: int


class UnschedulableUnits:
    """Unschedulable and gated units, filed under the plugins that they wait for."""

    def __init__(self, urgent: Callable[[Pod], bool], teams: TeamRanks) -> None:
        self._urgent = urgent
        self._teams = teams
        self._by_plugin: dict[tuple[Policy, str], _Rejected] = {}
        self._namespace_of: dict[Unit, str] = {}
        self._offered_to: dict[Unit, _FreedRoom] = {}
        self._to_offer: list[_FreedRoom] = []
        self.event_number = 0

    def add(self, unit: Unit) -> None:
        namespace = self._namespace_of[unit] = unit.pod.namespace
        for plugin in unit.retry.plugins:
            key = unit.policy, plugin
            if key not in self._by_plugin:
                self._by_plugin[key] = _Rejected(*key, self._urgent, self._teams)
            rejected = self._by_plugin[key]
            rejected.units[unit] = rejected.by_namespace.setdefault(namespace, {})[unit] = None
            if rejected.requests:
                rejected.requests.add(unit)
            for index in rejected.indexes.values():
                index.add(unit, samples_of(unit))

    def remove(self, unit: Unit) -> None:
        namespace = self._namespace_of.pop(unit)
        for plugin in unit.retry.plugins:
            rejected = self._by_plugin[unit.policy, plugin]
            del rejected.units[unit], rejected.by_namespace[namespace][unit]
            if not rejected.by_namespace[namespace]:
                del rejected.by_namespace[namespace]
            if rejected.requests:
                rejected.requests.remove(unit)
            for index in rejected.indexes.values():
                index.remove(unit)

    def rejected_by(self, plugin: str) -> list[Unit]:
        return [unit for each in self._by_plugin.values() if each.plugin == plugin for unit in each.units]

    def woken_by(self, event: Event) -> Iterable[Unit]:
        """An event for which no plugin has a hint costs nothing per unit. `offers` may give more units."""
        woken: dict[Unit, None] = {}
        self.event_number += 1
        for rejected in self._by_plugin.values() if self._namespace_of else ():
            for hint in rejected.hints.get(event.resource.kind, ()) if rejected.units else ():
                if concerns(hint, event):
                    woken.update(dict.fromkeys(self._woken_by_hint(rejected, hint, event)))
        return woken

    def _woken_by_hint(self, rejected: _Rejected, hint: Hint, event: Event) -> list[Unit]:
        units = rejected.units
        if isinstance(hint, IndexedHint):
            found = rejected.indexes[hint.index].candidates(event.old, event.new) if hint.index else None
            if found is not None:
                return asking(hint, rejected.policy, rejected.plugin, found, event)
            if hint.same_namespace:
                units = rejected.by_namespace.get((event.old or event.new).namespace, {})
            if _tells_room(hint) and rejected.requests and len(units) > _FEW:
                self._to_offer.append(_FreedRoom(rejected, hint, event, self.event_number))
                return []
        return asking(hint, rejected.policy, rejected.plugin, units, event)

    # Freed room

    @property
    def has_offers(self) -> bool:
        return bool(self._to_offer)

    def offers(self) -> Iterator[tuple[Unit, str]]:
        """For each bit of freed room the next unit that it may help, and the cause.

        The caller wakes that unit.
        """
        while self._to_offer:
            room = self._to_offer.pop()
            if unit := self._first_helped_by(room):
                self._offered_to[unit] = room
                yield unit, event_label(room.event)

    def pass_on(self, unit: Unit) -> None:
        """The unit has had its chance at the room that it was woken for, if any."""
        if room := self._offered_to.pop(unit, None):
            self._to_offer.append(room)

    def _first_helped_by(self, room: _FreedRoom) -> Unit | None:
        rejected, hint, event, number = room
        assert rejected.requests is not None
        namespace = (event.old or event.new).namespace if hint.same_namespace else None
        if hint.team_room:
            fitting = rejected.requests.fitting(
                partial(hint.team_room, event.old), "account", number, namespace
            )
        else:
            assert hint.room is not None
            room_left = partial(hint.room, event.old, event.new)
            fitting = rejected.requests.fitting(room_left, "priority", number, namespace)
        return next((u for u in fitting if asking(hint, rejected.policy, rejected.plugin, (u,), event)), None)
