"""Keeping a large gang from starving: after a wait, room that frees up is held for it.

Room is held by stand-ins, which are nominated in the cache and exist nowhere else. So pods of higher
priority still get past, and no `nominatedNodeName` hides the members from autoscalers.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from scheduler.framework import NODES, PODS, Action, Mask, Pod
from scheduler.framework.experimental import (
    PENDING_PODS,
    Bounded,
    Cache,
    Event,
    Gang,
    NodeInfo,
    Trial,
    demand,
)
from scheduler.gangs import room
from scheduler.gangs.packing import Assignment, Packer
from scheduler.gangs.podgroups import group_of

_DOMAINS_TRIED = 4
_SPARE_NODES = 16


@dataclass
class _Hold:
    gang: Gang
    members: frozenset[str]
    """Waiting or placed. Without any one of them, the gang may be incomplete."""
    eligible: list[tuple[Pod, int, frozenset[str]]]
    """A member of each shape, how many there are, and the nodes that could take one."""
    stand_ins: dict[str, Pod] = field(default_factory=dict)
    filled: set[str] = field(default_factory=set)
    """The nodes on which all the room that the gang could use is held."""


def _rank(gang: Gang) -> tuple[object, ...]:
    """Lowest first."""
    return -_priority(gang), gang.group.created, min(pod.created for pod in gang.waiting), gang.group.key


def _priority(gang: Gang) -> int:
    return max(pod.priority for pod in gang.waiting)


class Holding:
    """One gang at a time has room held for it, so that two cannot starve each other."""

    def __init__(self, cache: Cache, clock: Callable[[], float]) -> None:
        self._cache = cache
        self._clock = clock
        self._hold: _Hold | None = None
        self._refused_since: Bounded[str, list[float]] = Bounded(16_384)
        cache.subscribe(self._on_event)

    @property
    def held_nodes(self) -> int:
        hold = self._hold
        return len(hold.stand_ins) if hold else 0

    def holds_for(self, gang: Gang) -> bool:
        return self._hold is not None and self._hold.gang.group.uid == gang.group.uid

    def open_to(self, gang: Gang, trial: Trial) -> None:
        """The holder may use the room, and so may a gang that outranks it or is broken."""
        if self._hold and (self.holds_for(gang) or gang.placed or _rank(gang) < _rank(self._hold.gang)):
            for stand_in in self._hold.stand_ins.values():
                trial.unnominate(stand_in)

    def due_in(self, gang: Gang) -> float:
        """Note that the gang lacks room, and return the seconds until some may be held for it."""
        since = self._refused_since.get(gang.group.uid) or self._refused_since.put(gang.group.uid, [])
        if not since:
            since.append(self._clock())
        return (
            0.0
            if gang.placed and gang.hold_after < float("inf")
            else since[0] + gang.hold_after - self._clock()
        )

    def settle(self, gang: Gang) -> None:
        """The gang no longer waits for room."""
        if since := self._refused_since.get(gang.group.uid):
            since.clear()
        if self.holds_for(gang):
            self._release()

    def plan(self, packer: Packer) -> Callable[[], None] | None:
        """Inside the gang's trial. Returns what to call after it, if a hold is to begin."""
        gang = packer.gang
        if self._hold and (self.holds_for(gang) or _rank(self._hold.gang) <= _rank(gang)):
            return None
        if room.short_of_min_resources(gang, self._cache, if_empty=True):
            return None
        required = gang.group.rules.topology_required
        domains = (
            room.domains(packer, self._cache, if_empty=True)[::-1][:_DOMAINS_TRIED] if required else [None]
        )
        for domain in domains:
            eligible = [
                (pod, count, room.copies(packer, self._cache, pod, domain, if_empty=True) >= 1)
                for pod, count in room.shapes(packer.members)
            ]
            if seats := self._seats_once_vacated(packer, domain, eligible):
                by_row = self._cache.table.nodes_by_row
                named = [
                    (
                        pod,
                        max(n, _copies_for_min_resources(pod, gang)),
                        frozenset(by_row[row].name for row in rows.nonzero()[0]),
                    )
                    for pod, n, rows in eligible
                ]
                hold = _Hold(gang, frozenset(pod.uid for pod in (*gang.waiting, *gang.placed)), named)
                return lambda: self._begin(hold, seats)
        return None

    def _seats_once_vacated(
        self, packer: Packer, domain: str | None, eligible: list[tuple[Pod, int, Mask]]
    ) -> list[Assignment] | None:
        """Whether the gang could ever fit: empty more and more nodes, those nearest to having room first."""
        nearest: dict[NodeInfo, None] = {}
        for pod, count, rows in eligible:
            nodes = self._cache.table.all()
            nodes = nodes[rows[nodes.rows]].shuffled_for(pod.key)
            shares = [
                nodes.free(name) / float(min(amount, 2**63))
                for name, amount in pod.requests.items()
                if amount
            ]
            order = np.argsort(-np.min(shares, axis=0) if shares else -nodes.free("pods"), kind="stable")
            nearest |= dict.fromkeys(nodes[order[: count + _SPARE_NODES]].infos())
        infos, vacated = list(nearest), 0
        with packer.tentatively():
            while vacated < len(infos) and not packer.out_of_time:
                upto = max(2 * vacated + 1, packer.gang.quorum.missing // 4)
                for info in infos[vacated:upto]:
                    for pod in [pod for pod in info.pods.values() if not _stays(pod, packer.gang)]:
                        packer.trial.remove(pod)
                vacated = upto
                if seats := packer.pack(domain):
                    return seats
        return None

    def _begin(self, hold: _Hold, seats: list[Assignment]) -> None:
        self._release()
        self._hold = hold
        by_node: dict[str, list[Pod]] = {}
        for seat in seats:
            by_node.setdefault(seat.node.name, []).append(seat.cycle.pod)
        for name, members in by_node.items():
            self._stand_in(hold, name, members)

    def _extend(self, hold: _Hold, node_name: str) -> None:
        """Nobody knows which nodes will drain, so hold room wherever the gang could use it and pods leave."""
        info = self._cache.table.infos.get(node_name)
        if info is None or info.node is None or node_name in hold.filled:
            return
        hold.filled.add(node_name)
        left, members = Counter(info.node.allocatable), []
        for pod in info.pods.values():
            if _stays(pod, hold.gang):
                left.subtract(_total([pod]))
        for pod, count, nodes in hold.eligible:
            wanted = _total([pod])
            fitting = (
                min(count, *(left[name] // amount for name, amount in wanted.items()))
                if node_name in nodes
                else 0
            )
            members += [pod] * fitting
            left.subtract(_total([pod] * fitting))
        held = hold.stand_ins.get(node_name)
        if _total(members) > Counter(held.requests if held else {}):
            self._stand_in(hold, node_name, members)

    def _stand_in(self, hold: _Hold, node_name: str, members: list[Pod]) -> None:
        name = f"hold/{node_name}"  # No real pod has such a name.
        stand_in = Pod(name=name, uid=name, priority=_priority(hold.gang), requests=dict(_total(members)))
        hold.stand_ins[node_name] = stand_in
        self._cache.nominate(stand_in, node_name)

    def _release(self) -> None:
        hold, self._hold = self._hold, None
        for stand_in in hold.stand_ins.values() if hold else ():
            self._cache.nominate(stand_in, "")

    def _on_event(self, event: Event) -> None:
        hold, old = self._hold, event.old
        if hold is None:
            return
        if _voids(event, hold):
            self._release()  # This wakes the gang, which plans again.
        elif event.resource is PODS and event.action & (Action.DELETE | Action.UPDATE_POD_SCALE_DOWN):
            if (stand_in := hold.stand_ins.get(old.node_name)) and stand_in.uid == old.uid:
                del hold.stand_ins[old.node_name]  # A preemptor displaced it. It holds on, behind that pod.
                hold.filled.discard(old.node_name)
            self._extend(hold, old.node_name)


def _voids(event: Event, hold: _Hold) -> bool:
    old, new, group = event.old, event.new, hold.gang.group
    if old is None:
        return event.resource is PODS and new.node_name in hold.stand_ins and _stays(new, hold.gang)
    if old.uid in hold.members and (event.resource is PENDING_PODS or event.resource is PODS):
        return new is None or new.terminating or group_of(old) != group_of(new)
    if event.resource is NODES and old.name in hold.stand_ins:
        return bool(event.action & ~(Action.UPDATE_NODE_CONDITION | Action.UPDATE_NODE_ANNOTATION))
    return (
        event.resource.kind == "PodGroup"
        and old.uid == group.uid
        and (new is None or new.rules != group.rules)
    )


def _stays(pod: Pod, gang: Gang) -> bool:
    """The gang's own members, DaemonSet pods and static pods never make way."""
    return (pod.controller is not None and pod.controller.kind in ("DaemonSet", "Node")) or (
        group_of(pod) == group_of(gang.waiting[0]) and not pod.terminating
    )


def _copies_for_min_resources(pod: Pod, gang: Gang) -> int:
    """minResources speaks for pods that do not exist yet. Their room is held as copies of a member."""
    wanted = room.outstanding(gang).items()
    return max((-(-amount // each) for name, amount in wanted if (each := demand(pod, name))), default=0)


def _total(pods: Iterable[Pod]) -> Counter[str]:
    total: Counter[str] = Counter()
    for pod in pods:
        total.update({resource: demand(pod, resource) for resource in {"pods", *pod.requests}})
    return +total
