"""One try at one pod's claims: which nodes can serve them, and their allocation on the chosen one."""

from collections.abc import Iterator, Sequence

import numpy as np

from scheduler.framework import Handle, Mask, Node, Nodes, Pod, Status
from scheduler.framework.experimental import current_budget, reserved_pods
from scheduler.gangs.podgroups import group_of
from scheduler.model.device_claims import ResourceClaim
from scheduler.plugins.devices.binding_conditions import BindingWait
from scheduler.plugins.devices.extended_claims import Document, ExtendedClaim, ExtendedRequests
from scheduler.plugins.devices.filter_cache import NO_FIT, TIMEOUT
from scheduler.plugins.devices.limits import OutOfSteps
from scheduler.plugins.devices.nominees import Nominees
from scheduler.plugins.devices.pools import UNDECLARED, can_skip_operations
from scheduler.plugins.devices.requests import AllocationError
from scheduler.plugins.devices.shared import Shared
from scheduler.plugins.devices.unallocated import Unallocated, error_status

UNAVAILABLE = Status.unresolvable("resourceclaim not available on the node")
_CANNOT_SKIP = Status.unresolvable(UNDECLARED)
_BEING_FREED = Status.unresolvable("resourceclaim is being freed for another pod")


class Attempt:
    """A gang may reserve and unreserve a pod many times in one attempt."""

    def __init__(
        self,
        handle: Handle,
        shared: Shared,
        binding_wait: BindingWait,
        steps_per_node: int,
        pod: Pod,
        listed: list[ResourceClaim],
    ) -> None:
        self._handle = handle
        self._shared = shared
        self._allocation = shared.assume_cache.allocation
        self._binding_wait = binding_wait
        self._steps_per_node = steps_per_node
        self._pod = pod
        self.listed = listed
        """The claims in the pod's spec."""
        self.extended: ExtendedRequests | None = shared.pod_claims.extended_requests(pod)
        self._resumed: ExtendedClaim | None = None
        self.unavailable: dict[str, ResourceClaim] = {}
        """The claims whose allocation has kept the pod off a node."""

    def resume(self, leftovers: Sequence[ResourceClaim]) -> bool:
        """Go on with an earlier attempt's claim for extended resources, if its devices are being prepared."""
        claim = leftovers[0]
        is_waiting = claim.allocation and claim.allocation.binding_conditions and not claim.terminating
        if (
            self.extended is None
            or len(leftovers) > 1
            or not is_waiting
            or self._binding_wait.has_failed(claim)
        ):
            return False
        wanted = self.extended.claim_for(tuple(self.extended.classes))
        if isinstance(wanted, Status) or wanted.claim.demand != claim.demand:
            return False
        self.extended, self._resumed = None, wanted._replace(claim=claim)
        return True

    @property
    def unallocated(self) -> Unallocated:
        return Unallocated([claim for claim in self.listed if self._allocation(claim) is None], self.extended)

    @property
    def _existing(self) -> list[ResourceClaim]:
        return [*self.listed, self._resumed.claim] if self._resumed else self.listed

    def extended_claim_on(self, node: Node) -> ExtendedClaim | None:
        return self.extended.claim_on(node) if self.extended else self._resumed

    # Filter

    def rejections(self, nodes: Nodes, reserved_for: Sequence[Pod]) -> Iterator[tuple[Mask, Status]]:
        """With `reserved_for` there is one node, which must have devices for those pods too."""
        passing = np.ones(len(nodes), np.bool_)
        needed = self._beside(reserved_for, nodes[0]) if reserved_for else self.unallocated
        if isinstance(needed, Status):
            yield passing, needed
            return
        for mask, status in needed.rejections(self._shared.filter_cache, nodes, self._steps_per_node):
            passing &= ~mask
            yield mask, status
        unavailable = np.zeros(len(nodes), np.bool_)
        for claim in self._existing:
            allocation = self._allocation(claim)
            if self._binding_wait.has_failed(claim):
                out_of_reach = passing
            elif allocation and allocation.node_selector:
                out_of_reach = passing & ~nodes.matching(allocation.node_selector)
            else:
                continue
            if out_of_reach.any():
                self.unavailable[claim.key] = claim
                unavailable |= out_of_reach
        if self.unavailable:
            yield unavailable, UNAVAILABLE
        if any(each and each.skips_node_operations for each in map(self._allocation, self._existing)):
            yield (
                ~nodes.per_value("can skip node operations", can_skip_operations, bool, np.bool_),
                _CANNOT_SKIP,
            )

    def _beside(self, pods: Sequence[Pod], node: Node) -> Unallocated | Status:
        own = self.unallocated.on(node)
        if isinstance(own, Status):
            return own
        nominees = self._nominees(pods, node)
        try:
            # A victim's replacement must not keep the victim's claim from being deallocated.
            for claim in filter(self._shared.holders.is_being_freed, self.listed):
                if (allocation := self._allocation(claim)) and nominees.wanting(allocation.held):
                    return _BEING_FREED
            return Unallocated([*own, *nominees.competing_with(own)])
        except AllocationError as error:
            return error_status(error, own)
        except OutOfSteps:
            current_budget(self._handle).cut_short = True
            return TIMEOUT

    def _nominees(self, pods: Sequence[Pod], node: Node) -> Nominees:
        return Nominees(self._handle, self._shared, pods, node, self._steps_per_node)

    # Reserve

    def assume(self, node: Node) -> Status | None:
        """Choose devices for the claims that have none."""
        for allocation in filter(None, map(self._allocation, self._existing)):
            if allocation.node_selector and not allocation.node_selector.matches(node.name, node.labels):
                return UNAVAILABLE
        claims = self.unallocated.on(node)
        if isinstance(claims, Status):
            return claims
        if not claims:
            return None
        try:
            documents = self._allocate_beside_nominees(claims, node) or self._allocate(claims, node)
        except OutOfSteps:
            return Status.error(TIMEOUT.message)
        except AllocationError as error:
            return error_status(error, claims)
        if documents is None:
            return NO_FIT
        for claim, document in zip(claims, documents[: len(claims)], strict=True):
            self._shared.assume_cache.assume(claim, document)
        return None

    def _allocate_beside_nominees(self, claims: list[ResourceClaim], node: Node) -> list[Document] | None:
        """The first devices that fit the pod may be the only ones that fit a nominee."""
        pods = reserved_pods(self._handle, self._pod, node.name)
        if pods and (gang := group_of(self._pod)):  # Its members must get what they got in their trial.
            pods = [pod for pod in pods if group_of(pod) != gang]
        try:
            competing = self._nominees(pods, node).competing_with(claims) if pods else []
            return self._allocate([*claims, *competing], node) if competing else None
        except (AllocationError, OutOfSteps):
            return None

    def _allocate(self, claims: list[ResourceClaim], node: Node) -> list[Document] | None:
        costs_on = self._shared.device_costs.get(self._handle.profile)
        cost = costs_on(node) if costs_on else None
        return self._shared.filter_cache.allocate(claims, node, self._steps_per_node, cost)
