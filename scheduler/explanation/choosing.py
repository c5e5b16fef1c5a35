"""Which of a workload's waiting pods to explain."""

from collections.abc import Hashable

from scheduler.core.decisions import Placement
from scheduler.explanation.cases import Case
from scheduler.explanation.reservations import waits_for_reserved_room
from scheduler.explanation.suggestions import fitting_nodes
from scheduler.framework import Pod
from scheduler.simulation.objects import Manifest
from scheduler.simulation.simulation import gate_of


def turn_to_first_refused(case: Case) -> None:
    """Places the pods and gangs up to the first that does not fit, or else the last, and makes that the case.

    Otherwise ten replicas would be said to fit where there is room for one.
    """
    units, placed = _units(case), 0
    for unit in units:
        refused = next((manifest for manifest, pod in unit if _fits_nowhere(case, pod)), None)
        case.manifest, first = refused or unit[0][0], unit[0][1]
        if refused or unit is units[-1]:
            break
        if not (count := sum(isinstance(each, Placement) for each in case.scheduler.schedule(first))):
            break
        placed += count
    if placed:
        case.notes.append(
            f"{placed:,} of the waiting pods would fit. This one is judged with those in place."
        )


def _units(case: Case) -> list[list[tuple[Manifest, Pod]]]:
    """Without the pods that a rollout has yet to create."""
    scheduler, units = case.scheduler, dict[Hashable, list[tuple[Manifest, Pod]]]()
    for manifest in case.members.waiting if case.members else ():
        pod = scheduler.cache.pods.get(manifest["metadata"]["name"], manifest["metadata"]["namespace"])
        if pod and not pod.node_name and pod.scheduler_name in scheduler.frameworks:
            units.setdefault(scheduler.scheduler.gangs.key_of(pod) or pod.uid, []).append((manifest, pod))
    return list(units.values())


def _fits_nowhere(case: Case, pod: Pod) -> bool:
    """A gate does not count, since a gang's launcher may be gated until the others are placed."""
    framework = case.scheduler.frameworks[pod.scheduler_name]
    return waits_for_reserved_room(pod) or not (gate_of(framework, pod) or fitting_nodes(framework, pod))
