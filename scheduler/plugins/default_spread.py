"""Whom a pod with no spread constraints of its own is spread from."""

from scheduler.framework import Handle, Pod
from scheduler.framework.experimental import (
    shared_index,
)
from scheduler.model.selecting import REPLICA_SETS, REPLICATION_CONTROLLERS, SERVICES, STATEFUL_SETS, PodOwner
from scheduler.model.selectors import EVERYTHING, NOTHING, Selector

CONTROLLERS = (REPLICATION_CONTROLLERS, REPLICA_SETS, STATEFUL_SETS)


class Siblings:
    def __init__(self, handle: Handle) -> None:
        self._services = shared_index(handle, handle.watch(SERVICES), "first-label", _first_label)
        self._controllers = {(each.api_version, each.kind): handle.watch(each) for each in CONTROLLERS}

    def selector(self, pod: Pod) -> Selector:
        """What every Service that selects the pod asks for, and its controller too. May be empty."""
        selector = EVERYTHING
        for label in pod.labels.items():
            for service in self._services[pod.namespace, label]:
                if service.selector.matches(pod.labels):
                    selector &= service.selector
        owner = pod.controller
        store = self._controllers.get((owner.api_version, owner.kind)) if owner else None
        controller = store.get(owner.name, pod.namespace) if owner and store else None
        if owner is None or controller is None or controller.selector is NOTHING:
            return selector
        if owner.kind == REPLICATION_CONTROLLERS.kind:  # Its labels replace the Services' of the same key.
            replaced = {requirement.key for requirement in controller.selector.requirements}
            selector = Selector(tuple(each for each in selector.requirements if each.key not in replaced))
        return selector & controller.selector if selector.requirements else controller.selector


def _first_label(service: PodOwner) -> list[tuple[str, tuple[str, str]]]:
    return [(service.namespace, label) for label in service.selector.anchors() or ()]
