"""The PodDisruptionBudgets that would hold up a drain.

A drain evicts as many pods as a budget allows, and goes on as their replacements become ready. So it stops
for good once as many evicted pods as the budget allows have found no node. The input's other changes, such
as a new taint or another number of replicas, are taken to come before the drain.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass

from scheduler.framework import PODS
from scheduler.model.selecting import POD_DISRUPTION_BUDGETS
from scheduler.simulation.cluster import existing_pods
from scheduler.simulation.objects import Entry, Objects, dig, is_active, is_ready, selector_of
from scheduler.simulation.rollouts.plans import count_or_percentage
from scheduler.simulation.simulation import BlockingBudget, Result


@dataclass(frozen=True)
class _Budget:
    entry: Entry
    allowed: int
    """Below zero if fewer pods are ready than it demands."""
    ready: list[str]
    """Of the pods to be drained, as is `unready`."""
    unready: list[str]


class Budgets:
    """Made before any pod is evicted, and asked once the replacements have been placed."""

    def __init__(self, objects: Objects, drained_nodes: Container[str]) -> None:
        self._objects = objects
        self._entries = [each for each in objects.of(POD_DISRUPTION_BUDGETS) if "selector" in each.spec]
        pods = _by_namespace(objects.of(PODS) if drained_nodes and self._entries else ())
        self._before = {entry.key: _covered(entry, pods) for entry in self._entries}
        covered = [pod for own in self._before.values() for pod in own]
        self._was_ready = {pod.key: is_ready(pod) for pod in covered if pod.node_name}
        # The eviction of a pod that has not started is never refused.
        self._unstarted = {pod.key for pod in covered if pod.field("status", "phase") == "Pending"}

    def judge(self, result: Result) -> tuple[list[BlockingBudget], list[str]]:
        """Those that would block the drain, and notes on those that would slow it."""
        budgets, blocking, notes = list(self._budgets(result)), [], []
        pending = {each.key for each in result.placements if not each.node}
        gone = pending | {each.key for each in result.evictions if not each.replaced}
        coverage = Counter(key for each in budgets for key in (*each.ready, *each.unready))
        for each in budgets:
            if found := _blocking(each, gone, coverage):
                blocking.append(found)
            elif len(each.ready) > each.allowed > 0:
                notes.append(
                    f"{each.entry} would slow the drain: it lets {each.allowed:,} of its "
                    f"{len(each.ready):,} pods on those nodes go at a time."
                )
        return blocking, notes

    def _budgets(self, result: Result) -> Iterator[_Budget]:
        drained = {each.key: each for each in result.evictions if each.cause == "drain"}
        if drained.keys().isdisjoint(self._was_ready):
            return
        down = {each.key for each in result.placements if not each.node}
        down |= {f"{each.namespace}/{each.name}" for each in result.victims}
        pods = _by_namespace(existing_pods(self._objects))
        for entry in self._entries:
            before = [pod.key for pod in self._before[entry.key]]
            if not (own := [key for key in before if key in drained and key not in self._unstarted]):
                continue
            after = {pod.key for pod in _covered(entry, pods)} | {k for k in own if not drained[k].replaced}
            healthy = sum(self._was_ready.get(k, True) and (k in drained or k not in down) for k in after)
            at_first = _by_spec(entry, sum(self._was_ready.get(key, False) for key in before), len(before))
            published = _by_status(entry)
            allowed = _by_spec(entry, healthy, len(after)) + (
                0 if published is None else published - at_first
            )
            ready, unready = ([key for key in own if self._was_ready[key] == side] for side in (True, False))
            yield _Budget(entry, allowed, ready, unready)


def _blocking(budget: _Budget, gone: Container[str], coverage: Counter[str]) -> BlockingBudget | None:
    entry, allowed = budget.entry, budget.allowed
    spares_unready = allowed < 0 and entry.spec.get("unhealthyPodEvictionPolicy") != "AlwaysAllow"
    pods = budget.ready + (budget.unready if spares_unready else [])
    missing = sum(key in gone for key in budget.ready)
    if shared := [key for key in (*budget.ready, *budget.unready) if coverage[key] > 1]:
        pods, reason = shared, "the API server evicts no pod that several budgets cover"
    elif pods and allowed <= 0:
        reason = "it allows no disruption"
    elif len(pods) > allowed and missing >= allowed > 0:
        reason = f"it allows {allowed:,} at a time, and {missing:,} of its pods would not run again"
    else:
        return None
    return BlockingBudget(entry.namespace, entry.name, pods, reason)


def _by_namespace(pods: Iterable[Entry]) -> dict[str, list[Entry]]:
    found: dict[str, list[Entry]] = {}
    for pod in filter(is_active, pods):
        found.setdefault(pod.namespace, []).append(pod)
    return found


def _covered(budget: Entry, pods: dict[str, list[Entry]]) -> Sequence[Entry]:
    if not (own := pods.get(budget.namespace)):
        return ()
    selector = selector_of(budget)
    return [pod for pod in own if selector.matches(dig(pod.metadata, "labels"))]


def _by_status(budget: Entry) -> int | None:
    """None if it has no status, or a manifest has changed its spec."""
    status = dig(budget.manifest, "status")
    is_current = budget.before is None or dig(budget.before, "spec") == budget.spec
    is_counted = not budget.stored or status.get("observedGeneration") or status.get("disruptionsAllowed")
    if not (is_current and is_counted and "disruptionsAllowed" in status):
        return None
    shortfall = min(0, status.get("currentHealthy", 0) - status.get("desiredHealthy", 0))
    return int(status["disruptionsAllowed"] or shortfall)


def _by_spec(budget: Entry, healthy: int, total: int) -> int:
    written = [key for key in ("maxUnavailable", "minAvailable") if key in budget.spec]
    # A manifest that switches from one to the other is merged over a dump that has the other.
    key = min(written, key=lambda key: key in dig(budget.before or {}, "spec"), default=None)
    if key is None:
        return 0
    amount = count_or_percentage(budget, ("spec", key), budget.spec[key], total, round_up=True)
    return healthy - (amount if key == "minAvailable" else max(0, total - amount))
