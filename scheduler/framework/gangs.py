"""What passes between the engine, which places gangs, and the plugin that says what a gang is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scheduler.framework.plugin import Plugin
from scheduler.gangs.podgroups import PodGroup, task_of
from scheduler.model.pod import Pod

INCOMPLETE = "PodGroupIncomplete"
"""A PodScheduled reason. More nodes would not help, so it is not `Unschedulable`."""


class Quorum(NamedTuple):
    """How many more members must be placed: in all, and of each task that has a minimum of its own."""

    total: int
    by_task: Mapping[str, int]

    @property
    def missing(self) -> int:
        return max(self.total, sum(self.by_task.values()), 0)

    def wants(self, pod: Pod) -> bool:
        """Whether placing this member brings the gang closer."""
        return task_of(pod) in self.by_task or self.total > sum(self.by_task.values())

    def after(self, pods: Sequence[Pod]) -> "Quorum":
        left = dict(self.by_task)
        for task in map(task_of, pods if left else ()):
            if task in left:
                left[task] -= 1
        return Quorum(self.total - len(pods), {task: count for task, count in left.items() if count > 0})


@dataclass(frozen=True)
class Gang:
    """A gang that is short of its minimum, and has enough waiting members to reach it."""

    group: PodGroup
    waiting: Sequence[Pod]
    placed: Sequence[Pod]
    home: str | None
    """The topology domain that most of the placed members are in."""
    quorum: Quorum
    hold_after: float
    """Seconds of waiting after which room is held for it; infinite for never."""


class GangTrial(NamedTuple):
    """In the CycleState, under this class as the key, while the engine tries a gang as a whole."""

    domain: str | None
    """The value of the gang's topology key that its members must have in this try."""


class GangPlugin(Plugin):
    def gang_of(self, pod: Pod) -> Gang | None:
        """The gang that this pod must be placed with. With None, it gets an attempt of its own."""
        raise NotImplementedError

    def is_broken(self, pod: Pod) -> bool:
        """Whether some of the pod's gang holds room, yet too little of it to run."""
        raise NotImplementedError
