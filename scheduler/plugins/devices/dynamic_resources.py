"""DynamicResources: allocates devices to a pod's ResourceClaims, and reserves the claims for the pod."""

from collections.abc import Iterator
from datetime import timedelta

import msgspec

from scheduler.framework import CycleState, Diagnosis, Hint, Mask, Node, Nodes, Plugin, Pod, Status
from scheduler.framework.devices import Devices, claim_keys
from scheduler.framework.experimental import (
    RESERVED_PODS,
    Ints,
    ProposedWrites,
    Reads,
    declare_devices,
    extended_resource_classes,
    shared_instance,
    uses_devices,
)
from scheduler.gangs.gang import GangTrial
from scheduler.model.device_claims import ResourceClaim
from scheduler.plugins.devices.alternative_score import alternative_scores
from scheduler.plugins.devices.attempt import UNAVAILABLE, Attempt
from scheduler.plugins.devices.binding import Binding, GangWaits
from scheduler.plugins.devices.binding_conditions import BindingWait
from scheduler.plugins.devices.claim_writes import DEALLOCATED, deletion, patch
from scheduler.plugins.devices.extended_binder import has_claim_in_status
from scheduler.plugins.devices.limits import STEPS_PER_NODE
from scheduler.plugins.devices.needs import Needs
from scheduler.plugins.devices.pod_claims import not_created
from scheduler.plugins.devices.shared import Shared

_LEFTOVER = Status.unresolvable("a claim for extended resources is left from an earlier attempt")
_GRACE_SECONDS = 5.0
_RETRY_BESIDE_PAUSED_GANG_SECONDS = 1.0


class DynamicResourcesArgs(msgspec.Struct, rename="camel"):
    filter_timeout: timedelta = timedelta(seconds=10)
    binding_timeout: timedelta = timedelta(minutes=10)
    preempt_by_priority: bool = False

    def __post_init__(self) -> None:
        if self.filter_timeout < timedelta(0):
            raise ValueError("filterTimeout must be zero or positive")
        if self.binding_timeout < timedelta(seconds=1):
            raise ValueError("bindingTimeout must be at least 1 second")


class DynamicResources(Plugin):
    args: DynamicResourcesArgs
    filter_reads = Reads.PODS

    def setup(self) -> None:
        handle, preempts = self.handle, self.args.preempt_by_priority
        self._shared = shared = shared_instance(handle, Shared, lambda: Shared(handle))
        self._assume_cache, self._pod_claims = shared.assume_cache, shared.pod_claims
        self._tracker, self._filter_cache = shared.tracker, shared.filter_cache
        self._extended_resources = extended_resource_classes(handle)
        steps = self.args.filter_timeout // timedelta(microseconds=1)
        self._steps_per_node = min(steps or STEPS_PER_NODE, STEPS_PER_NODE)
        self._binding_wait = BindingWait(handle, shared.watch, self.args.binding_timeout)
        self._gang_waits = GangWaits()
        needs = Needs(handle, shared, self._steps_per_node, preempts=preempts)
        self._freed = needs.freed
        parts = shared.holders, needs, shared.counts, shared.cards
        declare_devices(handle, Devices(self._extended_resources, preempts, *parts))

    def hints(self) -> list[Hint]:
        """`WaitingPods` handles changes to a pod's own claims."""
        return self._freed.hints()

    def pre_enqueue(self, pod: Pod) -> Status | None:
        """A new pod's claims are a moment away. PreFilter reports them if they are not there after that."""
        if not pod.resource_claims or not self._pod_claims.lacks_generated_claim(pod):
            return None
        age = self.handle.now() - pod.created
        if abs(age) >= _GRACE_SECONDS:  # The API server's clock may be ahead.
            return None
        self._shared.waiting.watch_claims(pod, claim_keys(pod))
        self.handle.wake([pod], after=_GRACE_SECONDS - age)
        return not_created(pod)

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not uses_devices(pod, self._extended_resources):
            return Status.skip()
        self._freed.forget(pod)
        leftovers = self._pod_claims.leftovers(pod)
        self._shared.waiting.watch_claims(pod, claim_keys(pod) | {claim.key for claim in leftovers})
        claims = self._pod_claims.of(pod)
        if isinstance(claims, Status):
            return claims
        for claim in claims:
            if problem := self._pod_claims.problem(claim, pod):
                self._retry_beside_paused_gang(pod)
                return Status.unresolvable(problem)
        attempt = self._attempt(pod, claims)
        if leftovers and not attempt.resume(leftovers):
            state.write(_LEFTOVER, leftovers)
            return _LEFTOVER
        if not (claims or attempt.extended or leftovers):
            return Status.skip()
        state.write(self, attempt)
        self._freed.note(pod, attempt.unallocated)
        return None

    def _attempt(self, pod: Pod, claims: list[ResourceClaim]) -> Attempt:
        return Attempt(self.handle, self._shared, self._binding_wait, self._steps_per_node, pod, claims)

    def _depends_on(self, pod: Pod, other: Pod) -> bool:
        return uses_devices(other, self._extended_resources)

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        if not uses_devices(pod, self._extended_resources):  # PreFilter skips it, but may be disabled.
            return
        # After Reserve, Filter may be repeated for a node that has changed.
        if binding := state.read(Binding, None):
            yield from ((~nodes.matching(each), UNAVAILABLE) for each in binding.node_selectors)
            return
        attempt: Attempt = state.read(self)
        if rejections := list(attempt.rejections(nodes, state.read(RESERVED_PODS, ()))):
            self._retry_beside_paused_gang(pod)
        yield from rejections

    def post_filter(
        self, state: CycleState, pod: Pod, diagnosis: Diagnosis
    ) -> ProposedWrites | Status | None:
        """Delete leftovers, or free one claim that keeps the pod off a node and that nobody else uses."""
        if leftovers := state.read(_LEFTOVER, None):
            writes = tuple(write for claim in leftovers for write in deletion(claim))
            return ProposedWrites(writes, "deletion of ResourceClaim completed")
        attempt: Attempt | None = state.read(self, None)
        if attempt is None:
            return None
        for claim in attempt.unavailable.values():
            if self._may_deallocate(claim, pod):
                return ProposedWrites((patch(claim, DEALLOCATED),), "deallocation of ResourceClaim completed")
        return Status.unschedulable("still not schedulable")

    def _may_deallocate(self, claim: ResourceClaim, pod: Pod) -> bool:
        if self._assume_cache.users(claim) or self._assume_cache.assumption(claim):
            return False
        others = [each for each in claim.reserved_for if each.get("uid") != pod.uid]
        # After a restart, all the pods that waited for a claim may still have it reserved.
        return not others or (
            self._binding_wait.has_failed(claim) and all(self._waits(each, claim) for each in others)
        )

    def _waits(self, consumer: dict[str, str], claim: ResourceClaim) -> bool:
        pod = self.handle.pods.get(consumer.get("name", ""), claim.namespace)
        return pod is not None and pod.uid == consumer.get("uid") and not pod.node_name

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | None:
        attempt: Attempt | None = state.read(self, None)
        if attempt is None:
            return None
        allocation, steps = self._assume_cache.allocation, self._steps_per_node
        return alternative_scores(attempt.listed, allocation, self._filter_cache, nodes.indices, steps)

    def reserve(self, state: CycleState, pod: Pod, node: Node) -> Status | None:
        attempt: Attempt | None = state.read(self, None)
        # A member without claims waits for the devices of the others too.
        is_member = state.read(GangTrial, None) is not None and not self.handle.in_trial
        if attempt is None and not is_member and not has_claim_in_status(pod):
            return None
        if attempt and (refusal := attempt.assume(node)):
            self._retry_beside_paused_gang(pod)
            return refusal
        listed, extended = (attempt.listed, attempt.extended_claim_on(node)) if attempt else ([], None)
        gang = self._gang_waits.of_this_decision(self.handle) if is_member else None
        state.write(Binding, Binding(self.handle, self._shared, pod, listed, extended, gang))
        if not self.handle.in_trial:
            self._freed.forget(pod)
        return None

    def unreserve(self, state: CycleState, pod: Pod, node: Node) -> None:
        if binding := state.read(Binding, None):
            state.write(Binding, None)
            binding.undo()

    async def pre_bind(self, state: CycleState, pod: Pod, node: Node) -> Status | None:
        binding: Binding | None = state.read(Binding, None)
        return await binding.pre_bind(node, self._binding_wait) if binding else None

    def _retry_beside_paused_gang(self, pod: Pod) -> None:
        if self._assume_cache.is_used_by_a_paused_gang():
            self.handle.wake([pod], after=_RETRY_BESIDE_PAUSED_GANG_SECONDS)
