"""What planning finds for a gang."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler.cache.reservation import Place
from scheduler.framework import Node, Pod, Write
from scheduler.model.victims import Move
from scheduler.runtime.cycle import SchedulingCycle


class Assignment(NamedTuple):
    """One member's node."""

    cycle: SchedulingCycle
    node: Node
    victims: tuple[Pod, ...] = ()
    """Those that were chosen for this member's sake."""


def places_of(assignments: Sequence[Assignment]) -> dict[str, Place]:
    """By node name."""
    by_node: dict[str, list[Pod]] = {}
    for each in assignments:
        by_node.setdefault(each.node.name, []).append(each.cycle.pod)
    return {name: Place.of(pods) for name, pods in by_node.items()}


@dataclass(frozen=True)
class Plan:
    assignments: Sequence[Assignment] = ()
    """Empty if the gang does not fit."""
    after_evictions: bool = False
    victims: Sequence[Pod] = ()
    """Those still to be evicted. With none, the gang may be waiting for an earlier plan's to leave."""
    message: str = ""
    reason: str = "Unschedulable"
    moves: Sequence[Move] = ()
    """A plan has these or victims, and never both."""

    def victims_by_member(self) -> dict[str, tuple[Pod, ...]]:
        """By UID. Each victim is put down to the first member on its node, or else to the first of all."""
        first_on = {each.node.name: each.cycle.pod.uid for each in reversed(self.assignments)}
        victims: dict[str, list[Pod]] = {}
        for victim in self.victims:
            victims.setdefault(first_on.get(victim.node_name, self.assignments[0].cycle.pod.uid), []).append(
                victim
            )
        return {uid: tuple(pods) for uid, pods in victims.items()}


@dataclass
class Findings:
    """What the failed tries have shown."""

    plugins: set[str] = field(default_factory=set)
    assigned: int = -1
    """The most members that one try has found nodes for.

    The message and reason are of the one that ended it.
    """
    message: str = ""
    reason: str = "Unschedulable"
    writes: list[Write] = field(default_factory=list)

    def note(self, assigned: int, message: str, reason: str) -> None:
        if assigned > self.assigned:
            self.assigned, self.message, self.reason = assigned, message, reason
