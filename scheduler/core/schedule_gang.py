"""From a gang's plan to decisions: every member of the minimum is placed, or none holds anything."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from scheduler.core.decisions import Decision, Placement, Refusal, nominate, place
from scheduler.extender import Extender
from scheduler.framework import NODES, OWN_POD, PODS, Action, Hint, Pod, Status
from scheduler.framework.experimental import INCOMPLETE, Cache, Gang, GangPlugin
from scheduler.framework.status_error import StatusError
from scheduler.gangs.extender_calls import Eviction, GangExtenderCalls
from scheduler.gangs.packing import Assignment, Packer
from scheduler.gangs.planning import Plan, plan, victims_of
from scheduler.gangs.starvation import Holding
from scheduler.runtime.extender_calls import EXTENDER, Consulting, ExtenderResult
from scheduler.runtime.framework import Framework

_GANG = "Gang"  # Stands where a plugin's name would, for a gang that lacks room.
_ROOM_CHANGES = (
    Hint(
        NODES,
        Action.ADD | Action.UPDATE_NODE_ALLOCATABLE | Action.UPDATE_NODE_LABEL | Action.UPDATE_NODE_TAINT,
    ),
    Hint(PODS, Action.DELETE | Action.UPDATE_POD_SCALE_DOWN),
    Hint(OWN_POD, Action.UPDATE),
)
_SECONDS = 3.0  # After which no further domain or order is tried: the loop also renews the Lease.
_COSTLY = 32  # A gang with more members than this waits out its backoff, even if berth is idle.
_RESPITE = 1.0  # Seconds for which its refusal also stands for members that arrive after it.
_ROUNDS = 8  # Of planning, if extenders keep refusing the victims.


@dataclass(frozen=True)
class GangDecision:
    result: Literal["scheduled", "preempting", "unschedulable", "error"]
    decisions: Sequence[Decision]
    """Members beyond the minimum are left out of a placement, and get their turns one by one."""


class _Standing(NamedTuple):
    until: float
    members: frozenset[str]
    refusal: Refusal


class GangDecider:
    def __init__(
        self,
        profiles: Mapping[str, Framework],
        cache: Cache,
        extenders: Sequence[Extender],
        clock: Callable[[], float],
    ) -> None:
        self._profiles = profiles
        self._cache = cache
        self._extenders = extenders
        self._clock = clock
        self._standing: dict[str, _Standing] = {}
        self._plugins = {
            name: (plugin_name, plugin)
            for name, framework in profiles.items()
            for plugin_name, plugin in framework.plugins.items()
            if isinstance(plugin, GangPlugin)
            and any(step.plugin == plugin_name for step in framework.steps["preFilter"])
        }
        self.holding = Holding(cache, clock)
        self._in_trial = self._woken = False
        for framework in profiles.values():
            framework.hints[_GANG] = _ROOM_CHANGES

    def gang_of(self, pod: Pod) -> Gang | None:
        found = self._plugins.get(pod.scheduler_name)
        return found[1].gang_of(pod) if found else None

    def is_broken(self, pod: Pod) -> bool:
        found = self._plugins.get(pod.scheduler_name)
        return found is not None and found[1].is_broken(pod)

    def absorbs_wake(self, pods: Iterable[Pod] | None) -> bool:
        """What plugins release in a trial was never really taken, and must wake nobody.

        A plugin that names pods there has not finished judging them, so the gang is tried again.
        """
        self._woken |= self._in_trial and pods is not None
        return self._in_trial

    def keep_room(self, failed: Placement) -> None:
        """After a failed binding. A member that its gang needs holds its node through its backoff."""
        pod = self._cache.waiting(failed.pod)
        if pod is not None and not pod.terminating and self.is_broken(pod):
            self._cache.nominate(pod, failed.node.name)

    def decide(self, pod: Pod, gang: Gang) -> Consulting[GangDecision | None]:
        """None if the gang changed while extenders were asked. `pod` is the member that the queue gave."""
        if refusal := self._refusal_of_latecomer(pod, gang):
            return GangDecision("unschedulable", [refusal])
        counsel = GangExtenderCalls(self._profiles, self._cache, self._extenders)
        try:
            yield from counsel.ask_about_nodes(gang)
            for _ in range(_ROUNDS):
                current = self._as_it_is_now(pod) if counsel.advice else gang
                if current is None or not counsel.covers(current):
                    return None
                outcome = self._decide(current, counsel)
                if isinstance(outcome, GangDecision):
                    return outcome
                yield from counsel.ask_about_victims(outcome)
            raise StatusError(EXTENDER, Status.error("the extenders kept refusing the gang's victims"))
        except StatusError as failure:
            if (current := self._as_it_is_now(pod)) is None:
                return None
            refusals = self._refusals(current, failure.status.message, "SchedulerError", frozenset())
            return GangDecision("error", refusals)

    def verdict(self, gang: Gang) -> str:
        """What `decide` would find, in a sentence. Extenders are not asked."""
        name, members = f'PodGroup "{gang.group.key}"', self._ready(gang)
        if gang.quorum.after(members).missing:
            return f"{name} waits for members that are gated."
        with self._packer(gang, members, {}) as packer:
            found = plan(packer, self._cache)
        if not found.seats:
            return found.message
        evictions = (
            f" once {len(victims_of(found.seats))} more pod(s) are preempted" if found.after_evictions else ""
        )
        return f"{name} fits as a whole{evictions}."

    def _as_it_is_now(self, pod: Pod) -> Gang | None:
        latest = self._cache.waiting(pod)
        return self.gang_of(latest) if latest and not latest.terminating else None

    def _refusal_of_latecomer(self, pod: Pod, gang: Gang) -> Refusal | None:
        """Trying a large gang again for each member that arrives would be quadratic."""
        now = self._clock()
        self._standing = {uid: each for uid, each in self._standing.items() if each.until > now}
        standing = self._standing.get(gang.group.uid)
        if standing is None or pod.uid in standing.members:
            return None
        return replace(standing.refusal, pod=pod, writes=(), retry_in=standing.until - now)

    def _decide(self, gang: Gang, counsel: GangExtenderCalls) -> GangDecision | list[Eviction]:
        """Or, with nothing changed, the evictions that extenders must be asked about first."""
        self._standing.pop(gang.group.uid, None)
        members = self._ready(gang)
        own = frozenset(name for name, _ in self._plugins.values())
        if missing := gang.quorum.after(members).missing:
            self.holding.settle(gang)
            message = f'PodGroup "{gang.group.key}" is missing {missing} member(s) that berth may schedule'
            return GangDecision("unschedulable", self._refusals(gang, message, INCOMPLETE, own))
        change_hold, due_in = None, math.inf
        with self._packer(gang, members, counsel.advice) as packer:
            found = plan(packer, self._cache)
            plugins = own.union(packer.findings.plugins)
            starving = not found.seats and found.reason == "Unschedulable"
            if starving and (due_in := self.holding.due_in(gang)) <= 0:
                change_hold = self.holding.plan(packer)
        if evictions := counsel.unapproved(found.seats):
            return evictions
        if not starving:
            self.holding.settle(gang)
        elif change_hold:
            change_hold()
        if found.seats and not found.after_evictions:
            return self._place(gang, found.seats)
        if found.reason == "Unschedulable":
            plugins |= {_GANG}
        retry_in = 0.0 if self._woken else due_in if 0 < due_in < math.inf else None
        return self._refuse(gang, found, plugins, packer, retry_in)

    def _ready(self, gang: Gang) -> list[Pod]:
        """The members that could be placed, highest priority and largest first."""
        largest = self._cache.table.largest_allocatable

        def order(pod: Pod) -> tuple[object, ...]:
            shares = (
                min(amount, 2**63) / max(largest.get(name, 0), 1) for name, amount in pod.requests.items()
            )
            return (
                not self._cache.nominated_node(pod),
                -pod.priority,
                -max(shares, default=0),
                pod.created,
                pod.name,
            )

        return sorted((pod for pod in gang.waiting if self._is_ready(pod)), key=order)

    def _is_ready(self, pod: Pod) -> bool:
        return not (pod.unreadable or pod.unsupported or self._profiles[pod.scheduler_name].gate(pod))

    @contextlib.contextmanager
    def _packer(
        self, gang: Gang, members: list[Pod], advice: Mapping[str, ExtenderResult]
    ) -> Iterator[Packer]:
        self._in_trial, self._woken = True, False
        try:
            with self._cache.trial() as trial:
                self.holding.open_to(gang, trial)
                yield Packer(
                    self._profiles, self._cache, trial, gang, members, advice, time.monotonic() + _SECONDS
                )
        finally:
            self._in_trial = False

    def _place(self, gang: Gang, seats: list[Assignment]) -> GangDecision:
        """The trial again, for real and in the same order."""
        placements: list[Placement] = []
        try:
            for seat in seats:
                placements.append(place(seat.cycle, self._cache, seat.node))
        except StatusError as failure:
            for placement in reversed(placements):
                placement.release()
            # No hints: those releases look like room coming free, and would have it retried at once.
            return GangDecision(
                "error", self._refusals(gang, failure.status.message, failure.status.reason, frozenset())
            )
        return GangDecision("scheduled", placements)

    def _refuse(
        self, gang: Gang, found: Plan, plugins: frozenset[str], packer: Packer, retry_in: float | None
    ) -> GangDecision:
        seats = {seat.cycle.pod.uid: seat for seat in found.seats}
        refusals: list[Refusal] = []
        for pod in packer.members:
            seat = seats.get(pod.uid)
            node_name, victims = (seat.node.name, seat.victims) if seat else ("", ())
            # Displacing others anew for a nomination that stands would wake the gang, without end.
            stands = not victims and node_name == self._cache.nominated_node(pod)
            refusals.append(
                Refusal(
                    pod,
                    found.message,
                    found.reason,
                    plugins,
                    victims,
                    () if stands else nominate(self._cache, pod, node_name, victims),
                    () if refusals else tuple(packer.findings.repairs),
                    tried_preemption=bool(victims),
                    retry_in=retry_in,
                    costly=len(packer.members) > _COSTLY,
                )
            )
        if not seats and len(refusals) > _COSTLY:
            members = frozenset(pod.uid for pod in packer.members)
            self._standing[gang.group.uid] = _Standing(self._clock() + _RESPITE, members, refusals[0])
        return GangDecision("preempting" if seats else "unschedulable", refusals)

    def _refusals(self, gang: Gang, message: str, reason: str, plugins: frozenset[str]) -> list[Refusal]:
        pods = [
            latest for pod in gang.waiting if (latest := self._cache.waiting(pod)) and self._is_ready(latest)
        ]
        for pod in pods:
            self._cache.nominate(pod, "")
        return [Refusal(pod, message, reason, plugins) for pod in pods]
