"""DynamicResources: allocates devices to a pod's ResourceClaims, and reserves the claims for the pod."""

import math
from collections.abc import Hashable, Iterator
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
    Bounded,
    ProposedWrites,
    Reads,
    Trial,
    node_table,
    on_vacate,
    shared_instance,
)
from scheduler.model.device_claims import RESOURCE_CLAIMS, ResourceClaim
from scheduler.model.device_slices import API_VERSION, DEVICE_CLASSES, DEVICE_TAINT_RULES, RESOURCE_SLICES
from scheduler.model.selectors import NodeSelector
from scheduler.plugins.devices.allocator import allocate
from scheduler.plugins.devices.assume_cache import AssumeCache
from scheduler.plugins.devices.budget import (
    FILTER_SECONDS,
    RESERVE_SECONDS,
    SECONDS_PER_NODE,
    Budget,
    current_task,
)
from scheduler.plugins.devices.claim_binder import DEALLOCATED, ClaimBinder, ClaimChanged, SentWrite, patch
from scheduler.plugins.devices.filter_cache import FITS, NO_FIT, TIMEOUT, FilterResults, is_unfinished
from scheduler.plugins.devices.requests import AllocationError, PodRequests
from scheduler.plugins.devices.results import allocation_document
from scheduler.plugins.devices.tracker import DeviceTracker

_UNAVAILABLE = Status.unresolvable("resourceclaim not available on the node")
_MAX_RESERVED_FOR = 256
_GRACE_SECONDS = 5.0

_Restricted = list[tuple[ResourceClaim, NodeSelector]]


class DynamicResourcesArgs(msgspec.Struct, rename="camel"):
    filter_timeout: timedelta = timedelta(seconds=10)

    def __post_init__(self) -> None:
        if self.filter_timeout < timedelta(0):
            raise ValueError("filterTimeout must be zero or positive")


class _Shared:
    """One for all profiles, since they draw on the same devices."""

    def __init__(self, handle: Handle) -> None:
        self.budget = Budget()
        self.tracker = DeviceTracker(handle)
        self.assume_cache = AssumeCache(handle, self.tracker)
        self.binder = ClaimBinder(handle, self.assume_cache)
        self._claims = handle.watch(RESOURCE_CLAIMS)
        on_vacate(handle, self._free)

    def _free(self, trial: Trial, pods: list[Pod]) -> None:
        """As the resource claim controller would, once every pod that uses a claim has gone."""
        uids = {pod.uid for pod in pods}
        keys = {f"{pod.namespace}/{name}" for pod in pods for name, _ in _claim_names(pod) if name}
        for claim in filter(None, map(self._claims.get, sorted(keys))):
            users = {each.get("uid") for each in claim.reserved_for} | self.assume_cache.users(claim)
            if (allocation := self.assume_cache.allocation(claim)) and users <= uids:
                self.tracker.count(allocation.held, -1)
                trial.on_rollback(partial(self.tracker.count, allocation.held, 1))


@dataclass(slots=True)
class _Cycle:
    """A gang may reserve and unreserve a pod many times in one cycle."""

    claims: list[ResourceClaim]
    unavailable: dict[str, ResourceClaim] = field(default_factory=dict)
    reserved_in: object = None
    sent: list[SentWrite] = field(default_factory=list)
    restricted: _Restricted | None = None
    """While the pod is reserved, the allocations that it counts on and that only some nodes can use."""


class DynamicResources(Plugin):
    args: DynamicResourcesArgs
    filter_reads = Reads.PODS

    def setup(self) -> None:
        self._claims = self.handle.watch(RESOURCE_CLAIMS)
        self._classes = self.handle.watch(DEVICE_CLASSES)
        shared = shared_instance(self.handle, _Shared, lambda: _Shared(self.handle))
        self._tracker, self._assume_cache = shared.tracker, shared.assume_cache
        self._binder, self._budget = shared.binder, shared.budget
        self._shapes: Bounded[Hashable, FilterResults] = Bounded(256)
        timeout = self.args.filter_timeout.total_seconds()
        self._seconds_per_node = min(timeout or SECONDS_PER_NODE, SECONDS_PER_NODE)

    def hints(self) -> list[Hint]:
        return [
            Hint(RESOURCE_CLAIMS, Action.ALL, _claim_matters),
            Hint(OWN_POD, Action.UPDATE_POD_GENERATED_RESOURCE_CLAIM),
            Hint(NODES, Action.ADD | Action.UPDATE_NODE_LABEL, _has_claims),
            Hint(DEVICE_CLASSES, Action.ALL, _has_claims),
            Hint(RESOURCE_SLICES, Action.ALL, _has_claims),
            Hint(DEVICE_TAINT_RULES, Action.UPDATE | Action.DELETE, _has_claims),
        ]

    def pre_enqueue(self, pod: Pod) -> Status | None:
        """A new pod's claims are a moment away. PreFilter reports them if they are not there after that."""
        if not pod.resource_claims or not self._lacks_generated_claim(pod):
            return None
        age = self.handle.now() - pod.created
        if abs(age) >= _GRACE_SECONDS:  # The API server's clock may be ahead.
            return None
        self.handle.wake([pod], after=_GRACE_SECONDS - age)
        return _not_created(pod)

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not pod.resource_claims:
            return Status.skip()
        claims = self._claims_of(pod)
        if isinstance(claims, Status):
            hint = "" if self._classes else f" (the cluster has no DeviceClass of {API_VERSION})"
            return Status.unresolvable(claims.message + hint)
        if not claims:
            return Status.skip()
        for claim in claims:
            if problem := self._problem(claim, pod):
                self._assume_cache.note_rejection(pod)
                return Status.unresolvable(problem)
        self._budget.begin_attempt()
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
            if reserved_for := state.read(RESERVED_PODS, ()):
                unallocated += self._competing_claims(reserved_for, unallocated, nodes)
            verdicts = self._verdicts_for(unallocated)
            with self._budget.spending(FILTER_SECONDS) as deadline:
                codes = verdicts.of(nodes.indices, deadline)
            passing = codes == FITS
            if is_unfinished(codes):
                self.handle.wake([pod])  # The next attempt goes on from here.
            for code in np.bincount(codes).nonzero()[0].tolist():
                if outcome := verdicts.outcomes[code]:
                    yield (
                        codes == code,
                        outcome if isinstance(outcome, Status) else _error(outcome, unallocated),
                    )
        if restricted:
            unavailable = np.zeros(len(nodes), np.bool_)
            for claim, selector in restricted:
                if (out_of_reach := passing & ~nodes.matching(selector)).any():
                    cycle.unavailable[claim.key] = claim
                    unavailable |= out_of_reach
            yield unavailable, _UNAVAILABLE
            passing &= ~unavailable
        if not passing.all():
            self._assume_cache.note_rejection(pod)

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
            self._assume_cache.note_rejection(pod)
            return refusal
        self._assume_cache.add_user(pod, cycle.claims)
        cycle.restricted, cycle.reserved_in = self._split(cycle.claims)[1], current_task()
        return None

    def unreserve(self, state: CycleState, pod: Pod, node: Node) -> None:
        cycle: _Cycle | None = state.read(self, None)
        if cycle is None:
            return
        # What one decision reserves and takes back, as for a gang that does not fit, has kept out only
        # the pods of that decision. Waking them would repeat it for ever.
        self._assume_cache.remove_user(pod, wake=cycle.reserved_in is not current_task())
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

    def _lacks_generated_claim(self, pod: Pod) -> bool:
        return any(
            generated and not self._claims.get(name, pod.namespace) for name, generated in _claim_names(pod)
        )

    def _claims_of(self, pod: Pod) -> list[ResourceClaim] | Status:
        claims: dict[str, ResourceClaim] = {}
        for name, generated in _claim_names(pod):
            if not name:
                return _not_created(pod)
            claim = self._claims.get(name, pod.namespace)
            if claim is None:
                return Status.unresolvable(f'could not find ResourceClaim "{pod.namespace}/{name}"')
            if claim.terminating:
                return Status.unresolvable(f'resourceclaim "{name}" is being deleted')
            if generated and (claim.controller is None or claim.controller.uid != pod.uid):
                text = f"ResourceClaim {claim.key} was not created for pod {pod.key} (pod is not owner)"
                return Status.unresolvable(text)
            claims[name] = claim
        return list(claims.values())

    def _competing_claims(
        self, pods: list[Pod], own: list[ResourceClaim], node: Nodes
    ) -> list[ResourceClaim]:
        """Unallocated claims for the same devices, of the pods that this node is reserved for."""
        devices = [device for pool in self._tracker.pools(int(node.indices[0])) for device in pool.devices]

        def wanted(claims: list[ResourceClaim]) -> set[object]:
            alternatives = self._verdicts_for(claims).shape.alternatives
            return {
                each.id
                for each in devices
                if any(alternative.selects(each, math.inf) for alternative in alternatives)
            }

        competing, ours = {claim.key: claim for claim in own}, wanted(own)
        for pod in pods:
            claims = self._claims_of(pod)
            for claim in [] if isinstance(claims, Status) else self._split(claims)[0]:
                if not self._problem(claim, pod) and not ours.isdisjoint(wanted([claim])):
                    competing.setdefault(claim.key, claim)
        return list(competing.values())[len(own) :]

    def _problem(self, claim: ResourceClaim, pod: Pod) -> str | None:
        """What rules the claim out on every node."""
        if allocation := self._assume_cache.allocation(claim):
            if allocation.has_binding_conditions:
                return f"berth cannot evaluate bindingConditions in the allocation of claim {claim.key}"
            consumers = {each.get("uid") for each in claim.reserved_for} | self._assume_cache.users(claim)
            return "resourceclaim in use" if len(consumers - {pod.uid}) >= _MAX_RESERVED_FOR else None
        if claim.demand.unsupported:
            return f"berth cannot evaluate {', '.join(claim.demand.unsupported)} in claim {claim.key}"
        for alternatives in claim.demand.requests:
            for request in alternatives:
                if self._classes.get(request.device_class) is None:
                    return f"request {request.name}: device class {request.device_class} does not exist"
        return None

    def _verdicts_for(self, claims: list[ResourceClaim]) -> FilterResults:
        demands = tuple(claim.demand for claim in claims)
        key = demands, self._classes.version
        if verdicts := self._shapes.get(key):
            return verdicts
        shape = PodRequests(demands, {each.name: each for each in self._classes})
        return self._shapes.put(key, FilterResults(shape, self._tracker, self._seconds_per_node))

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
        shape = self._verdicts_for(claims).shape
        pools = self._tracker.pools(node_table(self.handle).infos[node.name].row)
        try:
            with self._budget.spending(RESERVE_SECONDS) as deadline:
                picks = allocate(shape, pools, self._tracker.held, deadline)
        except TimeoutError:
            return Status.error(TIMEOUT.message)
        except AllocationError as error:
            return _error(error, claims)
        if picks is None:
            return NO_FIT
        for index, claim in enumerate(claims):
            own = [pick for pick in picks if pick.alternative.claim == index]
            self._assume_cache.assume(claim, allocation_document(claim, own, node.name))
        return None


def _error(error: AllocationError, claims: list[ResourceClaim]) -> Status:
    return Status.error(error.describe([claim.key for claim in claims]))


def _claim_names(pod: Pod) -> Iterator[tuple[str, bool]]:
    """Each claim's name, which is empty until it has been generated, and whether it is from a template."""
    generated = {status.name: status.resource_claim_name for status in pod.resource_claim_statuses}
    for claim in pod.resource_claims:
        if claim.resource_claim_name:
            yield claim.resource_claim_name, False
        elif (name := generated.get(claim.name, "")) is not None:  # A status with no name needs no claim.
            yield name, True


def _not_created(pod: Pod) -> Status:
    return Status.unresolvable(f'pod "{pod.key}": ResourceClaim not created yet')


def _has_claims(pod: Pod, old: Any, new: Any) -> bool:
    return bool(pod.resource_claims)


def _claim_matters(pod: Pod, old: ResourceClaim | None, new: ResourceClaim | None) -> bool:
    """Any claim has given devices back, or one of the pod's own has changed."""
    if not pod.resource_claims:
        return False
    if old and old.allocation and (new is None or new.allocation != old.allocation):
        return True
    return bool(new and new.namespace == pod.namespace and new.name in dict(_claim_names(pod)))
