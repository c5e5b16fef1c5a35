"""The PodGroups of every API, each with the rules that hold for the pods that it has now."""

from msgspec.structs import replace

from scheduler.cache.cache import Cache
from scheduler.cache.events import FINISHED_PODS, PENDING_PODS, Event
from scheduler.framework import PODS, Handle, Pod, Store
from scheduler.gangs.native import NATIVE_POD_GROUPS
from scheduler.gangs.operators.groups import WorkloadGroups
from scheduler.gangs.podgroups import (
    POD_GROUPS,
    VOLCANO_POD_GROUPS,
    Api,
    GroupRef,
    GroupRules,
    PodGroup,
    groups_of,
)
from scheduler.gangs.roster import Roster

RESOURCES = {each.api_version: each for each in (POD_GROUPS, VOLCANO_POD_GROUPS, *NATIVE_POD_GROUPS)}

_NO_PODS = Roster()


def changed_group(event: Event) -> GroupRef | None:
    """The PodGroup that an event is about, if it is about one."""
    changed = event.new or event.old
    return changed.ref if isinstance(changed, PodGroup) else None


class Groups:
    """It knows none until `watch` is called."""

    workloads: WorkloadGroups

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._stores: dict[str, list[Store[PodGroup]]] = {}
        self._rosters: dict[GroupRef, Roster] = {}

    @property
    def are_watched(self) -> bool:
        return bool(self._stores)

    def watch(self, handle: Handle) -> None:
        if not self._stores:
            self._cache.subscribe(self._on_event, first=True)
            self.workloads = WorkloadGroups(handle, self.roster)
        self._stores = {api: [] for api in Api}
        for resource in RESOURCES.values():
            self._stores[resource.group].append(handle.watch(resource))

    def roster(self, ref: GroupRef) -> Roster:
        return self._rosters.get(ref, _NO_PODS)

    def get(self, ref: GroupRef) -> PodGroup | None:
        if ref.api is Api.WORKLOAD:
            return self.workloads.get(ref) if self.are_watched else None
        group = self._stored(ref)
        if group is None or group.rules.unsupported:
            return group
        roster = self.roster(ref)
        rules = (
            _if_members_agree(group.rules, roster) if ref.api is Api.NATIVE else self._joint(group, roster)
        )
        return group if rules is group.rules else replace(group, rules=rules)

    def _stored(self, ref: GroupRef) -> PodGroup | None:
        for store in self._stores.get(ref.api, ()):
            if group := store.get(ref.name, ref.namespace):
                return group
        return None

    def _joint(self, group: PodGroup, roster: Roster) -> GroupRules:
        """A gang whose members are all in one native PodGroup too is planned to satisfy both.

        Kubernetes may make such a group for every Job. Coscheduling checks each pod against it in any case.
        """
        rules, names = group.rules, roster.native_groups
        if len(names) != 1 or "" in names:
            return rules
        native = self._stored(GroupRef(Api.NATIVE, group.namespace, next(iter(names))))
        if native is None:
            return rules
        minimum = max(rules.min_member, native.rules.min_member)
        return replace(rules, min_member=minimum, terms=native.rules.terms + rules.terms)

    def _on_event(self, event: Event) -> None:
        resource, action, old, new = event
        if resource is FINISHED_PODS:
            for ref in groups_of(new or old):
                if new is not None:
                    self._roster_to_change(ref).put_finished(new, just_now=old is not None)
                else:
                    self.roster(ref).drop_finished(old.uid)
                self._changed(ref)
        elif action and (resource is PODS or resource is PENDING_PODS) and (old or new):
            self._follow(old, new)
        else:
            self.workloads.on_event(event)

    def _follow(self, old: Pod | None, new: Pod | None) -> None:
        """A binding or a nomination also looks like a pod that leaves, so the store has the last word."""
        before, after = groups_of(old) if old else (), groups_of(new) if new else ()
        pod = new or old
        if pod is None or not (before or after):
            return
        latest = self._cache.pods.get(pod.name, pod.namespace)
        live = latest if latest and latest.uid == pod.uid and not latest.terminating else None
        present = groups_of(live) if live else ()
        for ref in (*before, *after):
            if ref not in present:
                self.roster(ref).drop_live(pod.uid)
                self._changed(ref)
        for ref in present:
            assert live is not None
            self._roster_to_change(ref).put_live(live)
            self._changed(ref)

    def _roster_to_change(self, ref: GroupRef) -> Roster:
        return self._rosters.get(ref) or self._rosters.setdefault(ref, Roster())

    def _changed(self, ref: GroupRef) -> None:
        if not self.roster(ref):
            self._rosters.pop(ref, None)
        if ref.api is Api.WORKLOAD:
            self.workloads.on_pods_changed(ref)


def _if_members_agree(rules: GroupRules, roster: Roster) -> GroupRules:
    """No pod of a native PodGroup is placed unless all have one scheduler, and the group's priority."""
    if len(roster.scheduler_names) > 1:
        names = ", ".join(sorted(roster.scheduler_names))
        return replace(rules, unsupported=f"its pods must have the same spec.schedulerName, and have {names}")
    if rules.priority is not None and (others := roster.priorities.keys() - {rules.priority}):
        problem = f"its pods must have its spec.priority of {rules.priority}, and one has {min(others)}"
        return replace(rules, unsupported=problem)
    return rules
