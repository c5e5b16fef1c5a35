"""The conditions of each native PodGroup that is berth's. They follow from its pods."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from scheduler.cache.events import FINISHED_PODS, PENDING_PODS, Event
from scheduler.framework import PODS, Handle, Write
from scheduler.gangs.groups import RESOURCES, changed_group
from scheduler.gangs.members import Members
from scheduler.gangs.native import NATIVE_POD_GROUPS, POD_GROUPS_OF_1_36
from scheduler.gangs.podgroups import Api, Disruption, GroupRef, PodGroup, native_group_of
from scheduler.runtime.status_writer import StatusWriter

_LONGEST_MESSAGE = 8192  # In characters. The API server takes 32,768 bytes.


class _Condition(NamedTuple):
    type: str
    status: str
    reason: str
    message: str


_PREEMPTED = _Condition(
    "DisruptionTarget", "True", "PreemptionByScheduler", "berth is preempting all pods of the group"
)
_BACK = _Condition("DisruptionTarget", "False", "Scheduled", "the group's pods have been placed again")


class GroupConditions:
    def __init__(self, handle: Handle, members: Members) -> None:
        self._handle = handle
        self._cache = handle._cache
        self._members = members
        self._preempted: set[GroupRef] = set()
        """Those that have yet to be told so. Their pods may be gone by then."""
        self._writer = StatusWriter(handle, self._refresh)
        self.run = self._writer.run
        for resource in NATIVE_POD_GROUPS:
            handle.need(resource, "patch", subresource="status")
        self._cache.subscribe(self._on_event)

    def _on_event(self, event: Event) -> None:
        resource = event.resource
        if resource is PODS or resource is PENDING_PODS or resource is FINISHED_PODS:
            if (ref := native_group_of(event.new or event.old)) and (group := self._members.group(ref)):
                if group.rules.disruption is Disruption.ALL and self._starts_to_leave_as_victim(event):
                    self._preempted.add(ref)
                self._writer.mark(ref)
        elif (ref := changed_group(event)) and ref.api is Api.NATIVE:
            if event.new is None:
                self._preempted.discard(ref)
            self._writer.mark(ref)

    def _starts_to_leave_as_victim(self, event: Event) -> bool:
        old, new, cache = event.old, event.new, self._cache
        starts = old is not None and not old.terminating and (new is None or new.terminating)
        return starts and old.uid in cache.evicting and old.scheduler_name in cache.scheduler_names

    async def _refresh(self, ref: GroupRef) -> None:
        group = self._members.group(ref)
        if group is None:
            return
        before = conditions_of(group)
        after = before | {
            wanted.type: self._written(wanted, before.get(wanted.type, {}), group)
            for wanted in self._wanted(group, before)
        }
        was_preempted = ref in self._preempted
        if after != before:
            # The list is replaced whole, so the write must fail if somebody else has changed it.
            body = {
                "metadata": {"uid": group.uid, "resourceVersion": group.resource_version},
                "status": {"conditions": list(after.values())},
            }
            await self._writer.patch(
                Write("patch", RESOURCES[group.api_version], body, ref.name, ref.namespace)
            )
        if was_preempted:
            self._preempted.discard(ref)
            self._writer.mark(ref)  # It may be back already.

    def _wanted(self, group: PodGroup, before: dict[str, dict[str, Any]]) -> Iterator[_Condition]:
        ref, members = group.ref, self._members
        if ref in self._preempted:
            yield _PREEMPTED
        if any(name not in self._cache.scheduler_names for name in members.roster(ref).scheduler_names):
            return
        bound = sum(pod.uid not in self._cache.assumed for pod in members.placed(ref))
        is_scheduled = bound + members.successes(ref, group).count >= max(group.rules.min_member, 1)
        was_told = before.get(_PREEMPTED.type, {}).get("message") == _PREEMPTED.message
        if was_told and bound and is_scheduled and ref not in self._preempted:
            yield _BACK
        is_of_1_36 = group.api_version == POD_GROUPS_OF_1_36.api_version
        kind = "PodGroupScheduled" if is_of_1_36 else "PodGroupInitiallyScheduled"
        if before.get(kind, {}).get("status") == "True":
            return  # It tells of the first placement, and never goes back.
        if is_scheduled:
            yield _Condition(kind, "True", "Scheduled", "the group's pods have been placed")
        elif refusal := refusal_of(members, ref):
            yield _Condition(kind, "False", *refusal)

    def _written(self, wanted: _Condition, before: dict[str, Any], group: PodGroup) -> dict[str, Any]:
        now = datetime.fromtimestamp(self._handle.now(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        since = before.get("lastTransitionTime") if before.get("status") == wanted.status else None
        generation = {"observedGeneration": group.generation} if group.generation else {}
        return wanted._asdict() | {"lastTransitionTime": since or now} | generation


def refusal_of(members: Members, ref: GroupRef) -> tuple[str, str] | None:
    """The reason and message that berth has given the first of the waiting pods."""
    told = {
        pod.name: (said.reason, said.message[:_LONGEST_MESSAGE])
        for pod in members.unplaced(ref)
        if (said := pod.scheduled_condition) and said.status == "False"
        if said.reason not in ("", "SchedulingGated") and not pod.terminating
    }
    return told[min(told)] if told else None


def conditions_of(group: PodGroup) -> dict[str, dict[str, Any]]:
    """By type. A CRD without a schema lets anything in."""
    listed = group.status.get("conditions")
    conditions = listed if isinstance(listed, list) else ()
    return {str(each.get("type")): each for each in conditions if isinstance(each, dict)}
