"""QueueingHints: which changes might let in a pod that a plugin has rejected."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.events import Action
from scheduler.cache.nodes import Ints
from scheduler.framework.hint_index import HintIndex
from scheduler.model.pod import Pod
from scheduler.model.pod_decoding import decode_pod
from scheduler.model.resource import Resource

Floats = NDArray[np.float64]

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


@dataclass(frozen=True, slots=True)
class IndexedHint(Hint):
    """Experimental. It lets the queue pass over most waiting pods without asking `when` about each."""

    concerns: Callable[[Any, Any], bool] | None = None
    """Given `old` and `new`: whether the change could matter to any pod."""
    same_namespace: bool = False
    """Only pods in the namespace of the changed object can be helped."""
    same_node: bool = False
    """Only pods that may go to the changed pod's node can be helped."""
    room: Callable[[Any, Any, str, Ints], Floats | float] | None = None
    """Given `old`, `new`, a resource and priorities: the most that a pod of each could get now."""
    team_room: Callable[[Any, str, Ints], Floats | float] | None = None
    """In the place of `room`. Given `old`, a resource and accounts: the most that a pod of each could get."""
    index: Callable[[], HintIndex] | None = None
    """Makes an empty index, in which the queue files the waiting units. Not together with `room`."""
