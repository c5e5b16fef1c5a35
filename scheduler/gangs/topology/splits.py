"""The ways in which a gang is split into parts that each keep together."""

from collections import Counter
from collections.abc import Hashable, Mapping

from scheduler.gangs.topology.ranks import has_extra_leader, index_of, job_index_of, role_of
from scheduler.model.pod import Pod
from scheduler.model.selectors import Selector
from scheduler.model.wire import Value


class PodSets(Value, frozen=True):
    """Kueue's: the pods of one template, or of all that give the same `group`."""

    group: str = ""

    def part_of(self, pod: Pod, job_sizes: Mapping[str, int]) -> Hashable | None:
        return "" if self.group else role_of(pod)


class SubGroups(Value, frozen=True):
    """Volcano's: the selected pods that agree on some labels."""

    name: str
    selector: Selector
    label_keys: tuple[str, ...]
    size: int
    minimum: int

    def part_of(self, pod: Pod, job_sizes: Mapping[str, int]) -> Hashable | None:
        values = tuple(map(pod.labels.get, self.label_keys))
        return values if None not in values and self.selector.matches(pod.labels) else None


class Segments(Value, frozen=True):
    """Runs of `size` consecutive ranks of one role. A size of 0 stands for one Job of a JobSet."""

    size: int
    index_label: str = ""

    def part_of(self, pod: Pod, job_sizes: Mapping[str, int]) -> Hashable | None:
        """None if the pod has no index."""
        role, job, index = role_of(pod), job_index_of(pod), index_of(pod, self.index_label)
        if not self.size:
            return None if job is None else (role, job)
        if index is None:
            return None
        if self.index_label:
            return role, index // self.size
        if has_extra_leader(pod, self.size):
            index = max(index - 1, 0)
        return role, (index + (job * job_sizes.get(role, 0) if job else 0)) // self.size


Split = PodSets | SubGroups | Segments


class SubGroupCount:
    """How many members it takes for every subgroup to be whole, and for there to be enough subgroups."""

    def __init__(self, policies: tuple[SubGroups, ...]) -> None:
        self.policies = policies
        self._pods: Counter[tuple[SubGroups, Hashable]] = Counter()
        self._sub_groups: Counter[SubGroups] = Counter()
        self._in_those_that_exist = 0

    @property
    def members(self) -> int:
        absent = (max(each.minimum - self._sub_groups[each], 0) * each.size for each in self.policies)
        return self._in_those_that_exist + sum(absent)

    def count(self, pod: Pod, sign: int) -> None:
        for policy in self.policies:
            if (part := policy.part_of(pod, {})) is not None:
                before = self._pods.pop((policy, part), 0)
                if after := before + sign:
                    self._pods[policy, part] = after
                self._sub_groups[policy] += bool(after) - bool(before)
                self._in_those_that_exist += (after and max(after, policy.size)) - (
                    before and max(before, policy.size)
                )
                return
        self._in_those_that_exist += sign
