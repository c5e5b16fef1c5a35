"""Where a gang goes: in which domain, and at whose cost. It is all a trial, and changes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from scheduler.framework import Code, Pod
from scheduler.gangs import room
from scheduler.gangs.backtracking import arrange
from scheduler.gangs.packing import Packer
from scheduler.gangs.plans import Assignment, Plan
from scheduler.gangs.preempting import Preemptor
from scheduler.gangs.topology.arranging import worth_trying
from scheduler.model.quota import QUOTA_EXCEEDED
from scheduler.runtime.extender_calls import Resumable
from scheduler.runtime.reserved_nodes import reserved_for

MIN_RESOURCES = "MinResources"
"""Stands where a plugin's name would, for a gang that any room anywhere may help."""


def plan(
    packer: Packer, awaited_victims: Sequence[Pod], by_moving: Callable[[], Plan | None]
) -> Resumable[Plan]:
    if packer.gang.outstanding and (refusal := _over_quota(packer, packer.members[:1])):
        return refusal
    if assignments := (yield from in_free_room(packer)):
        return Plan(assignments)
    if refusal := _over_quota(packer, packer.members[::-1]):
        return refusal
    message, reason = _why_not(packer), packer.findings.reason
    # Victims of an earlier plan count as gone, so that a second round takes only what is still needed.
    if any(map(packer.cache.nominated_node, packer.members)):
        packer.free_devices_of(lambda pod: False)
    with packer.without(_leaving(packer, awaited_victims)):
        if (packer.gone or packer.devices) and (assignments := (yield from in_free_room(packer))):
            return Plan(assignments, True, (), message, reason)
        if reason == "Unschedulable" and not packer.gone and (with_moves := by_moving()):
            return replace(with_moves, message=message)
        found = yield from (preemptor := Preemptor(packer)).cheapest()
    packer.devices = None  # The search for room to reserve goes by what is free now.
    return (
        Plan(found[0], True, found[1].pods, message, reason)
        if found
        else Plan(message=f"{message} {preemptor.remark}".rstrip(), reason=reason)
    )


def in_free_room(packer: Packer) -> Resumable[list[Assignment] | None]:
    """In the narrowest domain that holds the gang."""
    levels, budget = packer.topology.levels, packer.shared.budget
    if room.lacking_min_resources(packer, None):
        packer.findings.plugins.add(MIN_RESOURCES)
        return None
    for depth in range(len(levels.keys), max(levels.depth - 1, 0), -1):
        # A preference leaves half of the budget to the wider levels.
        kept = max(budget.left // 2, 0) if depth > levels.depth and depth > 1 else 0
        for domain in worth_trying(packer, room.domains(packer, depth)):
            if room.lacking_min_resources(packer, domain):
                packer.findings.plugins.add(MIN_RESOURCES)
            elif assignments := (yield from arrange(packer, domain)):
                return assignments
            if budget.left <= kept:
                budget.cut_short |= not kept
                break
    return None if levels.depth else (yield from arrange(packer, None))


def _over_quota(packer: Packer, members: Sequence[Pod]) -> Plan | None:
    """A refusal that no amount of room would lift, such as a quota's. Autoscalers must not react to it.

    It puts the members through PreFilter in turn, each with those before it counted on an arbitrary node.
    """
    if not packer.cache.nodes:  # The last may have gone during a pause.
        return None
    quorum, last, anywhere = packer.gang.quorum, None, packer.cache.table.all()[0].name
    with packer.trial() as trial:
        for pod in members:
            rejection = packer.cycle(pod, None).filters.rejection
            if (
                rejection
                and rejection[1].reason != "Unschedulable"
                and rejection[1].code is Code.UNRESOLVABLE
            ):
                last = rejection
            elif quorum.wants(pod):
                trial.add(pod, anywhere)
                quorum = quorum.after((pod,))
            if not quorum.missing or packer.shared.budget.should_pause:
                return None
    if last is None:
        return None
    plugin, status = last
    packer.findings.plugins.add(plugin)
    whole = f" by {packer.gang.name} as a whole" if status.reason == QUOTA_EXCEEDED else ""
    return Plan(message=f"{status.message}{whole}.", reason=status.reason)


def _why_not(packer: Packer) -> str:
    gang, findings = packer.gang, packer.findings
    within = packer.topology.in_words
    if lacking := room.lacking_min_resources(packer, None):
        resources = ", ".join(sorted(lacking))
        wanted = "room for the pods that are created later" if gang.group.rules.late else "its minResources"
        return f"{gang.name} cannot get {wanted}: insufficient {resources}{_reserved(packer)}."
    needs = f"{gang.name} needs {gang.quorum.missing} more pod(s) placed together{within}"
    if findings.assigned >= 0:
        return f"{findings.message} {needs}, and has room for {findings.assigned}."
    return f"0/{len(packer.cache.nodes)} nodes are available: {needs}, and none has room{_reserved(packer)}."


def _reserved(packer: Packer) -> str:
    """For refusals by arithmetic, which do not tell the nodes apart."""
    reservations = packer.cache.reservations
    respected = reservations.respected_by(packer.members[0])
    first = next(filter(respected.includes, reservations.of_gangs.values()), None)
    return f"; some room is {reserved_for(first, packer.members[0])}" if first else ""


def _leaving(packer: Packer, awaited_victims: Sequence[Pod]) -> list[Pod]:
    cache = packer.cache
    nodes = dict.fromkeys(cache.nominated_node(pod) for pod in packer.members)
    pods = [*awaited_victims, *(pod for name in nodes if name for pod in cache.pods_on(name).values())]
    return [pod for pod in pods if pod.uid in cache.evicting or (pod.terminating and pod.preempted)]
