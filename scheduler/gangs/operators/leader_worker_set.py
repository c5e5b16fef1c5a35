"""LeaderWorkerSet. Each of its groups, a leader with its workers, is a gang."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec import field

from scheduler.framework import Pod, Role, Unstructured, resource
from scheduler.gangs.operators.entry import Count, Entry, PodSet, Template, own_annotations, size_in
from scheduler.model.pod import Membership
from scheduler.model.wire import Wire

LEADER_WORKER_SETS = resource("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderworkersets")
NAME = "leaderworkerset.sigs.k8s.io/name"
GROUP_INDEX = "leaderworkerset.sigs.k8s.io/group-index"
GROUP_KEY = "leaderworkerset.sigs.k8s.io/group-key"
WORKER_INDEX = "leaderworkerset.sigs.k8s.io/worker-index"
REVISION = "leaderworkerset.sigs.k8s.io/template-revision-hash"
SIZE = "leaderworkerset.sigs.k8s.io/size"
EXCLUSIVE = "leaderworkerset.sigs.k8s.io/exclusive-topology"
_LEADER, _WORKER = "leader", "worker"


class _Group(Wire):
    size: Count = 1
    leader_template: Template | None = None
    worker_template: Template = field(default_factory=dict)


class _Spec(Wire):
    replicas: Count = 1
    leader_worker_template: _Group = field(default_factory=_Group)
    startup_policy: Literal["", "LeaderCreated", "LeaderReady"] = ""


class LeaderWorkerSet(Wire):
    spec: _Spec = field(default_factory=_Spec)

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> "LeaderWorkerSet":
        return msgspec.convert(manifest, cls)


def _membership(pod: Pod) -> Membership | None:
    labels = pod.labels
    name, group = labels.get(NAME), labels.get(GROUP_INDEX) or labels.get(GROUP_KEY)
    if not (name and group):
        return None
    index = labels.get(WORKER_INDEX)
    role = "" if index is None else _LEADER if index == "0" else _WORKER
    size = pod.annotations.get(SIZE, "")
    return Membership(LEADER_WORKER_SETS.kind, name, role, group, labels.get(REVISION, ""), size)


def _roles(workload: Unstructured) -> Iterator[Role]:
    spec, key = LeaderWorkerSet.of(workload.raw).spec, own_annotations(workload).get(EXCLUSIVE, "")
    group = spec.leader_worker_template
    after = [_LEADER] if key or spec.startup_policy == "LeaderReady" else []
    yield Role(_LEADER, 1, group.leader_template or group.worker_template)
    yield Role(_WORKER, max(group.size - 1, 0), group.worker_template, after_ready=after, domain_key=key)


def _sized_by_pod(pod: Pod, of_owner: Sequence[PodSet]) -> Sequence[PodSet]:
    """During a rollout, a group keeps the size that it was made with."""
    if of_owner and SIZE not in pod.annotations:
        return of_owner
    workers = size_in(pod, SIZE) - 1
    if not of_owner:  # The workers are then taken to be like this pod.
        key = pod.annotations.get(EXCLUSIVE, "")
        after = frozenset([_LEADER] if key else ())
        return PodSet(_LEADER, 1, pod), PodSet(_WORKER, workers, pod, after, domain_key=key)
    return [each._replace(size=workers) if each.role == _WORKER and each.size else each for each in of_owner]


ENTRY = Entry(
    LEADER_WORKER_SETS.kind, NAME, _membership, (LEADER_WORKER_SETS,), _roles, sized_by_pod=_sized_by_pod
)
