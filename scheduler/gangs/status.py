"""The phase and counts of each PodGroup that is berth's."""

from collections import Counter
from typing import Any

from scheduler.framework import PODS, Handle, Pod, Write
from scheduler.framework.experimental import FINISHED_PODS, INCOMPLETE, PENDING_PODS, Event, cache_of
from scheduler.gangs.members import Members
from scheduler.gangs.ownership import Ownership
from scheduler.gangs.podgroups import POD_GROUPS, VOLCANO_POD_GROUPS, GroupRef, PodGroup, group_of
from scheduler.runtime.status_writer import StatusWriter


class GroupStatus:
    def __init__(self, handle: Handle, members: Members, enqueue_volcano_groups: bool | None) -> None:
        self._handle = handle
        self._cache = cache_of(handle)
        self._members = members
        self._enqueue_volcano_groups = enqueue_volcano_groups
        self._ownership = Ownership(handle, enqueue_volcano_groups)
        self._keeper = StatusWriter(handle, self._refresh)
        self._recount: set[GroupRef] = set()
        self.run = self._keeper.run
        for resource in (POD_GROUPS, VOLCANO_POD_GROUPS):
            handle.need(resource, "patch", subresource="status")
        self._cache.subscribe(self._on_event)

    def _on_event(self, event: Event) -> None:
        resource = event.resource
        if resource is PODS or resource is PENDING_PODS or resource is FINISHED_PODS:
            for pod in (event.old, event.new) if event.action else ():
                if pod is not None and (ref := group_of(pod)) and self._members.group(ref):
                    self._keeper.mark(ref)
                    if resource is PENDING_PODS:
                        self._recount.add(ref)
        elif resource.kind == "PodGroup":
            group = event.new or event.old
            ref = GroupRef(resource == VOLCANO_POD_GROUPS, group.namespace, group.name)
            if event.new is None:
                self._keeper.forget(ref)
                self._ownership.forget(ref)
                self._recount.discard(ref)
            else:
                self._keeper.mark(ref)

    async def _refresh(self, ref: GroupRef) -> None:
        group = self._members.group(ref)
        if group is None:
            return
        unplaced = [pod for pod in self._members.unplaced(ref) if not pod.terminating]
        if ref in self._recount:
            self._recount.discard(ref)
            self._retell(ref, group, unplaced)
        pods = [*unplaced, *self._members.bound(ref), *self._members.finished(ref, group)]
        if not await self._ownership.is_ours(ref, group, pods):
            return
        wanted = self._status(ref, group, pods)
        if any(group.status.get(field, 0) != value for field, value in wanted.items()):
            resource = VOLCANO_POD_GROUPS if ref.volcano else POD_GROUPS
            body = {"metadata": {"uid": group.uid}, "status": wanted}
            await self._keeper.patch(Write("patch", resource, body, ref.name, ref.namespace))

    def _retell(self, ref: GroupRef, group: PodGroup, unplaced: list[Pod]) -> None:
        """Members say how many are missing. Retrying them on each arrival would be quadratic."""
        incomplete = self._members.quorum(ref, group).after(unplaced).missing > 0
        self._handle.wake(
            [
                pod
                for pod in unplaced
                if incomplete or (pod.scheduled_condition and pod.scheduled_condition.reason == INCOMPLETE)
            ]
        )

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
        if ref.volcano:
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
