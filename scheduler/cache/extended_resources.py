"""The extended resources that DeviceClasses answer to."""

from scheduler.cache.cache import Cache
from scheduler.cache.events import Event
from scheduler.model.device_slices import DEVICE_CLASSES, DeviceClass

IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"
"""With a class's name, it makes a resource name that every class has."""


def resource_names(device_class: DeviceClass) -> list[str]:
    return list(filter(None, (IMPLICIT_PREFIX + device_class.name, device_class.extended_resource_name)))


class ExtendedResources:
    """Such a resource is served by devices on each node that has none of it allocatable."""

    def __init__(self, cache: Cache) -> None:
        self.classes: dict[str, str] = {}
        """The name of the class, by resource. It is changed in place."""
        self._by_resource = cache.shared_index(cache.store(DEVICE_CLASSES), "resource", resource_names)
        cache.subscribe(self._on_event, to=[DEVICE_CLASSES], first=True)

    def _on_event(self, event: Event) -> None:
        for changed in filter(None, (event.old, event.new)):
            for resource in resource_names(changed):
                if rivals := self._by_resource[resource]:
                    self.classes[resource] = min(rivals, key=lambda each: (-each.created, each.name)).name
                else:
                    self.classes.pop(resource, None)
