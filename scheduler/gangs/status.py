"""The phase, counts and condition of berth's PodGroups of scheduling.x-k8s.io and of Volcano."""

from collections import Counter
from typing import Any

from scheduler.cache.events import FINISHED_PODS, PENDING_PODS, Event
from scheduler.framework import PODS, Handle, Pod, Write
from scheduler.gangs.conditions import conditions_of, refusal_of
from scheduler.gangs.groups import RESOURCES, changed_group
from scheduler.gangs.members import Members
from scheduler.gangs.ownership import Ownership
from scheduler.gangs.podgroups import POD_GROUPS, VOLCANO_POD_GROUPS, Api, GroupRef, PodGroup, group_of
from scheduler.runtime.reserved_nodes import as_timestamp
from scheduler.runtime.status_writer import StatusWriter

_APIS = (Api.X_K8S, Api.VOLCANO)
_WAITING = "Unschedulable"  # Volcano's type of condition. scheduling.x-k8s.io defines none.


class GroupStatus:
    def __init__(self, handle: Handle, members: Members, enqueue_volcano_groups: bool | None) -> None:
        self._handle = handle
        self._cache = handle._cache
        self._members = members
        self._enqueue_volcano_groups = enqueue_volcano_groups
        self._ownership = Ownership(handle, enqueue_volcano_groups)
        self._told: dict[GroupRef, tuple[str, tuple[str, str] | None]] = {}
        """The group's UID, and the refusal last written to it. A CRD may prune conditions."""
        self._writer = StatusWriter(handle, self._refresh)
        self.run = self._writer.run
        for resource in (POD_GROUPS, VOLCANO_POD_GROUPS):
            handle.need(resource, "patch", subresource="status")
        self._cache.subscribe(self._on_event)

    def _on_event(self, event: Event) -> None:
        resource = event.resource
        if resource is PODS or resource is PENDING_PODS or resource is FINISHED_PODS:
            for pod in (event.old, event.new) if event.action or resource is PENDING_PODS else ():
                if (
                    pod is not None
                    and (ref := group_of(pod))
                    and ref.api in _APIS
                    and self._members.group(ref)
                ):
                    self._writer.mark(ref)
        elif (ref := changed_group(event)) and ref.api in _APIS:
            if event.new is None:
                self._writer.forget(ref)
                self._ownership.forget(ref)
                self._told.pop(ref, None)
            else:
                self._writer.mark(ref)

    async def _refresh(self, ref: GroupRef) -> None:
        group = self._members.group(ref)
        if group is None:
            return
        unplaced = [pod for pod in self._members.unplaced(ref) if not pod.terminating]
        pods = [*unplaced, *self._members.bound(ref), *self._members.finished(ref, group)]
        if not await self._ownership.is_ours(ref, group, pods):
            return
        wanted = self._status(ref, group, pods)
        has_started = (
            sum(bool(pod.node_name) and pod.phase != "Failed" for pod in pods) >= group.rules.min_member
        )
        refusal = None if has_started else refusal_of(self._members, ref)
        metadata = {"uid": group.uid}
        if (
            self._told.get(ref) != (group.uid, refusal)
            and (after := self._conditions(group, refusal)) is not None
        ):
            # The list is replaced whole, so the write must fail if somebody else has changed it.
            wanted["conditions"], metadata["resourceVersion"] = after, group.resource_version
        if any(group.status.get(field, 0) != value for field, value in wanted.items()):
            body = {"metadata": metadata, "status": wanted}
            await self._writer.patch(
                Write("patch", RESOURCES[group.api_version], body, ref.name, ref.namespace)
            )
        if "conditions" in wanted and self._members.group(ref):
            self._told[ref] = group.uid, refusal

    def _conditions(self, group: PodGroup, refusal: tuple[str, str] | None) -> list[dict[str, Any]] | None:
        """None if they are right as they are."""
        conditions = conditions_of(group)
        before = conditions.pop(_WAITING, {})
        is_waiting = before.get("status") == "True"
        if refusal == ((before.get("reason"), before.get("message")) if is_waiting else None):
            return None
        if refusal:
            since = (is_waiting and before.get("lastTransitionTime")) or as_timestamp(self._handle.now())
            said = {"reason": refusal[0], "message": refusal[1], "lastTransitionTime": since}
            conditions[_WAITING] = {"type": _WAITING, "status": "True", **said}
        return list(conditions.values())

    def _status(self, ref: GroupRef, group: PodGroup, pods: list[Pod]) -> dict[str, Any]:
        phases, minimum, before = (
            Counter(pod.phase for pod in pods),
            group.rules.min_member,
            group.status.get("phase"),
        )
        running, succeeded, failed = phases["Running"], phases["Succeeded"], phases["Failed"]
        if not pods and before in ("Finished", "Failed", "Completed"):
            return {}  # Its pods have been cleaned up.
        over = len(pods) == succeeded + failed
        if ref.api is Api.VOLCANO:
            if not pods and self._enqueue_volcano_groups is False:
                return {}
            # Operators create no pods until the group has left Pending.
            bound = sum(bool(pod.node_name) and pod.uid not in self._cache.assumed for pod in pods) - failed
            phase = (
                "Completed" if over and succeeded >= minimum else "Running" if bound >= minimum else "Inqueue"
            )
        elif over and succeeded >= minimum:
            phase = "Finished"
        elif running + succeeded >= minimum:
            phase = "Running"
        elif failed and failed + running + succeeded >= minimum and len(pods) - failed < minimum:
            phase = "Failed"
        else:
            phase = "Scheduling" if len(pods) - failed >= minimum else "Pending"
        return {"phase": phase, "running": running, "succeeded": succeeded, "failed": failed}
