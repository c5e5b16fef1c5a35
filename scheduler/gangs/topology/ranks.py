"""A member's role and rank, as its operator labels them."""

import math
import re

from scheduler.model.pod import Pod

JOB_INDEX = "jobset.sigs.k8s.io/job-index"
_LEADER_WORKER_INDEX = "leaderworkerset.sigs.k8s.io/worker-index"
_LEADER_WORKER_SIZE = "leaderworkerset.sigs.k8s.io/size"
_ROLES = (
    "jobset.sigs.k8s.io/replicatedjob-name",
    "training.kubeflow.org/replica-type",
    "training.kubeflow.org/job-role",
    "ray.io/group",
    "volcano.sh/task-spec",
    "kueue.x-k8s.io/podset",
)
_INDEXES = (
    "batch.kubernetes.io/job-completion-index",
    "training.kubeflow.org/replica-index",
    _LEADER_WORKER_INDEX,
    "kueue.x-k8s.io/pod-group-pod-index",
    "volcano.sh/task-index",
    "apps.kubernetes.io/pod-index",
)
_NUMBER = re.compile(r"[0-9]{1,9}")
_NUMBER_AT_END = re.compile(r"[0-9]{1,9}$")


def role_of(pod: Pod) -> str:
    """Equal for the pods of one template."""
    return _first_of(pod, _ROLES) or ""


def index_of(pod: Pod, label: str = "") -> int | None:
    """Among the pods of its role, or in a JobSet among those of its Job. `label` says where to find it."""
    text = pod.labels.get(label) if label else _first_of(pod, _INDEXES)
    # A controller's names end in random characters, which may happen to be digits.
    if text is None and not label and pod.controller is None and (end := _NUMBER_AT_END.search(pod.name)):
        text = end[0]
    return _number(text)


def job_index_of(pod: Pod) -> int | None:
    return _number(pod.labels.get(JOB_INDEX))


def rank_of(pod: Pod) -> tuple[str, int, float]:
    """A sort key. A pod with no index comes last in its role."""
    index = index_of(pod)
    return role_of(pod), job_index_of(pod) or 0, math.inf if index is None else index


def has_extra_leader(pod: Pod, segment_size: int) -> bool:
    """Whether it is of a LeaderWorkerSet whose workers divide into segments without the leader."""
    size = _number(pod.annotations.get(_LEADER_WORKER_SIZE)) if _LEADER_WORKER_INDEX in pod.labels else None
    return size is not None and segment_size > 1 and size % segment_size == 1


def _first_of(pod: Pod, keys: tuple[str, ...]) -> str | None:
    for written in (pod.labels, pod.annotations):
        for key in keys if written else ():
            if key in written:
                return written[key]
    return None


def _number(text: str | None) -> int | None:
    return int(text) if text and _NUMBER.fullmatch(text) else None
