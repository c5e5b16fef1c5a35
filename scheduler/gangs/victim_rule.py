"""The victim rule of gangs: a gang that would fall below its minimum is evicted whole, or not at all."""

from collections.abc import Iterable

from scheduler.cache.cache import Cache
from scheduler.cache.events import FINISHED_PODS
from scheduler.framework import PODS, Action, Hint, Pod
from scheduler.framework.hints import IndexedHint
from scheduler.gangs.members import Members
from scheduler.gangs.podgroups import POD_GROUPS, VOLCANO_POD_GROUPS, GroupRef, PodGroup, group_of, task_of
from scheduler.preemption.rules import Check, VictimRule, VictimUnit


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
        Hint(POD_GROUPS, Action.ALL, _rules_changed),
        Hint(VOLCANO_POD_GROUPS, Action.ALL, _rules_changed),
        IndexedHint(PODS, changes, _is_about_a_member, concerns=_is_member),
        IndexedHint(FINISHED_PODS, Action.ADD, _is_about_a_member, concerns=_is_member),
    ]
    return VictimRule(
        "gang-victims", lambda pod: _Check(cache, members, pod) if members.any_placed else None, hints
    )


class _Check(Check):
    def __init__(self, cache: Cache, members: Members, preemptor: Pod) -> None:
        self._cache = cache
        self._members = members
        self._own = group_of(preemptor)
        self._whole: dict[GroupRef, VictimUnit | None] = {}
        self._breaks: dict[tuple[object, ...], bool] = {}

    def protects(self, victim: Pod) -> bool:
        own = self._own
        return (
            own is not None
            and group_of(victim) == own
            and not victim.terminating
            and bool(self._members.group(own))
        )

    def gang_of(self, victim: Pod) -> VictimUnit | None:
        ref = group_of(victim)
        if ref is None or self._cache.is_leaving(victim):
            return None
        if ref not in self._whole:
            group, pods = self._members.group(ref), self._members.placed(ref)
            is_gang = group is not None and group.rules.min_member > 1  # A gang of one is just a pod.
            self._whole[ref] = (
                VictimUnit(tuple(sorted(pods, key=lambda pod: pod.key)), True) if is_gang else None
            )
        return self._whole[ref]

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
            ref = group_of(without[0])
            group = ref and self._members.group(ref)
            assert ref is not None and group is not None
            self._breaks[key] = self._members.falls_short(ref, group, {pod.uid for pod in without})
        return self._breaks[key]


def _rules_changed(pod: Pod, old: PodGroup | None, new: PodGroup | None) -> bool:
    return old is not None and (new is None or old.rules != new.rules)


def _is_member(old: Pod | None, new: Pod | None) -> bool:
    return any(group_of(each) for each in (old, new) if each)


def _is_about_a_member(pod: Pod, old: Pod | None, new: Pod | None) -> bool:
    gangs = {group_of(each) for each in (old, new) if each} - {None, group_of(pod)}
    same_gang = old is not None and new is not None and len({group_of(old), group_of(new)}) == 1
    return bool(gangs) and not (same_gang and old and new and old.terminating == new.terminating)
