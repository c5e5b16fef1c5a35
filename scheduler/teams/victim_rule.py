"""The victim rule of quotas: what a namespace uses within its minimum is not taken from it."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence, Set

from scheduler.cache.cache import Cache
from scheduler.framework import Pod
from scheduler.framework.devices import claim_keys
from scheduler.gangs.podgroups import group_of
from scheduler.preemption.devices import DEVICES
from scheduler.preemption.rules import Check, VictimUnit
from scheduler.teams.quotas import Quotas, governed_by, is_device


class MinimumCheck(Check):
    """Another namespace's pod may go on one of two grounds.

    By reclaim: the preemptor is owed a resource, and the namespace has still borrowed some of it. The last
    victim may take the namespace below its minimum, since pods and gangs cannot be split.

    By priority: of what the minimum governs, the victim's devices and whatever is short are all borrowed.

    Either way it is the resources that are short that must be borrowed. So GPUs are not taken from a
    namespace that has borrowed only CPU.
    """

    def __init__(self, cache: Cache, quotas: Quotas, preemptor: Pod, outranks: Callable[[int], bool]) -> None:
        """`outranks` says whether the ground of priority applies to a victim of some priority."""
        self._cache = cache
        self._quotas = quotas
        self._preemptor = preemptor
        self._outranks = outranks
        self._owed = quotas.entitlement(preemptor)
        self._borrowed: dict[str, Counter[str]] = {}
        self._held: dict[object, Counter[str]] = {}
        self._claimed: dict[object, set[str]] = {}
        self._protected: dict[Hashable, bool] = {}
        self._allowed: dict[Hashable, bool] = {}

    def protects(self, victim: Pod) -> bool:
        """A gang's member is judged with its gang, since another member may be the one that has borrowed."""
        if not self._is_guarded(victim) or group_of(victim):
            return False
        key = victim.namespace, victim.priority, self._quotas.size_of(victim)
        if key not in self._protected:
            borrowed = self._borrowed_by(victim.namespace)
            self._protected[key] = not self._has_ground(VictimUnit((victim,)), borrowed, frozenset())
        return self._protected[key]

    def kind_of(self, victim: Pod) -> object:
        return self._cache.is_leaving(victim), self._quotas.size_of(victim)

    def allows(self, victims: Sequence[VictimUnit], short: Set[str]) -> bool:
        by_namespace: dict[str, list[VictimUnit]] = {}
        for unit in victims:
            if self._is_guarded(unit.pods[0]):
                by_namespace.setdefault(unit.pods[0].namespace, []).append(unit)
        for namespace, units in by_namespace.items():
            key = namespace, frozenset(short), tuple((unit.priority, self._key_of(unit)) for unit in units)
            if key not in self._allowed:
                self._allowed[key] = self._can_go_in_turn(namespace, _joined_by_claims(units), short)
            if not self._allowed[key]:
                return False
        return True

    def _is_guarded(self, victim: Pod) -> bool:
        is_others = victim.namespace != self._preemptor.namespace
        return is_others and bool(self._quotas.of(victim.namespace)) and not self._cache.is_leaving(victim)

    def _can_go_in_turn(self, namespace: str, units: list[VictimUnit], short: Set[str]) -> bool:
        """Whether some order gives each a ground when its turn comes.

        It is found from the last to the first.
        """
        left = self._borrowed_by(namespace).copy()
        for unit in units:
            left.subtract(self._held_by(unit))
        while units:
            for position, unit in enumerate(units):
                before = left.copy()
                before.update(self._held_by(unit))
                if self._has_ground(unit, before, short):
                    left, units = before, units[:position] + units[position + 1 :]
                    break
            else:
                return False
        return True

    def _has_ground(self, unit: VictimUnit, borrowed: Counter[str], short: Set[str]) -> bool:
        held = self._held_by(unit)
        owed = [name for name in self._owed if held[name]]
        # Devices that the preemptor is not owed are not reclaimed along with CPU that it is owed.
        claimed = self._claimed_by(unit) if DEVICES in short else set()
        short, is_owed = claimed.union(short), not claimed or not claimed.isdisjoint(owed)
        if is_owed and _are_borrowed(owed, short, lambda name: borrowed[name] > 0):
            return True
        governed = governed_by(self._quotas.minimum(unit.pods[0].namespace), +held)
        if not self._outranks(unit.priority):
            return False
        if any(borrowed[name] < held[name] for name in governed if is_device(name) or name in short):
            return False
        return not governed or any(borrowed[name] >= held[name] for name in governed)

    def _borrowed_by(self, namespace: str) -> Counter[str]:
        if namespace not in self._borrowed:
            self._borrowed[namespace] = self._quotas.borrowed(namespace)
        return self._borrowed[namespace]

    def _held_by(self, unit: VictimUnit) -> Counter[str]:
        key = self._key_of(unit)
        if key not in self._held:
            self._held[key] = self._quotas.held_by(unit.pods)
        return self._held[key]

    def _claimed_by(self, unit: VictimUnit) -> set[str]:
        key = self._key_of(unit)
        if key not in self._claimed:
            self._claimed[key] = self._quotas.claimed_by(unit.pods)
        return self._claimed[key]

    def _key_of(self, unit: VictimUnit) -> Hashable:
        """Equal for replicas, so that a search judges them once."""
        return unit if unit.is_gang or len(unit.pods) > 1 else self._quotas.size_of(unit.pods[0])


def _joined_by_claims(units: list[VictimUnit]) -> list[VictimUnit]:
    """Victims that share a claim give its devices back once, and only together. So they are judged as one."""
    joined: list[tuple[set[str], VictimUnit]] = []
    alone = []
    for unit in units:
        keys = {key for pod in unit.pods if pod.resource_claims for key in claim_keys(pod)}
        if not keys:
            alone.append(unit)
            continue
        sharing = [each for each in joined if not keys.isdisjoint(each[0])]
        for each in sharing:
            joined.remove(each)
            keys, unit = keys | each[0], VictimUnit((*each[1].pods, *unit.pods))
        joined.append((keys, unit))
    return alone + [unit for _, unit in joined]


def _are_borrowed(held: Collection[str], short: Set[str], is_borrowed: Callable[[str], bool]) -> bool:
    """Every device that is short must be borrowed. Failing those, one short resource, or else any."""
    at_stake = [name for name in held if name in short]
    if devices := [name for name in at_stake if is_device(name)]:
        return all(map(is_borrowed, devices))
    return any(map(is_borrowed, at_stake or held))
