"""Keep nodes for a namespace, as Reservation objects say. reservations.crd.yaml defines them.

It declares no hints, so a pod that it rejects is retried whenever a Reservation changes, among other things.
"""

from scheduler.framework import CycleState, Node, Plugin, Pod, Status, Unstructured, resource

RESERVATIONS = resource("example.com/v1", "Reservation", "reservations")


def reserved_nodes(reservation: Unstructured) -> list[str]:
    return list(reservation.raw["spec"]["nodes"])


class Reservations(Plugin):
    def setup(self) -> None:
        self.by_node = self.handle.add_indexer(self.handle.watch(RESERVATIONS), "node", reserved_nodes)

    def filter(self, state: CycleState, pod: Pod, node: Node) -> Status | None:
        holders = {reservation.raw["spec"]["namespace"] for reservation in self.by_node[node.name]}
        if holders and pod.namespace not in holders:
            return Status.unresolvable("node(s) were reserved for another namespace")
        return None
