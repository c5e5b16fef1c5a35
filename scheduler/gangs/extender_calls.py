"""The extenders' say on a gang. A trial cannot wait, so they are asked before it and after it."""

from collections.abc import Mapping, Sequence

from scheduler.extender import Extender
from scheduler.framework import Pod, Victims
from scheduler.framework.experimental import Cache, Gang, Reads
from scheduler.gangs.packing import Assignment
from scheduler.gangs.planning import victims_of
from scheduler.runtime import extender_calls
from scheduler.runtime.cycle import SchedulingCycle
from scheduler.runtime.extender_calls import Consulting, ExtenderResult
from scheduler.runtime.framework import Framework

Eviction = tuple[Pod, str, tuple[Pod, ...]]
"""A member, its node, and the victims there."""


class GangExtenderCalls:
    """Good for one decision."""

    def __init__(
        self, profiles: Mapping[str, Framework], cache: Cache, extenders: Sequence[Extender]
    ) -> None:
        self.advice: dict[str, ExtenderResult] = {}
        self._profiles = profiles
        self._cache = cache
        self._extenders = extenders
        self._approved: set[str] = set()

    def covers(self, gang: Gang) -> bool:
        return all(pod.uid in self.advice or not self._interested(pod) for pod in gang.waiting)

    def ask_about_nodes(self, gang: Gang) -> Consulting[None]:
        """About every node that a member may use, whether or not it has room now."""
        for pod in gang.waiting if self._extenders else ():
            if extenders := self._interested(pod):
                filters = SchedulingCycle(self._profiles[pod.scheduler_name], self._cache, pod).filters
                nodes = list(filters.run(self._cache.table.all(), up_to=Reads.NODE))
                self.advice[pod.uid] = yield from extender_calls.advise(
                    extenders, pod, nodes, len(nodes) or 1
                )

    def unapproved(self, seats: list[Assignment]) -> list[Eviction]:
        """The evictions of a plan that some extender has yet to agree to."""
        by_node: dict[str, list[Pod]] = {}
        for victim in victims_of(seats) if self._extenders else ():
            by_node.setdefault(victim.node_name, []).append(victim)
        return [
            (seat.cycle.pod, seat.node.name, tuple(victims))
            for seat in seats
            if (victims := by_node.get(seat.node.name))
            and not self._approved.issuperset(victim.uid for victim in victims)
            and any(extender.preempts for extender in self._interested(seat.cycle.pod))
        ]

    def ask_about_victims(self, evictions: list[Eviction]) -> Consulting[None]:
        """A node is out for the gang unless extenders accept its victims as they are."""
        refused = set[str]()
        for pod, name, victims in evictions:
            reply = yield from extender_calls.vet_victims(
                self._interested(pod), pod, {name: Victims(victims)}, self._pods_on
            )
            uids = {victim.uid for victim in victims}
            if name in reply and {victim.uid for victim in reply[name].pods} == uids:
                self._approved |= uids
            else:
                refused.add(name)
        for advice in self.advice.values() if refused else ():
            advice.passed = [name for name in advice.passed if name not in refused]

    def _interested(self, pod: Pod) -> list[Extender]:
        return [extender for extender in self._extenders if extender.is_interested(pod)]

    def _pods_on(self, node_name: str) -> Mapping[str, Pod]:
        info = self._cache.table.infos.get(node_name)
        return info.pods if info else {}
