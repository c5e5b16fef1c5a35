"""Which PodGroups are berth's. A group names no scheduler, and other schedulers use the same kinds."""

from collections.abc import Collection

from scheduler.framework import Handle, Pod
from scheduler.framework.experimental import cache_of
from scheduler.model.gang import GANG_ANNOTATION, GroupRef, PodGroup


class Ownership:
    def __init__(self, handle: Handle, enqueue_volcano_groups: bool | None) -> None:
        self._log = handle.log
        self._names = cache_of(handle).scheduler_names
        self._enqueue_volcano_groups = enqueue_volcano_groups
        self._by_last_pods: dict[GroupRef, tuple[str, bool]] = {}  # The group's UID, and the answer.
        self._mentioned: set[GroupRef] = set()

    def forget(self, ref: GroupRef) -> None:
        self._by_last_pods.pop(ref, None)
        self._mentioned.discard(ref)

    def is_ours(self, ref: GroupRef, group: PodGroup, pods: Collection[Pod]) -> bool:
        """Its pods decide, also after they are gone. Before it has any, its annotations do."""
        if pods:
            self._by_last_pods[ref] = group.uid, any(pod.scheduler_name in self._names for pod in pods)
        uid, ours = self._by_last_pods.get(ref, (None, False))
        if uid == group.uid:
            return ours
        if group.scheduler_names:
            return not group.scheduler_names.isdisjoint(self._names)
        if group.annotated_for_berth or (ref.volcano and self._enqueue_volcano_groups):
            return True
        if ref.volcano and self._enqueue_volcano_groups is None:
            self._mention(ref, group)
        return False

    def _mention(self, ref: GroupRef, group: PodGroup) -> None:
        """The group's operator may create no pods until someone enqueues it."""
        if group.status.get("phase", "Pending") == "Pending" and ref not in self._mentioned:
            self._mentioned.add(ref)
            self._log.info(
                "leaving a Volcano PodGroup Pending, as nothing shows that it is berth's",
                group=str(ref),
                advice=f'if it is, annotate it or its workload {GANG_ANNOTATION}: "true"',
            )
