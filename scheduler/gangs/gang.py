"""A gang that is short of its minimum, as it stands at the start of one decision."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from scheduler.gangs.podgroups import Api, GroupRef, GroupRules, PodGroup, groups_of, task_of
from scheduler.gangs.topology.levels import Domain
from scheduler.model.pod import Pod

PLUGIN = "Coscheduling"
INCOMPLETE = "PodGroupIncomplete"
"""A PodScheduled reason. More nodes would not help, so it is not `Unschedulable`."""

_OF_ONE = GroupRules()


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
    ref: GroupRef
    group: PodGroup
    waiting: Sequence[Pod]
    placed: Sequence[Pod]
    home: Domain | None
    """The domain at its required levels that most of the placed members are in."""
    quorum: Quorum
    outstanding: Mapping[str, int]
    """What minResources still asks for.

    Empty once the gang has started, since waiting would then only hurt.
    """
    was_nominated: bool = False
    """When its decision began. Each trial then takes the members' nominations away."""

    @classmethod
    def of_one(cls, pod: Pod) -> "Gang":
        """A pod with no PodGroup, so that room can be planned and reserved for it in the same way."""
        ref = ref_of_one(pod)
        group = PodGroup(
            name=pod.name, uid=pod.uid, ref=ref, api_version="", created=pod.created, rules=_OF_ONE
        )
        return cls(ref, group, (pod,), (), None, Quorum(1, {}), {})

    @property
    def is_one_pod(self) -> bool:
        return self.group.rules is _OF_ONE

    @property
    def name(self) -> str:
        return f'pod "{self.waiting[0].key}"' if self.is_one_pod else self.ref.title

    @property
    def identity(self) -> tuple[GroupRef, str]:
        """Offline, a UID is made from the name, which groups of different APIs may share."""
        return self.ref, self.group.uid

    def is_of(self, group: PodGroup | None) -> bool:
        """Whether this is still its PodGroup, with the same rules."""
        return group is not None and (group.uid, group.rules) == (self.group.uid, self.group.rules)

    @cached_property
    def lacks_members(self) -> int:
        return self.quorum.after(self.waiting).missing

    @cached_property
    def priority(self) -> int:
        return max(pod.priority for pod in self.waiting)

    @property
    def rank(self) -> tuple[int, float, str]:
        return rank_of(self.priority, self.group)


def ref_of_one(pod: Pod) -> GroupRef:
    """No PodGroup has a slash in its name."""
    return GroupRef(Api.X_K8S, pod.namespace, f"/{pod.uid}")


def rank_of(priority: int, group: PodGroup) -> tuple[int, float, str]:
    """Among gangs, the lowest goes first."""
    return -priority, group.created, group.key


class GangTrial(NamedTuple):
    """In the CycleState, under this class as the key, while a gang is tried as a whole."""

    domain: Domain | None
    """Where the member must be in this try."""
    is_estimate: bool = False
    """The member stands for all of its shape, so it is not held to the domain of its own segment."""


def shape(pod: Pod) -> Hashable:
    """Pods of one shape need the same room on the same nodes."""
    return (
        pod.scheduler_name,
        tuple(pod.requests.items()),
        pod.node_selector,
        pod.node_affinity.required,
        pod.tolerations,
        pod.required_features,
        pod.host_ports,
        pod.pod_affinity,
        pod.spread,
        repr(pod.volumes) if pod.volumes else "",
        pod.resource_claims,
        groups_of(pod)[1:] if pod.scheduling_group else (),
    )


def by_shape(pods: Iterable[Pod]) -> list[list[Pod]]:
    alike: dict[Hashable, list[Pod]] = {}
    for pod in pods:
        alike.setdefault(shape(pod), []).append(pod)
    return list(alike.values())
