"""What a gang's minResources adds to its team's demand.

Until the gang starts, its operator may have created only a launcher. With no demand for the workers' room,
the team would have no share of it to reclaim.
"""

from collections import Counter
from dataclasses import dataclass, field

from scheduler.cache.cache import Cache
from scheduler.framework import Pod
from scheduler.gangs.members import members_of
from scheduler.gangs.podgroups import GroupRef, group_of
from scheduler.teams.sizes import Sizes
from scheduler.teams.tally import Tally

_PLACED = "placed"  # Counted beside the resources.


@dataclass
class _Members:
    account: int = 0
    totals: Counter[str] = field(default_factory=Counter)


class MinResourcesDemand:
    def __init__(self, cache: Cache, demand: Tally) -> None:
        self._members = members_of(cache)
        self._demand = demand
        self._by_pod: dict[str, tuple[GroupRef, Counter[str]]] = {}
        self._by_group: dict[GroupRef, _Members] = {}

    def put(self, pod: Pod, account: int, sizes: Sizes) -> None:
        self.drop(pod.uid)
        if ref := group_of(pod):
            amounts = Counter({**sizes.of(pod), "pods": 1, _PLACED: int(bool(pod.node_name))})
            self._by_pod[pod.uid] = ref, amounts
            members = self._by_group.setdefault(ref, _Members())
            members.account = account
            members.totals.update(amounts)
            self.recount(ref)

    def drop(self, uid: str) -> None:
        if known := self._by_pod.pop(uid, None):
            ref, amounts = known
            self._by_group[ref].totals.subtract(amounts)
            if not self._by_group[ref].totals["pods"]:
                del self._by_group[ref]
            self.recount(ref)

    def recount(self, ref: GroupRef | None) -> None:
        members = self._by_group.get(ref) if ref else None
        group = self._members.group(ref) if ref and members and not members.totals[_PLACED] else None
        if members and group and group.rules.min_resources:
            beyond_members = Counter(group.rules.min_resources) - members.totals
            self._demand.put(ref, members.account, beyond_members, pods=0)
        else:
            self._demand.drop(ref)

    def clear(self) -> None:
        self._by_pod.clear()
        self._by_group.clear()
