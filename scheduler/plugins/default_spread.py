"""The selector of the default spread constraints, from a pod's Services and controller."""

from scheduler.framework import Handle, Pod
from scheduler.framework.experimental import Event, SelectorIndex, subscribe
from scheduler.model.selecting import REPLICA_SETS, REPLICATION_CONTROLLERS, SERVICES, STATEFUL_SETS, PodOwner
from scheduler.model.selectors import NOTHING, Selector

CONTROLLERS = (REPLICATION_CONTROLLERS, REPLICA_SETS, STATEFUL_SETS)


class DefaultSelectors:
    def __init__(self, handle: Handle) -> None:
        self._services: SelectorIndex[str] = SelectorIndex()
        self._selectors: dict[str, Selector] = {}
        for service in handle.watch(SERVICES):
            self._add(service)
        subscribe(handle, self._on_event, to=[SERVICES], first=True)
        self._controllers = {(each.api_version, each.kind): handle.watch(each) for each in CONTROLLERS}

    def selector(self, pod: Pod) -> Selector:
        """What every Service that selects the pod asks for, and its controller too. May be empty."""
        keys = self._services.candidates(pod.labels, pod.namespace) if self._services else ()
        selector = Selector.all_of(each for key in keys if (each := self._selectors[key]).matches(pod.labels))
        owner = pod.controller
        store = self._controllers.get((owner.api_version, owner.kind)) if owner else None
        controller = store.get(owner.name, pod.namespace) if owner and store else None
        if owner is None or controller is None or controller.selector is NOTHING:
            return selector
        if owner.kind == REPLICATION_CONTROLLERS.kind:  # Its labels replace the Services' of the same key.
            replaced = {requirement.key for requirement in controller.selector.requirements}
            selector = Selector(tuple(each for each in selector.requirements if each.key not in replaced))
        return selector & controller.selector if selector.requirements else controller.selector

    def _on_event(self, event: Event) -> None:
        if event.old is not None:
            self._selectors.pop(event.old.key, None)
            self._services.remove(event.old.key)
        if event.new is not None:
            self._add(event.new)

    def _add(self, service: PodOwner) -> None:
        if service.selector.requirements:
            self._selectors[service.key] = service.selector
            self._services.add(service.key, service.selector, (service.namespace,))
