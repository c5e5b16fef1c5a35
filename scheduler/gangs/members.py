"""Who belongs to which PodGroup, and who of them counts towards its minimum."""

from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field

from scheduler.cache.cache import Cache
from scheduler.cache.events import FINISHED_PODS, Event
from scheduler.cache.reservation import demand
from scheduler.framework import Handle, Index, NodeInfo, Pod, Store
from scheduler.gangs.gang import Quorum
from scheduler.gangs.podgroups import POD_GROUPS, VOLCANO_POD_GROUPS, GroupRef, PodGroup, group_of

# The Jobs of one JobSet run one after another in one PodGroup, so they are one workload.
_JOBSET_LABELS = (
    "jobset.sigs.k8s.io/jobset-name",
    "jobset.sigs.k8s.io/jobset-uid",
    "jobset.sigs.k8s.io/restart-attempt",
)


@dataclass(slots=True)
class _Bound:
    """One gang's members that hold room and are not terminating. The sums are made when first asked for."""

    pods: dict[str, Pod] = field(default_factory=dict)
    requests: dict[str, int] = field(default_factory=dict)
    domains: Counter[str | None] | None = None
    domains_of: tuple[str, int] = ("", 0)
    """The label that `domains` counts by, and the version of the nodes that it was read from."""

    def count(self, pod: Pod, node: NodeInfo, sign: int) -> None:
        for resource in self.requests:
            self.requests[resource] += sign * demand(pod, resource)
        if self.domains is not None:
            self.domains[node.node.labels.get(self.domains_of[0]) if node.node else None] += sign


class Members:
    """An aggregate that every profile shares. It knows no groups unless Coscheduling calls `watch`."""

    _unplaced: Index[Pod]
    _finished: Index[Pod]

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._bound: dict[GroupRef, _Bound] = {}
        self._groups: dict[bool, Store[PodGroup]] = {}
        self._outlived: dict[GroupRef, set[Hashable]] = {}
        """The workloads, and the ownerless pods, that were there when the gang's last member finished."""

    def watch(self, handle: Handle) -> None:
        cache = self._cache
        if not self._groups:
            cache.subscribe(self._on_event)
        self._groups = {False: handle.watch(POD_GROUPS), True: handle.watch(VOLCANO_POD_GROUPS)}
        self._unplaced = cache.shared_index(
            cache.pods, "gang", lambda pod: () if pod.node_name else _ref(pod)
        )
        self._finished = cache.shared_index(cache.finished, "gang", _ref)

    def add(self, pod: Pod, node: NodeInfo) -> None:
        if not pod.terminating and (ref := group_of(pod)):
            bound = self._bound.get(ref) or self._bound.setdefault(ref, _Bound())
            bound.pods[pod.uid] = pod
            bound.count(pod, node, 1)

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        if not pod.terminating and (ref := group_of(pod)):
            bound = self._bound[ref]
            del bound.pods[pod.uid]
            bound.count(pod, node, -1)
            if not bound.pods:
                del self._bound[ref]

    @property
    def any_placed(self) -> bool:
        return bool(self._bound and self._groups)

    def group(self, ref: GroupRef) -> PodGroup | None:
        return self._groups[ref.volcano].get(ref.name, ref.namespace) if self._groups else None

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
        """Without those of an earlier run, once the next run has pods.

        A finished pod of the same workload as a live one is of this run. Any other is of an earlier run if it
        started before the PodGroup was created, or if it never existed beside a workload that is live now.
        """
        finished = self._finished[ref]
        if not finished or not (live := [*self.bound(ref), *self.unplaced(ref)]):
            return finished
        workloads = set(map(_workload, live)) - {None}
        strangers = [pod for pod in finished if _workload(pod) not in workloads]
        if not self._are_a_run(ref, group, strangers, live):
            strangers = [pod for pod in strangers if pod.started is not None and pod.started < group.created]
        earlier = {pod.uid for pod in strangers}
        return [pod for pod in finished if pod.uid not in earlier]

    def _are_a_run(self, ref: GroupRef, group: PodGroup, strangers: list[Pod], live: list[Pod]) -> bool:
        if len(strangers) >= group.rules.min_member:
            return not self._overlap(ref, strangers, live)
        # Most of that run may have been cleaned up. But a gang can also be made of several workloads.
        is_owned = all(map(_workload, (*strangers, *live)))
        if not strangers or not is_owned or len(strangers) < len(self._finished[ref]):
            return False
        if ref in self._outlived:
            return self._outlived[ref].isdisjoint(map(_workload, live))
        return max(pod.started or pod.created for pod in strangers) < min(pod.created for pod in live)

    def succeeded(self, ref: GroupRef, group: PodGroup) -> list[Pod]:
        """Those that have done their part. A pod that exits with 0 because it was told to stop has not."""
        finished = self.finished(ref, group)
        return [
            pod for pod in finished if pod.phase == "Succeeded" and not (pod.disrupted or pod.terminating)
        ]

    def quorum(self, ref: GroupRef, group: PodGroup) -> Quorum:
        """What the gang still lacks."""
        rules, placed = group.rules, self.placed(ref)
        if not rules.min_by_task:
            lacking = rules.min_member - len(placed)
            return Quorum(lacking - len(self.succeeded(ref, group)) if lacking > 0 else lacking, {})
        return Quorum(rules.min_member, rules.min_by_task).after([*self.succeeded(ref, group), *placed])

    def falls_short(self, ref: GroupRef, group: PodGroup, without: Collection[str]) -> bool:
        """Whether the gang would be below its minimum without these placed members, given by UID."""
        rules, placed = group.rules, self.placed(ref)
        if not rules.min_by_task:
            lacking = rules.min_member - len(placed) + len(without)
            return lacking > 0 and lacking > len(self.succeeded(ref, group))
        staying = [pod for pod in placed if pod.uid not in without]
        return (
            Quorum(rules.min_member, rules.min_by_task).after([*self.succeeded(ref, group), *staying]).missing
            > 0
        )

    def outstanding(self, ref: GroupRef, group: PodGroup) -> dict[str, int]:
        """What minResources asks for beyond what bound members hold and succeeded ones have stood for."""
        wanted = group.rules.min_resources
        if not wanted:
            return {}
        bound, succeeded, left = self._bound.get(ref) or _Bound(), self.succeeded(ref, group), {}
        for resource, amount in wanted.items():
            if self.comes_by_claim(resource, bound.pods.values()):
                continue
            if resource not in bound.requests:
                bound.requests[resource] = sum(demand(pod, resource) for pod in bound.pods.values())
            left[resource] = (
                amount - bound.requests[resource] - sum(demand(pod, resource) for pod in succeeded)
            )
        return {resource: amount for resource, amount in left.items() if amount > 0}

    def comes_by_claim(self, resource: str, pods: Collection[Pod]) -> bool:
        """Whether minResources means devices that these members claim. No node has room of that name."""
        is_offered = self._cache.table.largest_allocatable.get(resource)
        return not is_offered and "/" in resource and any(pod.resource_claims for pod in pods)

    def domains(self, ref: GroupRef, key: str) -> list[str]:
        """Where the placed members are, the domain with most of them first."""
        bound, version = self._bound.get(ref), (key, self._cache.table.nodes_version)
        if bound is None:
            return []
        counts = bound.domains
        if self._loses_members(ref):
            counts = self._count_domains(self.placed(ref), key)
        elif counts is None or bound.domains_of != version:
            counts = self._count_domains(bound.pods.values(), key)
            bound.domains, bound.domains_of = counts, version
        held = (domain for domain, count in counts.items() if domain is not None and count > 0)
        return sorted(held, key=lambda domain: (-counts[domain], domain))

    def _count_domains(self, pods: Collection[Pod], key: str) -> Counter[str | None]:
        hosts = (self._cache.nodes.get(pod.node_name) for pod in pods)
        return Counter(node.labels.get(key) if node else None for node in hosts)

    def _loses_members(self, ref: GroupRef) -> bool:
        evicting = self._cache.evicting
        return bool(evicting) and ref in self._bound and not self._bound[ref].pods.keys().isdisjoint(evicting)

    def _overlap(self, ref: GroupRef, finished: list[Pod], live: list[Pod]) -> bool:
        """Whether an ownerless pod was there while ownerless ones that have since finished still ran."""
        starts = [pod.started or pod.created for pod in finished if _workload(pod) is None]
        outlived, last_start = self._outlived.get(ref, ()), max(starts, default=None)
        return last_start is not None and any(
            pod.uid in outlived or pod.created < last_start for pod in live if _workload(pod) is None
        )

    def _on_event(self, event: Event) -> None:
        if event.resource is not FINISHED_PODS or (ref := group_of(event.new or event.old)) is None:
            return
        if event.new is None and not self._finished[ref]:
            self._outlived.pop(ref, None)
        elif event.new is not None and event.old is not None:
            self._outlived[ref] = {
                _workload(pod) or pod.uid for pod in (*self.bound(ref), *self.unplaced(ref))
            }


def _ref(pod: Pod) -> tuple[GroupRef, ...]:
    ref = group_of(pod)
    return (ref,) if ref else ()


def _workload(pod: Pod) -> Hashable | None:
    if _JOBSET_LABELS[0] in pod.labels:
        return tuple(map(pod.labels.get, _JOBSET_LABELS))
    return pod.controller.uid if pod.controller else None
