"""The policy by which a pod within its namespace's minimum takes back what others have borrowed."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np

from scheduler.framework import Handle, Nodes, Pod, PreemptionContext, Victims
from scheduler.framework.post_filter_results import disruption
from scheduler.preemption.evaluator import BuiltInPolicy
from scheduler.preemption.rules import VictimRule
from scheduler.teams.quotas import SYSTEM_CRITICAL, Quotas, is_device
from scheduler.teams.victim_rule import MinimumCheck


class Reclaim(BuiltInPolicy):
    """`begin` comes before each search.

    Where preemption by priority is on too, one node's victims may be of both kinds, since neither kind alone
    may free enough.
    """

    def __init__(self, handle: Handle, quotas: Quotas) -> None:
        super().__init__(handle)
        self._cache = handle._cache
        self._quotas = quotas
        self._by_priority = (handle.profile, "postFilter", "DefaultPreemption") in handle._shared.enabled
        self._namespace = self._scarcest = ""
        self._borrowed: dict[str, Counter[str]] = {}
        self._pods_version = 0
        self._held: dict[Hashable, Counter[str]] = {}
        self._owed: list[str] = []

    def begin(self, pod: Pod, owed: list[str]) -> None:
        self._namespace, self._owed, self._borrowed, self._held = pod.namespace, owed, {}, {}
        self._scarcest = max(owed, key=lambda name: (is_device(name), name == "cpu"))

    def highest_victim_priority(self, pod: Pod) -> int:
        # Not higher: a nomination holds no room against such a pod, so its replacement would take it back.
        return min(pod.priority, SYSTEM_CRITICAL - 1)

    def may_evict(self, ctx: PreemptionContext, pod: Pod, victim: Pod) -> bool:
        return self._is_borrowers(victim) or self._outranks(pod, victim.priority)

    def further_rules(self) -> list[VictimRule]:
        def check_for(pod: Pod) -> MinimumCheck:
            return MinimumCheck(self._cache, self._quotas, pod, partial(self._outranks, pod))

        return [VictimRule("reclaim", check_for)]

    def takes_devices(self, pod: Pod, *, by_priority: bool) -> Callable[[Pod], bool] | None:
        """It says only who has such devices. Whether they are borrowed is for the victim rule to judge."""
        owed, quotas = self._quotas.claimed_by((pod,)).intersection(self._owed), self._quotas
        has_owed: dict[Hashable, bool] = {}

        def may_take(victim: Pod) -> bool:
            if by_priority and self._outranks(pod, victim.priority):
                return True
            is_of_another_team = victim.namespace != pod.namespace and bool(quotas.of(victim.namespace))
            if is_of_another_team and (size := quotas.size_of(victim)) not in has_owed:
                has_owed[size] = not owed.isdisjoint(quotas.claimed_by((victim,)))
            return is_of_another_team and has_owed[size]

        return may_take if owed or by_priority else None

    def importance(self, victim: Pod) -> Any:
        return not self._is_borrowers(victim), self._holds_owed_device(victim), super().importance(victim)

    def _holds_owed_device(self, victim: Pod) -> bool:
        devices = [(name, amount) for name, amount in self._held_by(victim).items() if is_device(name)]
        return any(self._borrowed_by(victim.namespace)[name] < amount for name, amount in devices)

    def _borrowed_by(self, namespace: str) -> Counter[str]:
        """A gang's search goes on asking after the trial in which this policy began has been rolled back."""
        if self._pods_version != self._cache.pods.version:
            self._pods_version, self._borrowed = self._cache.pods.version, {}
        if namespace not in self._borrowed:
            self._borrowed[namespace] = self._quotas.borrowed(namespace)
        return self._borrowed[namespace]

    def _held_by(self, victim: Pod) -> Mapping[str, int]:
        if not victim.resource_claims:
            return victim.requests
        size = self._quotas.size_of(victim)
        if size not in self._held:
            self._held[size] = self._quotas.held_by((victim,))
        return self._held[size]

    def cost(self, victims: Victims) -> Any:
        """Of equal victims, those on the node with least left to reclaim.

        That clears nodes one by one, and leaves the others whole.
        """
        budgets, gangs, top_priority, *rest = (*disruption(victims), 0)
        by_priority = sum(not self._is_borrowers(victim) for victim in victims.pods)
        left = self._reclaimable_on(victims.pods[0].node_name) if victims.pods else 0
        return budgets, gangs, by_priority, top_priority, len(victims.pods), left, *rest

    def in_order_of_search(self, pod: Pod, nodes: Nodes) -> Nodes:
        """Those first on which the namespace has begun to reclaim."""
        begun = self._cache.table.named(self._quotas.nodes_of(pod.namespace))
        return nodes[np.argsort(~np.isin(nodes.indices, begun.indices), kind="stable")]

    def _outranks(self, pod: Pod, priority: int) -> bool:
        return self._by_priority and priority < pod.priority

    def _is_borrowers(self, victim: Pod) -> bool:
        """A pod on its way out counts even if its going has brought its namespace back to the minimum."""
        namespace = victim.namespace
        if namespace == self._namespace or not self._quotas.of(namespace):
            return False
        borrows = not self._borrowed_by(namespace).keys().isdisjoint(self._owed)
        return borrows or self._cache.is_leaving(victim)

    def _reclaimable_on(self, node_name: str) -> int:
        pods = (pod for pod in self._cache.pods_on(node_name).values() if not self._cache.is_leaving(pod))
        held = (self._held_by(pod) for pod in pods if self._is_borrowers(pod))
        return sum(each.get(self._scarcest, self._scarcest == "pods") for each in held)
