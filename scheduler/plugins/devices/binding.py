"""One pod's claims from Reserve to its binding, or to Unreserve."""

from weakref import WeakKeyDictionary

from scheduler.framework import Handle, Node, Pod, Status, WriteError
from scheduler.framework.experimental import Budget, current_budget, is_assumed, is_stopping
from scheduler.model.device_claims import ResourceClaim
from scheduler.plugins.devices.binding_conditions import BindingWait, GangWait
from scheduler.plugins.devices.claim_binder import SentWrite
from scheduler.plugins.devices.claim_writes import ClaimChanged
from scheduler.plugins.devices.extended_binder import has_claim_in_status
from scheduler.plugins.devices.extended_claims import ExtendedClaim
from scheduler.plugins.devices.shared import Shared


class GangWaits:
    """A decision is known by its budget."""

    def __init__(self) -> None:
        self._waits: WeakKeyDictionary[Budget, GangWait] = WeakKeyDictionary()

    def of_this_decision(self, handle: Handle) -> GangWait:
        budget = current_budget(handle)
        return self._waits.get(budget) or self._waits.setdefault(budget, GangWait())


class Binding:
    """It is made once the pod's claims all have allocations, assumed or real."""

    def __init__(
        self,
        handle: Handle,
        shared: Shared,
        pod: Pod,
        claims: list[ResourceClaim],
        extended: ExtendedClaim | None,
        gang: GangWait | None,
    ) -> None:
        self._handle = handle
        self._shared = shared
        self._pod = pod
        self._listed = claims
        self._extended = extended
        self._gang = gang
        self._created: ResourceClaim | None = None
        """The claim for extended resources, from when PreBind has created it or has taken it over."""
        self._sent: list[SentWrite] = []
        self._is_waiting = False
        every_claim = [*claims, extended.claim] if extended else claims
        shared.assume_cache.add_user(pod, every_claim)
        allocations = list(filter(None, map(shared.assume_cache.allocation, every_claim)))
        self.node_selectors = [each.node_selector for each in allocations if each.node_selector]
        if gang and any(each.binding_conditions for each in allocations):
            gang.awaited.add(pod.uid)

    async def pre_bind(self, node: Node, wait: BindingWait) -> Status | None:
        try:
            written = await self._write(node)
            self._shared.assume_cache.remove_user(self._pod, wake=False)
            self._is_waiting = True
            if slow := [each for each in written if each.allocation and each.allocation.binding_conditions]:
                await wait.until_ready(slow)
            if self._gang:
                self._gang.ready(self._pod)
                await self._gang.until_over()
        except ClaimChanged as change:
            self._is_waiting = False
            return Status.error(str(change))
        self._is_waiting = False
        return None

    async def _write(self, node: Node) -> list[ResourceClaim]:
        """Returns the claims as they then are."""
        pod, binder, extended_binder = self._pod, self._shared.binder, self._shared.extended_binder
        written, doing = [], ""
        try:
            for claim in self._listed:
                doing = f"reserving claim {claim.key}"
                written.append(await binder.bind(claim, pod, node, self._sent))
            doing = "writing the claim for extended resources"
            if self._extended:
                if self._extended.claim.uid:
                    self._created = self._extended.claim
                else:
                    self._created = await extended_binder.create(self._extended)
                    await extended_binder.hand_over(self._extended, self._created, pod)
                written.append(await binder.bind(self._created, pod, node, self._sent))
                await extended_binder.name_in_status(pod, self._created, self._extended.request_mappings)
            elif has_claim_in_status(pod):
                await extended_binder.clear_status(pod)
        except WriteError as error:
            raise ClaimChanged(f"{doing}: {error}") from error
        return written

    def undo(self) -> None:
        pod, shared = self._pod, self._shared
        shared.assume_cache.remove_user(pod, wake=not self._handle.in_trial)
        if self._gang:
            self._gang.give_up(pod)
        if self._is_waiting and is_stopping(self._handle):
            return  # The driver goes on preparing the devices, and the next leader goes on waiting.
        shared.binder.roll_back(pod, self._listed, self._sent)
        if self._sent:
            shared.holders.note_given_up(pod, [each.claim for each in self._sent])
        current = self._handle.pods.get(pod.key)
        is_bound = (
            current and current.uid == pod.uid and current.node_name and not is_assumed(self._handle, pod)
        )
        if self._created and not is_bound:
            shared.extended_binder.delete(self._created)
