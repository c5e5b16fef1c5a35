"""Where a gang goes: in which domain, and at whose cost. It is all a trial, and changes nothing."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from scheduler.framework import Pod, Victims
from scheduler.framework.experimental import Cache
from scheduler.gangs import room
from scheduler.gangs.packing import Assignment, Packer
from scheduler.gangs.podgroups import group_of

_NOWHERE = "\0"  # No node has this name, so a pod put there counts for its namespace and takes no room.
_PREEMPTIONS_COMPARED = 8
_REPRIEVE_ATTEMPTS = 512


@dataclass(frozen=True)
class Plan:
    seats: list[Assignment] = field(default_factory=list)
    """Empty if the gang does not fit."""
    after_evictions: bool = False
    message: str = ""
    reason: str = "Unschedulable"


def plan(packer: Packer, cache: Cache) -> Plan:
    gang, rules = packer.gang, packer.gang.group.rules
    name, missing = f'PodGroup "{gang.group.key}"', gang.quorum.missing
    may_preempt = all(member.may_preempt for member in packer.members)
    if withheld := _withheld(packer, whole=False):
        return withheld
    if short := room.short_of_min_resources(gang, cache, preempting=may_preempt):
        return _withheld(packer) or Plan(
            message=f"{name} cannot get its minResources: insufficient {', '.join(short)}."
        )
    for domain in _domains_in_turn(packer, cache):
        if seats := packer.pack(domain):
            return Plan(seats)
        if packer.out_of_time:
            break
    if withheld := _withheld(packer):
        return withheld
    findings = packer.findings
    within = f' in one domain of "{rules.topology_key}"' if rules.topology_required else ""
    message = f"{name} needs {missing} more pod(s) placed together{within}"
    if findings.seated >= 0:
        message = f"{findings.message} {message}, and has room for {findings.seated}."
    else:
        message = f"0/{len(cache.nodes)} nodes are available: {message}, and none has room."
    refused = Plan(message=message, reason=findings.reason)
    seats = _by_preemption(packer, cache) if may_preempt else None
    return Plan(seats, True, refused.message, refused.reason) if seats else refused


def _domains_in_turn(packer: Packer, cache: Cache) -> list[str | None]:
    """None is anywhere."""
    rules = packer.gang.group.rules
    domains: list[str | None] = [*room.domains(packer, cache)] if rules.topology_key else []
    return domains if rules.topology_required else [*domains, None]


def _withheld(packer: Packer, *, whole: bool = True) -> Plan | None:
    """A refusal that no amount of room would lift, such as a quota's. Autoscalers must not react to it.

    It asks PreFilter about what minResources adds up to or, with `whole`, about each member in turn.
    """
    gang, quorum, last = packer.gang, packer.gang.quorum, None
    outstanding = room.outstanding(gang)
    if not whole and not outstanding:
        return None
    pods = packer.members[::-1] if whole else [replace(packer.members[0], requests=outstanding)]
    with packer.tentatively():
        for pod in pods:  # The smallest first, since any that reach the minimum will do.
            rejection = packer.attempt(pod, None).filters.rejection
            if rejection and rejection[1].reason != "Unschedulable":
                last = rejection
            elif quorum.wants(pod):
                packer.trial.add(pod, _NOWHERE)
                quorum = quorum.after((pod,))
    if last is None or not quorum.missing:
        return None
    packer.findings.plugins.add(last[0])
    return Plan(
        message=f'{last[1].message} by PodGroup "{gang.group.key}" as a whole.', reason=last[1].reason
    )


def _by_preemption(packer: Packer, cache: Cache) -> list[Assignment] | None:
    """Victims of an earlier round count as gone, so that a second round takes only what is still needed."""
    rules, found = packer.gang.group.rules, list[list[Assignment]]()
    with packer.tentatively():
        for name in packer.nominated_nodes & cache.table.infos.keys():
            for pod in list(cache.table.infos[name].pods.values()):
                if pod.uid in cache.evicting or (pod.terminating and pod.preempted):
                    packer.trial.remove(pod)
        if packer.nominated_nodes:
            for domain in _domains_in_turn(packer, cache):
                if seats := packer.pack(domain):
                    return seats
        domains: list[str | None] = (
            [*room.domains(packer, cache, if_empty=True)[::-1]] if rules.topology_required else [None]
        )
        for domain in domains:
            if seats := packer.by_score(domain, preempt=True):
                found.append(_reprieved(packer, seats, domain))
            if len(found) == _PREEMPTIONS_COMPARED or packer.out_of_time:
                break
        ranked = packer.cheapest_first([(seats, Victims(tuple(victims_of(seats)))) for seats in found])
    return ranked[0][0] if ranked else None


def _reprieved(packer: Packer, seats: list[Assignment], domain: str | None) -> list[Assignment]:
    """A later member's victims, such as a whole gang, may make an earlier one's needless."""
    rounds = [seat.victims for seat in seats if seat.victims]
    if len(rounds) < 2 or len(rounds) * len(seats) > _REPRIEVE_ATTEMPTS:
        return seats
    for spared in list(rounds):
        rest = [victims for victims in rounds if victims is not spared]
        gangs = {ref for victim in spared if (ref := group_of(victim))}
        if any(group_of(victim) in gangs for victims in rest for victim in victims):
            continue  # Sparing them could leave their gang in part.
        with packer.tentatively():
            for victim in (victim for victims in rest for victim in victims):
                packer.trial.remove(victim)
            if fewer := packer.by_score(domain):
                rounds = rest
                seats = [fewer[0]._replace(victims=tuple(v for victims in rest for v in victims)), *fewer[1:]]
    return seats


def victims_of(seats: list[Assignment]) -> list[Pod]:
    return [victim for seat in seats for victim in seat.victims]
