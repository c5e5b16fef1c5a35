"""A pod that needs both room and devices is woken only when one node has both."""

from scheduler.framework import Pod
from scheduler.framework.devices import PLUGIN
from scheduler.runtime.framework import Framework

_BOTH = "room-and-devices"


def with_room_and_devices_together(framework: Framework, pod: Pod, plugins: frozenset[str]) -> frozenset[str]:
    """The names of the hints that a single pod waits for, given the plugins that have refused it."""
    devices = framework.shared.devices_for(pod)
    refusing = plugins & {PLUGIN, framework.shared.room_plugins.get(framework.name)}
    if devices is None or not refusing or not devices.needs.is_noted(pod):
        return plugins
    # These have no hints. They only tell the metrics which plugin has refused the pod.
    replaced = {f"{plugin}/{_BOTH}": () for plugin in refusing}
    framework.hints.update(replaced)
    framework.hints[_BOTH] = devices.needs.hints_with_room
    return plugins - refusing | {_BOTH, *replaced}
