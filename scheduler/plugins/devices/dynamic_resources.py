"""DynamicResources: allocates devices to a pod's ResourceClaims, and reserves the claims for the pod."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Any

import msgspec
import numpy as np

from scheduler.framework import (
    NODES,
    OWN_POD,
    Action,
    CycleState,
    Diagnosis,
    Handle,
    Hint,
    Mask,
    Node,
    Nodes,
    Plugin,
    Pod,
    Status,
    WriteError,
)
from scheduler.framework.experimental import (
    RESERVED_PODS,
    Ints,
    ProposedWrites,
    Reads,
    Trial,
    current_budget,
    on_vacate,
    shared_instance,
)
from scheduler.model.device_claims import RESOURCE_CLAIMS, DeviceClaim, ResourceClaim
from scheduler.model.device_slices import DEVICE_CLASSES, DEVICE_TAINT_RULE_VERSIONS, RESOURCE_SLICES, Device
from scheduler.model.selectors import NodeSelector
from scheduler.plugins.devices.alternative_score import alternative_scores
from scheduler.plugins.devices.assume_cache import AssumeCache
from scheduler.plugins.devices.claim_binder import DEALLOCATED, ClaimBinder, ClaimChanged, SentWrite, patch
from scheduler.plugins.devices.filter_cache import FITS, NO_FIT, TIMEOUT, FilterCache
from scheduler.plugins.devices.limits import STEPS_PER_NODE, OutOfSteps, StepLimit
from scheduler.plugins.devices.pod_claims import PodClaims, claim_keys, not_created
from scheduler.plugins.devices.requests import AllocationError
from scheduler.plugins.devices.tracker import DeviceTracker
from scheduler.plugins.devices.waiting_pods import WaitingPods

_UNAVAILABLE = Status.unresolvable("resourceclaim not available on the node")
_GRACE_SECONDS = 5.0
_RETRY_BESIDE_PAUSED_GANG_SECONDS = 1.0
_STEPS_TO_FIND_COMPETING_CLAIMS = 100_000

_Restricted = list[tuple[ResourceClaim, NodeSelector]]


class DynamicResourcesArgs(msgspec.Struct, rename="camel"):
    filter_timeout: timedelta = timedelta(seconds=10)
    binding_timeout: timedelta = timedelta(minutes=10)

    def __post_init__(self) -> None:
        if self.filter_timeout < timedelta(0):
            raise ValueError("filterTimeout must be zero or positive")
        if self.binding_timeout < timedelta(seconds=1):
            raise ValueError("bindingTimeout must be at least 1 second")


class _Shared:
    """One for all profiles, since they draw on the same devices."""

    def __init__(self, handle: Handle) -> None:
        self.tracker = DeviceTracker(handle)
        self.waiting = WaitingPods(handle)
        self.assume_cache = AssumeCache(handle, self.tracker, self.waiting)
        self.pod_claims = PodClaims(handle, self.assume_cache)
        self.filter_cache = FilterCache(handle, self.tracker)
        self.binder = ClaimBinder(handle, self.assume_cache)
        self._claims = handle.watch(RESOURCE_CLAIMS)
        on_vacate(handle, self._free)

    def _free(self, trial: Trial, pods: list[Pod]) -> None:
        """As the resource claim controller would, once every pod that uses a claim has gone."""
        uids = {pod.uid for pod in pods}
        keys = {key for pod in pods for key in claim_keys(pod)}
        for claim in filter(None, map(self._claims.get, sorted(keys))):
            users = self.assume_cache.consumers(claim)
            if (allocation := self.assume_cache.allocation(claim)) and users <= uids:
                self.tracker.release(allocation)
                trial.on_rollback(partial(self.tracker.hold, allocation))


@dataclass(slots=True)
class _Cycle:
    """A gang may reserve and unreserve a pod many times in one cycle."""

    claims: list[ResourceClaim]
    unavailable: dict[str, ResourceClaim] = field(default_factory=dict)
    sent: list[SentWrite] = field(default_factory=list)
    restricted: _Restricted | None = None
    """While the pod is reserved, the allocations that it needs and that only some nodes can use."""


class DynamicResources(Plugin):
    args: DynamicResourcesArgs
    filter_reads = Reads.PODS

    def setup(self) -> None:
        shared = shared_instance(self.handle, _Shared, lambda: _Shared(self.handle))
        self._tracker, self._waiting, self._assume_cache = shared.tracker, shared.waiting, shared.assume_cache
        self._pod_claims, self._filter_cache, self._binder = (
            shared.pod_claims,
            shared.filter_cache,
            shared.binder,
        )
        steps = self.args.filter_timeout // timedelta(microseconds=1)
        self._steps_per_node = min(steps or STEPS_PER_NODE, STEPS_PER_NODE)

    def hints(self) -> list[Hint]:
        """`WaitingPods` handles changes to claims."""
        return [
            Hint(OWN_POD, Action.UPDATE_POD_GENERATED_RESOURCE_CLAIM),
            Hint(NODES, Action.ADD | Action.UPDATE_NODE_LABEL, _has_claims),
            Hint(DEVICE_CLASSES, Action.ALL, _has_claims),
            Hint(RESOURCE_SLICES, Action.ALL, _has_claims),
            *(Hint(each, Action.UPDATE | Action.DELETE, _has_claims) for each in DEVICE_TAINT_RULE_VERSIONS),
        ]

    def pre_enqueue(self, pod: Pod) -> Status | None:
        """A new pod's claims are a moment away. PreFilter reports them if they are not there after that."""
        if not pod.resource_claims or not self._pod_claims.lacks_generated_claim(pod):
            return None
        age = self.handle.now() - pod.created
        if abs(age) >= _GRACE_SECONDS:  # The API server's clock may be ahead.
            return None
        self._waiting.watch_claims(pod, claim_keys(pod))
        self.handle.wake([pod], after=_GRACE_SECONDS - age)
        return not_created(pod)

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not pod.resource_claims:
            return Status.skip()
        self._waiting.watch_claims(pod, claim_keys(pod))
        claims = self._pod_claims.of(pod)
        if isinstance(claims, Status):
            return claims
        if not claims:
            return Status.skip()
        for claim in claims:
            if problem := self._pod_claims.problem(claim, pod):
                self._note_rejection(pod)
                return Status.unresolvable(problem)
        state.write(self, _Cycle(claims))
        return None

    def _depends_on(self, pod: Pod, other: Pod) -> bool:
        return bool(other.resource_claims)

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        if not pod.resource_claims:  # PreFilter would have skipped it, but may be disabled.
            return
        cycle: _Cycle = state.read(self)
        # After Reserve, Filter may be repeated for a node that has changed.
        unallocated, restricted = (
            self._split(cycle.claims) if cycle.restricted is None else ([], cycle.restricted)
        )
        passing = np.ones(len(nodes), np.bool_)
        if unallocated:
            try:
                if reserved_for := state.read(RESERVED_PODS, ()):
                    unallocated += self._competing_claims(reserved_for, unallocated, nodes)
                codes, statuses = self._filter_cache.filter(unallocated, nodes.indices, self._steps_per_node)
            except AllocationError as error:
                yield passing, _error(error, unallocated)
                return
            except OutOfSteps:
                current_budget(self.handle).cut_short = True
                yield passing, TIMEOUT
                return
            passing = codes == FITS
            for code in np.bincount(codes).nonzero()[0].tolist():
                if status := statuses[code]:
                    yield codes == code, status
        if restricted:
            unavailable = np.zeros(len(nodes), np.bool_)
            for claim, selector in restricted:
                if (out_of_reach := passing & ~nodes.matching(selector)).any():
                    cycle.unavailable[claim.key] = claim
                    unavailable |= out_of_reach
            yield unavailable, _UNAVAILABLE
            passing &= ~unavailable
        if not passing.all():
            self._note_rejection(pod)

    def post_filter(
        self, state: CycleState, pod: Pod, diagnosis: Diagnosis
    ) -> ProposedWrites | Status | None:
        """Free one claim that keeps the pod off a node and that nobody else uses."""
        cycle: _Cycle | None = state.read(self, None)
        if cycle is None:
            return None
        for claim in cycle.unavailable.values():
            alone = all(each.get("uid") == pod.uid for each in claim.reserved_for)
            if alone and not self._assume_cache.users(claim) and not self._assume_cache.assumption(claim):
                return ProposedWrites((patch(claim, DEALLOCATED),), "deallocation of ResourceClaim completed")
        return Status.unschedulable("still not schedulable")

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | None:
        cycle: _Cycle | None = state.read(self, None)
        if cycle is None:
            return None
        return alternative_scores(
            cycle.claims,
            self._assume_cache.allocation,
            self._filter_cache,
            nodes.indices,
            self._steps_per_node,
        )

    def reserve(self, state: CycleState, pod: Pod, node: Node) -> Status | None:
        cycle: _Cycle | None = state.read(self, None)
        if cycle is None:
            return None
        unallocated, restricted = self._split(cycle.claims)
        if not all(selector.matches(node.name, node.labels) for _, selector in restricted):
            refusal: Status | None = _UNAVAILABLE
        else:
            refusal = self._assume(unallocated, node) if unallocated else None
        if refusal:
            self._note_rejection(pod)
            return refusal
        self._assume_cache.add_user(pod, cycle.claims)
        cycle.restricted = self._split(cycle.claims)[1]
        return None

    def unreserve(self, state: CycleState, pod: Pod, node: Node) -> None:
        cycle: _Cycle | None = state.read(self, None)
        if cycle is None:
            return
        self._assume_cache.remove_user(pod, wake=not self.handle.in_trial)
        self._binder.roll_back(pod, cycle.claims, cycle.sent)
        cycle.restricted, cycle.sent = None, []

    async def pre_bind(self, state: CycleState, pod: Pod, node: Node) -> Status | None:
        cycle: _Cycle | None = state.read(self, None)
        if cycle is None:
            return None
        try:
            for claim in cycle.claims:
                await self._binder.bind(claim, pod, node, cycle.sent)
        except ClaimChanged as change:
            return Status.error(str(change))
        except WriteError as error:
            return Status.error(f"reserving claim {claim.key}: {error}")
        self._assume_cache.remove_user(pod, wake=False)
        return None

    def _note_rejection(self, pod: Pod) -> None:
        self._waiting.note_rejection(pod)
        if self._assume_cache.is_used_by_a_paused_gang():
            self.handle.wake([pod], after=_RETRY_BESIDE_PAUSED_GANG_SECONDS)

    def _competing_claims(
        self, pods: list[Pod], own: list[ResourceClaim], node: Nodes
    ) -> list[ResourceClaim]:
        """Unallocated claims for the same devices, of the pods that this node is reserved for."""
        limit = StepLimit.within(current_budget(self.handle), _STEPS_TO_FIND_COMPETING_CLAIMS)

        def selected(claims: list[ResourceClaim], devices: list[Device]) -> Iterator[Device]:
            for alternative in self._filter_cache.requests(claims, self._steps_per_node).alternatives:
                for device in devices:
                    limit.charge(alternative.steps_for(device))
                    if alternative.selects(device, limit):
                        yield device

        devices = [each for pool in self._tracker.pools(int(node.indices[0]), limit) for each in pool.devices]
        ours = list({each.id: each for each in selected(own, devices)}.values())
        competing, competes = {claim.key: claim for claim in own}, dict[DeviceClaim, bool]()
        for pod in pods if ours else ():
            claims = self._pod_claims.of(pod)
            for claim in [] if isinstance(claims, Status) else self._split(claims)[0]:
                if self._pod_claims.problem(claim, pod):
                    continue
                if claim.demand not in competes:
                    competes[claim.demand] = any(selected([claim], ours))
                if competes[claim.demand]:
                    competing.setdefault(claim.key, claim)
        return list(competing.values())[len(own) :]

    def _split(self, claims: list[ResourceClaim]) -> tuple[list[ResourceClaim], _Restricted]:
        """The claims that are not allocated, and those whose allocation only some nodes can use."""
        unallocated, restricted = [], []
        for claim in claims:
            if (allocation := self._assume_cache.allocation(claim)) is None:
                unallocated.append(claim)
            elif allocation.node_selector:
                restricted.append((claim, allocation.node_selector))
        return unallocated, restricted

    def _assume(self, claims: list[ResourceClaim], node: Node) -> Status | None:
        try:
            documents = self._filter_cache.allocate(claims, node, self._steps_per_node)
        except OutOfSteps:
            return Status.error(TIMEOUT.message)
        except AllocationError as error:
            return _error(error, claims)
        if documents is None:
            return NO_FIT
        for claim, document in zip(claims, documents, strict=True):
            self._assume_cache.assume(claim, document)
        return None


def _error(error: AllocationError, claims: list[ResourceClaim]) -> Status:
    return Status.error(error.describe([claim.key for claim in claims]))


def _has_claims(pod: Pod, old: Any, new: Any) -> bool:
    return bool(pod.resource_claims)
