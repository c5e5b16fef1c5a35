"""Which changes wake a single pod that needs devices. Its requests alone do not tell what it waits for."""

from dataclasses import replace

from scheduler.framework import Pod
from scheduler.framework.devices import PLUGIN
from scheduler.queue.unit import Retry
from scheduler.runtime.framework import Framework
from scheduler.teams.quotas import Quotas

_BOTH = "room-and-devices"


def with_devices(framework: Framework, pod: Pod, retry: Retry) -> Retry:
    """The pod is woken only when one node has both room and devices, or when its quota has devices left."""
    shared = framework.shared
    devices, quotas = shared.devices_for(pod), shared.find(Quotas)
    if devices is None:
        return retry
    requests = {"pods": 1, **pod.requests, **(quotas.new_devices(pod) if quotas else {})}
    refusing = retry.plugins & {PLUGIN, shared.room_plugins.get(framework.name)}
    if not refusing or not (kind := devices.needs.kind(pod)):
        return replace(retry, requests=requests)
    # These have no hints. They only tell the metrics which plugin has refused the pod.
    replaced = {f"{plugin}/{_BOTH}": () for plugin in refusing}
    framework.hints.update(replaced)
    framework.hints[_BOTH] = devices.needs.hints_with_room
    return replace(
        retry, plugins=retry.plugins - refusing | {_BOTH, *replaced}, requests=requests | {kind: 1}
    )
