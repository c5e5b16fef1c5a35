"""What must be allocated for a pod to run, which depends on the node if it has extended resources."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.framework import Code, Mask, Node, Nodes, Status
from scheduler.model.device_claims import ResourceClaim
from scheduler.plugins.devices.extended_claims import ExtendedRequests
from scheduler.plugins.devices.filter_cache import TIMEOUT, FilterCache
from scheduler.plugins.devices.requests import AllocationError


class Unallocated(NamedTuple):
    claims: list[ResourceClaim]
    extended: ExtendedRequests | None = None

    @property
    def shape(self) -> Hashable:
        return tuple([claim.demand for claim in self.claims]), self.extended and self.extended.shape

    @property
    def class_names(self) -> set[str]:
        listed = {each.device_class for c in self.claims for request in c.demand.requests for each in request}
        return listed.union(self.extended.classes.values()) if self.extended else listed

    def on(self, node: Node) -> list[ResourceClaim] | Status:
        """The claim for extended resources comes last."""
        return self._with(self.extended.not_offered_by(node)) if self.extended else self.claims

    def by_nodes(self, nodes: Nodes) -> list[tuple[Mask, list[ResourceClaim] | Status]]:
        """The same for many nodes, in parts that need the same claims."""
        parts: list[tuple[Mask, tuple[str, ...]]] = [(np.ones(len(nodes), np.bool_), ())]
        for resource in self.extended.classes if self.extended else ():
            offered = nodes.allocatable(resource) > 0
            halves = (
                half
                for mask, names in parts
                for half in ((mask & offered, names), (mask & ~offered, (*names, resource)))
            )
            parts = [half for half in halves if half[0].any()]
        return [(mask, self._with(names)) for mask, names in parts]

    def _with(self, resources: tuple[str, ...]) -> list[ResourceClaim] | Status:
        if not resources or self.extended is None:
            return self.claims
        extended = self.extended.claim_for(resources)
        return extended if isinstance(extended, Status) else [*self.claims, extended.claim]

    def rejections(
        self, cache: FilterCache, nodes: Nodes, steps_per_node: int
    ) -> Iterator[tuple[Mask, Status]]:
        """As a filter gives them."""
        for mask, claims in self.by_nodes(nodes):
            if isinstance(claims, Status):
                yield mask, claims
            elif claims:
                yield from _rejections(claims, cache, nodes, mask, steps_per_node)

    def might_fit(self, cache: FilterCache, nodes: Nodes, steps_per_node: int) -> Mask:
        """True also where the search did not come to an end."""
        possible = np.ones(len(nodes), np.bool_)
        for mask, status in self.rejections(cache, nodes, steps_per_node):
            if status is not TIMEOUT and status.code is not Code.ERROR:
                possible &= ~mask
        return possible


def _rejections(
    claims: list[ResourceClaim], cache: FilterCache, nodes: Nodes, among: Mask, steps_per_node: int
) -> Iterator[tuple[Mask, Status]]:
    are_all = bool(among.all())
    try:
        codes, statuses = cache.filter(
            claims, nodes.indices if are_all else nodes.indices[among], steps_per_node
        )
    except AllocationError as error:
        yield among, error_status(error, claims)
        return
    for code in np.bincount(codes).nonzero()[0].tolist():
        if status := statuses[code]:
            mask = codes == code
            if not are_all:
                mask, found = among.copy(), mask
                mask[among] = found
            yield mask, status


def error_status(error: AllocationError, claims: Sequence[ResourceClaim]) -> Status:
    return Status.error(error.describe([claim.key for claim in claims]))
