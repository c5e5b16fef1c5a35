"""The filters of one scheduling cycle, for plugins that ask "what if"."""

from enum import IntEnum
from typing import Protocol

from scheduler.cache.nodes import Mask, Nodes
from scheduler.cache.reservation import Respected
from scheduler.framework.diagnosis import Diagnosis
from scheduler.framework.state import CycleState
from scheduler.model.pod import Pod

RESERVED_PODS = object()
"""A CycleState key.

While filters judge one node with the pods that it is reserved for, it gives those pods.
"""


class Reads(IntEnum):
    """The most that a filter's verdict on a node depends on. The less, the more work berth can save."""

    NODE = 1
    """The node object alone. No eviction changes the verdict."""
    ROOM = 2
    """Also `Nodes.free`, against the pod's requests. Reservations and evictions are then mere arithmetic."""
    PODS = 3
    """Also the placed pods. The filter can be run again just before the bind."""
    ANYTHING = 4


class Filters(Protocol):
    """The filters that PreFilter has left in force for one pod."""

    @property
    def reads(self) -> Reads: ...

    @property
    def respected(self) -> Respected | None: ...

    @property
    def read_only_room_and_devices(self) -> bool:
        """Then a further eviction never makes a node fit less."""

    def depend_on(self, other: Pod) -> bool:
        """Whether another pod's presence could change a verdict by more than the room that it takes."""

    def depend_on_pods_of(self, nodes: Nodes, highest_priority: int) -> Mask:
        """For each node, whether `depend_on` holds for one of its pods of at most this priority."""

    def run(self, nodes: Nodes, diagnosis: Diagnosis | None = None, up_to: Reads = Reads.ANYTHING) -> Nodes:
        """The nodes that pass, with reserved room taken. Leaves out filters that read more."""


def filters_of(state: CycleState) -> Filters:
    filters = state._filters() if state._filters else None
    if filters is None:
        raise RuntimeError("the filters can be run only after PreFilter, and until the pod's attempt ends")
    return filters
