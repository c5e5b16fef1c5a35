"""PreBind's writes of `status.allocation` and `status.reservedFor`, and their rollback.

Every write names the version of the claim that it is based on, so it can be repeated safely, and one
whose reply was lost can never be applied once the claim has changed.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec

from scheduler.framework import Handle, Node, Pod, Write, WriteError
from scheduler.framework.experimental import may_need
from scheduler.model.device_claims import RESOURCE_CLAIMS, ResourceClaim
from scheduler.plugins.devices.assume_cache import AssumeCache
from scheduler.plugins.devices.claim_writes import DEALLOCATED, FINALIZER, ClaimChanged, is_in_doubt, patch

_TRIES = 6
_MAX_BACKOFF = 10.0


class SentWrite(NamedTuple):
    """A write of `reservedFor` that was sent, and whether an allocation went with it."""

    claim: ResourceClaim
    allocated: bool


@dataclass
class _LockedClaim:
    """The pods that share a claim write one at a time, each on top of the reply before."""

    claim: ResourceClaim
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class ClaimBinder:
    def __init__(self, handle: Handle, assume_cache: AssumeCache) -> None:
        handle.need(RESOURCE_CLAIMS, "patch")
        handle.need(RESOURCE_CLAIMS, "patch", subresource="status")
        # No URL serves this. From Kubernetes 1.36 it guards a status write that changes the allocation.
        loss = "from Kubernetes 1.36, pods cannot get devices"
        may_need(handle, RESOURCE_CLAIMS, "patch", subresource="binding", otherwise=loss)
        self._handle = handle
        self._assume_cache = assume_cache
        self._claims = handle.watch(RESOURCE_CLAIMS)
        self._locks: WeakValueDictionary[str, _LockedClaim] = WeakValueDictionary()
        self._rollbacks: set[asyncio.Task[None]] = set()

    async def bind(self, claim: ResourceClaim, pod: Pod, node: Node, log: list[SentWrite]) -> ResourceClaim:
        """Returns the claim as written. Raises `ClaimChanged` or `WriteError`.

        `log` is complete even if this is cancelled.
        """
        locked = self._locks.setdefault(claim.uid, _LockedClaim(claim))
        async with locked.lock:
            for tries in range(1, _TRIES + 1):
                try:
                    if tries > 1:
                        await self._read(locked)
                    await self._bind(locked, pod, node, log)
                    break
                except WriteError as error:
                    if tries == _TRIES or not (error.code == 409 or is_in_doubt(error)):
                        raise
                    await asyncio.sleep(0 if error.code == 409 else 0.1 * tries)
            return locked.claim

    def roll_back(self, pod: Pod, claims: Sequence[ResourceClaim], log: Sequence[SentWrite]) -> None:
        """In the background, undo what was sent for a pod, and resolve writes whose outcome is unknown."""
        for claim in claims:
            assumed = self._assume_cache.assumption(claim)
            sent = [each for each in log if each.claim.uid == claim.uid]
            if sent or (assumed and assumed.sent_at is not None):
                task = asyncio.create_task(self._roll_back(claim, pod, any(each.allocated for each in sent)))
                self._rollbacks.add(task)
                task.add_done_callback(self._rollbacks.discard)

    async def _bind(self, locked: _LockedClaim, pod: Pod, node: Node, log: list[SentWrite]) -> None:
        claim = self._usable(locked, pod, node)
        if claim.allocation is None and FINALIZER not in claim.finalizers:
            await self._send(locked, patch(claim, finalizers=[*claim.finalizers, FINALIZER]))
            return await self._bind(locked, pod, node, log)
        others = [each for each in claim.reserved_for if each.get("uid") != pod.uid]
        status: dict[str, Any] = {
            "reservedFor": [*others, {"resource": "pods", "name": pod.name, "uid": pod.uid}]
        }
        assumed = None if claim.allocation else self._assume_cache.assumption(claim)
        log.append(SentWrite(claim, assumed is not None))
        if assumed is None:
            return await self._send(locked, patch(claim, status))
        before, assumed.sent_at = assumed.sent_at, claim.revision
        now = f"{datetime.fromtimestamp(self._handle.now(), UTC):%Y-%m-%dT%H:%M:%SZ}"
        status["allocation"] = {**assumed.document, "allocationTimestamp": now}
        try:
            return await self._send(locked, patch(claim, status))
        except WriteError as error:
            if not is_in_doubt(error):
                assumed.sent_at = before
                log.pop()
                self._assume_cache.forget_if_obsolete(claim.key, wake=True)
            raise

    def _usable(self, locked: _LockedClaim, pod: Pod, node: Node) -> ResourceClaim:
        """The newest known version of the claim, if the pod can still have it on this node."""
        stored = self._claims.get(locked.claim.key)
        if stored is None or stored.uid != locked.claim.uid:
            raise ClaimChanged(f"claim {locked.claim.key} was deleted")
        claim = locked.claim = max(locked.claim, stored, key=lambda each: each.revision)
        if claim.terminating:
            raise ClaimChanged(f"claim {claim.key} is being deleted")
        if pod.uid not in self._assume_cache.users(claim):
            raise ClaimChanged("the pod no longer waits")
        allocation = claim.allocation
        if allocation is None:
            assumed = self._assume_cache.assumption(claim)
            if assumed is None:
                raise ClaimChanged(f"claim {claim.key} was deallocated meanwhile")
            if self._assume_cache.has_conflict(assumed):
                raise ClaimChanged(f"a device chosen for claim {claim.key} was allocated elsewhere meanwhile")
            allocation = assumed.allocation
        selector = allocation.node_selector
        if selector and not selector.matches(node.name, node.labels):
            raise ClaimChanged(f"claim {claim.key} was allocated elsewhere meanwhile")
        return claim

    async def _roll_back(self, claim: ResourceClaim, pod: Pod, allocated: bool) -> None:
        locked, pause = self._locks.setdefault(claim.uid, _LockedClaim(claim)), 0.1
        while True:
            try:
                async with locked.lock:
                    await self._read(locked)
                    if write := self._rollback_write(locked.claim, pod, allocated):
                        await self._send(locked, write)
                return
            except ClaimChanged:
                return
            except WriteError as error:
                assumed = self._assume_cache.assumption(claim)
                if not (error.code in (409, 429) or is_in_doubt(error) or (assumed and assumed.sent_at)):
                    self._handle.log.warning("cannot release a claim", claim=claim.key, error=str(error))
                    return
            await asyncio.sleep(pause)
            pause = min(2 * pause, _MAX_BACKOFF)

    def _rollback_write(self, claim: ResourceClaim, pod: Pod, allocated: bool) -> Write | None:
        users, assumed = self._assume_cache.users(claim), self._assume_cache.assumption(claim)
        if claim.allocation is None:
            if users or assumed is None or assumed.sent_at != claim.revision:
                return None
            # The allocation may still be on its way. Any change to the claim makes it conflict.
            return patch(claim, finalizers=[each for each in claim.finalizers if each != FINALIZER])
        current = self._handle.pods.get(pod.key)
        if not claim.is_reserved_for(pod.uid) or (current and current.uid == pod.uid and current.node_name):
            return None
        others = [each for each in claim.reserved_for if each.get("uid") != pod.uid]
        # No controller frees an allocation whose last consumer it did not remove itself.
        is_gone = current is None or current.uid != pod.uid
        unwanted = (allocated or is_gone or claim.allocation.binding_conditions) and not others and not users
        return patch(claim, DEALLOCATED if unwanted else {"reservedFor": others})

    async def _read(self, locked: _LockedClaim) -> None:
        """A patch that changes nothing returns the object as it is now."""
        await self._send(
            locked, Write("patch", RESOURCE_CLAIMS, {}, locked.claim.name, locked.claim.namespace)
        )

    async def _send(self, locked: _LockedClaim, write: Write) -> None:
        try:
            claim = RESOURCE_CLAIMS.decode(msgspec.json.encode(await self._handle.write(write)))
        except WriteError as error:
            if error.code == 404:
                raise ClaimChanged(f"claim {locked.claim.key} was deleted") from error
            raise
        if claim.uid != locked.claim.uid:
            raise ClaimChanged(f"claim {claim.key} was replaced")
        locked.claim = claim
