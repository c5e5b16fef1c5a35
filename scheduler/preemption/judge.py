"""One preemptor's policy and the victim rules, together: which pods may go, and which sets of them."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence, Set
from functools import partial
from typing import Any

from scheduler.framework import Pod, Victims
from scheduler.preemption.devices import DeviceRelease
from scheduler.preemption.disruption_budgets import DisruptionBudgets
from scheduler.preemption.rules import Check, VictimRule, VictimUnit


class Judge:
    """Good for one search. What it knows of gangs and quotas is void once pods are placed or removed."""

    def __init__(
        self,
        preemptor: Pod,
        rules: Sequence[VictimRule],
        budgets: DisruptionBudgets | None,
        permits: Callable[[Pod], bool],
        importance: Callable[[Pod], Any],
        highest_priority: int | None,
        devices: DeviceRelease | None = None,
    ) -> None:
        self.devices = devices
        """None unless some victims may be evicted for their devices."""
        self.highest_priority = highest_priority
        """The highest priority that a victim may have.

        None if a plugin has named its victims, so that berth may choose no others.
        """
        checks = [(rule, check) for rule in rules if (check := rule.check_for(preemptor))]
        self.preemptor = preemptor
        self.importance = importance
        self.changeable_rules = frozenset(rule.name for rule, _ in checks if rule.hints)
        """Those whose verdict on a victim depends on other pods."""
        self._rules = rules
        self._checks: list[Check] = [check for _, check in checks]
        self._budgets = budgets
        self._permits = permits
        self._may_go: dict[VictimUnit, bool] = {}
        self._priced: dict[frozenset[VictimUnit], Victims] = {}

    def afresh(self) -> "Judge":
        return self._with(self._permits, self.importance)

    def wrapped(self, call: Callable[..., Any]) -> "Judge":
        """The same, with every call into the policy made through `call`."""
        return self._with(partial(call, self._permits), partial(call, self.importance))

    def _with(self, permits: Callable[[Pod], bool], importance: Callable[[Pod], Any]) -> "Judge":
        pod, highest = self.preemptor, self.highest_priority
        return Judge(pod, self._rules, self._budgets, permits, importance, highest, self.devices)

    def may_evict(self, victim: Pod) -> bool:
        return not victim.unreadable and self._permits(victim) and not self._protects(victim)

    def violating(self, pods: Iterable[Pod]) -> set[str]:
        return self._budgets.violating(pods) if self._budgets else set()

    def units(self, pods: Sequence[Pod]) -> list[VictimUnit]:
        """Every way to evict some of these pods: each by itself, and their gangs whole.

        They are in the order in which they should be spared.
        """
        gangs = (gang for pod in pods for check in self._checks if (gang := check.gang_of(pod)))
        whole = [gang for gang in dict.fromkeys(gangs) if self._may_evict_whole(gang)]
        violating = self.violating(pods)
        units = [*whole, *(VictimUnit((pod,)) for pod in pods if not self._broken_by((pod,)))]

        def breaks_budget(unit: VictimUnit) -> bool:
            return bool(self.price([unit]).pdb_violations) if unit.is_gang else unit.pods[0].uid in violating

        return sorted(units, key=lambda unit: not breaks_budget(unit))

    def is_in(self, pod: Pod, gang: VictimUnit) -> bool:
        return any(check.gang_of(pod) is gang for check in self._checks)

    def kind_of(self, unit: VictimUnit) -> Hashable:
        """Units of one kind free the same room, and no rule can tell them apart."""
        if unit.is_gang:
            return unit
        (pod,) = unit.pods
        return (
            pod.namespace,
            pod.priority,
            *pod.requests.items(),
            *(each.kind_of(pod) for each in self._checks),
        )

    def allows(self, units: Sequence[VictimUnit], short: Set[str]) -> bool:
        """Whether these may go, with nobody else."""
        gangs = [unit for unit in units if unit.is_gang]
        singles = [unit.pods[0] for unit in units if not unit.is_gang]
        if any(self.is_in(pod, gang) for gang in gangs for pod in singles):
            return False  # That pod goes with its gang already.
        return not self._broken_by(singles) and all(check.allows(units, short) for check in self._checks)

    def complete(self, pods: Collection[Pod], short: Set[str]) -> Victims | None:
        """These pods with the rest of each gang that they break, unless a rule forbids that."""
        units = self.units_taken_by(pods)
        if any(map(self._protects, pods)) or not all(
            self._may_evict_whole(each) for each in units if each.is_gang
        ):
            return None
        return self.price(units) if all(check.allows(units, short) for check in self._checks) else None

    def units_taken_by(self, pods: Collection[Pod]) -> list[VictimUnit]:
        """The gangs that evicting these pods breaks, and the other pods one by one."""
        gangs = self._broken_by(pods)
        singles = (pod for pod in pods if not any(check.gang_of(pod) in gangs for check in self._checks))
        return [*gangs, *(VictimUnit((pod,)) for pod in singles)]

    def price(self, units: Sequence[VictimUnit]) -> Victims:
        # Every node of a large gang has the same victims, so they are put together once.
        key = frozenset(units) if all(unit.is_gang for unit in units) else None
        if key not in self._priced:
            pods = tuple(pod for unit in units for pod in unit.pods)
            victims = Victims(pods, len(self.violating(pods)), sum(unit.is_gang for unit in units))
            if key is None:
                return victims
            self._priced[key] = victims
        assert key is not None
        return self._priced[key]

    def _protects(self, victim: Pod) -> bool:
        # An unreadable pod's priority is unknown.
        return bool(victim.unreadable) or any(check.protects(victim) for check in self._checks)

    def _broken_by(self, pods: Collection[Pod]) -> list[VictimUnit]:
        return [gang for check in self._checks for gang in check.broken_by(pods)]

    def _may_evict_whole(self, gang: VictimUnit) -> bool:
        if gang not in self._may_go:
            self._may_go[gang] = all(map(self.may_evict, gang.pods))
        return self._may_go[gang]
