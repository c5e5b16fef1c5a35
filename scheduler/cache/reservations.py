"""All reservations, and the one rule that says who may use reserved room."""

from collections.abc import Callable, Collection, Hashable, Iterator

from scheduler.cache.reservation import Purpose, Reservation, Respected, neighbor_key
from scheduler.cache.table import NodeTable
from scheduler.model.pod import Pod

RankRule = Callable[[Pod, Reservation], bool]
"""Whether a pod may use a gang's reserved room for a reason other than its priority."""


class Reservations:
    """Emits no events: the cache does, for the changes that last."""

    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self.nominations: dict[Hashable, Reservation] = {}
        """By the pod's UID."""
        self.of_gangs: dict[tuple[Purpose, Hashable], Reservation] = {}
        self.rank_rules: list[RankRule] = []
        self.holding_priority: Callable[[Pod], int] = lambda pod: pod.priority
        """The highest priority against which room is kept for this pod."""
        self.listeners: list[Callable[[Reservation | None, Reservation | None], None]] = []
        """They are told what replaces what, in trials too."""
        self._by_namespace: dict[str, dict[Reservation, None]] = {}
        self._alike: dict[Hashable, dict[Reservation, Pod]] = {}

    def __bool__(self) -> bool:
        return bool(self.nominations or self.of_gangs)

    def get(self, purpose: Purpose, owner: Hashable) -> Reservation | None:
        if purpose is Purpose.NOMINATION:
            return self.nominations.get(owner)
        return self.of_gangs.get((purpose, owner))

    def destination_of(self, pod: Pod) -> str:
        """The node that is reserved for a moved pod's replacement, or "" for any other pod."""
        reservation = self.of_gangs.get((Purpose.MOVE, pod.uid)) if self.of_gangs else None
        return reservation.node_name if reservation else ""

    def in_namespace(self, namespace: str) -> Collection[Reservation]:
        return self._by_namespace.get(namespace, ())

    def sample_pods(self) -> Iterator[Pod]:
        """Of the pods with reserved room, one for each `neighbor_key`."""
        return (next(iter(pods.values())) for pods in self._alike.values())

    def repelling_pods(self) -> Iterator[Pod]:
        """The samples that have required anti-affinity."""
        return (pod for pod in self.sample_pods() if pod.pod_affinity.forbidden)

    def respected_by(self, pod: Pod) -> Respected:
        """A pod may use reserved room if it is the owner, ranks ahead of it, or will be gone in time."""
        exempt = {
            reservation
            for reservation in self.of_gangs.values()
            if reservation.priority >= pod.priority and not self.keeps_out(reservation, pod)
        }
        if (own := self.nominations.get(pod.uid)) and own.priority >= pod.priority:
            exempt.add(own)
        return Respected(pod.priority, exempt)

    def keeps_out(self, reservation: Reservation, pod: Pod) -> bool:
        """For one that is no nomination."""
        if reservation.purpose is Purpose.MOVE:
            return reservation.priority >= pod.priority and reservation.owner != pod.uid
        return reservation.priority >= pod.priority and not any(
            rule(pod, reservation) for rule in self.rank_rules
        )

    def replace(self, old: Reservation | None, new: Reservation | None) -> None:
        if old is not None:
            self._remove(old)
        if new is not None:
            self._add(new)
        for listener in self.listeners:
            listener(old, new)
        for name in old.places if old else ():
            self._table.release_if_unused(self._table.infos[name])

    def _add(self, reservation: Reservation) -> None:
        if reservation.purpose is Purpose.NOMINATION:
            self.nominations[reservation.owner] = reservation
        else:
            self.of_gangs[reservation.purpose, reservation.owner] = reservation
        self._by_namespace.setdefault(reservation.namespace, {})[reservation] = None
        for name, place in reservation.places.items():
            info = self._table.info(name)
            info.reservations[reservation] = place
            self._table.touch(info)
            for pod in place.pods:
                self._alike.setdefault(neighbor_key(pod), {})[reservation] = pod

    def _remove(self, reservation: Reservation) -> None:
        if reservation.purpose is Purpose.NOMINATION:
            del self.nominations[reservation.owner]
        else:
            del self.of_gangs[reservation.purpose, reservation.owner]
        del self._by_namespace[reservation.namespace][reservation]
        if not self._by_namespace[reservation.namespace]:
            del self._by_namespace[reservation.namespace]
        for key in {neighbor_key(pod) for place in reservation.places.values() for pod in place.pods}:
            del self._alike[key][reservation]
            if not self._alike[key]:
                del self._alike[key]
        for name in reservation.places:
            info = self._table.infos[name]
            del info.reservations[reservation]
            self._table.touch(info)
