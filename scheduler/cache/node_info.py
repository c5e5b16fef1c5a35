"""A node name's row, and the pods and reservations that hold room under that name."""

from scheduler.cache.reservation import Place, Purpose, Reservation, Respected
from scheduler.model.node import Node
from scheduler.model.pod import Pod


class NodeInfo:
    """Lives while the node exists or any pod names it: a pod may arrive before its node or outlive it.

    `name` and `node` are part of the plugin API. The rest is private.
    """

    __slots__ = ("name", "node", "non_zero", "outside_changes", "pods", "requested", "reservations", "row")

    def __init__(self, name: str, row: int) -> None:
        self.name = name
        self.row = row
        self.node: Node | None = None
        self.pods: dict[str, Pod] = {}
        """Bound and assumed pods, by UID."""
        self.reservations: dict[Reservation, Place] = {}
        self.requested: dict[str, int] = {}
        """Exact totals, with the number of pods under `pods`."""
        self.non_zero = {"cpu": 0, "memory": 0}
        self.outside_changes = 0
        """Counts changes that berth did not decide, after which a decision is worth checking again."""

    @property
    def nominees(self) -> list[Pod]:
        return [each.pod for each in self.reservations if each.purpose is Purpose.NOMINATION]

    def reserved(self, resource: str, respected: Respected) -> int:
        return sum(
            place.amounts.get(resource, 0)
            for reservation, place in self.reservations.items()
            if respected.includes(reservation)
        )

    def reserved_pods(self, respected: Respected | None = None) -> list[Pod]:
        return [
            pod
            for reservation, place in self.reservations.items()
            if respected is None or respected.includes(reservation)
            for pod in place.pods
        ]
