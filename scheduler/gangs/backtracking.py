"""Arranging a gang whose members, each taking its best node in turn, leave no room for the last."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from scheduler.cache.nodes import Ints
from scheduler.cache.trial import Trial
from scheduler.framework import Nodes, Pod
from scheduler.framework.filters import Reads
from scheduler.gangs import room
from scheduler.gangs.gang import Quorum, shape
from scheduler.gangs.members import members_of
from scheduler.gangs.packing import Packer
from scheduler.gangs.plans import Assignment
from scheduler.gangs.podgroups import groups_of, task_of
from scheduler.gangs.topology import arranging
from scheduler.gangs.topology.levels import Domain
from scheduler.runtime.extender_calls import Resumable

_SPARE_MOVES = 400  # Beyond one for each member.

_Move = tuple[Assignment | None, frozenset[str] | None]
"""A member's node, or None if it stays out. Then the nodes that it has given up on, or None for all."""


def arrange(packer: Packer, domain: Domain | None) -> Resumable[list[Assignment] | None]:
    """Nodes for enough members, in free room."""
    # The first try is always made, since its failure is what the refusal's message tells of.
    might_fit = room.might_fit(packer, domain) if packer.findings.assigned >= 0 else None
    if might_fit is False:
        return None
    if arranging.needs_layout(packer, domain):
        proposal = arranging.propose(packer, domain)
        if proposal and (assignments := (yield from arranging.by_proposal(packer, domain, proposal))):
            return assignments
        if packer.topology.parts and not proposal and _needs_no_search(packer, domain):
            return None
    if assignments := (yield from packer.by_score(domain)):
        can_change_places = packer.topology and _can_change_places(packer, assignments)
        return arranging.in_rank_order(packer, assignments) if can_change_places else assignments
    if _order_is_immaterial(packer) or not (might_fit or room.might_fit(packer, domain)):
        return None
    # With members to spare, the smallest are the likeliest to reach the minimum.
    has_surplus = len(packer.members) > packer.gang.quorum.missing
    if has_surplus and (assignments := (yield from packer.by_score(domain, packer.members[::-1]))):
        return assignments
    with packer.trial() as trial:
        return _search(packer, trial, domain)


def _needs_no_search(packer: Packer, domain: Domain | None) -> bool:
    """For a gang with parts that has no layout in this domain."""
    if domain is not None and len(domain.keys) > packer.topology.levels.depth:
        return True  # The domain is only a preference.
    return _are_all_alike(packer) and arranging.layout_is_exact(packer)


def _can_change_places(packer: Packer, assignments: Sequence[Assignment]) -> bool:
    filters = [each.cycle.filters for each in assignments]
    if packer.topology.parts or packer.has_nominees or packer.scores_each_member:
        return False
    reads_room = all(each.reads <= Reads.ROOM and each.respected == filters[0].respected for each in filters)
    preferences = {each.cycle.pod.node_affinity for each in assignments}
    return reads_room and len(preferences) == 1 and _are_all_alike(packer)


def _is_indifferent(packer: Packer, pod: Pod) -> bool:
    """Whether it matters to this member only how much room the others take, and not where they are."""
    affinity = pod.pod_affinity
    entangled = affinity.required or affinity.forbidden or pod.spread or pod.volumes
    if entangled or packer.shared.devices_for(pod) or _has_second_topology(packer, pod):
        return False
    return packer.framework.judges_by_shape and pod.uid not in packer.extender_results


def _has_second_topology(packer: Packer, pod: Pod) -> bool:
    """The gang's own is settled before each try. That of a member's other PodGroup is not."""
    return any(
        not set(group.rules.topology.required) <= set(packer.topology.required)
        for ref in groups_of(pod)[1:]
        if (group := members_of(packer.cache).group(ref))
    )


def _order_is_immaterial(packer: Packer) -> bool:
    """Members that are all alike, and indifferent to each other, fit in any order if they fit in one."""
    return _are_all_alike(packer) and not packer.topology.required_of_parts


def _are_all_alike(packer: Packer) -> bool:
    return (
        len(packer.alike) == 1 and _is_indifferent(packer, packer.members[0]) and not packer.extender_results
    )


def _search(packer: Packer, trial: Trial, domain: Domain | None) -> list[Assignment] | None:
    """Scores spread members out, which strands room. This tries tight nodes first, and goes back."""
    budget, members, chosen = (
        packer.shared.budget,
        _most_constrained_first(packer, domain),
        list[Assignment | None](),
    )
    moves = partial(_moves, packer, trial, domain)
    stack = [(moves(members[0], packer.gang.quorum, frozenset()), packer.gang.quorum)]
    for _ in range(len(members) + _SPARE_MOVES):
        while stack and (move := next(stack[-1][0], None)) is None:
            stack.pop()
        if not stack or budget.runs_out():
            return None
        assert move is not None
        assignment, given_up = move
        chosen[len(stack) - 1 :] = [assignment]
        quorum = stack[-1][1].after((assignment.cycle.pod,)) if assignment else stack[-1][1]
        if not quorum.missing:
            return [each for each in chosen if each]
        if len(members) - len(stack) >= quorum.missing:
            previous, pod = members[len(stack) - 1], members[len(stack)]
            # Swapping two like members changes nothing, so what one has given up on the next need not try.
            swappable = _kind(packer, previous) == _kind(packer, pod) and _is_indifferent(packer, pod)
            stack.append((moves(pod, quorum, given_up if swappable else frozenset()), quorum))
    budget.gave_up = True
    return None


def _kind(packer: Packer, pod: Pod) -> object:
    return shape(pod), pod.priority, task_of(pod), packer.topology.parts_of(pod)


def _most_constrained_first(packer: Packer, domain: Domain | None) -> Sequence[Pod]:
    """One that fits nowhere yet goes last, as it may be waiting for another."""
    nowhere = len(packer.cache.nodes) + 1
    ranked = sorted(
        packer.alike,
        key=lambda pods: len(packer.feasible(packer.estimate(pods[0], domain))) or nowhere,
    )
    return [pod for pods in ranked for pod in pods]


def _moves(
    packer: Packer,
    trial: Trial,
    domain: Domain | None,
    pod: Pod,
    quorum: Quorum,
    given_up: frozenset[str] | None,
) -> Iterator[_Move]:
    """Each node for this member, taken until the next is asked for. Last of all, it stays out."""
    checkpoint = trial.checkpoint()
    if given_up is not None and quorum.wants(pod) and (nodes := packer.feasible(packer.cycle(pod, domain))):
        for node in list(nodes[_tightest_first(pod, nodes)[:_SPARE_MOVES]]):
            if node.name in given_up:
                continue
            cycle = packer.cycle(pod, domain)
            if packer.feasible(cycle, [node.name]) and (assignment := packer.add(trial, cycle, node)):
                trial.on_rollback(partial(cycle.unreserve, node))
                yield assignment, given_up
            trial.rollback(checkpoint)
            given_up |= {node.name}
    yield None, None


def _tightest_first(pod: Pod, nodes: Nodes) -> Ints:
    copies = [
        nodes.free(resource) / float(min(amount, 2**63))
        for resource, amount in pod.requests.items()
        if amount
    ]
    return np.lexsort((nodes.lots(pod.key), np.min(copies, axis=0) if copies else nodes.free("pods")))
