"""A per-node plugin, for the workload that measures what one costs."""

from scheduler.framework import CycleState, Node, Plugin, Pod, Status


class SameRack(Plugin):
    def filter(self, state: CycleState, pod: Pod, node: Node) -> Status | None:
        if node.labels.get("rack") != pod.labels.get("rack"):
            return Status.unresolvable("node(s) were on another rack")
        return None

    def score(self, state: CycleState, pod: Pod, node: Node) -> int:
        return 100 if node.name.endswith("small") else 0
