"""Coscheduling's filter and score: a member must, or should, be where the others of its scopes are."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from scheduler.cache.nodes import Ints
from scheduler.framework import MAX_SCORE, Mask, Nodes, Pod, Status
from scheduler.gangs.gang import GangTrial
from scheduler.gangs.members import Members
from scheduler.gangs.podgroups import GANG_ANNOTATION, GroupRef
from scheduler.gangs.topology.levels import Domain, Keys, Scope, Topology
from scheduler.gangs.topology.terms import NO_TERMS, terms_of

_NO_LABEL = Status.unresolvable("node(s) lacked the label of the pod group's required topology")
_OUTSIDE_GANG = Status.unresolvable("node(s) were outside the pod group's topology domain")
_OUTSIDE_PART = Status.unresolvable("node(s) were outside the topology domain of the pod's segment")


class Required(NamedTuple):
    keys: Keys
    domain: Domain | None
    """None while any domain at these levels will do."""
    otherwise: Status = _OUTSIDE_GANG


def why_not_alone(pod: Pod) -> Status | None:
    """For a pod of no gang. Placing its controller's pods one by one would pass over what they require."""
    if (terms := terms_of(pod)) is NO_TERMS:
        return None
    problem = terms.problem
    if not problem and pod.controller and (level := terms.first_required):
        problem = f'{level.source} needs a gang: join a PodGroup, or set {GANG_ANNOTATION}: "true" on the job'
    return Status.unresolvable(problem, reason="SchedulerError") if problem else None


class Closeness:
    def __init__(self, members: Members) -> None:
        self._members = members
        self._network = members.network

    def required(
        self, ref: GroupRef, topology: Topology, pod: Pod, trial: GangTrial | None
    ) -> list[Required]:
        found, scopes = [], [] if trial and trial.is_estimate else topology.parts_of(pod)
        if trial and trial.domain:
            found.append(Required(trial.domain.keys, trial.domain))
        else:
            scopes.insert(0, Scope(topology.levels))
        if scopes := [scope for scope in scopes if scope.levels.depth]:
            homes = self._members.homes(ref, topology)
            for scope in scopes:
                otherwise = _OUTSIDE_PART if scope.split else _OUTSIDE_GANG
                found.append(Required(scope.levels.required, homes.required(scope), otherwise))
        return found

    def verdicts(self, required: Iterable[Required], nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        for keys, domain, otherwise in required:
            domains = self._network.domains(keys)
            ids = domains.ids[nodes.rows]
            is_outside = ids != domains.id_of.get(domain.values, -1) if domain else ids == 0
            if is_outside.any():
                yield ids == 0, _NO_LABEL
                yield is_outside & (ids > 0), otherwise

    def scores(
        self, ref: GroupRef, topology: Topology, pod: Pod, trial: GangTrial | None, nodes: Nodes
    ) -> Ints | None:
        """By the share of the preferred levels at which a node is with some placed member."""
        whole, *parts = topology.scopes_of(pod)
        settled = max(whole.levels.depth, len(trial.domain.keys) if trial and trial.domain else 0)
        levels = [(whole, depth + 1) for depth in range(settled, len(whole.levels.keys))]
        levels += [
            (each, depth + 1) for each in parts for depth in range(each.levels.depth, len(each.levels.keys))
        ]
        homes = self._members.homes(ref, topology) if levels else None
        near = [
            self._network.are_in(nodes, scope.levels.keys[:depth], paths)
            for scope, depth in levels
            if homes and (paths := homes.paths(scope, depth))
        ]
        return MAX_SCORE * np.sum(near, axis=0) // len(near) if near else None
