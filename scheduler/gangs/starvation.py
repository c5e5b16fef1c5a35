"""Keeping a large gang from starving: after a wait, room that frees up is reserved for it.

No `nominatedNodeName` is written, since that would hide the members from autoscalers. berth cannot know when
the pods in the way will end, so it bounds what the reservation may keep idle: twice the nodes that the gang
needs, and only for as long as pods keep leaving them. After a timeout the room is open for a while, and then
berth tries again for longer, so that the gang gets through in the end if the pods in its way do end.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from scheduler.cache.bounded import Bounded
from scheduler.cache.events import PENDING_PODS, Event
from scheduler.cache.reservation import Place, Purpose, Reservation, total_demand
from scheduler.framework import NODES, PODS, Action, NodeInfo
from scheduler.framework.shared_state import SharedState
from scheduler.gangs.gang import Gang
from scheduler.gangs.groups import changed_group
from scheduler.gangs.members import Members
from scheduler.gangs.packing import Packer
from scheduler.gangs.podgroups import GroupRef, group_of
from scheduler.gangs.settings import CoschedulingArgs
from scheduler.gangs.starvation_places import Shapes, choose_places, most_that_fits, readiness, stays
from scheduler.runtime.extender_calls import Resumable

_MOST_DOUBLINGS = 4
_OPEN_FOR = 2  # Times the timeout. So reserved room is idle for a third of the time at most.


@dataclass
class _Wait:
    due: float
    timeouts: int = 0


@dataclass
class _Hold:
    gang: Gang
    shapes: Shapes
    places: dict[str, Place]
    planned: frozenset[str]
    """The nodes on which the gang is known to fit. They stay, while further ones come and go."""
    timeout: float
    until: float
    members: frozenset[str] = frozenset()
    fewest_pods: dict[str, int] = field(default_factory=dict)


class Starvation:
    """One gang at a time has room reserved for it, so that two cannot starve each other."""

    def __init__(self, shared: SharedState, members: Members, args: Mapping[str, CoschedulingArgs]) -> None:
        self._members = members
        self._shared = shared
        self._cache = shared.cache
        self._args = args
        self._hold: _Hold | None = None
        self._waits: Bounded[tuple[GroupRef, str], list[_Wait]] = Bounded(16_384)

    def ranks_behind(self, rank: tuple[int, float, str]) -> bool:
        """Whether the gang that has the reservation ranks behind one of this rank."""
        return self._hold is not None and rank < self._hold.gang.rank

    def has_had_reservation(self, gang: Gang) -> bool:
        """Whether it has, or has had, the reservation. Other gangs of its shape then fare differently."""
        return self._is_for(gang) or any(wait.timeouts for wait in self._waits.get(gang.identity) or ())

    def reserve_if_due(self, packer: Packer) -> Resumable[float | None]:
        """The gang lacks room. Reserves some if that is due, and else gives the seconds until it is."""
        gang, now = packer.gang, self._shared.clock.now()
        args = self._args[gang.waiting[0].scheduler_name]
        if not args.hold_after_seconds or self._is_for(gang):
            return None
        waits = self._waits.get(gang.identity) or self._waits.put(gang.identity, [])
        if not waits:
            waits.append(_Wait(now + args.hold_after_seconds))
        (wait,) = waits
        # A broken gang wastes room, and need not wait.
        if wait.due > now and (wait.timeouts or not gang.placed):
            return wait.due - now
        found = (yield from choose_places(packer)) if self._may_serve(gang) else None
        # Choosing may have paused, and so let another gang get in first.
        if found and self._may_serve(gang):
            self._release()
            timeout = args.hold_timeout_seconds * 2 ** min(wait.timeouts, _MOST_DOUBLINGS)
            members = frozenset(pod.uid for pod in (*gang.waiting, *gang.placed))
            self._hold = _Hold(gang, found[0], found[1], frozenset(found[1]), timeout, now + timeout, members)
            self._hold.fewest_pods = {name: len(self._cache.pods_on(name)) for name in found[1]}
            self._publish(self._hold)
        return None

    def end(self, gang: Gang) -> None:
        """The gang no longer waits for room."""
        if waits := self._waits.get(gang.identity):
            waits.clear()
        if self._is_for(gang):
            self._release()

    def on_event(self, event: Event) -> None:
        hold = self._hold
        if hold is None:
            return
        if _voids(event, hold) or (
            changed_group(event) and not hold.gang.is_of(self._members.group(hold.gang.ref))
        ):
            self._release()  # This wakes the gang, which plans again.
        elif event.resource is PODS and event.action & (Action.DELETE | Action.UPDATE_POD_SCALE_DOWN):
            info = self._cache.table.infos.get(event.old.node_name)
            if info and info.node and self._renew(hold, info) | self._extend(hold, info):
                self._publish(hold)

    def _may_serve(self, gang: Gang) -> bool:
        return self._hold is None or self.ranks_behind(gang.rank)

    def _is_for(self, gang: Gang) -> bool:
        return self._hold is not None and self._hold.gang.identity == gang.identity

    def _renew(self, hold: _Hold, info: NodeInfo) -> bool:
        """A reserved node that is emptier than ever before shows that the wait is getting somewhere."""
        if info.name not in hold.places or len(info.pods) >= hold.fewest_pods[info.name]:
            return False
        hold.fewest_pods[info.name] = len(info.pods)
        until = self._shared.clock.now() + hold.timeout
        if until - hold.until < hold.timeout / 100:
            return False
        hold.until = until
        return True

    def _extend(self, hold: _Hold, info: NodeInfo) -> bool:
        """Nobody knows which nodes will drain, so reserve those too that pods are seen to leave."""
        place, held = most_that_fits(hold.gang, hold.shapes, info), hold.places.get(info.name)
        if held is not None and not Counter(place.amounts) > Counter(held.amounts):
            return False
        if not place.pods:
            return False
        further = [name for name in hold.places if name not in hold.planned] if held is None else []
        if len(further) >= len(hold.planned):
            infos = self._cache.table.infos
            worst = min(further, key=lambda name: (readiness(infos[name], hold.places[name]), name))
            if readiness(infos[worst], hold.places[worst]) >= readiness(info, place):
                return False
            del hold.places[worst]
        hold.places[info.name] = place
        hold.fewest_pods.setdefault(info.name, len(info.pods))
        return True

    def _publish(self, hold: _Hold) -> None:
        gang = hold.gang
        needed = total_demand(gang.waiting[: gang.quorum.missing]) | Counter(gang.outstanding)
        places = dict(hold.places)
        self._cache.reserve(
            Reservation(
                Purpose.STARVATION,
                gang.ref,
                gang.name,
                gang.ref.namespace,
                gang.priority,
                places,
                needed,
                hold.until,
            )
        )
        self._shared.waker.call_at(hold.until, self._time_out)

    def _time_out(self) -> None:
        hold, now = self._hold, self._shared.clock.now()
        if hold is not None and now >= hold.until:
            for wait in self._waits.get(hold.gang.identity) or ():
                wait.due, wait.timeouts = now + _OPEN_FOR * hold.timeout, wait.timeouts + 1
            self._release()

    def _release(self) -> None:
        hold, self._hold = self._hold, None
        if hold is not None:
            self._cache.release(Purpose.STARVATION, hold.gang.ref)


def _voids(event: Event, hold: _Hold) -> bool:
    old, new = event.old, event.new
    if event.resource is PODS and old is None:
        return new.node_name in hold.places and stays(new, hold.gang)
    if (
        (event.resource is PENDING_PODS or event.resource is PODS)
        and old is not None
        and old.uid in hold.members
    ):
        return new is None or new.terminating or group_of(old) != group_of(new)
    if event.resource is NODES and old is not None and old.name in hold.places:
        return bool(event.action & ~(Action.UPDATE_NODE_CONDITION | Action.UPDATE_NODE_ANNOTATION))
    return False
