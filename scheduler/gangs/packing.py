"""Finding nodes for a gang's members, one after another, in a trial."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from scheduler.cache.reservation import Purpose, Reservation, demand, total_demand
from scheduler.cache.trial import Trial
from scheduler.framework import CycleState, Node, Nodes, Pod
from scheduler.framework.filters import Reads
from scheduler.framework.shared_state import SharedState
from scheduler.framework.status_error import StatusError
from scheduler.gangs.gang import Gang, GangTrial, by_shape, shape
from scheduler.gangs.members import members_of
from scheduler.gangs.plans import Assignment, Findings, places_of
from scheduler.gangs.topology.homes import Homes
from scheduler.gangs.topology.levels import Domain
from scheduler.gangs.topology.ranks import rank_of
from scheduler.preemption.devices import DeviceRelease
from scheduler.preemption.evaluator import evaluator_of
from scheduler.runtime.cycle import SchedulingCycle
from scheduler.runtime.extender_calls import ExtenderResult, Resumable
from scheduler.runtime.framework import Framework

R = TypeVar("R")

_STEPS_TO_MOVE_A_POD = 30

Assign = Callable[[Trial, Pod, int], Assignment | None]
"""Finds a member its node, and adds it to the trial. It is told how many members have one already."""


class Packer:
    """Runs the trials for one plan.

    Each method leaves the cache as it found it, and has Unreserve called for every Reserve.
    """

    def __init__(
        self,
        frameworks: Mapping[str, Framework],
        shared: SharedState,
        gang: Gang,
        extender_results: Mapping[str, ExtenderResult],
        preferred_node: Callable[[Pod], str],
    ) -> None:
        self.gang = gang
        self.shared = shared
        self.cache = shared.cache
        self.topology = gang.group.rules.topology
        self.network = members_of(self.cache).network
        self.extender_results = extender_results
        self.framework = frameworks[gang.waiting[0].scheduler_name]
        declared = shared.room_plugins.get(self.framework.name)
        self.room_plugins = frozenset((declared,) if declared else ())
        """The one that demands room on a node, unless the profile has none."""
        self.findings = Findings()
        self.has_paused = False
        self.reads = Reads.NODE
        """The most that any member's filters have read so far."""
        self.evicts_beyond_priority = not all(step.built_in for step in self.framework.steps["postFilter"])
        """Some plugin may evict pods whose priority is not below the gang's, as reclaim does."""
        self.gone: Sequence[Pod] = ()
        """The pods that every trial takes away first."""
        self.devices: DeviceRelease | None = None
        """With None, evicted pods keep their devices."""
        self._gone_for_good = False
        self._frameworks = frameworks
        self._may_pause = True
        self._nominees = [pod for pod in gang.waiting if pod.uid in self.cache.nominations]
        self._preferred = {pod.uid: name for pod in self._nominees if (name := preferred_node(pod))}
        self.members = sorted(gang.waiting, key=self._order)
        """In the order in which they choose."""
        self._least: dict[str, int] = {}

    @cached_property
    def alike(self) -> Sequence[Sequence[Pod]]:
        """The members by shape."""
        return by_shape(self.members)

    @cached_property
    def similar(self) -> Sequence[Sequence[Pod]]:
        """As `alike`, but claims go by what they ask for and not by their names. Good for estimates only."""
        kinds: dict[object, list[Pod]] = {}
        for pods in self.alike:
            devices = self.shared.devices_for(pods[0])
            kind = shape(replace(pods[0], resource_claims=())), devices and devices.needs.shape(pods[0])
            kinds.setdefault(kind, []).extend(pods)
        return list(kinds.values())

    @property
    def homes(self) -> Homes:
        return members_of(self.cache).homes(self.gang.ref, self.topology)

    @property
    def has_nominees(self) -> bool:
        return bool(self._preferred)

    @cached_property
    def scores_each_member(self) -> bool:
        """A user's score or an extender's may tell any two members apart."""
        return bool(self.extender_results) or not all(step.built_in for step in self.framework.steps["score"])

    def least_needed(self, resource: str) -> int:
        """By any members that make up the minimum."""
        if resource not in self._least:
            demands = sorted(demand(pod, resource) for pod in self.members)
            self._least[resource] = sum(demands[: self.gang.quorum.missing])
        return self._least[resource]

    def _order(self, pod: Pod) -> tuple[object, ...]:
        """Those that have a node in mind first, then the highest priority, then the largest."""
        largest = self.cache.table.largest_allocatable
        shares = (min(amount, 2**63) / max(largest.get(name, 0), 1) for name, amount in pod.requests.items())
        size, rank = max(shares, default=0), rank_of(pod) if self.topology else ()
        return pod.uid not in self._preferred, -pod.priority, -size, rank, pod.created, pod.name

    def drop_nominations(self) -> None:
        """As every trial does, but for good. Otherwise the members would be in each other's way."""
        while self._nominees:
            if pod := self.cache.schedulable(self._nominees.pop()):
                self.cache.nominate(pod, "")

    def free_devices_of(self, may_take: Callable[[Pod], bool]) -> None:
        """From now on, trials free the devices of these victims, and those that are being freed anyway."""
        if devices := next(filter(None, map(self.shared.devices_for, self.members)), None):
            is_leaving = self.cache.is_leaving
            self.devices = DeviceRelease(devices, self.members, lambda pod: is_leaving(pod) or may_take(pod))

    # Trials

    @contextlib.contextmanager
    def trial(self) -> Iterator[Trial]:
        with self.cache.trial() as trial:
            for pod in self._nominees:
                trial.unnominate(pod)
            if self.devices:
                self.devices.release_abandoned(trial)
            removed = self.evict(trial, self.gone)
            for free in self.shared.on_vacate if self._gone_for_good else ():
                free(trial, removed)
            yield trial

    @contextlib.contextmanager
    def without(self, pods: Iterable[Pod], *, for_good: bool = False) -> Iterator[None]:
        """With `for_good`, what they hold beyond their requests, such as devices, is taken to be free too."""
        before = self.gone, self._gone_for_good
        self.gone, self._gone_for_good = [*self.gone, *pods], for_good
        try:
            yield
        finally:
            self.gone, self._gone_for_good = before

    def evict(self, trial: Trial, victims: Iterable[Pod]) -> list[Pod]:
        """Take away those that are still there. Later members find their disruption budgets spent."""
        budgets, removed = evaluator_of(self.shared).disruption_budgets, []
        for victim in victims:
            pod = self.cache.pods.get(victim.key)
            if pod is None or pod.uid != victim.uid or not pod.node_name:
                continue
            trial.remove(pod)
            removed.append(pod)
            if budgets and budgets.store and not pod.terminating:
                budgets.spend(pod, trial)
        if self.devices:
            self.devices.release(trial, removed)
        self.shared.budget.spent += _STEPS_TO_MOVE_A_POD * len(removed)
        return removed

    def cycle(self, pod: Pod, domain: Domain | None) -> SchedulingCycle:
        return self._cycle(pod, GangTrial(domain))

    def estimate(self, pod: Pod, domain: Domain | None) -> SchedulingCycle:
        """For a member that stands for all of its shape, whichever segments they are in."""
        return self._cycle(pod, GangTrial(domain, is_estimate=len(self.members) > 1))

    def _cycle(self, pod: Pod, trial: GangTrial) -> SchedulingCycle:
        state = CycleState()
        state.write(GangTrial, trial)
        cycle = SchedulingCycle(self._frameworks[pod.scheduler_name], pod, state)
        self.reads = max(self.reads, cycle.filters.reads)
        return cycle

    def feasible(self, cycle: SchedulingCycle, among: list[str] | None = None) -> Nodes:
        result = self.extender_results.get(cycle.pod.uid)
        nodes = cycle.feasible(among, exhaustive=result is not None)
        if result is not None:
            accepted = np.isin(nodes.indices, self.cache.table.named(result.passed).indices)
            result.explain(nodes[~accepted], cycle.diagnosis)
            nodes = nodes[accepted]
        if among is None:
            self.findings.plugins |= cycle.diagnosis.plugins
        return nodes

    def add(self, trial: Trial, cycle: SchedulingCycle, node: Node, assigned: int = -1) -> Assignment | None:
        """Reserve runs too, so that no two members count on one volume or device.

        The caller owes Unreserve.
        """
        checkpoint = trial.checkpoint()
        trial.add(cycle.pod, node.name)
        self.shared.budget.spent += _STEPS_TO_MOVE_A_POD
        try:
            cycle.reserve(node)
        except StatusError as error:
            cycle.unreserve(node)
            trial.rollback(checkpoint)
            if not error.status.is_rejection:
                raise
            self.findings.plugins.add(error.plugin)
            self.findings.note(assigned, f"{error.status.message}.", error.status.reason)
            return None
        return Assignment(cycle, node)

    # One pass over the members

    def by_score(
        self, domain: Domain | None, members: Sequence[Pod] | None = None
    ) -> Resumable[list[Assignment] | None]:
        """Each member in turn takes its best node."""
        return self.in_turn(members or self.members, partial(self.in_free_room, domain))

    def in_free_room(
        self,
        domain: Domain | None,
        trial: Trial,
        pod: Pod,
        assigned: int,
        otherwise: Callable[[SchedulingCycle], Assignment | None] | None = None,
    ) -> Assignment | None:
        cycle, result = self.cycle(pod, domain), self.extender_results.get(pod.uid)
        preferred = self._preferred.get(pod.uid)
        if nodes := (preferred and self.feasible(cycle, [preferred])) or self.feasible(cycle):
            return self.add(trial, cycle, cycle.best(nodes, result.bonus if result else None), assigned)
        if otherwise:
            return otherwise(cycle)
        self.findings.note(assigned, cycle.diagnosis.message, cycle.diagnosis.reason)
        return None

    def in_turn(
        self, members: Sequence[Pod], assign: Assign, *, with_spares: bool = False
    ) -> Resumable[list[Assignment] | None]:
        """Until the minimum is reached. A trial cannot span a pause, so after one it is built up again."""
        done: list[Assignment] = []
        turns, budget = self._turns(members, done), self.shared.budget
        turns = chain(turns, self._spares(members, done)) if with_spares else turns
        try:
            while True:
                with self.trial() as trial:
                    self._replay(trial, done)
                    for pod in turns:
                        if assignment := assign(trial, pod, len(done)):
                            done.append(assignment)
                        if budget.should_pause if self._may_pause else budget.runs_out():
                            break
                    else:
                        return (
                            None
                            if self.gang.quorum.after([each.cycle.pod for each in done]).missing
                            else done[:]
                        )
                if not self._may_pause:
                    return None
                yield from self.pause(done)
        finally:
            with self.cache.trial():
                for each in reversed(done):
                    each.cycle.unreserve(each.node)

    def _turns(self, members: Sequence[Pod], done: list[Assignment]) -> Iterator[Pod]:
        """A member that needs another beside it gets a second turn, once that one has its node."""
        quorum, waiting = self.gang.quorum, list(members)
        while waiting and quorum.missing:
            later, at_start = list[Pod](), len(done)
            for position, pod in enumerate(waiting):
                if len(waiting) - position + len(later) < quorum.missing:
                    return
                if not quorum.wants(pod) or not quorum.missing:
                    continue
                before = len(done)
                yield pod
                if len(done) > before:
                    quorum = quorum.after((pod,))
                elif pod.pod_affinity.required:
                    later.append(pod)
            waiting = later if len(done) > at_start else []

    def _spares(self, members: Sequence[Pod], done: list[Assignment]) -> Iterator[Pod]:
        placed = [each.cycle.pod for each in done]
        if not self.gang.quorum.after(placed).missing:
            uids = {pod.uid for pod in placed}
            yield from (pod for pod in members if pod.uid not in uids)

    def _replay(self, trial: Trial, done: Sequence[Assignment]) -> None:
        for each in done:
            self.evict(trial, each.victims)
            if self.cache.waiting(each.cycle.pod):  # If it has gone, the core notices when the plan is done.
                trial.add(each.cycle.pod, each.node.name)
        if done:
            self.shared.budget.resume()

    def pause(self, assignments: Sequence[Assignment]) -> Resumable[None]:
        """Let other units go ahead, and keep them off the nodes chosen so far."""
        gang, places = self.gang, places_of(assignments)
        needed = total_demand(each.cycle.pod for each in assignments)
        owner = gang.ref, gang.name, gang.ref.namespace, gang.priority
        self.cache.reserve(Reservation(Purpose.PLACEMENT, *owner, places, needed, sample=gang.waiting[0]))
        self.has_paused = True
        yield None

    def at_once(self, steps: Resumable[R]) -> R:
        """Run a pass without pauses, as part of a search. It fails if the budget runs out."""
        before, self._may_pause = self._may_pause, False
        try:
            while True:
                next(steps)
        except StopIteration as stop:
            result: R = stop.value
            return result
        finally:
            self._may_pause = before
