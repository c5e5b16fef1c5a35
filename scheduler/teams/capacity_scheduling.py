"""CapacityScheduling: a namespace never exceeds its ElasticQuota's `max`, and can reclaim its `min`."""

from collections.abc import Iterator

from prometheus_client.core import Metric

from scheduler.framework import (
    OWN_POD,
    PODS,
    Action,
    CycleState,
    Diagnosis,
    Hint,
    Plugin,
    Pod,
    Preemption,
    PreemptionContext,
    Status,
    Victims,
)
from scheduler.framework.experimental import cache_of
from scheduler.model.quota import ELASTIC_QUOTAS, ElasticQuota, format_amount
from scheduler.plugins.evaluator import BuiltInEvaluator, Veto
from scheduler.teams.quotas import Ledger, charge
from scheduler.teams.status import UsageReport
from scheduler.teams.victim_rule import Borrowers

QUOTA_EXCEEDED = "QuotaExceeded"
_NOT_NOW = Status.unschedulable("")  # It adds nothing to the refusal, and has this plugin's hints asked.
_SYSTEM_CRITICAL = 2_000_000_000


class _Reclaimer(BuiltInEvaluator):
    borrowers: Borrowers

    def highest_victim_priority(self, pod: Pod) -> int:
        # Not higher: a nomination holds no room against such a pod, so its replacement would take it back.
        return min(pod.priority, _SYSTEM_CRITICAL - 1)

    def may_take(self, pod: Pod, victim: Pod) -> bool:
        return self.may_take_along(pod, victim) and victim in self.borrowers

    def may_take_along(self, pod: Pod, sibling: Pod) -> bool:
        return sibling.namespace != pod.namespace and super().may_take(pod, sibling)

    def _judges_victims_alone(self, pod: Pod) -> bool:
        return False


class CapacityScheduling(Plugin):
    def setup(self) -> None:
        self._cache = cache_of(self.handle)
        self.ledger = Ledger(self.handle)
        self._entitled: dict[str, list[str]] = {}
        self._reclaimer = _Reclaimer(self.handle)
        self._reclaimer.vetoes.append(Veto(self._has_quota, self._is_guaranteed_against))
        self._report = UsageReport(self.handle, self.ledger) if self._cache.is_first(UsageReport) else None

    async def run(self) -> None:
        if self._report:
            await self._report.run()

    def metrics(self) -> Iterator[Metric]:
        return self._report.metrics() if self._report else iter(())

    def hints(self) -> list[Hint]:
        freed = Action.DELETE | Action.UPDATE_POD_SCALE_DOWN
        return [
            Hint(ELASTIC_QUOTAS, Action.ALL, self._limits_changed),
            Hint(PODS, freed, self._freed_quota),
            Hint(OWN_POD, Action.UPDATE_POD_SCALE_DOWN),
        ]

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        self._entitled.clear()
        for quota in self.ledger.quotas(pod.namespace):
            if quota.unreadable:
                return Status.unresolvable(
                    f'ElasticQuota "{quota.key}" is not valid: {quota.unreadable}', reason="SchedulerError"
                )
            total, asked = self.ledger.used_with(pod), charge(pod)
            over = [
                f"{resource} {format_amount(resource, limit)}"
                for resource, limit in sorted(quota.max.items())
                if asked.get(resource) and total[resource] > limit
            ]
            if over:
                message = f'ElasticQuota "{quota.key}" would be exceeded (max: {", ".join(over)})'
                return Status.unresolvable(message, reason=QUOTA_EXCEEDED)
        return None

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Preemption | Status | None:
        if not self._has_quota(pod):
            return None
        resources = self._entitlement(pod)
        if not resources:
            return _NOT_NOW
        self._reclaimer.borrowers = Borrowers(self.handle, self.ledger, resources, self._reclaimer.importance)
        result = self._reclaimer.preempt(PreemptionContext(log=self.handle.log), state, pod, diagnosis)
        # A pod that is not eligible has victims on their way out, and keeps its nomination.
        if isinstance(result, Status) and pod.may_preempt and (node_name := self._cache.nominated_node(pod)):
            return Preemption({node_name: Victims(())})
        return result if isinstance(result, Preemption) and result.candidates else _NOT_NOW

    def _has_quota(self, pod: Pod) -> bool:
        return bool(self.ledger.quotas(pod.namespace))

    def _is_guaranteed_against(self, pod: Pod, victim: Pod) -> bool:
        """No priority lets a borrower take what another namespace uses within its minimum."""
        ledger = self.ledger
        if victim.namespace == pod.namespace:
            return False
        floor = ledger.guaranteed(victim.namespace)
        within = bool(floor) and not ledger.borrowed(victim.namespace).keys() & floor.keys()
        return within and not victim.terminating and not self._entitlement(pod)

    def _entitlement(self, pod: Pod) -> list[str]:
        """Worked out once an attempt, though it is asked for each possible victim."""
        if pod.uid not in self._entitled:
            self._entitled[pod.uid] = self.ledger.entitlement(pod)
        return self._entitled[pod.uid]

    # Hints

    def _limits_changed(self, pod: Pod, old: ElasticQuota | None, new: ElasticQuota | None) -> bool:
        if old and new and (old.min, old.max, old.unreadable) == (new.min, new.max, new.unreadable):
            return False
        # Another namespace's new minimum may make it a borrower.
        own = any(quota and quota.namespace == pod.namespace for quota in (old, new))
        return own or self._has_quota(pod)

    def _freed_quota(self, pod: Pod, old: Pod, new: Pod | None) -> bool:
        return old.namespace == pod.namespace and self._has_quota(pod)
