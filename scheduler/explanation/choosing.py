"""Which of a workload's waiting pods to explain."""

from scheduler.core.decisions import Placement
from scheduler.explanation.cases import Case
from scheduler.explanation.reservations import waits_for_reserved_room
from scheduler.explanation.suggestions import fitting_nodes
from scheduler.framework import Pod
from scheduler.framework.budget import Budget
from scheduler.framework.status_error import StatusError
from scheduler.gangs.gang import Gang
from scheduler.gangs.packing import Packer
from scheduler.gangs.planning import in_free_room
from scheduler.simulation.objects import Manifest
from scheduler.simulation.simulation import gate_of


def turn_to_first_refused(case: Case) -> None:
    """Places the pods and gangs up to the first that does not fit, or else the last, and makes that the case.

    Otherwise ten replicas would be said to fit where there is room for one. The one that does not fit is left
    undecided, since a decision would start its moves or its preemption, and a second would wait for them.
    """
    gangs, waiting, placed = case.scheduler.scheduler.gangs, _waiting(case), 0
    while waiting:
        case.manifest, first = next(iter(waiting.values()))
        ref = gangs.key_of(first)
        gang = gangs.short_gang(ref, gangs.waiting(ref)) if ref and gangs.is_below_minimum(ref) else None
        members = {pod.uid for pod in gang.waiting} if gang else ()
        unit = [each for uid, each in waiting.items() if uid in members] if gang else [(case.manifest, first)]
        if refused := next((manifest for manifest, pod in unit if _fits_nowhere(case, pod)), None):
            case.manifest = refused
            break
        # Members beyond a gang's minimum have their turns after it, one by one.
        is_last = len(waiting) <= (min(len(unit), gang.quorum.missing) if gang else 1)
        if is_last or (gang and not _has_free_room(case, gang)):
            break
        outcomes = case.scheduler.schedule(first)
        if not (placements := [each for each in outcomes if isinstance(each, Placement)]):
            break
        for each in placements:
            placed += waiting.pop(each.pod.uid, None) is not None
    if placed:
        case.notes.append(
            f"{placed:,} of the waiting pods would fit. This one is judged with those in place."
        )


def _waiting(case: Case) -> dict[str, tuple[Manifest, Pod]]:
    """By UID, without the pods that a rollout has yet to create."""
    scheduler, waiting = case.scheduler, {}
    for manifest in case.members.waiting if case.members else ():
        pod = scheduler.cache.pods.get(manifest["metadata"]["name"], manifest["metadata"]["namespace"])
        if pod and not pod.node_name and pod.scheduler_name in scheduler.frameworks:
            waiting[pod.uid] = manifest, pod
    return waiting


def _has_free_room(case: Case, gang: Gang) -> bool:
    """It changes nothing."""
    core = case.scheduler.scheduler
    if gang.lacks_members or any(pod.scheduler_name not in core.frameworks for pod in gang.waiting):
        return False
    core.shared.budget, core.gangs.deciding = Budget(core.clock, len(gang.waiting)), gang
    try:
        packer = Packer(core.frameworks, core.shared, gang, {}, core.gangs.preferred_node)
        return bool(packer.at_once(in_free_room(packer)))
    except StatusError:
        return False
    finally:
        core.gangs.deciding = None


def _fits_nowhere(case: Case, pod: Pod) -> bool:
    """A gate does not count, since a gang's launcher may be gated until the others are placed."""
    framework = case.scheduler.frameworks[pod.scheduler_name]
    return waits_for_reserved_room(pod) or not (gate_of(framework, pod) or fitting_nodes(framework, pod))
