"""Kueue's groups of plain pods. They have no owner, so each pod says how many there are."""

from collections.abc import Sequence

from scheduler.framework import Pod
from scheduler.gangs.operators.entry import Entry, PodSet, size_in
from scheduler.model.pod import Membership

_KIND = "Kueue group"
_NAME = "kueue.x-k8s.io/pod-group-name"
_TOTAL = "kueue.x-k8s.io/pod-group-total-count"
_FAST_ADMISSION = "kueue.x-k8s.io/pod-group-fast-admission"


def _membership(pod: Pod) -> Membership | None:
    """Fast admission is for pods that are created one after another, as a StatefulSet's are."""
    name = pod.labels.get(_NAME) or pod.annotations.get(_NAME)
    if not name or pod.annotations.get(_FAST_ADMISSION) == "true":
        return None
    return Membership(_KIND, name, size=pod.annotations.get(_TOTAL, ""))


def _sized_by_pod(pod: Pod, of_owner: Sequence[PodSet]) -> Sequence[PodSet]:
    return [PodSet("", size_in(pod, _TOTAL))]


ENTRY = Entry(_KIND, _NAME, _membership, sized_by_pod=_sized_by_pod)
