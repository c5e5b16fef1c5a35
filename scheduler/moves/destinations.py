"""The second half of a plan: a node for the replacement of each pod that must leave."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from scheduler.cache.reservation import Respected
from scheduler.cache.trial import Trial
from scheduler.framework import Mask, Nodes, Pod
from scheduler.framework.shared_state import SharedState
from scheduler.framework.status_error import StatusError
from scheduler.model.quantity import INT64_MAX
from scheduler.model.victims import Move
from scheduler.runtime.cycle import SchedulingCycle
from scheduler.runtime.framework import Framework

_EVERY_RESERVATION = Respected(-(2**31))
"""A move is never urgent enough to take reserved room, whatever the pod's priority."""
_NODES_PER_STEP = 200


class NoDestination(Exception):
    def __init__(self, pod: Pod) -> None:
        self.pod = pod


class Destinations:
    """Good for one search."""

    def __init__(self, shared: SharedState, frameworks: Mapping[str, Framework]) -> None:
        self._shared = shared
        self._frameworks = frameworks
        self._table = shared.cache.table
        self._some_with_room: dict[Hashable, list[str]] = {}

    def has_room_elsewhere(self, pod: Pod) -> bool:
        """An estimate, which rules out most pods of a full cluster before any filter runs."""
        key = pod.scheduler_name, *pod.requests.items()
        if key not in self._some_with_room:
            nodes = self._table.all()
            self._some_with_room[key] = [node.name for node in nodes[self._has_room(pod, nodes)][:2]]
        return any(name != pod.node_name for name in self._some_with_room[key])

    def choose(self, trial: Trial, pods: Sequence[Pod]) -> list[Move]:
        """For pods that the trial has taken off their nodes. Raises `NoDestination`.

        The largest chooses first, and each takes the node that it fills best.
        """
        sources, moves = self._table.named({pod.node_name for pod in pods}).indices, []
        for pod in sorted(pods, key=lambda pod: (-self._size(pod), pod.key)):
            nodes = self._passing(trial, pod)
            nodes = nodes[self._has_room(pod, nodes) & ~np.isin(nodes.indices, sources)]
            if not nodes:
                raise NoDestination(pod)
            copies = np.full(len(nodes), np.inf)
            for name, amount in self._counted(pod).items():
                copies = np.minimum(copies, nodes.respecting(_EVERY_RESERVATION).free(name) / amount)
            best = nodes[np.lexsort((nodes.lots(pod.key), copies))[0]]
            trial.add(as_waiting(pod, self._shared.clock.now()), best.name)
            moves.append(Move(pod, best.name))
        return moves

    def _passing(self, trial: Trial, pod: Pod) -> Nodes:
        waiting, source = (
            as_waiting(pod, self._shared.clock.now()),
            self._shared.cache.nodes.get(pod.node_name),
        )
        if source and not pod.settings.movable:
            # What such a pod requires is forgotten once it is bound, but its node has all of it.
            waiting = replace(waiting, required_features=tuple(source.declared_features))
        trial.add(waiting, "")
        try:
            return SchedulingCycle(self._frameworks[pod.scheduler_name], waiting).feasible(exhaustive=True)
        except StatusError:
            raise NoDestination(pod) from None

    def _has_room(self, pod: Pod, nodes: Nodes) -> Mask:
        fits, nodes = np.ones(len(nodes), np.bool_), nodes.respecting(_EVERY_RESERVATION)
        for name, amount in self._counted(pod).items():
            fits &= nodes.free(name) >= amount
            self._shared.budget.spent += 10 + len(nodes) // _NODES_PER_STEP
        return fits

    def _counted(self, pod: Pod) -> dict[str, int]:
        """Devices from claims cannot be reserved, so a destination must itself offer every resource."""
        is_counted = self._shared.counts_resource.get(pod.scheduler_name, lambda resource: False)
        amounts = {"pods": 1, **pod.requests}
        return {name: min(each, INT64_MAX) for name, each in amounts.items() if each and is_counted(name)}

    def _size(self, pod: Pod) -> float:
        largest = self._table.largest_allocatable
        return max(
            (each / max(largest.get(name, 0), 1) for name, each in self._counted(pod).items()), default=0
        )


def as_waiting(pod: Pod, now: float) -> Pod:
    """A placed pod as its controller would create it now."""
    return replace(
        pod, node_name="", created=now, phase="Pending", started=None, bound=None, nominated_node_name=""
    )
