"""The moves that would let a pod in, whether or not the pods in its way are marked as movable."""

from collections.abc import Sequence

import msgspec

from scheduler.core import Scheduler
from scheduler.explanation.reservations import said_of
from scheduler.framework import Pod
from scheduler.framework.budget import Budget
from scheduler.gangs.gang import Gang
from scheduler.gangs.podgroups import group_of
from scheduler.model.victims import Move


class PlannedMove(msgspec.Struct):
    namespace: str
    name: str
    node: str
    destination: str
    marked: bool
    """berth carries a plan out only if all of its pods are."""


def described(scheduler: Scheduler, moves: Sequence[Move]) -> list[PlannedMove]:
    return [
        PlannedMove(pod.namespace, pod.name, pod.node_name, destination, bool(scheduler.moves.marks.of(pod)))
        for pod, destination in sorted(moves, key=lambda move: move.pod.key)
    ]


def moves_if_marked(scheduler: Scheduler, pod: Pod) -> list[PlannedMove]:
    """For a waiting pod, with its gang. It changes nothing."""
    gangs, gang = scheduler.gangs, None if group_of(pod) else Gang.of_one(pod)
    if ref := gangs.key_of(pod):
        gang = gangs.short_gang(ref, gangs.waiting(ref))
    if gang is None or gang.lacks_members or not gang.waiting:
        return []
    scheduler.shared.budget = Budget(scheduler.clock, len(gang.waiting))
    gangs.deciding = gang
    try:
        plan = scheduler.moves.plan_if_marked(gang)
    finally:
        gangs.deciding = None
    return described(scheduler, plan.moves if plan else ())


def waits_for_moves(pod: Pod) -> bool:
    """Only the running scheduler knows of the moves that it has begun, and says so in the pod's condition."""
    return bool(pod.nominated_node_name) and "pod(s) to move to other nodes" in said_of(pod)
