"""The preemption evaluator of the built-in plugins.

It breaks no gang if that can be helped, and else takes the whole of one. Whichever plugin preempts, it
spares the pods that any plugin of the profile protects.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from scheduler.framework import (
    CycleState,
    Diagnosis,
    Handle,
    Pod,
    Preemption,
    PreemptionContext,
    PreemptionEvaluator,
    Status,
    Victims,
)
from scheduler.framework.experimental import cache_of
from scheduler.framework.preemption import Budgets
from scheduler.gangs.members import Members
from scheduler.gangs.podgroups import GroupRef, group_of


class Veto(NamedTuple):
    binds: Callable[[Pod], bool]
    """Whether it applies to a preemptor at all."""
    forbids: Callable[[Pod, Pod], bool]
    """Whether such a preemptor must spare a victim."""


class Vetoes:
    def __init__(self) -> None:
        self.by_profile: defaultdict[str, list[Veto]] = defaultdict(list)


class BuiltInEvaluator(PreemptionEvaluator):
    def __init__(self, handle: Handle, **limits: int) -> None:
        super().__init__(handle, **limits)
        self.vetoes = cache_of(handle).shared(Vetoes).by_profile[handle.profile]
        self._members = cache_of(handle).aggregate(Members)
        self._disruption_budgets = Budgets(handle)
        self._takeable: dict[GroupRef, bool] = {}
        self._whole: dict[frozenset[GroupRef], Victims] = {}

    def may_take(self, pod: Pod, victim: Pod) -> bool:
        return not any(veto.binds(pod) and veto.forbids(pod, victim) for veto in self.vetoes)

    def may_take_along(self, pod: Pod, sibling: Pod) -> bool:
        """Asked of the rest of a gang that a victim's eviction would break."""
        return self.may_take(pod, sibling)

    def may_evict(self, ctx: PreemptionContext, pod: Pod, victim: Pod) -> bool:
        if not self.may_take(pod, victim):
            return False
        ref = group_of(victim) if self._members.any_placed else None
        if ref is None or self._members.group(ref) is None:
            return True
        return ref != group_of(pod) and (self._can_take_whole(pod, ref) or not self._broken_by((victim,)))

    def importance(self, victim: Pod) -> Any:
        return self._members.any_placed and bool(self._broken_by((victim,))), super().importance(victim)

    def cost(self, victims: Victims) -> Any:
        broken = len(self._broken_by(victims.pods)) if self._members.any_placed else 0
        return victims.pdb_violations, broken, super().cost(victims)

    def _judges_victims_alone(self, pod: Pod) -> bool:
        return not self._members.any_placed and not any(veto.binds(pod) for veto in self.vetoes)

    def preempt(
        self, ctx: PreemptionContext, state: CycleState, pod: Pod, diagnosis: Diagnosis
    ) -> Preemption | Status:
        self._takeable.clear()
        self._whole.clear()
        result = super().preempt(ctx, state, pod, diagnosis)
        if isinstance(result, Status) or not result.candidates or not self._members.any_placed:
            return result
        candidates = {
            name: whole
            for name, victims in result.candidates.items()
            if (whole := self._with_whole_gangs(state, pod, name, victims))
        }
        message = (
            "" if candidates else "preemption: every candidate would break a gang that may not be evicted."
        )
        return replace(result, candidates=candidates, message=message)

    def _with_whole_gangs(
        self, state: CycleState, pod: Pod, node_name: str, victims: Victims
    ) -> Victims | None:
        broken = self._broken_by(victims.pods)
        if not broken:
            return victims
        if not all(self._can_take_whole(pod, ref) for ref in broken):
            return None
        whole = self._members_of(frozenset(broken))
        others = [victim for victim in victims.pods if group_of(victim) not in broken]
        node = self.handle.nodes.get(node_name)
        if not others or node is None:
            return whole
        here = [resident for resident in self.handle.pods_on(node) if group_of(resident) in broken]
        if len(here) + len(others) > len(victims.pods):  # More room than was asked for: spare some.
            for spared in list(others):
                rest = [victim for victim in others if victim is not spared]
                if self.handle.run_filters(state, node, here + rest) is None:
                    others = rest
        return self._victims([*others, *whole.pods])

    def _members_of(self, gangs: frozenset[GroupRef]) -> Victims:
        """Every node of a large gang has the same victims, so they are worked out once a search."""
        if gangs not in self._whole:
            members = (member for ref in gangs for member in self._members.bound(ref))
            self._whole[gangs] = self._victims(sorted(members, key=lambda member: member.key))
        return self._whole[gangs]

    def _victims(self, pods: list[Pod]) -> Victims:
        return Victims(tuple(pods), len(self._disruption_budgets.violating(pods)))

    def _can_take_whole(self, pod: Pod, ref: GroupRef) -> bool:
        if ref not in self._takeable:
            highest = self.highest_victim_priority(pod)
            self._takeable[ref] = all(
                member.priority <= highest and self.may_take_along(pod, member)
                for member in self._members.placed(ref)
            )
        return self._takeable[ref]

    def _broken_by(self, victims: Iterable[Pod]) -> list[GroupRef]:
        """The gangs that these evictions leave short of their minimum. A gang of one is just a pod."""
        taken: dict[GroupRef, set[str]] = {}
        for victim in victims:
            if (ref := group_of(victim)) and not self._members.is_leaving(victim):
                taken.setdefault(ref, set()).add(victim.uid)
        return [
            ref
            for ref, uids in taken.items()
            if (group := self._members.group(ref)) and group.rules.min_member > 1
            if self._members.falls_short(ref, group, uids)
        ]
