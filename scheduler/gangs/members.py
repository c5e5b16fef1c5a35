"""Who belongs to which PodGroup, and who of them counts towards its minimum."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from scheduler.cache.cache import Cache
from scheduler.cache.reservation import demand
from scheduler.framework import Handle, Index, NodeInfo, Pod
from scheduler.gangs.gang import Quorum
from scheduler.gangs.groups import Groups
from scheduler.gangs.operators.groups import WorkloadGroups
from scheduler.gangs.podgroups import GroupRef, PodGroup, groups_of, task_of
from scheduler.gangs.roster import Successes
from scheduler.gangs.topology.groups import GroupTopologies
from scheduler.gangs.topology.homes import Homes
from scheduler.gangs.topology.levels import Topology
from scheduler.gangs.topology.network import Network


@dataclass(slots=True)
class _Bound:
    """One gang's members that hold room and are not terminating. The sums are made when first asked for."""

    pods: dict[str, Pod] = field(default_factory=dict)
    requests: dict[str, int] = field(default_factory=dict)
    by_task: Counter[str] | None = None
    homes: Homes | None = None
    nodes_version: int = 0
    """That which `homes` was read from."""

    def count(self, pod: Pod, node: NodeInfo, sign: int) -> None:
        for resource in self.requests:
            self.requests[resource] += sign * demand(pod, resource)
        if self.by_task is not None:
            self.by_task[task_of(pod)] += sign
        if self.homes is not None:
            self.homes.count(pod, node.node, sign)


class Members:
    """An aggregate that every profile shares. It knows no groups unless Coscheduling calls `watch`."""

    _unplaced: Index[Pod]

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._bound: dict[GroupRef, _Bound] = {}
        self._groups = Groups(cache)
        self.roster = self._groups.roster
        self.network = Network(cache)
        self._topologies = GroupTopologies(self.network)

    def watch(self, handle: Handle) -> None:
        cache = self._cache
        self._groups.watch(handle)
        self.network.watch(handle)
        self._unplaced = cache.shared_index(
            cache.pods, "gang", lambda pod: () if pod.node_name else groups_of(pod)
        )

    @property
    def workloads(self) -> WorkloadGroups:
        return self._groups.workloads

    def add(self, pod: Pod, node: NodeInfo) -> None:
        for ref in () if pod.terminating else groups_of(pod):
            bound = self._bound.get(ref) or self._bound.setdefault(ref, _Bound())
            bound.pods[pod.uid] = pod
            bound.count(pod, node, 1)

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        for ref in () if pod.terminating else groups_of(pod):
            bound = self._bound[ref]
            del bound.pods[pod.uid]
            bound.count(pod, node, -1)
            if not bound.pods:
                del self._bound[ref]

    @property
    def any_placed(self) -> bool:
        return bool(self._bound) and self._groups.are_watched

    def group(self, ref: GroupRef) -> PodGroup | None:
        group = self._groups.get(ref)
        return group and self._topologies.applied_to(group, self.roster(ref))

    def bound(self, ref: GroupRef) -> Collection[Pod]:
        """Bound or being bound, and not terminating."""
        return self._bound[ref].pods.values() if ref in self._bound else ()

    def placed(self, ref: GroupRef) -> Collection[Pod]:
        """The bound members that stay. A victim stops counting at once, not when the watch shows it."""
        if not self._loses_members(ref):
            return self.bound(ref)
        return [pod for pod in self.bound(ref) if pod.uid not in self._cache.evicting]

    def unplaced(self, ref: GroupRef) -> Collection[Pod]:
        return self._unplaced[ref]

    def finished(self, ref: GroupRef, group: PodGroup) -> Collection[Pod]:
        """Those of the present run."""
        return self.roster(ref).finished(group)

    def successes(self, ref: GroupRef, group: PodGroup) -> Successes:
        return self.roster(ref).successes(group)

    def quorum(self, ref: GroupRef, group: PodGroup, without: Collection[Pod] = ()) -> Quorum:
        """What the gang still lacks, or would lack without these placed members."""
        rules, successes = group.rules, self.successes(ref, group)
        total = rules.min_member - len(self.placed(ref)) - successes.count + len(without)
        if not rules.min_by_task:
            return Quorum(total, {})
        present = self._placed_by_task(ref) + successes.by_task - Counter(map(task_of, without))
        return Quorum(total, Counter(rules.min_by_task) - present)

    def outstanding(self, ref: GroupRef, group: PodGroup) -> dict[str, int]:
        """What minResources asks for beyond what bound members hold and succeeded ones have stood for."""
        wanted = group.rules.min_resources
        if not wanted:
            return {}
        bound, successes, left = self._bound.get(ref) or _Bound(), self.successes(ref, group), {}
        for resource, amount in wanted.items():
            if self.comes_by_claim(resource, bound.pods.values()):
                continue
            if resource not in bound.requests:
                bound.requests[resource] = sum(demand(pod, resource) for pod in bound.pods.values())
            left[resource] = amount - bound.requests[resource] - successes.requests[resource]
        return {resource: amount for resource, amount in left.items() if amount > 0}

    def comes_by_claim(self, resource: str, pods: Collection[Pod]) -> bool:
        """Whether minResources means devices that these members claim. No node has room of that name."""
        is_offered = self._cache.table.largest_allocatable.get(resource)
        return not is_offered and "/" in resource and any(pod.resource_claims for pod in pods)

    def homes(self, ref: GroupRef, topology: Topology) -> Homes:
        bound, version = self._bound.get(ref), self._cache.table.nodes_version
        if bound is None or self._loses_members(ref):
            return self._homes_of(self.placed(ref), topology)
        if bound.homes is None or (bound.homes.topology, bound.nodes_version) != (topology, version):
            bound.homes, bound.nodes_version = self._homes_of(bound.pods.values(), topology), version
        return bound.homes

    def _placed_by_task(self, ref: GroupRef) -> Counter[str]:
        bound = self._bound.get(ref)
        if bound is None or self._loses_members(ref):
            return Counter(map(task_of, self.placed(ref)))
        if bound.by_task is None:
            bound.by_task = Counter(map(task_of, bound.pods.values()))
        return bound.by_task

    def _homes_of(self, pods: Collection[Pod], topology: Topology) -> Homes:
        homes = Homes(topology, self.network)
        for pod in pods:
            homes.count(pod, self._cache.nodes.get(pod.node_name), 1)
        return homes

    def _loses_members(self, ref: GroupRef) -> bool:
        evicting = self._cache.evicting
        return bool(evicting) and ref in self._bound and not self._bound[ref].pods.keys().isdisjoint(evicting)


def members_of(cache: Cache) -> Members:
    return cache.aggregate(Members, lambda: Members(cache))
