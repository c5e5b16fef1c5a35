"""QueueingHints: which changes might let in a pod that a plugin has rejected."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from scheduler.cache.events import Action
from scheduler.model.pod import Pod
from scheduler.model.pod_decoding import decode_pod
from scheduler.model.resource import Resource

OWN_POD = Resource("v1", "OwnPod", "pods", decode_pod)
"""In a hint, the rejected pod itself. `PODS` means pods that hold room on a node."""


@dataclass(frozen=True, slots=True)
class Hint:
    """Retry a rejected pod on these actions, if `when(pod, old, new)` is true or not given.

    `old` is None for an addition and `new` for a deletion. The stores already show the change.
    A needless retry only costs time; a missing one leaves the pod waiting for five minutes.
    """

    resource: Resource[Any]
    actions: Action = Action.ALL
    when: Callable[[Pod, Any, Any], bool] | None = None
