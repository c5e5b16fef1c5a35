"""The victims of one preemption, and how nodes are ranked by them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from scheduler.model.pod import Pod


def start_time(pod: Pod) -> float:
    """A pod that has not started is the youngest of all."""
    return math.inf if pod.started is None else pod.started


class Move(NamedTuple):
    """A pod to evict, and the node that is reserved for its replacement."""

    pod: Pod
    destination: str


@dataclass(frozen=True)
class Victims:
    """The pods to evict from one node, and how many of them break a PodDisruptionBudget."""

    pods: tuple[Pod, ...]
    pdb_violations: int = 0
    _broken_gangs: int = 0

    @cached_property
    def _disruption(self) -> tuple[float, ...]:
        if not self.pods:
            return (self.pdb_violations, 0, -math.inf)
        priorities = [pod.priority for pod in self.pods]
        top = max(priorities)
        return (
            self.pdb_violations,
            self._broken_gangs,
            top,
            sum(priorities) + len(priorities) * 2**31,
            len(priorities),
            -min([start_time(pod) for pod in self.pods if pod.priority == top]),
        )
