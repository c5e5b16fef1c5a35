"""Puts a policy, the victim rules and the search together. Every preemption passes through here."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import partial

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
from scheduler.preemption.disruption_budgets import DisruptionBudgets
from scheduler.preemption.judge import Judge
from scheduler.preemption.known_victims import KnownVictims
from scheduler.preemption.one_node import lacking
from scheduler.preemption.rules import VictimRule
from scheduler.preemption.search import FORBIDDEN, NO_VICTIMS, Search

_NOT_HELPFUL = "Preemption is not helpful for scheduling"
_KINDS_KNOWN = 8


class BuiltInPolicy(PreemptionEvaluator):
    """What berth's own policies may do beyond a user's."""

    judges_victims_alone = False
    """It reads only the victim and the preemptor's priority, so replicas can share what was found."""

    def further_rules(self) -> list[VictimRule]:
        return []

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
        filters, judge = filters_of(state), self._judge_for(policy, ctx, pod)
        search = Search(self._shared, ctx, filters, judge)
        total, nodes = len(self._cache.table.all()), diagnosis.resolvable()
        search.failures[_NOT_HELPFUL] = total - len(nodes)
        wanted = max(len(nodes) * policy._percentage // 100, policy._absolute, 1)
        if type(policy).select_victims_on_node is PreemptionEvaluator.select_victims_on_node:
            nodes = search.shortlist(nodes, policy.highest_victim_priority(pod)) if nodes else nodes
            nodes = nodes.shuffled_for(pod.key)
            if isinstance(policy, BuiltInPolicy):
                nodes = policy.in_order_of_search(pod, nodes)
            found = search.candidates(nodes, wanted, self._known_for(policy, judge, filters))
        else:
            select = partial(policy.select_victims_on_node, ctx, state, pod)
            found = self._ask_node_by_node(select, search, judge, nodes.shuffled_for(pod.key))
        candidates = self._enough_of(found, wanted)
        if search.cut_short and not candidates:
            return Status.error("preemption: the search for victims was cut short")
        diagnosis.implicate(search.plugins | judge.changeable_rules if nodes else search.plugins)
        message = "" if candidates else f"preemption: {fit_message(total, search.failures)}"
        return Preemption(candidates, policy.cost, message, partial(policy.may_evict, ctx, pod), judge)

    def on_node(
        self, policy: PreemptionEvaluator, ctx: PreemptionContext, state: CycleState, pod: Pod, node: Node
    ) -> Victims | None:
        search = Search(self._shared, ctx, filters_of(state), self._judge_for(policy, ctx, pod))
        found = search.candidates(self._cache.table.named((node.name,)), 1, KnownVictims())
        return next((victims for _, victims in found), None)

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
        whole = judge.complete(pods, lacking(self._shared, judge.preemptor, node_name).keys())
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
        return Judge(pod, rules, self.disruption_budgets, permits, policy.importance, highest)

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


def _importance(victim: Pod) -> tuple[int, float]:
    return victim.priority, -start_time(victim)
