"""The preemption evaluator: who may preempt, on which nodes, and at whose cost."""

import time
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import structlog

from scheduler.cache.bounded import Bounded
from scheduler.cache.node_info import NodeInfo
from scheduler.cache.nodes import Nodes
from scheduler.framework.diagnosis import Diagnosis, fit_message
from scheduler.framework.filters import Filters, Reads, filters_of
from scheduler.framework.handle import Handle, cache_of
from scheduler.framework.known_victims import KnownVictims
from scheduler.framework.post_filter_results import Preemption, disruption
from scheduler.framework.reprieve import evictable_room, reprieve_by_arithmetic, reprieve_by_trial
from scheduler.framework.state import CycleState
from scheduler.framework.status import Code, Status
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.pod_decoding import PODS
from scheduler.model.selecting import POD_DISRUPTION_BUDGETS
from scheduler.model.victims import Victims, start_time

_NO_VICTIMS = "No preemption victims found for incoming pod"
_NOT_HELPFUL = "Preemption is not helpful for scheduling"
# The search runs on the event loop, so this is well inside the Lease's default renew deadline.
_DEFAULT_SECONDS = 3.0
_KINDS_KNOWN = 8
_BY_NAME = attrgetter("name", "namespace")  # So that ties do not depend on the order of arrival.


@dataclass
class PreemptionContext:
    """Bounds one search. A search that is cut short settles for the best node that it has found."""

    deadline: float = field(default_factory=lambda: time.monotonic() + _DEFAULT_SECONDS)
    """On the clock of `time.monotonic`."""
    log: Any = field(default_factory=structlog.get_logger)
    cancelled: bool = False

    def cancel(self) -> None:
        """Safe from any thread."""
        self.cancelled = True

    @property
    def done(self) -> bool:
        return self.cancelled or time.monotonic() >= self.deadline


class _Failures(Counter[str]):
    """Why nodes are no candidates: their number by message, and the plugins that said so."""

    plugins: frozenset[str] = frozenset()

    def add(self, diagnosis: Diagnosis) -> None:
        self.update(diagnosis.counts())
        self.plugins |= diagnosis.plugins


class Budgets:
    """The PodDisruptionBudgets. Not part of the public API."""

    def __init__(self, handle: Handle) -> None:
        self.store = handle.watch(POD_DISRUPTION_BUDGETS)
        self._by_namespace = cache_of(handle).shared_index(
            self.store, "namespace", lambda budget: (budget.namespace,)
        )

    def violating(self, pods: list[Pod]) -> set[str]:
        """The UIDs of the pods that would break a budget, were these evicted in order."""
        violating: set[str] = set()
        spent: dict[str, int] = {}
        for pod in pods:
            for budget in self._by_namespace[pod.namespace] if pod.labels else ():
                covered = budget.selector.requirements and budget.selector.matches(pod.labels)
                if covered and pod.name not in budget.disrupted_pods:
                    spent[budget.key] = spent.get(budget.key, 0) + 1
                    if spent[budget.key] > budget.disruptions_allowed:
                        violating.add(pod.uid)
        return violating


class PreemptionEvaluator:
    """kube-scheduler's preemption. Make one in `setup`, and subclass it for a policy of your own."""

    def __init__(
        self,
        handle: Handle,
        *,
        min_candidate_nodes_percentage: int = 10,
        min_candidate_nodes_absolute: int = 100,
    ) -> None:
        self.handle = handle
        self._cache = cache_of(handle)
        self._percentage = min_candidate_nodes_percentage
        self._absolute = min_candidate_nodes_absolute
        self._budgets = Budgets(handle)
        self._known: Bounded[Hashable, KnownVictims] = Bounded(_KINDS_KNOWN)
        handle.need(PODS, "delete")

    # The policy

    def pod_eligible_to_preempt_others(
        self, ctx: PreemptionContext, pod: Pod, diagnosis: Diagnosis
    ) -> Status | None:
        """None if the pod may preempt, else why not."""
        if not pod.may_preempt:
            return Status.unschedulable("not eligible due to preemptionPolicy=Never.")
        info = self._cache.nominations.get(pod.uid)
        if info is None or info.node is None:
            return None
        if any(status.code is Code.UNRESOLVABLE for status in diagnosis.statuses(info.name)):
            return None
        highest = self.highest_victim_priority(pod)
        for other in info.pods.values():
            leaving = other.uid in self._cache.evicting or (other.terminating and other.preempted)
            if leaving and other.priority <= highest:
                return Status.unschedulable("not eligible due to a terminating pod on the nominated node.")
        return None

    def highest_victim_priority(self, pod: Pod) -> int:
        return pod.priority - 1

    def may_evict(self, ctx: PreemptionContext, pod: Pod, victim: Pod) -> bool:
        """Asked of each pod whose priority is low enough."""
        return True

    def importance(self, victim: Pod) -> Any:
        """A sort key. On one node, pods with higher keys are spared first."""
        return victim.priority, -start_time(victim)

    def cost(self, victims: Victims) -> Any:
        """A sort key. The node whose victims have the lowest is chosen."""
        return disruption(victims)

    def _judges_victims_alone(self, pod: Pod) -> bool:
        """Whether the policy reads only the victim, and the preemptor's priority. A user's may read more."""
        return False

    # The search

    def preempt(
        self, ctx: PreemptionContext, state: CycleState, pod: Pod, diagnosis: Diagnosis
    ) -> Preemption | Status:
        """What a PostFilter plugin returns."""
        if ineligible := self.pod_eligible_to_preempt_others(ctx, pod, diagnosis):
            return Status(ineligible.code, f"preemption: {ineligible.message}")
        total, resolvable = len(self._cache.table.all()), diagnosis.resolvable()
        failures = _Failures({_NOT_HELPFUL: total - len(resolvable)})
        wanted = max(len(resolvable) * self._percentage // 100, self._absolute, 1)
        candidates: dict[str, Victims] = {}
        if resolvable:
            if type(self).select_victims_on_node is PreemptionEvaluator.select_victims_on_node:
                filters = filters_of(state)
                shortlist = self._shortlist(filters, pod, resolvable, failures).shuffled_for(pod.key)
                known = self._known_for(pod, filters)
                found = self._search(ctx, filters, pod, shortlist, wanted, failures, known)
            else:
                shortlist = resolvable.shuffled_for(pod.key)
                found = self._ask_node_by_node(ctx, state, pod, shortlist, failures)
            within_budgets = False
            for name, victims in found:
                candidates[name] = victims
                within_budgets = within_budgets or not victims.pdb_violations
                if within_budgets and len(candidates) >= wanted:
                    break
            if shortlist and not candidates and ctx.done:
                return Status.error("preemption: the search for victims was cut short")
        diagnosis.implicate(failures.plugins)
        message = "" if candidates else f"preemption: {fit_message(total, failures)}"
        return Preemption(candidates, self.cost, message, partial(self.may_evict, ctx, pod))

    def select_victims_on_node(
        self, ctx: PreemptionContext, state: CycleState, pod: Pod, node: Node
    ) -> Victims | None:
        """The fewest and least important pods whose eviction lets the pod onto this node, if any do.

        If a subclass overrides this, `preempt` asks it about each node in place of searching by arrays.
        """
        nodes = self._cache.table.named((node.name,))
        found = self._search(ctx, filters_of(state), pod, nodes, 1, _Failures(), KnownVictims())
        return next((victims for _, victims in found), None)

    def _ask_node_by_node(
        self, ctx: PreemptionContext, state: CycleState, pod: Pod, nodes: Nodes, failures: _Failures
    ) -> Iterator[tuple[str, Victims]]:
        for tried, node in enumerate(nodes):
            if _cut_short(ctx, pod, tried):
                return
            victims = self.select_victims_on_node(ctx, state, pod, node)
            if victims and victims.pods:
                yield node.name, victims
            else:
                failures[_NO_VICTIMS] += 1

    def _shortlist(self, filters: Filters, pod: Pod, nodes: Nodes, failures: _Failures) -> Nodes:
        """The nodes that would have room with every pod of low enough priority gone."""
        evictable = evictable_room(self._cache.table, self.highest_victim_priority(pod))
        occupied = nodes[evictable("pods")[nodes.rows] > 0]
        failures[_NO_VICTIMS] += len(nodes) - len(occupied)
        diagnosis = Diagnosis(self._cache.table)
        roomy = filters.run(occupied.after_freeing(evictable), diagnosis, Reads.ROOM)
        failures.add(diagnosis)
        return roomy.after_freeing(None)

    def _known_for(self, pod: Pod, filters: Filters) -> KnownVictims:
        """Shared between pods only if nothing but room decides, and the pod holds none itself."""
        if (
            filters.reads > Reads.ROOM
            or pod.uid in self._cache.nominations
            or not self._judges_victims_alone(pod)
        ):
            return KnownVictims()
        kind = (self._budgets.store.version, pod.priority, *pod.requests.items())
        return self._known.get(kind) or self._known.put(kind, KnownVictims())

    def _search(
        self,
        ctx: PreemptionContext,
        filters: Filters,
        pod: Pod,
        nodes: Nodes,
        batch: int,
        failures: _Failures,
        known: KnownVictims,
    ) -> Iterator[tuple[str, Victims]]:
        if filters.reads > Reads.ROOM:
            batch = 1
        for start in range(0, len(nodes), batch):
            if _cut_short(ctx, pod, start):
                return
            some = nodes[start : start + batch]
            found = known.on(some)
            if unknown := some[np.array([victims is None for victims in found])]:
                selected = self._select(ctx, filters, pod, unknown, failures)
                known.keep(unknown, selected)
                fresh = iter(selected)
                found = [victims or next(fresh) for victims in found]
            yield from ((node.name, victims) for node, victims in zip(some, found, strict=True) if victims)

    def _select(
        self, ctx: PreemptionContext, filters: Filters, pod: Pod, nodes: Nodes, failures: _Failures
    ) -> list[Victims | None]:
        reprieve = reprieve_by_trial if filters.reads > Reads.ROOM else reprieve_by_arithmetic
        ordered = [self._in_order_of_reprieve(ctx, pod, info) for info in nodes.infos()]
        evictable = [pods for pods, _ in ordered]
        diagnosis = Diagnosis(self._cache.table)
        outcomes = reprieve(self._cache, filters, nodes, evictable, diagnosis)
        failures.add(diagnosis)
        # The second kind passes the filters as it is, so it was an extender that refused it.
        failures[_NO_VICTIMS] += evictable.count([]) + outcomes.count([])
        return [
            Victims(tuple(victims), sum(victim.uid in violating for victim in victims)) if victims else None
            for (_, violating), victims in zip(ordered, outcomes, strict=True)
        ]

    def _in_order_of_reprieve(
        self, ctx: PreemptionContext, pod: Pod, info: NodeInfo
    ) -> tuple[list[Pod], set[str]]:
        """The node's possible victims, and the UIDs of those that would break a budget, which come first."""
        highest, is_own_pod = self.highest_victim_priority(pod), self.handle._shared.is_own_pod
        pods = [
            other
            for other in sorted(info.pods.values(), key=_BY_NAME)
            # An unreadable pod's priority is unknown.
            if other.priority <= highest and not other.unreadable and not is_own_pod(other)
            if self.may_evict(ctx, pod, other)
        ]
        pods.sort(key=self.importance, reverse=True)
        violating = self._budgets.violating(pods)
        if violating:
            pods.sort(key=lambda victim: victim.uid not in violating)
        return pods, violating


def _cut_short(ctx: PreemptionContext, pod: Pod, nodes_tried: int) -> bool:
    if done := ctx.done:
        ctx.log.warning("the search for victims was cut short", pod=pod.key, nodes_tried=nodes_tried)
    return done
