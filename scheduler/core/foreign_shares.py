"""Recognizing a pod that asks for a part of a GPU in another scheduler's way."""

from scheduler.framework import NODES, OWN_POD, Action, Hint, Pod
from scheduler.framework.shared_state import SharedState

_ANNOTATIONS = frozenset(("gpu-fraction", "gpu-memory", "gpu-fraction-num-devices"))  # KAI's
_RESOURCES = {
    **{f"nvidia.com/{name}": "HAMi" for name in ("gpumem", "gpumem-percentage", "gpucores")},
    **{f"volcano.sh/vgpu-{name}": "Volcano" for name in ("number", "memory", "memory-percentage", "cores")},
    **{f"volcano.sh/gpu-{name}": "Volcano" for name in ("number", "memory")},
}
_HOW_TO_ASK = (
    "To get a part of a GPU from berth, remove that and use a ResourceClaim whose request sets"
    " capacity.requests, such as {memory: 20Gi}; see docs/gpus.md"
)

HINTS = (Hint(OWN_POD, Action.UPDATE), Hint(NODES, Action.ADD | Action.UPDATE_NODE_ALLOCATABLE))


def foreign_share(shared: SharedState, pod: Pod) -> str | None:
    """What to tell such a pod. Placing it would give it no GPU, or a whole one."""
    if pod.annotations and (keys := _ANNOTATIONS.intersection(pod.annotations)):
        return f"the annotation {min(keys)} asks for a share of a GPU in KAI's way. {_HOW_TO_ASK}"
    for resource, amount in pod.requests.items():
        if resource in _RESOURCES and amount and not _is_provided_for(shared, pod, resource):
            asks = f"asks for a share of a GPU in {_RESOURCES[resource]}'s way"
            return f"the resource {resource} {asks}, and no node offers it. {_HOW_TO_ASK}"
    return None


def _is_provided_for(shared: SharedState, pod: Pod, resource: str) -> bool:
    """By a node or a DeviceClass, or by a config that leaves the resource to an extender or a plugin."""
    is_counted = shared.counts_resource.get(pod.scheduler_name)
    devices = shared.devices.get(pod.scheduler_name)
    return (
        resource in shared.cache.table.largest_allocatable
        or (devices is not None and resource in devices.classes)
        or is_counted is None
        or not is_counted(resource)
    )
