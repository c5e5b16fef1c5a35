"""Who belongs to which PodGroup."""

from collections import Counter
from collections.abc import Collection

from scheduler.framework import Handle, Index, Node, Pod, Store
from scheduler.framework.experimental import NodeInfo, Quorum, cache_of
from scheduler.gangs.podgroups import POD_GROUPS, VOLCANO_POD_GROUPS, GroupRef, PodGroup, group_of


class Members:
    """An aggregate that every profile shares. It knows no groups unless Coscheduling calls `watch`."""

    def __init__(self) -> None:
        self._placed: dict[GroupRef, dict[str, Pod]] = {}
        self._groups: dict[bool, Store[PodGroup]] = {}
        self._evicting: set[str] = set()
        self._unplaced: Index[Pod]
        self._finished: Index[Pod]

    def watch(self, handle: Handle) -> None:
        cache = cache_of(handle)
        self._evicting = cache.evicting
        self._groups = {False: handle.watch(POD_GROUPS), True: handle.watch(VOLCANO_POD_GROUPS)}
        self._unplaced = cache.shared_index(
            cache.pods, "gang", lambda pod: () if pod.node_name else _ref(pod)
        )
        self._finished = cache.shared_index(cache.finished, "gang", _ref)

    def add(self, pod: Pod, node: NodeInfo) -> None:
        if not pod.terminating and (ref := group_of(pod)):
            self._placed.setdefault(ref, {})[pod.uid] = pod

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        if not pod.terminating and (ref := group_of(pod)):
            del self._placed[ref][pod.uid]
            if not self._placed[ref]:
                del self._placed[ref]

    @property
    def any_placed(self) -> bool:
        return bool(self._placed and self._groups)

    def group(self, ref: GroupRef) -> PodGroup | None:
        return self._groups[ref.volcano].get(ref.name, ref.namespace) if self._groups else None

    def is_leaving(self, pod: Pod) -> bool:
        return pod.terminating or pod.uid in self._evicting

    def bound(self, ref: GroupRef) -> Collection[Pod]:
        """Bound or being bound, and not terminating."""
        return self._placed[ref].values() if ref in self._placed else ()

    def placed(self, ref: GroupRef) -> Collection[Pod]:
        """The bound members that stay. A victim stops counting at once, not when the watch shows it."""
        bound = self._placed.get(ref, {})
        if not self._evicting or bound.keys().isdisjoint(self._evicting):
            return bound.values()
        return [pod for uid, pod in bound.items() if uid not in self._evicting]

    def unplaced(self, ref: GroupRef) -> Collection[Pod]:
        return self._unplaced[ref]

    def finished(self, ref: GroupRef, group: PodGroup) -> Collection[Pod]:
        """Without those of an earlier run under the same name, once the next run has pods.

        Such a pod started before the PodGroup was created, and has no owner in common with the new pods.
        """
        finished = self._finished[ref]
        earlier = {pod.uid for pod in finished if pod.started is not None and pod.started < group.created}
        if not earlier or not (live := [*self.bound(ref), *self.unplaced(ref)]):
            return finished
        owners = {pod.controller.uid for pod in live if pod.controller}
        return [
            pod
            for pod in finished
            if pod.uid not in earlier or (pod.controller and pod.controller.uid in owners)
        ]

    def quorum(self, ref: GroupRef, group: PodGroup) -> Quorum:
        """What the gang still lacks. Members that have succeeded did their part."""
        rules, placed = group.rules, self.placed(ref)
        if not rules.min_by_task:
            lacking = rules.min_member - len(placed)
            return Quorum(lacking - len(self._succeeded(ref, group)) if lacking > 0 else lacking, {})
        return Quorum(rules.min_member, rules.min_by_task).after([*self._succeeded(ref, group), *placed])

    def falls_short(self, ref: GroupRef, group: PodGroup, without: Collection[str]) -> bool:
        """Whether the gang would be below its minimum without these placed members, given by UID."""
        rules, succeeded, placed = group.rules, self._succeeded(ref, group), self.placed(ref)
        if not rules.min_by_task:
            return len(succeeded) + len(placed) - len(without) < rules.min_member
        staying = [pod for pod in placed if pod.uid not in without]
        return Quorum(rules.min_member, rules.min_by_task).after([*succeeded, *staying]).missing > 0

    def domains(self, ref: GroupRef, key: str, nodes: Store[Node]) -> list[str]:
        """Where the placed members are, the domain with most of them first."""
        hosts = (nodes.get(member.node_name) for member in self.placed(ref))
        counts = Counter(node.labels[key] for node in hosts if node and key in node.labels)
        return sorted(counts, key=lambda domain: (-counts[domain], domain))

    def _succeeded(self, ref: GroupRef, group: PodGroup) -> list[Pod]:
        return [pod for pod in self.finished(ref, group) if pod.phase == "Succeeded"]


def _ref(pod: Pod) -> tuple[GroupRef, ...]:
    ref = group_of(pod)
    return (ref,) if ref else ()
