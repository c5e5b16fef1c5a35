"""Arranging a gang by a layout. Arithmetic proposes each member's node, and the plugins decide."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, partial

import numpy as np

from scheduler.cache.reservation import demand
from scheduler.cache.trial import Trial
from scheduler.framework import Node, Nodes, Pod
from scheduler.framework.filters import Reads
from scheduler.gangs import room
from scheduler.gangs.packing import Packer
from scheduler.gangs.plans import Assignment
from scheduler.gangs.topology.layout import Floats, Layout, Numbering, Room
from scheduler.gangs.topology.levels import Domain, Keys
from scheduler.gangs.topology.ranks import rank_of
from scheduler.runtime.cycle import SchedulingCycle
from scheduler.runtime.extender_calls import Resumable

_MOST_SHAPES = 32
_MOST_PROBES = 32

Proposal = Sequence[tuple[Pod, Node]]


def needs_layout(packer: Packer, domain: Domain | None) -> bool:
    """With one level and one domain, there is nothing to lay out, and the scores choose the nodes."""
    topology = packer.topology
    has_choices = topology.parts or len(topology.levels.keys) > (domain is not None)
    return bool(has_choices) and len(packer.similar) <= _MOST_SHAPES


def propose(packer: Packer, domain: Domain | None, freed: room.Freed = None) -> Proposal | None:
    """Nodes for the minimum at least. None proves nothing, unless `layout_is_exact`."""
    if len(packer.similar) > _MOST_SHAPES:
        return None
    quorum, minimum = packer.gang.quorum, list[Pod]()
    for pod in packer.members:
        if quorum.missing and quorum.wants(pod):
            quorum = quorum.after((pod,))
            minimum.append(pod)
    shapes = {pod.uid: shape for shape, pods in enumerate(packer.similar) for pod in pods}
    with packer.trial() as trial:
        places = np.array([_places(packer, trial, pods, domain, freed) for pods in packer.similar])
        idle = np.floor([room.copies(packer, pods[0], domain) for pods in packer.similar]) if freed else None
        nodes = _best_first(packer, places, idle)
        listed, numbering = list(nodes), cache(partial(_numbering, packer, nodes))
        names = np.argsort(sorted(range(len(listed)), key=lambda position: listed[position].name))
        # The spare members must follow the others, so they are allowed for if possible.
        for members in (packer.members, minimum)[: 1 + (len(minimum) < len(packer.members))]:
            rows, (free, demands) = nodes.indices, _amounts(packer, nodes.after_freeing(freed))
            left = Room(places[:, rows], None if idle is None else idle[:, rows], free, demands)
            layout = Layout(left, numbering, names, packer.homes, packer.shared.budget)
            found = layout.of([(pod, shapes[pod.uid]) for pod in members], len(domain.keys) if domain else 0)
            if not packer.gang.quorum.after([pod for pod, _ in found]).missing:
                return [(pod, listed[position]) for pod, position in found]
    return None


def worth_trying(packer: Packer, domains: list[Domain]) -> list[Domain]:
    """Where more than room counts, the domains go by a probe. One that fails it is tried only if required."""
    if len(domains) < 2 or len(packer.similar) > 1 or packer.reads <= Reads.ROOM:
        return domains
    if not needs_layout(packer, domains[0]):
        return domains
    with packer.trial() as trial:
        places = _places(packer, trial, packer.members, None, None)
    categories = packer.network.domains(domains[0].keys)
    totals = np.bincount(categories.ids, places)
    room_in = {domain: totals[categories.id_of[domain.values]] for domain in domains}
    least = packer.gang.quorum.missing if len(domains[0].keys) > packer.topology.levels.depth else 0
    likely = (domain for domain in domains if room_in[domain] >= least)
    return sorted(likely, key=lambda domain: (-min(room_in[domain], len(packer.members)), room_in[domain]))


def layout_is_exact(packer: Packer) -> bool:
    """For equal members that need only room: whether they fit at all only if a layout is found."""
    if len(packer.members) > packer.gang.quorum.missing or packer.gang.placed:
        return False
    parts = Counter(tuple(packer.topology.parts_of(pod)) for pod in packer.members)
    kinds = {tuple(scope.levels for scope in scopes) for scopes in parts}
    larger = sorted(parts.values())[1:]
    return len(kinds) == 1 and len(kinds.pop()) <= 1 and len(set(larger)) <= 1


def _places(
    packer: Packer, trial: Trial, pods: Sequence[Pod], domain: Domain | None, freed: room.Freed
) -> Floats:
    """By row. Where more than room counts, such as ports or devices, one node is filled to see what fits."""
    places = np.floor(room.copies(packer, pods[0], domain, freed))
    cycle = packer.estimate(pods[0], domain)
    if freed or cycle.filters.reads <= Reads.ROOM or pods[0].pod_affinity.required:
        return places
    passing = np.zeros(len(places))
    rows = cycle.feasible(exhaustive=True).indices
    passing[rows] = places[rows]
    if (most := min(int(passing.max(initial=0)), len(pods), _MOST_PROBES)) <= 1:
        return passing
    node, checkpoint, fitted = packer.cache.table.nodes_by_row[passing.argmax()], trial.checkpoint(), 0
    for pod in pods[:most]:
        cycle = packer.estimate(pod, domain)
        if not (packer.feasible(cycle, [node.name]) and packer.add(trial, cycle, node)):
            break
        trial.on_rollback(partial(cycle.unreserve, node))
        fitted += 1
    trial.rollback(checkpoint)
    return passing if fitted in (0, most) else np.minimum(passing, fitted)


def _best_first(packer: Packer, places: Floats, idle: Floats | None) -> Nodes:
    """The nodes that have a place: by what is free already, or else by the first member's scores."""
    nodes = Nodes(packer.cache.table, np.flatnonzero(places.any(axis=0)))
    names = [node.name for node in nodes]
    nodes = nodes[np.array(sorted(range(len(names)), key=names.__getitem__), np.int64)]
    if idle is not None:
        return nodes[np.argsort(-idle[0, nodes.indices], kind="stable")]
    totals, has_place = np.zeros(len(nodes)), places[0, nodes.indices] > 0
    if has_place.sum() > 1 and not packer.scores_each_member:
        scores = packer.estimate(packer.members[0], None).scores(nodes[has_place])
        totals[has_place] = sum(each * packer.framework.weights[plugin] for plugin, each in scores.items())
    return nodes[np.argsort(-totals, kind="stable")]


def _numbering(packer: Packer, nodes: Nodes, keys: Keys) -> Numbering:
    domains = packer.network.domains(keys)
    ids, numbers = domains.ids[nodes.indices], np.zeros(len(domains.values), np.int64)
    held = sorted(domains.held_by(nodes.indices).nonzero()[0].tolist(), key=domains.values.__getitem__)
    numbers[held] = np.arange(1, len(held) + 1)
    return Numbering(numbers[ids], {domains.values[each]: number for number, each in enumerate(held, 1)})


def _amounts(packer: Packer, nodes: Nodes) -> tuple[Floats, Floats]:
    """What is free by resource and node, and what is needed by shape and resource."""
    samples = [pods[0] for pods in packer.similar]
    asked = {"pods": 1} | {name: 1 for pod in samples for name in pod.requests}
    resources = list(room.counted(packer.shared, samples[0], asked))
    nodes = nodes.respecting(packer.cache.reservations.respected_by(samples[0]))
    free = np.array([nodes.free(name) for name in resources], np.float64).reshape(len(resources), len(nodes))
    return free, np.array([[min(demand(pod, name), 2**63) for name in resources] for pod in samples], float)


# From a proposal to assignments


def by_proposal(
    packer: Packer, domain: Domain | None, proposal: Proposal
) -> Resumable[list[Assignment] | None]:
    """A part's spare members are placed now too, or the first of them would choose a domain for all alone."""
    assign = partial(_assign, packer, domain, {pod.uid: node for pod, node in proposal})
    with_spares = bool(packer.topology.parts) and not packer.gone
    return packer.in_turn([pod for pod, _ in proposal], assign, with_spares=with_spares)


def _assign(
    packer: Packer, domain: Domain | None, nodes: Mapping[str, Node], trial: Trial, pod: Pod, assigned: int
) -> Assignment | None:
    """On the proposed node, or else as near to it as the filters allow."""
    node = nodes[pod.uid]
    if not packer.scores_each_member:
        cycle = packer.cycle(pod, domain)
        for present in packer.feasible(cycle, [node.name]):
            return packer.add(trial, cycle, present, assigned)

    def anywhere(_: SchedulingCycle) -> Assignment | None:
        return packer.in_free_room(domain, trial, pod, assigned)

    keys = tuple(key for scope in packer.topology.scopes_of(pod) for key in scope.levels.keys)
    return packer.in_free_room(packer.network.place(node, keys), trial, pod, assigned, anywhere)


def in_rank_order(packer: Packer, assignments: list[Assignment]) -> list[Assignment]:
    """For members that can change places freely: the same nodes, with neighbouring ranks side by side."""
    keys, first_use = packer.topology.levels.keys, dict[object, int]()

    def order(node: Node) -> list[int]:
        """Domains and nodes stay in the order in which they were first chosen."""
        path = packer.network.path(node, keys)
        places = (*(path[: depth + 1] for depth in range(len(keys))), node.name)
        return [first_use.setdefault(place, len(first_use)) for place in places]

    nodes = sorted((each.node for each in assignments), key=order)
    ranked = sorted(assignments, key=lambda each: rank_of(each.cycle.pod))
    return [each._replace(node=node) for each, node in zip(ranked, nodes, strict=True)]
