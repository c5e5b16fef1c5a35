"""The price of one preemption."""

from dataclasses import dataclass

from scheduler.model.pod import Pod


@dataclass(frozen=True, slots=True)
class Victims:
    """The pods to evict from one node, and how many of them break a PodDisruptionBudget."""

    pods: tuple[Pod, ...]
    pdb_violations: int = 0
