"""What each namespace is owed, what it may use at most, and what it has borrowed."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping

from scheduler.cache.reservation import Purpose, Reservation, total_demand
from scheduler.framework import NODES, Handle, Pod
from scheduler.framework.devices import QUOTA_SUFFIX, claim_keys, uses_devices
from scheduler.framework.experimental import allocates_devices
from scheduler.gangs.gangs import Gangs
from scheduler.gangs.podgroups import GroupRef, group_of
from scheduler.model.device_claims import RESOURCE_CLAIMS, ResourceClaim
from scheduler.model.quota import ELASTIC_QUOTAS, ElasticQuota
from scheduler.teams.devices import Devices, class_named_by
from scheduler.teams.usage import Totals, Usage

SYSTEM_CRITICAL = 2_000_000_000


def is_device(resource: str) -> bool:
    return "/" in resource


class Quotas:
    """Counts nothing until the first quota exists. Where a namespace has several, each of them holds."""

    def __init__(self, handle: Handle) -> None:
        self._shared = shared = handle._shared
        self._cache = shared.cache
        self._members = shared.get(Gangs).members
        self.store = handle.watch(ELASTIC_QUOTAS)
        self._by_namespace = self._cache.shared_index(
            self.store, "namespace", lambda quota: (quota.namespace,)
        )
        self._devices = Devices(handle) if allocates_devices(handle) else None
        self._of_gang: tuple[object, list[str]] = None, []

    def of(self, namespace: str) -> Collection[ElasticQuota]:
        return self._by_namespace[namespace]

    def minimum(self, namespace: str) -> dict[str, int]:
        """With an entry, if only of 0, for each resource that is listed.

        A minimum for a device class holds under the class's other names too, unless they are listed.
        """
        floor: dict[str, int] = {}
        for quota in self.of(namespace):
            floor |= {name: max(amount, floor.get(name, 0)) for name, amount in quota.min.items()}
        implied: Counter[str] = Counter()
        for name, amount in floor.items():
            if self._devices and (class_name := class_named_by(name)):
                implied.update(dict.fromkeys(self._devices.names(class_name), amount))
        return {**implied, **floor} if implied else floor

    # Use

    @property
    def _usage(self) -> Usage:
        return self._cache.aggregate(Usage, self._start_counting)

    def _start_counting(self) -> Usage:
        usage = Usage(self._cache, self._devices)
        self._cache.subscribe(usage.on_event, to=[NODES, RESOURCE_CLAIMS], first=True)
        return usage

    def used(self, namespace: str) -> Counter[str]:
        return self._as_resources(self._usage.of_all.get(namespace))

    def counts_claim(self, claim: ResourceClaim) -> bool:
        """Whether a placed pod lists it, or one that has room reserved might."""
        totals = self._usage.of_all.get(claim.namespace)
        return bool(totals and claim.key in totals.claims) or bool(
            self._cache.reservations.in_namespace(claim.namespace)
        )

    def nodes_of(self, namespace: str) -> set[str]:
        """Where the namespace has pods, or room reserved."""
        totals = self._usage.of_all.get(namespace)
        reserved = (name for each in self._cache.reservations.in_namespace(namespace) for name in each.places)
        return {*reserved, *(totals.nodes if totals else ())}

    def held_by(self, pods: Collection[Pod], *, beyond_use: bool = False) -> Counter[str]:
        """Their requests and their claims' devices.

        With `beyond_use`, it leaves out claims that the namespace's use includes already.
        """
        total = total_demand(pods)
        if self._devices and any(uses_devices(pod, self._devices.extended_resources) for pod in pods):
            total.update(self._listed_claims(pods, beyond_use=beyond_use))
            total.update(self._served_by_devices(pods))
        return total

    def new_devices(self, pod: Pod) -> dict[str, int]:
        """What a waiting pod's claims would add to its namespace's use, under one name for each class."""
        added = self._listed_claims((pod,), beyond_use=True) if self.of(pod.namespace) else {}
        return {name: count for name, count in added.items() if name.endswith(QUOTA_SUFFIX)}

    def names_of(self, resource: str) -> Iterable[str]:
        """All under which one of `new_devices` counts. Any other resource has only its own."""
        class_name = class_named_by(resource) if resource.endswith(QUOTA_SUFFIX) else None
        return self._devices.names(class_name) if self._devices and class_name else (resource,)

    def claimed_by(self, pods: Collection[Pod]) -> set[str]:
        """The names of what they have from DeviceClasses, and not from device plugins."""
        if self._devices is None:
            return set()
        requested = {name for pod in pods for name in self._devices.not_offered(pod)}
        served = requested & self._devices.extended_resources.keys()
        return {*self._listed_claims(pods, beyond_use=False), *self._served_by_devices(pods), *served}

    def _listed_claims(self, pods: Collection[Pod], *, beyond_use: bool) -> Counter[str]:
        total: Counter[str] = Counter()
        keys = {key for pod in pods if pod.resource_claims for key in claim_keys(pod)}
        if keys and self._devices:
            totals = self._usage.of_all.get(next(iter(pods)).namespace) if beyond_use else None
            for key in keys - totals.claims.keys() if totals else keys:
                total.update(self._devices.as_resources(self._devices.of_claim(key)))
        return total

    def _served_by_devices(self, pods: Collection[Pod]) -> Counter[str]:
        total: Counter[str] = Counter()
        if self._devices and self._devices.extended_resources:
            for pod in pods:
                total.update(self._devices.under_other_names(self._devices.not_offered(pod)))
        return total

    def size_of(self, pod: Pod) -> Hashable:
        """Equal for placed pods that hold the same, and share it with no other."""
        if self._devices is None or not uses_devices(pod, self._devices.extended_resources):
            return tuple(pod.requests.items())
        keys, totals = sorted(claim_keys(pod)), self._usage.of_all.get(pod.namespace)
        if totals and any(totals.claims[key] > 1 for key in keys):
            return pod.uid
        claims = (tuple(self._usage.counted(key).items()) for key in keys)
        return tuple(pod.requests.items()), tuple(self._devices.not_offered(pod)), *claims

    def borrowed(self, namespace: str) -> Counter[str]:
        """Use above the minimum, not counting pods that are on their way out."""
        usage = self._usage
        staying = self._as_resources(usage.of_staying.get(namespace))
        victims = (usage.pods.get(uid) for uid in self._cache.evicting - usage.terminating)
        staying.subtract(self.held_by([pod for pod in victims if pod and pod.namespace == namespace]))
        floor = self.minimum(namespace)
        borrowed = staying - Counter(floor)
        for name in list(borrowed):
            # A class's devices are not borrowed if a minimum for its extended resource covers them.
            if self._devices and name not in floor and (class_name := class_named_by(name)):
                listed = [borrowed[each] for each in self._devices.names(class_name) if each in floor]
                borrowed[name] = min([borrowed[name], *listed])
        return +borrowed

    def borrows(self, namespace: str) -> bool:
        """Whether it may have borrowed anything.

        It is quicker than `borrowed`, and counts leaving pods too.
        """
        floor, used = self.minimum(namespace), self.used(namespace)
        return any(
            amount > floor.get(name, 0) for name, amount in used.items() if name != "pods" or name in floor
        )

    def committed(self, namespace: str, priority: int, owners: Collection[object]) -> Counter[str]:
        """Its use, with what is reserved at this priority or above for others than these owners."""
        total, nominees = self.used(namespace), []
        for reservation in self._cache.reservations.in_namespace(namespace):
            if reservation.priority < priority or reservation.owner in owners:
                continue
            if reservation.purpose is Purpose.NOMINATION:
                nominees.append(reservation.pod)
            elif reservation.purpose is not Purpose.STARVATION:
                total.update(reservation.needed)
        total.update(self.held_by(nominees, beyond_use=True))
        return total

    def _as_resources(self, totals: Totals | None) -> Counter[str]:
        if totals is None:
            return Counter()
        resources = totals.requests.copy()
        if totals.devices and self._devices:
            resources.update(self._devices.as_resources(totals.devices))
        if totals.not_offered and self._devices:
            resources.update(self._devices.under_other_names(totals.not_offered))
        return resources

    # The maximum

    def over_max(
        self, pod: Pod, *, by_device_plugins: bool = False
    ) -> list[tuple[ElasticQuota, dict[str, int]]]:
        """The quotas that the pod would exceed, each with what it leaves of the resources concerned.

        The first member of a gang answers for the gang's minResources. The pod's extended resources count as
        devices of their classes too, unless they are to be served `by_device_plugins`.
        """
        ref, asked = group_of(pod), self.held_by((pod,), beyond_use=True)
        if by_device_plugins:
            asked.subtract(self._served_by_devices((pod,)))
        if ref and (group := self._members.group(ref)) and not self._members.placed(ref):
            asked |= Counter(self._members.outstanding(ref, group))
        total = self.committed(pod.namespace, pod.priority, (pod.uid, ref))
        exceeded = []
        for quota in self.of(pod.namespace):
            left = {name: limit - total[name] for name, limit in quota.max.items() if asked[name]}
            if short := {name: max(amount, 0) for name, amount in left.items() if asked[name] > amount}:
                exceeded.append((quota, short))
        return exceeded

    # The minimum

    def entitlement(self, pod: Pod) -> list[str]:
        """The guaranteed resources that the pod asks for, if it keeps its namespace within the minimum.

        A gang is judged whole. Were it not, two gangs that both borrow would evict each other for ever. Its
        members get the one answer all through a decision, whatever the trial has placed or removed so far.
        """
        gangs = self._shared.find(Gangs)
        gang = gangs.deciding if gangs else None
        if gang is None or gang.ref != group_of(pod):
            return self._entitlement(pod)
        if self._of_gang[0] is not gang:
            self._of_gang = gang, self._entitlement(pod)
        return self._of_gang[1]

    def _entitlement(self, pod: Pod) -> list[str]:
        if not self.of(pod.namespace):
            return []
        ref = group_of(pod)
        siblings, needed, outstanding = self._rest_of_gang(pod, ref)
        total = self.committed(pod.namespace, pod.priority, {pod.uid, ref, *(each.uid for each in siblings)})
        asked = self.held_by((pod, *siblings), beyond_use=True)
        if len(siblings) >= needed:  # Not all are needed, and it may be the largest that are placed.
            sizes = [self.held_by((each,), beyond_use=True) for each in (pod, *siblings)]
            for name, amount in asked.items():
                asked[name] = min(amount, sum(sorted([size[name] for size in sizes])[-needed:]))
        return self._within_minimum(pod.namespace, total, asked | Counter(outstanding))

    def _rest_of_gang(self, pod: Pod, ref: GroupRef | None) -> tuple[list[Pod], int, Mapping[str, int]]:
        """The other waiting members, how many members are needed, and what is left of minResources."""
        members = self._members
        group = members.group(ref) if ref else None
        if ref is None or group is None or not (missing := members.quorum(ref, group).missing):
            return [], 1, {}
        siblings = [each for each in members.unplaced(ref) if each.uid != pod.uid and not each.terminating]
        return siblings, missing, members.outstanding(ref, group)

    def is_owed(self, reservation: Reservation) -> bool:
        """Whether the gang that has this reservation stays within its namespace's minimum."""
        total = self.committed(reservation.namespace, reservation.priority, (reservation.owner,))
        return bool(self._within_minimum(reservation.namespace, total, Counter(reservation.needed)))

    def _within_minimum(self, namespace: str, total: Counter[str], asked: Counter[str]) -> list[str]:
        floor = self.minimum(namespace)
        governed = sorted(governed_by(floor, +asked))
        return governed if all(total[name] + asked[name] <= floor.get(name, 0) for name in governed) else []


def governed_by(minimum: Mapping[str, int], resources: Iterable[str]) -> set[str]:
    """A device that the minimum does not list is borrowed. Unlisted cpu or memory is just not governed.

    A claim's devices have several names, and count under those that are listed.
    """
    return {name for name in resources if name in minimum or (is_device(name) and not class_named_by(name))}
