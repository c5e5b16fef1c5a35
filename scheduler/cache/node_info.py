"""A node name's row, and the pods that hold room under that name."""

from scheduler.model.node import Node
from scheduler.model.pod import Pod


class NodeInfo:
    """Lives while the node exists or any pod names it: a pod may arrive before its node or outlive it."""

    __slots__ = ("name", "node", "nominees", "non_zero", "outside_changes", "pods", "requested", "row")

    def __init__(self, name: str, row: int) -> None:
        self.name = name
        self.row = row
        self.node: Node | None = None
        self.pods: dict[str, Pod] = {}
        """Bound and assumed pods, by UID."""
        self.nominees: dict[str, Pod] = {}
        self.requested: dict[str, int] = {}
        """Exact totals, with the number of pods under `pods`."""
        self.non_zero = {"cpu": 0, "memory": 0}
        self.outside_changes = 0
        """Counts changes that berth did not decide, after which a decision is worth checking again."""

    def held(self, resource: str, priority: int) -> int:
        """What nominees keep from a pod of this priority."""
        return sum(
            demand(nominee, resource) for nominee in self.nominees.values() if nominee.priority >= priority
        )


def demand(pod: Pod, resource: str) -> int:
    """A pod's request, where every pod also takes one of `pods`."""
    return pod.requests.get(resource, 1 if resource == "pods" else 0)
