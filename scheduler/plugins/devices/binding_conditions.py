"""Devices that must be prepared, such as by attaching them to the node, before their pod is bound."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from scheduler.framework import Handle, Pod
from scheduler.model.device_claims import BindingConditions, ResourceClaim
from scheduler.plugins.devices.claim_watch import ClaimWatch
from scheduler.plugins.devices.claim_writes import ClaimChanged


def _reported(claim: ResourceClaim) -> list[tuple[BindingConditions, frozenset[str]]]:
    """Each device that has binding conditions, with those of its conditions that are True."""
    wanted = claim.allocation.binding_conditions if claim.allocation else ()
    true = {(each.device, each.share_id): each.true_conditions for each in claim.device_statuses}
    # A driver may report on a shared device as a whole.
    return [
        (each, true.get((each.device, each.share_id), true.get((each.device, ""), frozenset())))
        for each in wanted
    ]


def _failure(claim: ResourceClaim) -> str | None:
    for wanted, true in _reported(claim):
        if failed := sorted(true.intersection(wanted.failures)):
            return f"device {wanted.device} of claim {claim.key} reports {failed[0]}"
    return None


def _awaited(claim: ResourceClaim) -> str | None:
    for wanted, true in _reported(claim):
        if missing := [name for name in wanted.required if name not in true]:
            return f"device {wanted.device} of claim {claim.key} did not report {missing[0]}"
    return None


class BindingWait:
    """The time is counted from the allocation, so neither a retry nor a restart prolongs it."""

    def __init__(self, handle: Handle, watch: ClaimWatch, timeout: timedelta) -> None:
        self._handle = handle
        self._watch = watch
        self._seconds = timeout.total_seconds()

    def has_failed(self, claim: ResourceClaim) -> bool:
        """Whether the claim's allocation is of no use any more."""
        if claim.allocation is None or not claim.allocation.binding_conditions:
            return False
        return bool(_failure(claim) or (_awaited(claim) and self._seconds_left(claim) <= 0))

    async def until_ready(self, claims: Sequence[ResourceClaim]) -> None:
        """`claims` are as PreBind wrote them. Raises `ClaimChanged` as soon as any one fails."""
        waits = [asyncio.ensure_future(self._until_ready(claim)) for claim in claims]
        try:
            await asyncio.gather(*waits)
        finally:
            for each in waits:
                each.cancel()

    async def _until_ready(self, written: ResourceClaim) -> None:
        seen = [written]
        try:
            async with asyncio.timeout(self._seconds_left(written)):
                await self._watch.until(written.key, partial(_is_ready, seen))
        except TimeoutError:
            raise ClaimChanged(
                f"{_awaited(seen[-1])} within the bindingTimeout of {self._seconds:g}s"
            ) from None

    def _seconds_left(self, claim: ResourceClaim) -> float:
        spent = 0.0 if claim.allocated_at is None else self._handle.now() - claim.allocated_at
        return self._seconds - max(spent, 0.0)


def _is_ready(seen: list[ResourceClaim], stored: ResourceClaim | None) -> bool:
    """`seen` holds the latest known version, which at first is ahead of the watch."""
    (before,) = seen
    if stored is None or stored.uid != before.uid or stored.terminating:
        raise ClaimChanged(f"claim {before.key} was deleted")
    claim = seen[0] = max(before, stored, key=lambda each: each.revision)
    if claim.allocation != before.allocation:
        raise ClaimChanged(f"claim {claim.key} was deallocated meanwhile")
    if failure := _failure(claim):
        raise ClaimChanged(failure)
    return _awaited(claim) is None


class GangWait:
    """No member of one decision is bound before the devices of all are ready. If one fails, all do."""

    def __init__(self) -> None:
        self.awaited: set[str] = set()
        """The UIDs of the members whose devices are not ready."""
        self._failed: Pod | None = None
        self._over = asyncio.Event()

    def ready(self, pod: Pod) -> None:
        self.awaited.discard(pod.uid)
        if not self.awaited:
            self._over.set()

    def give_up(self, pod: Pod) -> None:
        if self.awaited and self._failed is None:
            self._failed = pod
            self._over.set()

    async def until_over(self) -> None:
        """Raises `ClaimChanged` if a member has given up."""
        if self.awaited:
            await self._over.wait()
        if self._failed:
            raise ClaimChanged(f"pod {self._failed.key} of the same gang was not bound")
