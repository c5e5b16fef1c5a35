"""The places in which units wait, and the moves between them."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

from scheduler.clock import Clock
from scheduler.framework import Pod
from scheduler.queue.heap import Heap
from scheduler.queue.hints import InFlightEvents
from scheduler.queue.order import ActiveUnits, ChangingOrder
from scheduler.queue.team_order import TeamOrder, TeamRanks
from scheduler.queue.unit import EqualUnits, Place, Retry, Unit
from scheduler.queue.unschedulable import UnschedulableUnits

FLUSH_AFTER = 300.0
"""Seconds after which a unit that no hint has woken is tried again all the same."""


class Places:
    def __init__(
        self,
        clock: Clock,
        on_move: Callable[[Place, str, int], None],
        urgent: Callable[[Pod], bool],
        order_changes: bool,
        least_wait: Callable[[Unit], float],
        teams: TeamRanks,
    ) -> None:
        def make_heap() -> Heap[Unit]:
            return (
                ChangingOrder(self._current_key) if order_changes else TeamOrder(teams, lambda unit: unit.pod)
            )

        self._clock = clock
        self._teams = teams
        self._order_changes = order_changes
        self._on_move = on_move
        self._urgent = urgent
        self._least_wait = least_wait
        self.active = ActiveUnits(make_heap)
        self.unschedulable = UnschedulableUnits(urgent, teams)
        self.in_flight_events = InFlightEvents()
        self._backoff: Heap[Unit] = Heap()
        # Backoff only keeps a rejected unit from delaying others, so with no others it may go early.
        self._may_go_early = make_heap()
        self._timeouts: Heap[Unit] = Heap()
        self._equals: dict[Hashable, EqualUnits] = {}

    def next(self) -> Unit | None:
        unit = self.active.peek()
        if (
            self._may_go_early
            and (early := self._may_go_early.peek())
            and (not unit or self._urgent(early.pod) or self._is_of_an_earlier_team())
        ):
            self._on_move(Place.ACTIVE, "PopFromBackoffQ", len(early.members))
            return early
        return unit

    def _is_of_an_earlier_team(self) -> bool:
        """Or room that came free would go to another team, only because this one was refused a moment ago."""
        if self._order_changes or not self._teams.is_counting:
            return False
        return bool(self._may_go_early.lowest_key()[:2] < self.active.lowest_key()[:2])

    # Time

    def flush(self) -> None:
        """End the backoffs that are over, and retry the units whose time has come."""
        now = self._clock.now()
        self.offer_room()
        while (unit := self._backoff.peek()) and unit.backoff_until <= now:
            self.wake_with_equals(unit, "BackoffComplete")
        while (unit := self._timeouts.peek()) and self._timeouts.lowest_key() <= now:
            if unit.flush_at > now:
                self.wake_with_equals(unit, "ForceActivate")
                continue
            # The flush covers for mistakes, so it does not trust that equal units fare alike.
            for each in self.disband(unit):
                self.enqueue(each, "UnschedulableTimeout")
                each.flushed = each.place is not Place.GATED

    def _flush_time(self, unit: Unit) -> float:
        return self._clock.now() + max(FLUSH_AFTER, self._least_wait(unit))

    def offer_room(self) -> None:
        for unit, cause in self.unschedulable.offers() if self.unschedulable.has_offers else ():
            self.wake_with_equals(unit, cause)
            if unit not in self.active and unit not in self._may_go_early:
                self.unschedulable.pass_on(unit)  # The room should not stand idle through its backoff.

    def end_backoffs(self) -> None:
        for unit in list(self._backoff):
            unit.backoff_until = 0.0
            self.wake_with_equals(unit, "BackoffComplete")

    def retry_by(self, unit: Unit, moment: float) -> None:
        unit.retry_at = min(unit.retry_at, moment)
        if unit in self._timeouts:
            self._timeouts.push(unit, min(unit.flush_at, unit.retry_at))

    def next_due(self) -> float | None:
        return min(
            (heap.lowest_key() for heap in (self._backoff, self._timeouts) if heap.peek()), default=None
        )

    # Moving one unit

    def enqueue(self, unit: Unit, cause: str) -> None:
        """Into the active queue, unless it is gated or its backoff has not ended."""
        self.part_from_equals(unit)
        self.wake_with_equals(unit, cause)

    def wake_with_equals(self, unit: Unit, cause: str) -> None:
        before, now = unit.own_place, self._clock.now()
        self._remove(unit)
        if self._order_changes and unit.equals:
            unit = self._first_in_current_order(unit.equals)
        unit.only_grew &= before is Place.BACKOFF
        gate = unit.policy.gate(unit.pod) if unit.gang is None else None
        if gate:
            unit.retry = Retry(frozenset((gate,)))
            unit.flush_at = self._flush_time(unit)
            unit.retry_at, unit.tried_after = unit.flush_at, self.unschedulable.event_number
        elif (first := next(iter(unit.members.values()))).ready_since is None:
            first.ready_since = now
        self._insert(
            unit, Place.GATED if gate else Place.BACKOFF if unit.backoff_until > now else Place.ACTIVE
        )
        if unit.own_place is not before:
            self._on_move(
                unit.own_place, cause, len(unit.members) * (1 + len(unit.equals.rest) if unit.equals else 1)
            )

    def set_aside(self, unit: Unit) -> None:
        """A refused unit waits for a hint, together with the others of its shape."""
        self._remove(unit)
        self._on_move(Place.UNSCHEDULABLE, "ScheduleAttemptFailure", len(unit.members))
        unit.tried_after = self.unschedulable.event_number
        unit.flush_at, shape = self._flush_time(unit), unit.retry.shape
        equals = self._equals.get(shape) if shape is not None else None
        if equals is None:
            if shape is not None:
                rest = ChangingOrder(self._current_key) if self._order_changes else Heap[Unit]()
                unit.equals = self._equals[shape] = EqualUnits(shape, unit, rest)
            self._insert(unit, Place.UNSCHEDULABLE)
            return
        first, place, unit.equals = equals.first, equals.first.own_place, equals
        self._remove(first)
        if self._rank(unit) <= self._rank(first):
            equals.first, place, follower = unit, Place.UNSCHEDULABLE, first
        else:
            # The first may use room that is reserved against this one, so this refusal does not speak for it.
            first.retry = replace(first.retry, plugins=first.retry.plugins | unit.retry.plugins)
            first.retry_at, follower = min(first.retry_at, unit.retry_at), unit
        equals.rest.push(follower, self._rank(follower))
        self._insert(equals.first, place)

    def take(self, unit: Unit) -> None:
        """Out of wherever it is, and so in flight."""
        self.part_from_equals(unit)
        self._remove(unit)

    def sort_again(self, unit: Unit, *, only_if_urgent: bool = False) -> None:
        if only_if_urgent and not self._urgent(unit.pod):
            return
        if unit in self.active:
            self.active.push(unit, self._key(unit))
        elif unit in self._may_go_early:
            self._may_go_early.push(unit, self._key(unit))

    # Equal units

    def part_from_equals(self, unit: Unit) -> None:
        """The unit stays in the place where it was, but by itself."""
        equals, unit.equals = unit.equals, None
        if equals is None:
            return
        if unit is not equals.first:
            equals.rest.discard(unit)
            self._follow(unit, equals.first)
        elif successor := equals.rest.peek():
            equals.rest.discard(successor)
            equals.first = successor
            self._follow(successor, unit)
        else:
            del self._equals[equals.shape]

    def disband(self, unit: Unit) -> list[Unit]:
        """The unit and its equals, each now by itself."""
        units = [unit.equals.first, *unit.equals.rest] if unit.equals else [unit]
        for each in reversed(units):
            self.part_from_equals(each)
        return units

    def _follow(self, unit: Unit, first: Unit) -> None:
        """Put a unit where the first of its equals is."""
        _copy_terms(first, unit)
        self._insert(unit, first.own_place)

    def _first_in_current_order(self, equals: EqualUnits) -> Unit:
        """A user's order may have changed while they waited. Their first is in no place at this moment."""
        former, best = equals.first, equals.rest.peek()
        if best is not None and equals.rest.lowest_key() < (rank := self._rank(former)):
            equals.rest.discard(best)
            equals.rest.push(former, rank)
            _copy_terms(former, best)
            equals.first = best
        return equals.first

    def _rank(self, unit: Unit) -> Any:
        return self._current_key(unit) if self._order_changes else unit.retry.rank

    # The places themselves

    def _key(self, unit: Unit) -> tuple[bool, Any]:
        return not self._urgent(unit.pod), unit.policy.sort_key(unit.pod)

    def _current_key(self, unit: Unit) -> tuple[bool, Any]:
        return not self._urgent(unit.pod), unit.policy.current_sort_key(unit.pod)

    def _insert(self, unit: Unit, place: Place) -> None:
        unit.own_place = place
        if place is Place.ACTIVE:
            self.active.push(unit, self._key(unit))
        elif place is Place.BACKOFF:
            self._backoff.push(unit, unit.backoff_until)
            if unit.may_go_early:
                self._may_go_early.push(unit, self._key(unit))
        else:
            self.unschedulable.add(unit)
            self._timeouts.push(unit, min(unit.flush_at, unit.retry_at))

    def _remove(self, unit: Unit) -> None:
        match unit.own_place:
            case Place.ACTIVE:
                self.active.discard(unit)
                self.unschedulable.pass_on(unit)
            case Place.BACKOFF:
                self._backoff.discard(unit)
                self._may_go_early.discard(unit)
                self.unschedulable.pass_on(unit)
            case Place.IN_FLIGHT:
                self.in_flight_events.close(unit)
            case _:
                self.unschedulable.remove(unit)
                self._timeouts.discard(unit)
        unit.own_place = Place.IN_FLIGHT


def _copy_terms(source: Unit, unit: Unit) -> None:
    if unit.retry.plugins != source.retry.plugins:
        unit.retry = replace(unit.retry, plugins=source.retry.plugins)
    unit.backoff_until, unit.may_go_early = source.backoff_until, source.may_go_early
    unit.flush_at, unit.retry_at, unit.tried_after = source.flush_at, source.retry_at, source.tried_after
