"""The PodDisruptionBudgets that would hold up a drain.

A drain evicts as many pods as a budget allows, and goes on as their replacements become ready. So it stops
for good once as many evicted pods as the budget allows have found no node.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from scheduler.framework import PODS
from scheduler.model.selecting import POD_DISRUPTION_BUDGETS
from scheduler.simulation.objects import Entry, Objects, dig, is_active, is_ready, selector_of
from scheduler.simulation.rollouts.plans import count_or_percentage
from scheduler.simulation.simulation import BlockingBudget


@dataclass(frozen=True)
class _Budget:
    entry: Entry
    allowed: int
    """Below zero if fewer pods are ready than it demands."""
    ready: list[str]
    """Of the pods to be drained, as is `unready`."""
    unready: list[str]


class Budgets:
    """Made before the pods are evicted, and asked once their replacements have been placed."""

    def __init__(self, objects: Objects, drained: Sequence[Entry]) -> None:
        # The eviction of a pod that has not started is never refused.
        started = {pod.key for pod in drained if dig(pod.manifest, "status").get("phase") != "Pending"}
        by_namespace: dict[str, list[Entry]] = {pod.namespace: [] for pod in drained}
        for pod in objects.of(PODS) if drained else ():
            if pod.namespace in by_namespace and is_active(pod):
                by_namespace[pod.namespace].append(pod)
        self._budgets = []
        for entry in objects.of(POD_DISRUPTION_BUDGETS):
            selector, pods = selector_of(entry), by_namespace.get(entry.namespace, ())
            covered = [pod for pod in pods if selector.matches(dig(pod.metadata, "labels"))]
            if "selector" in entry.spec and (own := [pod for pod in covered if pod.key in started]):
                ready, unready = ([pod.key for pod in own if is_ready(pod) == side] for side in (True, False))
                self._budgets.append(_Budget(entry, _allowed(entry, covered), ready, unready))

    def blocking(self, gone: Container[str]) -> Iterator[BlockingBudget]:
        """`gone` are the evicted pods whose replacements have no node, or that have no replacement."""
        coverage = Counter(key for each in self._budgets for key in (*each.ready, *each.unready))
        for each in self._budgets:
            entry, allowed = each.entry, each.allowed
            spares_unready = allowed < 0 and entry.spec.get("unhealthyPodEvictionPolicy") != "AlwaysAllow"
            pods = each.ready + (each.unready if spares_unready else [])
            missing = sum(key in gone for key in each.ready)
            if shared := [key for key in (*each.ready, *each.unready) if coverage[key] > 1]:
                pods, reason = shared, "the API server evicts no pod that several budgets cover"
            elif pods and allowed <= 0:
                reason = "it allows no disruption"
            elif len(pods) > allowed and missing >= allowed > 0:
                reason = f"it allows {allowed:,} at a time, and {missing:,} of its pods would not run again"
            else:
                continue
            yield BlockingBudget(entry.namespace, entry.name, pods, reason)

    def notes(self, blocking: Sequence[BlockingBudget]) -> Iterator[str]:
        blocked = {(each.namespace, each.name) for each in blocking}
        for each in self._budgets:
            if len(each.ready) > each.allowed > 0 and (each.entry.namespace, each.entry.name) not in blocked:
                yield (
                    f"{each.entry} would slow the drain: it lets {each.allowed:,} of its "
                    f"{len(each.ready):,} pods on those nodes go at a time."
                )


def _allowed(budget: Entry, covered: Sequence[Entry]) -> int:
    """By its status, unless it has none or a manifest has changed its spec."""
    spec, status = budget.spec, dig(budget.manifest, "status")
    is_current = budget.before is None or dig(budget.before, "spec") == spec
    is_counted = not budget.stored or status.get("observedGeneration") or status.get("disruptionsAllowed")
    if is_current and is_counted and "disruptionsAllowed" in status:
        shortfall = min(0, status.get("currentHealthy", 0) - status.get("desiredHealthy", 0))
        return int(status["disruptionsAllowed"] or shortfall)
    written = [key for key in ("maxUnavailable", "minAvailable") if key in spec]
    # A manifest that switches from one to the other is merged over a dump that has the other.
    key = min(written, key=lambda key: key in dig(budget.before or {}, "spec"), default=None)
    if key is None:
        return 0
    amount = count_or_percentage(budget, ("spec", key), spec[key], len(covered), round_up=True)
    demanded = amount if key == "minAvailable" else max(0, len(covered) - amount)
    return sum(map(is_ready, covered)) - demanded
