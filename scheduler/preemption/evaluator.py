"""Puts a policy, the victim rules and the search together. Every preemption passes through here."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from scheduler.cache.bounded import Bounded
from scheduler.framework import (
    CycleState,
    Diagnosis,
    Handle,
    Node,
    Nodes,
    Pod,
    Preemption,
    PreemptionContext,
    PreemptionEvaluator,
    Status,
    Victims,
)
from scheduler.framework.diagnosis import fit_message
from scheduler.framework.filters import Filters, Reads, filters_of
from scheduler.framework.shared_state import SharedState
from scheduler.model.victims import start_time
from scheduler.preemption.devices import DeviceRelease, why_not_for_devices
from scheduler.preemption.disruption_budgets import DisruptionBudgets
from scheduler.preemption.judge import Judge
from scheduler.preemption.known_victims import KnownVictims
from scheduler.preemption.one_node import short_of
from scheduler.preemption.rules import VictimRule
from scheduler.preemption.search import FORBIDDEN, NO_VICTIMS, Search

_NOT_HELPFUL = "Preemption is not helpful for scheduling"
_BEING_FREED = "preemption: not needed, since devices that fit are being freed."
_KINDS_KNOWN = 8


class BuiltInPolicy(PreemptionEvaluator):
    """What berth's own policies may do beyond a user's."""

    judges_victims_alone = False
    """It reads only the victim and the preemptor's priority, so replicas can share what was found."""

    def further_rules(self) -> list[VictimRule]:
        return []

    def takes_devices(self, pod: Pod, *, by_priority: bool) -> Callable[[Pod], bool] | None:
        """Which of its victims may be evicted for their devices, given DynamicResources' setting."""
        return _any_victim if by_priority else None

    def in_order_of_search(self, pod: Pod, nodes: Nodes) -> Nodes:
        """On a large cluster, the search stops before it has seen all of them."""
        return nodes


class Evaluator:
    def __init__(self, shared: SharedState) -> None:
        self.rules: list[VictimRule] = []
        self.disruption_budgets: DisruptionBudgets | None = None
        self._shared = shared
        self._cache = shared.cache
        self._known: Bounded[Hashable, KnownVictims] = Bounded(_KINDS_KNOWN)

    def set_up(self, handle: Handle) -> None:
        """Disruption budgets are watched only if some plugin preempts."""
        self.disruption_budgets = self.disruption_budgets or DisruptionBudgets(handle)

    # For a PreemptionEvaluator

    def on_all_nodes(
        self,
        policy: PreemptionEvaluator,
        ctx: PreemptionContext,
        state: CycleState,
        pod: Pod,
        diagnosis: Diagnosis,
    ) -> Preemption | Status:
        judge = self._judge_for(policy, ctx, pod)
        if judge.devices is None:
            return self._search(policy, ctx, state, judge, diagnosis, diagnosis.resolvable())
        nodes = judge.devices.worth_searching(self._shared, pod, diagnosis)
        with self._cache.trial() as trial:
            if (
                nodes
                and judge.devices.release_abandoned(trial)
                and (name := self._with_room(state, pod, nodes))
            ):
                if not isinstance(policy, BuiltInPolicy):  # A user's plugin must name a victim to nominate.
                    return Status.unschedulable(_BEING_FREED)
                return Preemption({name: Victims(())}, policy.cost, _judge=judge)
            return self._search(policy, ctx, state, judge, diagnosis, nodes)

    def _with_room(self, state: CycleState, pod: Pod, nodes: Nodes) -> str | None:
        """A node that takes the pod with no victim, the nominated one if possible."""
        nominated = nodes[
            np.isin(nodes.indices, self._cache.table.named([self._cache.nominated_node(pod)]).indices)
        ]
        fitting = filters_of(state).run(nominated) or filters_of(state).run(nodes)
        return fitting.shuffled_for(pod.key)[0].name if fitting else None

    def _search(
        self,
        policy: PreemptionEvaluator,
        ctx: PreemptionContext,
        state: CycleState,
        judge: Judge,
        diagnosis: Diagnosis,
        nodes: Nodes,
    ) -> Preemption | Status:
        pod, filters, total = judge.preemptor, filters_of(state), len(self._cache.table.all())
        search = Search(self._shared, ctx, filters, judge)
        search.failures[_NOT_HELPFUL] = total - len(nodes)
        wanted = max(len(nodes) * policy._percentage // 100, policy._absolute, 1)
        if type(policy).select_victims_on_node is PreemptionEvaluator.select_victims_on_node:
            nodes = search.shortlist(nodes, policy.highest_victim_priority(pod)) if nodes else nodes
            found = self._by_arrays(policy, search, judge, filters, nodes, wanted) if nodes else iter(())
        else:
            select = partial(policy.select_victims_on_node, ctx, state, pod)
            found = self._ask_node_by_node(select, search, judge, nodes.shuffled_for(pod.key))
        candidates = self._enough_of(found, wanted)
        if search.cut_short and not candidates:
            return Status.error("preemption: the search for victims was cut short")
        diagnosis.implicate(search.plugins | judge.changeable_rules if nodes else search.plugins)
        message = "" if candidates else f"preemption: {fit_message(total, search.failures)}"
        if message and (remark := why_not_for_devices(self._shared, pod, diagnosis)):
            message += f" {remark}"
        return Preemption(candidates, policy.cost, message, partial(policy.may_evict, ctx, pod), judge)

    def _by_arrays(
        self,
        policy: PreemptionEvaluator,
        search: Search,
        judge: Judge,
        filters: Filters,
        nodes: Nodes,
        wanted: int,
    ) -> Iterator[tuple[str, Victims]]:
        nodes = nodes.shuffled_for(judge.preemptor.key)
        if isinstance(policy, BuiltInPolicy):
            nodes = policy.in_order_of_search(judge.preemptor, nodes)
        return search.candidates(nodes, wanted, self._known_for(policy, judge, filters))

    def on_node(
        self, policy: PreemptionEvaluator, ctx: PreemptionContext, state: CycleState, pod: Pod, node: Node
    ) -> Victims | None:
        search = Search(self._shared, ctx, filters_of(state), self._judge_for(policy, ctx, pod))
        found = search.candidates(self._cache.table.named((node.name,)), 1, KnownVictims())
        return next((victims for _, victims in found), None)

    def lacks_only_devices(
        self, policy: PreemptionEvaluator, pod: Pod, diagnosis: Diagnosis, row: int
    ) -> bool:
        devices = self._devices_for(policy, pod)
        return devices is not None and row in devices.needs.rows_lacking(diagnosis)

    # For the core

    def judged(self, pod: Pod, proposed: Preemption, diagnosis: Diagnosis) -> Preemption:
        """Apply the victim rules to what a user's plugin proposes, however it has found that."""
        judge = proposed._judge or self._judge_like(pod, proposed)
        candidates = {
            name: whole
            for name, victims in proposed.candidates.items()
            if (whole := self._completed(judge, name, victims)) is not None
        }
        message = proposed.message
        if proposed.candidates and not candidates:
            diagnosis.implicate(judge.changeable_rules)
            message = f"preemption: {len(proposed.candidates)} {FORBIDDEN}."
        return replace(proposed, candidates=candidates, message=message, _judge=judge)

    def amended(self, preemption: Preemption, node_name: str, victims: Victims) -> Victims | None:
        """A candidate after extenders have had their say on it, if it still stands."""
        proposed = {pod.uid for pod in preemption.candidates[node_name].pods}
        if not all(pod.uid in proposed or preemption.may_evict(pod) for pod in victims.pods):
            return None
        latest = [
            now for pod in victims.pods if (now := self._cache.pods.get(pod.key)) and now.uid == pod.uid
        ]
        return self._completed(preemption._judge.afresh(), node_name, replace(victims, pods=tuple(latest)))

    def _completed(self, judge: Judge, node_name: str, victims: Victims) -> Victims | None:
        pods = {pod.uid: pod for pod in victims.pods}.values()
        whole = judge.complete(pods, short_of(self._shared, judge.devices, [judge.preemptor], node_name))
        if whole is None or len(whole.pods) > len(pods):
            return whole
        return Victims(tuple(pods), victims.pdb_violations, whole._broken_gangs)

    def _rules_for(self, pod: Pod) -> list[VictimRule]:
        return [rule for rule in self.rules if rule.profile in (None, pod.scheduler_name)]

    def _judge_for(self, policy: PreemptionEvaluator, ctx: PreemptionContext, pod: Pod) -> Judge:
        highest = policy.highest_victim_priority(pod)

        def permits(victim: Pod) -> bool:
            return victim.priority <= highest and policy.may_evict(ctx, pod, victim)

        rules = self._rules_for(pod) + (policy.further_rules() if isinstance(policy, BuiltInPolicy) else [])
        devices = self._devices_for(policy, pod)
        return Judge(pod, rules, self.disruption_budgets, permits, policy.importance, highest, devices)

    def _devices_for(self, policy: PreemptionEvaluator, pod: Pod) -> DeviceRelease | None:
        if (devices := self._shared.devices_for(pod)) is None:
            return None
        may_take: Callable[[Pod], bool] | None = _any_victim if devices.preempt_by_priority else None
        if isinstance(policy, BuiltInPolicy):
            may_take = policy.takes_devices(pod, by_priority=devices.preempt_by_priority)
        return may_take and DeviceRelease(devices, [pod], may_take)

    def _judge_like(self, pod: Pod, proposed: Preemption) -> Judge:
        """For a plugin with no evaluator. Its victims' gangs may go along if they have no higher priority."""
        chosen = [victim.priority for victims in proposed.candidates.values() for victim in victims.pods]
        highest = max([pod.priority - 1, *chosen])

        def permits(victim: Pod) -> bool:
            return victim.priority <= highest and proposed.may_evict(victim)

        return Judge(pod, self._rules_for(pod), self.disruption_budgets, permits, _importance, None)

    def _known_for(self, policy: PreemptionEvaluator, judge: Judge, filters: Filters) -> KnownVictims:
        """Replicas share the victims found on a node only if nothing but that node's room decides."""
        pod, budgets = judge.preemptor, self.disruption_budgets
        if (
            not (isinstance(policy, BuiltInPolicy) and policy.judges_victims_alone)
            or judge.changeable_rules
            or filters.reads > Reads.ROOM
            or (filters.respected and filters.respected.exempt)
            or budgets is None
            or budgets.spent
        ):
            return KnownVictims()
        kind = (policy, budgets.store.version, pod.priority, *pod.requests.items())
        return self._known.get(kind) or self._known.put(kind, KnownVictims())

    def _ask_node_by_node(
        self, select: Callable[[Node], Victims | None], search: Search, judge: Judge, nodes: Nodes
    ) -> Iterator[tuple[str, Victims]]:
        for tried, node in enumerate(nodes):
            if search.must_stop(tried):
                return
            victims = select(node)
            if not victims or not victims.pods:
                search.failures[NO_VICTIMS] += 1
            elif whole := self._completed(judge, node.name, victims):
                yield node.name, whole
            else:
                search.failures[FORBIDDEN] += 1

    def _enough_of(self, found: Iterator[tuple[str, Victims]], wanted: int) -> Mapping[str, Victims]:
        """As kube-scheduler does, go on past `wanted` until some candidate breaks nothing."""
        candidates, harmless = {}, False
        for name, victims in found:
            candidates[name] = victims
            harmless = harmless or not (victims.pdb_violations or victims._broken_gangs)
            if (harmless and len(candidates) >= wanted) or self._shared.budget.has_had_its_share:
                break
        return candidates


def evaluator_of(shared: SharedState) -> Evaluator:
    evaluator = shared.victim_search
    assert isinstance(evaluator, Evaluator)
    return evaluator


def add_rule(handle: Handle, rule: VictimRule) -> None:
    evaluator_of(handle._shared).rules.append(rule)


def _any_victim(victim: Pod) -> bool:
    return True


def _importance(victim: Pod) -> tuple[int, float]:
    return victim.priority, -start_time(victim)
