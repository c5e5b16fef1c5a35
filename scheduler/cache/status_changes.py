"""Most new versions of a placed pod differ only in their status, and need not be counted again."""

from operator import attrgetter

from scheduler.cache.node_info import NodeInfo
from scheduler.model.pod import Pod

counted_fields = attrgetter(
    "uid",
    "node_name",
    "labels",
    "annotations",
    "controller",
    "membership",
    "priority",
    "terminating",
    "requests",
    "non_zero_requests",
    "resource_claim_statuses",
    "unreadable",
)


class SkipsStatusChanges:
    """For a built-in aggregate that reads only `counted_fields` and what is immutable in a pod's spec."""

    def refresh(self, pod: Pod, node: NodeInfo) -> None:
        """Called in the place of `remove` and `add`. One that keeps the pods takes the new version."""
