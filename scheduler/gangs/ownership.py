"""Which PodGroups are berth's. A group names no scheduler, and other schedulers use the same kinds."""

from collections.abc import Collection

from scheduler.framework import Handle, Pod, WriteError, resource
from scheduler.gangs.podgroups import (
    GANG_ANNOTATION,
    VOLCANO_POD_GROUPS,
    Api,
    GroupRef,
    PodGroup,
    scheduler_names_in,
)

# The workloads whose operators create no pods until their Volcano PodGroup is enqueued.
_KUBEFLOW_KINDS = ("JAXJob", "MPIJob", "MXJob", "PaddleJob", "PyTorchJob", "TFJob", "XGBoostJob")
_WAITING_WORKLOADS = {
    (api_version, kind): resource(api_version, kind, f"{kind.lower()}s")
    for api_version, kinds in (("kubeflow.org/v1", _KUBEFLOW_KINDS), ("batch.volcano.sh/v1alpha1", ("Job",)))
    for kind in kinds
}


class Ownership:
    def __init__(self, handle: Handle, enqueue_volcano_groups: bool | None) -> None:
        self._handle = handle
        self._log = handle.log
        self._names = handle._cache.scheduler_names
        self._enqueue_volcano_groups = enqueue_volcano_groups
        self._by_last_pods: dict[GroupRef, tuple[str, bool]] = {}  # The group's UID, and the answer.
        self._mentioned: set[GroupRef] = set()
        self._by_owner: dict[GroupRef, tuple[str, frozenset[str]]] = {}  # The group's UID, and the names.
        self._forbidden: set[str] = set()

    def forget(self, ref: GroupRef) -> None:
        self._by_last_pods.pop(ref, None)
        self._mentioned.discard(ref)
        self._by_owner.pop(ref, None)

    async def is_ours(self, ref: GroupRef, group: PodGroup, pods: Collection[Pod]) -> bool:
        """Its pods decide, also after they are gone. Until then, its workload or its annotations do."""
        if pods:
            self._by_last_pods[ref] = group.uid, any(pod.scheduler_name in self._names for pod in pods)
        uid, ours = self._by_last_pods.get(ref, (None, False))
        if uid == group.uid:
            return ours
        if names := await self._named_by_owner(ref, group) or group.scheduler_names:
            return not names.isdisjoint(self._names)
        is_volcano = ref.api is Api.VOLCANO
        if group.annotated_for_berth or (is_volcano and self._enqueue_volcano_groups):
            return True
        if is_volcano and self._enqueue_volcano_groups is None:
            self._mention(ref, group)
        return False

    async def _named_by_owner(self, ref: GroupRef, group: PodGroup) -> frozenset[str]:
        """The owner is read once for each group, as Volcano may rewrite a waiting group every second."""
        may_enqueue = ref.api is Api.VOLCANO and self._enqueue_volcano_groups is not False
        owner = group.controller if may_enqueue else None
        kind = _WAITING_WORKLOADS.get((owner.api_version, owner.kind)) if owner else None
        if owner is None or kind is None:
            return frozenset()
        uid, names = self._by_owner.get(ref, (None, frozenset[str]()))
        if uid == group.uid:
            return names
        try:
            # A role that was written for the first release may get these kinds, and not list them.
            workload = await self._handle._shared.outside.read(kind, ref.namespace, owner.name, by_get=True)
            names = scheduler_names_in(workload.decode())
        except WriteError as error:
            if error.code not in (403, 404):
                raise
            names = frozenset()
            if error.code == 403 and str(kind) not in self._forbidden:
                self._forbidden.add(str(kind))
                self._log.warning("cannot read the workloads of Volcano PodGroups", permission=f"get {kind}")
        if self._handle._cache.store(VOLCANO_POD_GROUPS).get(ref.name, ref.namespace):
            self._by_owner[ref] = group.uid, names
        return names

    def _mention(self, ref: GroupRef, group: PodGroup) -> None:
        """The group's operator may create no pods until someone enqueues it."""
        if group.status.get("phase", "Pending") == "Pending" and ref not in self._mentioned:
            self._mentioned.add(ref)
            self._log.info(
                "leaving a Volcano PodGroup Pending, as nothing shows that it is berth's",
                group=str(ref),
                advice=f'if it is, annotate it or its workload {GANG_ANNOTATION}: "true"',
            )
