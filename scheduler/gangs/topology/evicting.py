"""Choosing the domains in which a gang's segments evict.

Left to itself, a segment's first member would choose one with no thought for the others.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from scheduler.framework import Pod
from scheduler.gangs import room
from scheduler.gangs.packing import Packer
from scheduler.gangs.topology.arranging import Proposal, propose
from scheduler.gangs.topology.levels import Domain
from scheduler.runtime.extender_calls import Resumable

T = TypeVar("T")

Attempt = Callable[[Sequence[Pod], Mapping[str, Domain], list[Domain]], Resumable[T | None]]
"""Tries these members, each in the domain of its UID. It lists those in which one found no node."""


def segment_by_segment(
    packer: Packer, domain: Domain | None, freed: room.Freed, attempt: Attempt[T]
) -> Resumable[T | None]:
    """Arithmetic does not know which pods the victim rules protect.

    So a domain that disappoints is taken to have only its free room, and the gang is laid out again.
    """
    table = packer.cache.table
    if freed is None or not packer.topology.required_of_parts:
        return None
    may_evict = np.ones(table.size, np.bool_)
    while proposal := propose(packer, domain, lambda name: freed(name)[: len(may_evict)] * may_evict):
        failed: list[Domain] = []
        if found := (yield from attempt([pod for pod, _ in proposal], _domains(packer, proposal), failed)):
            return found
        if not failed or packer.has_paused:  # After a pause, the rows may be other nodes'.
            break
        rows = packer.network.within(table.all(), failed[0]).indices
        if not may_evict[rows].any():
            break
        may_evict[rows] = False
    return None


def _domains(packer: Packer, proposal: Proposal) -> dict[str, Domain]:
    """Where each member must be for its parts to be where they are proposed."""
    required = (
        (pod, node, tuple(key for scope in packer.topology.scopes_of(pod) for key in scope.levels.required))
        for pod, node in proposal
    )
    return {pod.uid: packer.network.place(node, keys) for pod, node, keys in required if keys}
