"""The victim rule of groups: one that cannot spare the victims is evicted whole, or not at all."""

from collections.abc import Iterable
from typing import NamedTuple

from scheduler.cache.cache import Cache
from scheduler.cache.events import FINISHED_PODS
from scheduler.framework import PODS, Action, Hint, Pod
from scheduler.framework.hints import IndexedHint
from scheduler.gangs.groups import RESOURCES
from scheduler.gangs.members import Members
from scheduler.gangs.operators.groups import WORKLOAD_GROUPS
from scheduler.gangs.podgroups import Disruption, GroupRef, PodGroup, group_of, groups_of, task_of
from scheduler.preemption.rules import Check, Protection, VictimRule, VictimUnit


def gang_rule(cache: Cache, members: Members) -> VictimRule:
    # Any of these may let a gang spare a member, or take away the member that could not be evicted.
    changes = (
        Action.ADD
        | Action.DELETE
        | Action.UPDATE_POD_LABEL
        | Action.UPDATE_POD_TERMINATING
        | Action.UPDATE_OTHER
    )
    hints = [
        *(Hint(resource, Action.ALL, _rules_changed) for resource in RESOURCES.values()),
        Hint(WORKLOAD_GROUPS, Action.ALL, _rules_changed),
        IndexedHint(PODS, changes, _is_about_a_member, concerns=_is_member),
        IndexedHint(FINISHED_PODS, Action.ADD, _is_about_a_member, concerns=_is_member),
    ]

    def check_for(preemptor: Pod) -> Check | None:
        if any(group and not group.rules.may_preempt for group in map(members.group, groups_of(preemptor))):
            return Protection(lambda victim: True)
        return _Check(cache, members, preemptor) if members.any_placed else None

    return VictimRule("gang-victims", check_for, hints)


class _Ties(NamedTuple):
    """What its PodGroups mean for a victim."""

    protected: bool = False
    groups: tuple[PodGroup, ...] = ()
    """Those that may have to go whole."""


class _Check(Check):
    def __init__(self, cache: Cache, members: Members, preemptor: Pod) -> None:
        self._cache = cache
        self._members = members
        self._preemptor = preemptor
        self._own = groups_of(preemptor)
        self._ties: dict[tuple[GroupRef, ...], _Ties] = {(): _Ties()}
        self._whole: dict[GroupRef, VictimUnit] = {}
        self._breaks: dict[tuple[object, ...], bool] = {}

    def protects(self, victim: Pod) -> bool:
        return not victim.terminating and self._ties_of(victim).protected

    def gang_of(self, victim: Pod) -> VictimUnit | None:
        groups = self._ties_of(victim).groups
        return self._unit(groups[0].ref) if groups and not self._cache.is_leaving(victim) else None

    def broken_by(self, victims: Iterable[Pod]) -> list[VictimUnit]:
        taken: dict[VictimUnit, list[Pod]] = {}
        for victim in victims:
            if gang := self.gang_of(victim):
                taken.setdefault(gang, []).append(victim)
        return [gang for gang, pods in taken.items() if self._falls_short(gang, pods)]

    def kind_of(self, victim: Pod) -> object:
        return self.gang_of(victim), task_of(victim)

    def _falls_short(self, gang: VictimUnit, without: list[Pod]) -> bool:
        key = (gang, *sorted(map(task_of, without)))
        if key not in self._breaks:
            self._breaks[key] = any(
                group.rules.disruption is Disruption.ALL
                or self._members.quorum(group.ref, group, without).missing
                for group in self._ties_of(without[0]).groups
            )
        return self._breaks[key]

    def _unit(self, ref: GroupRef) -> VictimUnit:
        if ref not in self._whole:
            pods = sorted(self._members.placed(ref), key=lambda pod: pod.key)
            self._whole[ref] = VictimUnit(tuple(pods), True)
        return self._whole[ref]

    def _ties_of(self, victim: Pod) -> _Ties:
        refs = groups_of(victim)
        if refs not in self._ties:
            groups = [group for ref in refs if (group := self._members.group(ref))]
            whole = tuple(filter(self._may_go_whole, groups))
            # Two groups that only overlap could draw each other's members in, and then further groups'.
            overlap = len(whole) > 1 and self._unit(whole[0].ref).pods != self._unit(whole[1].ref).pods
            self._ties[refs] = _Ties(overlap or any(map(self._shields, groups)), whole)
        return self._ties[refs]

    def _may_go_whole(self, group: PodGroup) -> bool:
        """A gang of one is just a pod."""
        if group.rules.disruption is Disruption.ALL:
            return len(self._members.placed(group.ref)) > 1
        return group.rules.disruption is Disruption.BELOW_MINIMUM and group.rules.min_member > 1

    def _shields(self, group: PodGroup) -> bool:
        rules = group.rules
        if group.ref in self._own or rules.disruption is Disruption.UNKNOWN:
            return True
        # 1.36 lets pods have a lower priority than their group, and then goes by the group's.
        return (
            rules.priority is not None
            and rules.priority >= self._preemptor.priority
            and any(priority < rules.priority for priority in self._members.roster(group.ref).priorities)
        )


def _rules_changed(pod: Pod, old: PodGroup | None, new: PodGroup | None) -> bool:
    return old is not None and (new is None or old.rules != new.rules)


def _is_member(old: Pod | None, new: Pod | None) -> bool:
    return any(group_of(each) for each in (old, new) if each)


def _is_about_a_member(pod: Pod, old: Pod | None, new: Pod | None) -> bool:
    gangs = {group_of(each) for each in (old, new) if each} - {None, group_of(pod)}
    same_gang = old is not None and new is not None and len({group_of(old), group_of(new)}) == 1
    return bool(gangs) and not (same_gang and old and new and old.terminating == new.terminating)
