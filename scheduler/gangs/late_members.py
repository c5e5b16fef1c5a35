"""Room for members that do not exist yet, where their templates tell how large each will be.

A sum is not enough for these: eight free GPUs on eight nodes hold no worker that needs eight.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import numpy as np

from scheduler.cache.nodes import Ints
from scheduler.cache.table import NodeTable
from scheduler.framework import Mask, Nodes, Pod
from scheduler.gangs.podgroups import LateMembers, task_of
from scheduler.model.quantity import INT64_MAX
from scheduler.model.taints import untolerated

Counted = Callable[[Mapping[str, int]], dict[str, int]]
"""Those of a pod's requests for which a node must have room."""

_PLENTY = 2**31


def lacking(nodes: Nodes, late: Sequence[LateMembers], counted: Counted) -> dict[str, int]:
    """What is missing for the first role whose pods would not all fit, even if they were the only ones."""
    for members in late:
        size = _size(members.pod, counted)
        missing = members.number - int(_copies(nodes, members.pod, size, nodes.free).sum())
        if missing > 0:
            fits = {name: _copies(nodes, members.pod, {name: size[name]}, nodes.free).sum() for name in size}
            return {name: missing * size[name] for name in size if fits[name] < members.number} or {
                name: missing * amount for name, amount in size.items()
            }
    return {}


def where_followers_fit(
    table: NodeTable, nodes: Nodes, leader: Pod, late: LateMembers, placed: Collection[Pod], counted: Counted
) -> Mask:
    """For each row, whether the leader would leave its domain with room for the pods that must follow it."""
    size, own, label = _size(late.pod, counted), _size(leader, counted), table.label(late.domain_key)
    now = _copies(nodes, late.pod, size, nodes.free)
    beside = _copies(nodes, late.pod, size, lambda name: nodes.free(name) - own.get(name, 0))
    domains = label.ids[nodes.rows]
    room = np.bincount(domains, now, len(label.values))
    for pod in placed:
        room[label.ids[table.infos[pod.node_name].row]] += task_of(pod) == late.role
    column = np.zeros(table.size, np.bool_)
    column[nodes.rows] = (domains > 0) & (room[domains] - now + beside >= late.per_leader)
    return column


def places(
    nodes: Nodes,
    late: LateMembers,
    placed: Collection[Pod],
    counted: Counted,
    free: Mapping[str, Ints],
    is_new: Mask,
) -> Iterator[tuple[int, dict[str, int]]]:
    """Positions among `nodes`, each with room for whole pods. The tightest go first, once all else is equal.

    Taints only rank the nodes, since admission may give a pod tolerations that its template lacks.
    """
    size = _size(late.pod, counted)
    copies = _copies(nodes, late.pod, size, lambda name: free[name] if name in free else nodes.free(name))
    is_tainted = nodes.per_value(
        "taints of late members",
        lambda node: node.taints,
        lambda taints: any(
            each.key not in late.pod.requests for each in untolerated(taints or (), late.pod.tolerations)
        ),
        np.bool_,
    )
    order = np.lexsort((nodes.lots(late.role), copies, is_new, is_tainted))
    for where, left in _destinations(nodes, late, placed):
        for position in order[(where & (copies > 0))[order]].tolist():
            if left <= 0:
                break
            taken = min(left, int(copies[position]))
            left -= taken
            yield position, {name: taken * amount for name, amount in size.items()}


def _destinations(nodes: Nodes, late: LateMembers, placed: Collection[Pod]) -> Iterator[tuple[Mask, int]]:
    """Sets of nodes, each with the number of pods that are still to go there."""
    if not late.domain_key:
        yield np.ones(len(nodes), np.bool_), late.number
        return
    domain_of = {node.name: node.labels.get(late.domain_key) for node in nodes}
    present = Counter((domain_of.get(pod.node_name), task_of(pod)) for pod in placed)
    for domain, role in present:
        if domain is not None and role == late.leader_role:
            yield nodes.label_is(late.domain_key, domain), late.per_leader - present[domain, late.role]


def _size(pod: Pod, counted: Counted) -> dict[str, int]:
    return {name: min(amount, INT64_MAX) for name, amount in counted({"pods": 1, **pod.requests}).items()}


def _copies(nodes: Nodes, pod: Pod, size: Mapping[str, int], free: Callable[[str], Ints]) -> Ints:
    """How many such pods each node has room for."""
    matching, required = nodes.matching(pod.node_selector), pod.node_affinity.required
    most = np.where(matching if required is None else matching & nodes.matching(required), _PLENTY, 0)
    for name, amount in size.items():
        most = np.minimum(most, np.maximum(free(name), 0) // amount)
    return most
