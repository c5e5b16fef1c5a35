"""What each namespace may use, and what it does."""

from collections import Counter
from collections.abc import Collection, Mapping

from scheduler.framework import Handle, Pod
from scheduler.framework.experimental import NodeInfo, cache_of, demand
from scheduler.gangs.members import Members
from scheduler.gangs.podgroups import group_of
from scheduler.model.quota import ELASTIC_QUOTAS, ElasticQuota


class Usage:
    """An aggregate: the requests of each namespace's placed pods, whoever placed them."""

    def __init__(self) -> None:
        self.totals: dict[str, Counter[str]] = {}
        self.pods: dict[str, Pod] = {}
        self.terminating: set[str] = set()

    def add(self, pod: Pod, node: NodeInfo) -> None:
        self.pods[pod.uid] = pod
        if pod.terminating:
            self.terminating.add(pod.uid)
        self.totals.setdefault(pod.namespace, Counter()).update(charge(pod))

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        del self.pods[pod.uid]
        self.terminating.discard(pod.uid)
        totals = self.totals[pod.namespace]
        totals.subtract(charge(pod))
        if not totals["pods"]:
            del self.totals[pod.namespace]


def charge(pod: Pod) -> Mapping[str, int]:
    return {**pod.requests, "pods": demand(pod, "pods")}


class Ledger:
    """Counts nothing until the first quota exists. Where a namespace has several, each of them holds."""

    def __init__(self, handle: Handle) -> None:
        self._cache = cache_of(handle)
        self._members = self._cache.aggregate(Members)
        self.store = handle.watch(ELASTIC_QUOTAS)
        self._by_namespace = self._cache.shared_index(
            self.store, "namespace", lambda quota: (quota.namespace,)
        )

    def quotas(self, namespace: str) -> Collection[ElasticQuota]:
        return self._by_namespace[namespace]

    def guaranteed(self, namespace: str) -> Counter[str]:
        floor: Counter[str] = Counter()
        for quota in self.quotas(namespace):
            floor |= Counter(quota.min)
        return floor

    def used(self, namespace: str) -> Counter[str]:
        return self._cache.aggregate(Usage).totals.get(namespace, Counter())

    def used_with(self, pod: Pod) -> Counter[str]:
        """With this pod placed, and the nominees of its namespace that go before it."""
        total = self.used(pod.namespace).copy()
        total.update(charge(pod))
        for uid, info in self._cache.nominations.items():
            nominee = info.nominees[uid]
            if nominee.namespace == pod.namespace and nominee.priority >= pod.priority and uid != pod.uid:
                total.update(charge(nominee))
        return total

    def is_leaving(self, pod: Pod) -> bool:
        return pod.terminating or pod.uid in self._cache.evicting

    def borrowed(self, namespace: str) -> Counter[str]:
        """Use above the minimum, not counting pods that are on their way out."""
        usage, staying = self._cache.aggregate(Usage), self.used(namespace).copy()
        for uid in usage.terminating | self._cache.evicting:
            if (pod := usage.pods.get(uid)) and pod.namespace == namespace:
                staying.subtract(charge(pod))
        return staying - self.guaranteed(namespace)

    def entitlement(self, pod: Pod) -> list[str]:
        """The guaranteed resources that the pod asks for, if it keeps its namespace within the minimum.

        A gang is judged whole. Were it not, two gangs that both borrow would evict each other for ever.
        """
        floor, total = self.guaranteed(pod.namespace), self.used_with(pod)
        listed = {resource for quota in self.quotas(pod.namespace) for resource in quota.min}
        siblings, needed = self._still_to_place(pod)
        names = {"pods", *pod.requests}.union(*(sibling.requests for sibling in siblings))
        # A device that the minimum does not list is borrowed. Unlisted cpu or memory is just not governed.
        asked = []
        for name in sorted(name for name in names if name in listed or "/" in name):
            rest = sum(sorted([demand(sibling, name) for sibling in siblings], reverse=True)[:needed])
            total[name] += rest
            if rest or demand(pod, name):
                asked.append(name)
        return asked if all(total[resource] <= floor[resource] for resource in asked) else []

    def _still_to_place(self, pod: Pod) -> tuple[list[Pod], int]:
        """The other waiting members of the pod's gang, and how many of them it needs."""
        ref = group_of(pod)
        group = self._members.group(ref) if ref else None
        if ref is None or group is None or (needed := self._members.quorum(ref, group).missing - 1) < 1:
            return [], 0
        unplaced = self._members.unplaced(ref)
        return [other for other in unplaced if other.uid != pod.uid and not other.terminating], needed
