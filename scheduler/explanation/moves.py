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
from scheduler.simulation.objects import some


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
    if (gang := _gang_of(scheduler, pod)) is None:
        return []
    scheduler.shared.budget = Budget(scheduler.clock, len(gang.waiting))
    scheduler.gangs.deciding = gang
    try:
        plan = scheduler.moves.plan_if_marked(gang)
    finally:
        scheduler.gangs.deciding = None
    return described(scheduler, plan.moves if plan else ())


def waits_for_moves(pod: Pod) -> bool:
    """Only the running scheduler knows of the moves that it has begun, and says so in the pod's condition."""
    return bool(pod.nominated_node_name) and "pod(s) to move to other nodes" in said_of(pod)


def notes_on_marks(scheduler: Scheduler, pod: Pod) -> list[str]:
    """Why pods that are marked as movable would not be moved for this one."""
    if not scheduler.moves.marks.nodes() or (gang := _gang_of(scheduler, pod)) is None:
        return []
    if why := scheduler.moves.why_none_for(gang):
        return [f"No pod is moved for {gang.name}, because {why}."]
    return [
        f"berth does not move a pod that {why}, so these stay though they are marked as movable: "
        f"{some(sorted(each.key for each in pods))}."
        for why, pods in sorted(scheduler.moves.marked_pods_that_stay(gang).items())
    ]


def _gang_of(scheduler: Scheduler, pod: Pod) -> Gang | None:
    """None unless it is complete and waits."""
    gangs, gang = scheduler.gangs, None if group_of(pod) else Gang.of_one(pod)
    if ref := gangs.key_of(pod):
        gang = gangs.short_gang(ref, gangs.waiting(ref))
    return gang if gang is not None and gang.waiting and not gang.lacks_members else None
