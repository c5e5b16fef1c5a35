"""Reserving a gang's minResources, for the members that its operator creates only once the first ones run.

Without this, two such gangs could each start on the same free room, and then both wait for ever. The
reservation follows from what is in the cluster, so a new leader works it out again.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache as memoize
from functools import partial

import numpy as np

from scheduler.cache.events import FINISHED_PODS, PENDING_PODS, Event
from scheduler.cache.nodes import Ints
from scheduler.cache.reservation import Place, Purpose, Reservation, Respected, demand, total_demand
from scheduler.framework import NODES, PODS, Action, Nodes, Pod
from scheduler.framework.shared_state import SharedState
from scheduler.gangs import late_members, room
from scheduler.gangs.gang import Gang
from scheduler.gangs.groups import changed_group
from scheduler.gangs.members import Members
from scheduler.gangs.podgroups import GroupRef, PodGroup, group_of
from scheduler.gangs.roster import has_succeeded
from scheduler.gangs.settings import CoschedulingArgs


@dataclass
class _Run:
    """One run of a gang, from its first placed or nominated member to its last."""

    members: int = 0
    progressed_at: float = math.inf
    successes: int | None = None
    resumed_at: float = -math.inf
    """When a member was last seen to succeed, where others come after it."""
    is_over: bool = False
    """It has had its minResources, or its time.

    Members that leave later do not bring the reservation back.
    """
    victims: Sequence[Pod] = field(default_factory=list)


class MinResources:
    def __init__(self, shared: SharedState, members: Members, args: Mapping[str, CoschedulingArgs]) -> None:
        self._shared = shared
        self._cache = shared.cache
        self._members = members
        self._args = args
        self._runs: dict[GroupRef, _Run] = {}
        self._to_review: dict[GroupRef, None] = {}
        self._short_of_room: dict[GroupRef, tuple[int, list[str]]] = {}
        """The priority of each reservation that is incomplete, and the resources that it lacks."""

    def await_victims(self, gang: Gang, victims: Sequence[Pod]) -> None:
        """Their room is reserved for the gang already, wherever it is."""
        if gang.outstanding:
            run = self._runs.setdefault(gang.ref, _Run())
            run.victims = [*self.awaited_victims(gang.ref), *victims]

    def awaited_victims(self, ref: GroupRef) -> list[Pod]:
        run = self._runs.get(ref)
        return [pod for pod in run.victims if pod.uid in self._cache.evicting] if run else []

    def on_event(self, event: Event) -> None:
        resource, action, old, new = event
        if resource is PODS or resource is PENDING_PODS or resource is FINISHED_PODS:
            for pod in (old, new) if action else ():
                if pod and (ref := group_of(pod)):
                    self.review_soon(ref)
        elif ref := changed_group(event):
            self.review_soon(ref)
        if self._runs and (resource is NODES or resource is PODS):
            # The reserved room may have been taken, or there may now be some for a gang that lacked it.
            info = self._cache.table.infos.get(
                (old or new).name if resource is NODES else (old or new).node_name
            )
            affected = (
                [each.owner for each in info.reservations if each.purpose is Purpose.MIN_RESOURCES]
                if info
                else []
            )
            for owner in affected:
                assert isinstance(owner, GroupRef)
                self.review_soon(owner)
            if self._short_of_room and (resource is NODES or action & Action.DELETE):
                self._shared.waker.call_at(self._shared.clock.now(), self._offer_room)

    def review_soon(self, ref: GroupRef) -> None:
        """Before the next decision."""
        group = self._members.group(ref)
        if ref not in self._to_review and (ref in self._runs or (group and group.rules.min_resources)):
            self._to_review[ref] = None
            self._shared.waker.call_at(self._shared.clock.now(), self._review_all)

    def _review_all(self) -> None:
        refs, self._to_review = self._to_review, {}
        for ref in refs:
            self._review(ref)

    def _review(self, ref: GroupRef) -> None:
        self._short_of_room.pop(ref, None)
        if reservation := self._reservation_for(ref):
            self._cache.reserve(reservation)
        else:
            self._cache.release(Purpose.MIN_RESOURCES, ref)

    def _offer_room(self) -> None:
        """Review the gangs that lack room, but only for as long as some is left."""
        is_left = memoize(self._is_left)
        for ref, (priority, lacking) in list(self._short_of_room.items()):
            if any(is_left(resource, priority) for resource in lacking):
                self._review(ref)
                is_left.cache_clear()

    def _is_left(self, resource: str, priority: int) -> bool:
        gangs = self._cache.reservations.of_gangs.values()
        respected = Respected(priority, {each for each in gangs if each.purpose is Purpose.STARVATION})
        return bool((room.open_nodes(self._shared).respecting(respected).free(resource) > 0).any())

    def _reservation_for(self, ref: GroupRef) -> Reservation | None:
        members, group, now = self._members, self._members.group(ref), self._shared.clock.now()
        nominees = [pod for pod in members.unplaced(ref) if pod.uid in self._cache.nominations]
        present = [*members.placed(ref), *nominees]
        bound, successes = len(present) - len(nominees), 0
        if group and group.rules.late:  # The room of a stage that has finished is kept for the next.
            successes = members.successes(ref, group).count
            present = present or list(filter(has_succeeded, members.finished(ref, group)))
            present = present or (list(members.unplaced(ref)) if ref in self._runs else [])
        args = self._args.get(present[0].scheduler_name) if present else None
        if group is None or args is None or not group.rules.min_resources:
            self._runs.pop(ref, None)
            return None
        run, outstanding = self._runs.setdefault(ref, _Run()), members.outstanding(ref, group)
        if bound + successes > run.members or (nominees and not bound):
            started = [pod.started or now for pod in present]
            run.members, run.progressed_at = bound + successes, min(max(started), now)
        if run.successes is not None and successes > run.successes:
            run.resumed_at = now
        run.successes = successes
        until = max(run.progressed_at, run.resumed_at) + args.min_resources_timeout_seconds
        if now < until:
            self._shared.waker.call_at(until, _Timeout(self, ref))
        # A workload has minResources only while members are to come, which may be in several stages.
        run.is_over = (run.is_over and not group.rules.late) or not outstanding or now >= until
        nominated = total_demand(nominees)
        wanted = {
            name: amount - nominated[name] for name, amount in outstanding.items() if amount > nominated[name]
        }
        if run.is_over or not wanted:
            return None
        priority = max(pod.priority for pod in present)
        places = self._places(
            ref, group, room.counted(self._shared, present[0], wanted), priority, present[0]
        )
        owner = ref, ref.title, ref.namespace, priority
        return Reservation(Purpose.MIN_RESOURCES, *owner, places, wanted, until, sample=present[0])

    def _places(
        self, ref: GroupRef, group: PodGroup, wanted: dict[str, int], priority: int, member: Pod
    ) -> dict[str, Place]:
        """Members whose shapes are known get whole places.

        For the rest this takes the roomiest nodes, and on each all resources in proportion.
        """
        if not wanted:
            return {}
        nodes, own = (
            self._usable_nodes(ref, group, priority, member),
            self._cache.reservations.get(Purpose.MIN_RESOURCES, ref),
        )
        free = {resource: np.maximum(nodes.free(resource), 0) for resource in wanted}
        shares = np.min(
            [free[resource] / float(min(amount, 2**63)) for resource, amount in wanted.items()], axis=0
        )
        is_new = ~np.isin(nodes.indices, self._cache.table.named(own.places if own else ()).indices)
        # Of the nodes that could take it all, the tightest. That leaves the large ones whole.
        order = np.lexsort(
            (nodes.lots(str(ref)), np.where(shares < 1, -shares, -1 - 1 / (1 + shares)), is_new)
        )
        left, amounts = dict(wanted), dict[int, dict[str, int]]()

        def take(position: int, resource: str, most: int) -> None:
            if taken := min(left[resource], most, int(free[resource][position])):
                place = amounts.setdefault(position, {})
                place[resource] = place.get(resource, 0) + taken
                left[resource] -= taken
                free[resource][position] -= taken

        counted, placed = partial(room.counted, self._shared, member), self._members.placed(ref)
        for late in group.rules.late:
            for position, size in late_members.places(nodes, late, placed, counted, free, is_new):
                for resource in size.keys() & wanted.keys():
                    take(position, resource, size[resource])
        for in_proportion in (True, False):
            useful = (
                shares > 0
                if in_proportion
                else np.any([free[name] > 0 for name in wanted if left[name]] or [shares < 0], axis=0)
            )
            for position in order[useful[order]].tolist():
                if not any(left.values()):
                    break
                for resource, total in wanted.items():
                    most = math.ceil(total * min(shares[position], 1)) if in_proportion else total
                    take(position, resource, most)
        if any(left.values()):
            self._short_of_room[ref] = priority, [name for name, amount in left.items() if amount]
        return {nodes[position].name: Place(place) for position, place in amounts.items()}

    def _usable_nodes(self, ref: GroupRef, group: PodGroup, priority: int, member: Pod) -> Nodes:
        rules, table = group.rules, self._cache.table
        host = self._cache.nodes.get(member.node_name or self._cache.nominated_node(member))
        domain = self._members.network.domain(host, rules.topology.required)
        gangs = self._cache.reservations.of_gangs.values()
        exempt = {each for each in gangs if each.owner == ref or each.purpose is Purpose.STARVATION}
        victims = self.awaited_victims(ref)

        def freed(resource: str) -> Ints:
            column = np.zeros(table.size, np.int64)
            for victim in victims:
                column[table.infos[victim.node_name].row] += min(demand(victim, resource), 2**53)
            return column

        nodes = room.open_nodes(self._shared, domain).respecting(Respected(priority, exempt))
        return nodes.after_freeing(freed if victims else None)


@dataclass(frozen=True)
class _Timeout:
    """Equal for one gang, so that each has one timer."""

    min_resources: MinResources
    ref: GroupRef

    def __call__(self) -> None:
        self.min_resources.review_soon(self.ref)
