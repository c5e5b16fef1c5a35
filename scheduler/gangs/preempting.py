"""Choosing a gang's victims. It evicts only if all of it then fits.

First each member in turn takes its cheapest node, as a single preemptor would. That is quick, but an early
choice can leave a later member nothing. So on a small problem whose outcome is bad, a second search starts
from the other end: it takes every possible victim away, and spares one after another for as long as the gang
can still be arranged.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from scheduler.cache.reservation import demand, total_demand
from scheduler.cache.trial import Trial
from scheduler.framework import Pod, Status, Victims
from scheduler.framework.post_filter_results import disruption
from scheduler.framework.status_error import StatusError
from scheduler.gangs import room
from scheduler.gangs.backtracking import arrange
from scheduler.gangs.gang import by_shape, shape
from scheduler.gangs.packing import Packer
from scheduler.gangs.plans import Assignment
from scheduler.gangs.topology import evicting
from scheduler.gangs.topology.levels import Domain
from scheduler.preemption.backtracking import fewest_victims
from scheduler.preemption.devices import why_not_for_devices
from scheduler.preemption.judge import Judge
from scheduler.preemption.one_node import short_of
from scheduler.preemption.reprieve import evictable_room
from scheduler.preemption.rules import VictimUnit
from scheduler.runtime.cycle import PostFilterResult, SchedulingCycle
from scheduler.runtime.extender_calls import Resumable

T = TypeVar("T")
Outcome = tuple[list[Assignment], Victims]

_DOMAINS_COMPARED = 8
_SEARCHED_AFRESH = 16  # In a gang of up to this size, each member's search for victims covers every node.
_FEW_VICTIMS = 12
_MOST_ARRANGED = 1024  # Members times possible victims, where the gang is arranged again and again.


class Preemptor:
    def __init__(self, packer: Packer) -> None:
        self._packer = packer
        self._cache = packer.cache
        self._budget = packer.shared.budget
        self._may_preempt = all(member.may_preempt for member in packer.members)
        self._cost: Callable[[Victims], Any] = disruption
        self._judge: Judge | None = None
        """That of the plugin which last proposed victims."""
        self.remark = ""
        """For the refusal's message."""
        self._policies: list[Judge] = []
        self._leftovers: dict[object, list[tuple[str, Victims]]] = {}

    def cheapest(self) -> Resumable[Outcome | None]:
        packer, outcomes = self._packer, list[tuple[Outcome, Victims]]()
        has_claims = any(map(packer.shared.devices_for, packer.members))  # PostFilter may free one.
        if not packer.framework.steps["postFilter"] or not (self._may_preempt or has_claims):
            return None
        freed = self._most_room_to_be_had()
        if room.lacking_min_resources(packer, None, freed):
            return None
        freed = self._cache.table.requested if has_claims else freed
        depth = packer.topology.levels.depth
        domains: Sequence[Domain | None] = room.domains(packer, depth, freed)[::-1] if depth else [None]
        for domain in domains:
            if outcome := (yield from self._in_domain(domain, freed)):
                outcomes.append((outcome, outcome[1]))
            harmless = any(not _does_harm(victims) for _, victims in outcomes)
            if (harmless and len(outcomes) >= _DOMAINS_COMPARED) or self._budget.left <= 0:
                self._budget.cut_short |= not outcomes
                break
        return self._cheapest_first(outcomes)[0][0] if outcomes else None

    def _most_room_to_be_had(self) -> room.Freed:
        """Asks PostFilter about no node at all, which costs little and shows the plugins' policies."""
        packer = self._packer
        with packer.trial():
            found = self._post_filter(packer.cycle(max(packer.members, key=lambda pod: pod.priority), None))
        judges = [proposal._judge for proposal in found.proposals]
        self._policies = [judge for judge in judges if judge and judge.highest_priority is not None]
        if not all(step.built_in for step in packer.framework.steps["postFilter"]):
            return self._cache.table.requested
        self._take_devices_too()
        highest = [judge.highest_priority for judge in self._policies if judge.highest_priority is not None]
        packer.evicts_beyond_priority = any(each >= packer.gang.priority for each in highest)
        return evictable_room(self._cache.table, max(highest)) if highest else None

    def _take_devices_too(self) -> None:
        """Members may differ in whether they need devices, and so in the policies that they are given."""
        packer = self._packer
        needy = [pod for pod in packer.members if packer.shared.devices_for(pod)]
        if not needy:
            return
        with packer.trial():
            found = self._post_filter(packer.cycle(max(needy, key=lambda pod: pod.priority), None))
        releases = [each._judge.devices for each in found.proposals if each._judge and each._judge.devices]
        if releases:
            packer.free_devices_of(lambda victim: any(each.may_take(victim) for each in releases))

    def _in_domain(self, domain: Domain | None, freed: room.Freed) -> Resumable[Outcome | None]:
        attempt = partial(self._member_by_member, domain)
        outcome = yield from evicting.segment_by_segment(self._packer, domain, freed, attempt)
        for members in () if outcome else self._orders(domain):
            if outcome := (yield from attempt(members, {}, [])):
                break
        if outcome and not _does_harm(outcome[1]):
            return outcome
        searched = (self._sparing_from_all(judge.afresh(), domain) for judge in self._policies)
        options = [(each, each[1]) for each in (outcome, *searched) if each] if self._may_preempt else []
        return self._cheapest_first(options)[0][0] if options else None

    def _orders(self, domain: Domain | None) -> Iterator[Sequence[Pod]]:
        packer, alike = self._packer, by_shape(self._packer.members)
        yield packer.members
        if 1 < len(alike) <= _SEARCHED_AFRESH and self._may_preempt:
            with packer.trial():
                empty = self._cache.table.requested
                alike.sort(key=lambda pods: (room.copies(packer, pods[0], domain, empty) > 0).sum())
            if (choosiest_first := [pod for pods in alike for pod in pods]) != packer.members:
                yield choosiest_first
            if len(packer.members) > packer.gang.quorum.missing:
                yield packer.members[::-1]

    # Member by member

    def _member_by_member(
        self, domain: Domain | None, members: Sequence[Pod], own: Mapping[str, Domain], failed: list[Domain]
    ) -> Resumable[Outcome | None]:
        """An `evicting.Attempt`, once it has its domain."""

        def assign(trial: Trial, pod: Pod, assigned: int) -> Assignment | None:
            assignment = self._assign(own.get(pod.uid, domain), trial, pod, assigned)
            if assignment is None and pod.uid in own:
                failed.append(own[pod.uid])
            return assignment

        self._leftovers.clear()
        assignments = yield from self._packer.in_turn(members, assign)
        if assignments is None:
            return None
        victims = [victim for each in assignments for victim in each.victims]
        more = self._for_min_resources(domain, victims)
        if more is None or self._judge is None or not (victims or more):
            return None
        judge = self._judge.afresh()
        assignments, units = self._without_needless(
            judge, domain, assignments, judge.units_taken_by(victims + more)
        )
        return assignments, judge.price(units)

    def _assign(self, domain: Domain | None, trial: Trial, pod: Pod, assigned: int) -> Assignment | None:
        def by_evicting(cycle: SchedulingCycle) -> Assignment | None:
            with self._budget.shared_by(max(self._packer.gang.quorum.missing - assigned, 1)):
                return self._by_evicting(trial, cycle, domain)

        return self._packer.in_free_room(domain, trial, pod, assigned, by_evicting)

    def _by_evicting(self, trial: Trial, cycle: SchedulingCycle, domain: Domain | None) -> Assignment | None:
        """A search finds many candidates. In a large gang, later members look at the leftovers first."""
        packer, pod = self._packer, cycle.pod
        leftovers = self._leftovers.setdefault((shape(pod), domain), [])
        if leftovers and len(packer.members) > _SEARCHED_AFRESH:
            while leftovers:
                name, before = leftovers.pop()
                # The victims taken since may have used up a gang's surplus, or what a namespace had borrowed.
                packer.feasible(again := packer.cycle(pod, domain), [name])
                victims = dict(self._candidates(again)).get(name)
                no_dearer = victims and {each.uid for each in victims.pods} <= {
                    each.uid for each in before.pods
                }
                if (
                    victims
                    and no_dearer
                    and (assignment := self._in_place_of(victims, trial, pod, name, domain))
                ):
                    return assignment
            packer.feasible(cycle := packer.cycle(pod, domain))
        leftovers[:] = self._cheapest_first(self._candidates(cycle))[::-1]
        while leftovers:
            name, victims = leftovers.pop()
            if assignment := self._in_place_of(victims, trial, pod, name, domain):
                return assignment
        return None

    def _candidates(self, cycle: SchedulingCycle) -> list[tuple[str, Victims]]:
        found = self._post_filter(cycle)
        self.remark = self.remark or why_not_for_devices(self._packer.shared, cycle.pod, cycle.diagnosis)
        if found.preemption is None or not found.candidates or not self._may_preempt:
            return []
        self._cost, self._judge = found.preemption.cost, found.preemption._judge
        return list(found.candidates.items())

    def _post_filter(self, cycle: SchedulingCycle) -> PostFilterResult:
        found, findings = cycle.post_filter(), self._packer.findings
        findings.writes += [write for write in found.writes if write not in findings.writes]
        findings.plugins |= found.plugins | cycle.diagnosis.plugins
        return found

    def _in_place_of(
        self, victims: Victims, trial: Trial, pod: Pod, node_name: str, domain: Domain | None
    ) -> Assignment | None:
        packer, checkpoint = self._packer, trial.checkpoint()
        removed = packer.evict(trial, victims.pods)
        cycle = packer.cycle(pod, domain)
        for node in packer.feasible(cycle, [node_name]):
            if assignment := packer.add(trial, cycle, node):
                return assignment._replace(victims=tuple(removed))
        trial.rollback(checkpoint)
        return None

    def _for_min_resources(self, domain: Domain | None, victims: list[Pod]) -> list[Pod] | None:
        """Further victims, for the members that do not exist yet. None if there are not enough."""
        packer = self._packer
        with packer.without(victims):
            short = room.lacking_min_resources(packer, domain)
            for judge in self._policies if short else ():
                packer.findings.plugins |= judge.changeable_rules
                if more := self._freeing(judge, dict(short), domain):
                    self._judge = self._judge or judge
                    return more
        return None if short else []

    def _freeing(self, judge: Judge, short: dict[str, int], domain: Domain | None) -> list[Pod] | None:
        packer, taken = self._packer, list[Pod]()
        with packer.trial() as trial:
            judge = judge.afresh()
            is_open = {node.name for node in room.open_nodes(packer.shared)}
            pods = [pod for pod in self._possible_victims(judge, domain) if pod.node_name in is_open]
            pods.sort(key=judge.importance, reverse=True)
            cheapest_first = judge.units(pods)[::-1]
            for unit in sorted(cheapest_first, key=lambda unit: not self._cache.is_leaving(unit.pods[0])):
                here = [pod for pod in unit.pods if self._cache.pods.get(pod.key) is pod]
                helps = any(demand(pod, resource) for pod in here for resource in short)
                if helps and (whole := judge.afresh().complete(here, short.keys())):
                    removed = packer.evict(trial, whole.pods)
                    taken += removed
                    freed = total_demand(removed)
                    short = {
                        name: amount - freed[name] for name, amount in short.items() if amount > freed[name]
                    }
                if not short or self._budget.runs_out():
                    break
        with packer.without(taken):
            return None if room.lacking_min_resources(packer, domain) else taken

    def _without_needless(
        self, judge: Judge, domain: Domain | None, assignments: list[Assignment], units: list[VictimUnit]
    ) -> tuple[list[Assignment], list[VictimUnit]]:
        """A later member's victims, such as a whole gang, may make an earlier one's needless."""
        singles = [unit for unit in units if not unit.is_gang]
        if len(units) * len(assignments) > _MOST_ARRANGED:
            # There are too many to try each, so try the likeliest saving.
            gangs = [unit for unit in units if unit.is_gang]
            fewer = self._arranged_without(gangs, domain) if gangs and singles else None
            return (fewer, gangs) if fewer else (assignments, units)
        for spared in _most_important_first(judge, units) if len(units) > 1 else ():
            rest = [unit for unit in units if unit is not spared]
            if fewer := self._arranged_without(rest, domain):
                assignments, units = fewer, rest
        return assignments, units

    # Sparing from all possible victims

    def _sparing_from_all(self, judge: Judge, domain: Domain | None) -> Outcome | None:
        packer, most = self._packer, _MOST_ARRANGED // len(self._packer.members)
        pods = list(islice(self._possible_victims(judge, domain), most + 1))
        if not pods or len(pods) > most:
            return None
        packer.findings.plugins |= judge.changeable_rules
        if len(pods) > _FEW_VICTIMS and not judge.allows(judge.units_taken_by(pods), frozenset()):
            self._budget.gave_up = True  # Where a rule forbids most sets, the search is exponential.
            return None
        arrangements: dict[frozenset[str], list[Assignment] | None] = {}

        def arranged(units: Sequence[VictimUnit]) -> list[Assignment] | None:
            key = frozenset(pod.uid for unit in units for pod in unit.pods)
            if key not in arrangements:
                arrangements[key] = self._arranged_without(units, domain)
            return arrangements[key]

        chosen = fewest_victims(
            judge.units(sorted(pods, key=judge.importance, reverse=True)),
            makes_room=lambda units: arranged(units) is not None,
            allowed=lambda units: judge.allows(units, frozenset()),
            kind_of=lambda unit: unit,
            budget=self._budget,
            accepted=lambda units: judge.allows(units, self._short_resources(arranged(units) or (), domain)),
        )
        return (arranged(chosen) or [], judge.price(chosen)) if chosen else None

    def _possible_victims(self, judge: Judge, domain: Domain | None) -> Iterator[Pod]:
        """The policy is that for the member of highest priority. The others must outrank a victim too."""
        packer, priorities = self._packer, {pod.priority for pod in self._packer.members}
        below = min(priorities) if len(priorities) > 1 else math.inf
        gone, nodes = {pod.uid for pod in packer.gone}, packer.network.within(self._cache.table.all(), domain)
        if judge.highest_priority is not None:
            nodes = nodes[evictable_room(self._cache.table, judge.highest_priority)("pods")[nodes.rows] > 0]
        for info in sorted(nodes.infos(), key=lambda info: info.name):
            self._budget.spent += len(info.pods)
            for pod in sorted(info.pods.values(), key=lambda pod: pod.key):
                if pod.priority < below and pod.uid not in gone and judge.may_evict(pod):
                    yield pod

    def _arranged_without(
        self, units: Sequence[VictimUnit], domain: Domain | None
    ) -> list[Assignment] | None:
        packer = self._packer
        with packer.without(pod for unit in units for pod in unit.pods):
            return (
                None
                if room.lacking_min_resources(packer, domain)
                else packer.at_once(arrange(packer, domain))
            )

    def _short_resources(self, assignments: Sequence[Assignment], domain: Domain | None) -> set[str]:
        packer, by_node = self._packer, dict[str, list[Pod]]()
        for each in assignments:
            by_node.setdefault(each.node.name, []).append(each.cycle.pod)
        short = set(room.lacking_min_resources(packer, domain))
        with packer.trial():
            for name, pods in by_node.items():
                short |= short_of(packer.shared, packer.devices, pods, name)
        return short

    def _cheapest_first(self, options: Sequence[tuple[T, Victims]]) -> list[tuple[T, Victims]]:
        """As ranked by the plugin that last proposed victims."""
        try:
            distinct = {id(victims): victims for _, victims in options}  # A gang's nodes share theirs.
            costs = {key: self._cost(victims) for key, victims in distinct.items()}
            return sorted(options, key=lambda option: costs[id(option[1])])
        except Exception as error:
            raise StatusError("", Status.error(f"ranking the preemption's candidates: {error!r}")) from error


def _does_harm(victims: Victims) -> bool:
    return bool(victims.pdb_violations or victims._broken_gangs)


def _most_important_first(judge: Judge, units: list[VictimUnit]) -> list[VictimUnit]:
    return sorted(units, key=lambda unit: (unit.is_gang, judge.importance(unit.pods[0])), reverse=True)
