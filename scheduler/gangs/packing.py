"""Seating a gang's members, inside a trial."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from scheduler.framework import CycleState, Node, Nodes, Pod, Status, Victims, Write
from scheduler.framework.experimental import Cache, Gang, GangTrial, Ints, Quorum, Trial
from scheduler.framework.status_error import StatusError
from scheduler.gangs.podgroups import group_of
from scheduler.runtime.cycle import SchedulingCycle
from scheduler.runtime.extender_calls import ExtenderResult
from scheduler.runtime.framework import Framework

T = TypeVar("T")

_SPARE_ATTEMPTS = 400  # For backtracking, beyond one for each member.
_SEARCHED_AFRESH = 16  # In a gang of up to this size, each member's search for victims covers every node.


class Assignment(NamedTuple):
    cycle: SchedulingCycle
    node: Node
    victims: tuple[Pod, ...] = ()


def shape(pod: Pod) -> tuple[object, ...]:
    """Members of one shape need the same room on the same nodes."""
    return (
        pod.scheduler_name,
        tuple(pod.requests.items()),
        pod.node_selector,
        pod.node_affinity.required,
        pod.tolerations,
        pod.host_ports,
        repr(pod.volumes),
        pod.resource_claims,
    )


@dataclass
class Findings:
    """What the failed tries have shown."""

    plugins: set[str] = field(default_factory=set)
    seated: int = -1
    """The most members that one try has seated. The message and reason are of the member that ended it."""
    message: str = ""
    reason: str = "Unschedulable"
    repairs: list[Write] = field(default_factory=list)


class Packer:
    """Each method leaves the trial as it found it. `members` are in the order in which they choose."""

    def __init__(
        self,
        profiles: Mapping[str, Framework],
        cache: Cache,
        trial: Trial,
        gang: Gang,
        members: Sequence[Pod],
        advice: Mapping[str, ExtenderResult],
        deadline: float,
    ) -> None:
        self.gang = gang
        self.members = members
        self.trial = trial
        self.findings = Findings()
        self._cost: Callable[[Victims], Any] = lambda victims: 0
        self._profiles = profiles
        self._cache = cache
        self._advice = advice
        self._deadline = deadline
        self._nominated = {pod.uid: name for pod in members if (name := cache.nominated_node(pod))}
        self._spare: dict[tuple[object, ...], list[tuple[str, Victims]]] = {}
        for pod in gang.waiting:
            trial.unnominate(pod)

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    @property
    def nominated_nodes(self) -> set[str]:
        return set(self._nominated.values())

    @contextlib.contextmanager
    def tentatively(self) -> Iterator[None]:
        checkpoint = self.trial.checkpoint()
        try:
            yield
        finally:
            self.trial.rollback(checkpoint)

    def attempt(self, pod: Pod, domain: str | None) -> SchedulingCycle:
        state = CycleState()
        state.write(GangTrial, GangTrial(domain))
        return SchedulingCycle(self._profiles[pod.scheduler_name], self._cache, pod, state)

    def pack(self, domain: str | None) -> list[Assignment] | None:
        """Seats for enough members, in free room."""
        if seats := self.by_score(domain):
            return seats
        # Members that are all alike, and indifferent to each other, fit in any order if they fit in one.
        alike = len({(shape(pod), self._accepted(pod)) for pod in self.members}) == 1
        entangled = any(
            pod.pod_affinity.required or pod.pod_affinity.forbidden or pod.spread for pod in self.members
        )
        if alike and not entangled:
            return None
        # With members to spare, the smallest are the likeliest to reach the minimum.
        surplus = len(self.members) > self.gang.quorum.missing
        return (surplus and self.by_score(domain, backwards=True)) or self._by_search(domain)

    def _accepted(self, pod: Pod) -> frozenset[str] | None:
        return frozenset(self._advice[pod.uid].passed) if pod.uid in self._advice else None

    def by_score(
        self, domain: str | None, *, preempt: bool = False, backwards: bool = False
    ) -> list[Assignment] | None:
        """Each member in turn takes its best node."""
        seats, quorum, waiting = (
            list[Assignment](),
            self.gang.quorum,
            list(self.members[:: -1 if backwards else 1]),
        )
        self._spare.clear()
        with self.tentatively():
            while waiting and quorum.missing:
                # A member that needs another beside it gets a second turn, once that one is seated.
                later, before = list[Pod](), len(seats)
                for position, pod in enumerate(waiting):
                    if len(waiting) - position + len(later) < quorum.missing:
                        return None
                    if not quorum.wants(pod):
                        continue
                    if seat := self._best_seat(pod, domain, len(seats), preempt):
                        seats.append(seat)
                        quorum = quorum.after((pod,))
                    elif pod.pod_affinity.required:
                        later.append(pod)
                waiting = later if len(seats) > before else []
        return None if quorum.missing else seats

    def _best_seat(self, pod: Pod, domain: str | None, seated: int, preempt: bool) -> Assignment | None:
        cycle, advice = self.attempt(pod, domain), self._advice.get(pod.uid)
        nominated = self._nominated.get(pod.uid)
        nodes = (nominated and self._feasible(cycle, [nominated])) or self._feasible(cycle)
        if nodes:
            return self._sit(cycle, cycle.best(nodes, advice.bonus if advice else None), seated)
        if preempt:
            return self._seat_by_preemption(cycle, domain, seated)
        self._note(seated, cycle.diagnosis.message, cycle.diagnosis.reason)
        return None

    def _feasible(self, cycle: SchedulingCycle, among: list[str] | None = None) -> Nodes:
        advice = self._advice.get(cycle.pod.uid)
        nodes = cycle.feasible(among, exhaustive=advice is not None)
        if advice is not None:
            accepted = np.isin(nodes.indices, self._cache.table.named(advice.passed).indices)
            advice.explain(nodes[~accepted], cycle.diagnosis)
            nodes = nodes[accepted]
        if among is None:
            self.findings.plugins |= cycle.diagnosis.plugins
        return nodes

    def _sit(self, cycle: SchedulingCycle, node: Node, seated: int) -> Assignment | None:
        """Reserve runs too, so that no two members count on one volume or device."""
        framework, args, checkpoint = (
            cycle.framework,
            (cycle.state, cycle.pod, node),
            self.trial.checkpoint(),
        )
        self.trial.add(cycle.pod, node.name)
        self.trial.on_rollback(partial(_unreserve, framework, args))
        for step in framework.steps["reserve"]:
            if status := framework.call(step, *args):
                self.trial.rollback(checkpoint)
                self.findings.plugins.add(step.plugin)
                self._note(seated, f"{status.message}.", status.reason)
                return None
        return Assignment(cycle, node)

    def _note(self, seated: int, message: str, reason: str) -> None:
        if seated > self.findings.seated:
            self.findings.seated, self.findings.message, self.findings.reason = seated, message, reason

    # Preemption

    def cheapest_first(self, options: Sequence[tuple[T, Victims]]) -> list[tuple[T, Victims]]:
        """As ranked by the plugin that last proposed victims."""
        try:
            distinct = {id(victims): victims for _, victims in options}  # A gang's nodes share theirs.
            costs = {key: self._cost(victims) for key, victims in distinct.items()}
            return sorted(options, key=lambda option: costs[id(option[1])])
        except Exception as error:
            raise StatusError("", Status.error(f"ranking the preemption's candidates: {error!r}")) from error

    def _seat_by_preemption(
        self, cycle: SchedulingCycle, domain: str | None, seated: int
    ) -> Assignment | None:
        """A search finds many candidates. In a large gang, later members look at the leftovers first."""
        pod = cycle.pod
        spare = self._spare.setdefault(tuple(pod.requests.items()), [])
        while spare and len(self.members) > _SEARCHED_AFRESH:
            name, before = spare.pop()
            # The victims taken since may have used up a gang's surplus, or what a namespace had borrowed.
            again = self.attempt(pod, domain)
            self._feasible(again, [name])
            victims = dict(self._candidates(again)).get(name)
            no_dearer = victims and {v.uid for v in victims.pods} <= {v.uid for v in before.pods}
            if victims and no_dearer and (seat := self._sit_instead(victims, pod, name, domain, seated)):
                return seat
        if len(self.members) > _SEARCHED_AFRESH:  # The attempts above have made this one void.
            cycle = self.attempt(pod, domain)
            self._feasible(cycle)
        spare[:] = self.cheapest_first(self._candidates(cycle))[::-1]
        while spare:
            name, victims = spare.pop()
            if seat := self._sit_instead(victims, pod, name, domain, seated):
                return seat
        return None

    def _candidates(self, cycle: SchedulingCycle) -> list[tuple[str, Victims]]:
        preemption, repairs, _ = cycle.post_filter()
        self.findings.repairs += [write for write in repairs if write not in self.findings.repairs]
        self.findings.plugins |= cycle.hopeful
        if preemption is None or not preemption.candidates:
            return []
        self._cost = preemption.cost
        is_own_pod = cycle.framework.is_own_pod
        return [each for each in preemption.candidates.items() if not any(map(is_own_pod, each[1].pods))]

    def _sit_instead(
        self, victims: Victims, pod: Pod, node_name: str, domain: str | None, seated: int
    ) -> Assignment | None:
        present = tuple(victim for victim in victims.pods if self._cache.pods.get(victim.key) is victim)
        if any(group_of(victim) == group_of(pod) and not victim.terminating for victim in present):
            return None
        checkpoint = self.trial.checkpoint()
        for victim in present:
            self.trial.remove(victim)
        cycle = self.attempt(pod, domain)
        for node in self._feasible(cycle, [node_name]):
            if seat := self._sit(cycle, node, seated):
                return seat._replace(victims=present)
        self.trial.rollback(checkpoint)
        return None

    # Backtracking

    def _by_search(self, domain: str | None) -> list[Assignment] | None:
        """Scores spread members out, which strands room. This tries tight nodes first, and goes back."""
        choices = {shape(pod): pod for pod in self.members}
        options = {key: len(self._feasible(self.attempt(pod, domain))) for key, pod in choices.items()}
        # The most constrained choose first. One that fits nowhere yet may be waiting for another.
        members = sorted(self.members, key=lambda pod: options[shape(pod)] or len(self._cache.nodes) + 1)
        seats: list[Assignment | None] = []
        with self.tentatively():
            stack = [(self._moves(members[0], self.gang.quorum, domain), self.gang.quorum)]
            for _ in range(len(members) + _SPARE_ATTEMPTS):
                while stack and (move := next(stack[-1][0], _EXHAUSTED)) is _EXHAUSTED:
                    stack.pop()
                if not stack or self.out_of_time:
                    return None
                seats[len(stack) - 1 :] = [move]
                quorum = stack[-1][1].after((move.cycle.pod,)) if move else stack[-1][1]
                if not quorum.missing:
                    return [seat for seat in seats if seat]
                if len(members) - len(stack) >= quorum.missing:
                    stack.append((self._moves(members[len(stack)], quorum, domain), quorum))
        return None

    def _moves(self, pod: Pod, quorum: Quorum, domain: str | None) -> Iterator[Assignment | None]:
        """Each seat for this member, taken until the next is asked for. Last, None: it stays out."""
        checkpoint = self.trial.checkpoint()
        nodes = self._feasible(self.attempt(pod, domain)) if quorum.wants(pod) else None
        for node in list(nodes[_tightest_first(pod, nodes)[:_SPARE_ATTEMPTS]]) if nodes else ():
            cycle = self.attempt(pod, domain)
            if self._feasible(cycle, [node.name]) and (seat := self._sit(cycle, node, -1)):
                yield seat
            self.trial.rollback(checkpoint)
        yield None


_EXHAUSTED: Any = object()


def _tightest_first(pod: Pod, nodes: Nodes) -> Ints:
    copies = [
        nodes.free(resource) / float(min(amount, 2**63))
        for resource, amount in pod.requests.items()
        if amount
    ]
    return np.lexsort((nodes.lots(pod.key), np.min(copies, axis=0) if copies else nodes.free("pods")))


def _unreserve(framework: Framework, args: tuple[object, ...]) -> None:
    for step in framework.steps["unreserve"]:
        with contextlib.suppress(StatusError):
            framework.call(step, *args)
