"""The kinds of workload whose pods are gangs."""

from collections.abc import Iterator

from scheduler.framework import Pod
from scheduler.gangs.operators import jobset, kubeflow, kueue, leader_worker_set, ray
from scheduler.gangs.operators.entry import Entry
from scheduler.gangs.podgroups import GANG_ANNOTATION
from scheduler.model.pod import Membership

BUILT_IN = (
    jobset.ENTRY,
    leader_worker_set.ENTRY,
    kubeflow.PYTORCH_ENTRY,
    kubeflow.MPI_ENTRY,
    ray.ENTRY,
    kueue.ENTRY,  # Last, as Kueue also puts its label on the pods of a LeaderWorkerSet.
)


class Table:
    """The first entry that knows a pod has it."""

    def __init__(self) -> None:
        self._entries = {entry.kind: entry for entry in BUILT_IN}
        self._labels = {entry.label for entry in BUILT_IN}

    def __getitem__(self, kind: str) -> Entry:
        return self._entries[kind]

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    def add(self, entry: Entry) -> None:
        """It goes first, and replaces any other for a kind of that name."""
        self._entries.pop(entry.kind, None)
        self._entries = {entry.kind: entry, **self._entries}
        self._labels.add(entry.label)

    def membership(self, pod: Pod) -> Membership | None:
        if self._labels.isdisjoint(pod.labels) and self._labels.isdisjoint(pod.annotations):
            return None
        if pod.annotations.get(GANG_ANNOTATION) == "false":
            return None
        return next(filter(None, (entry.membership(pod) for entry in self)), None)
