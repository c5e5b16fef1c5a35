"""PreBind's writes for extended resources: creating the pod's claim, and naming it in the pod's status."""

import asyncio

import msgspec

from scheduler.framework import PODS, Handle, Pod, Write, WriteError
from scheduler.framework.experimental import may_need
from scheduler.model.device_claims import RESOURCE_CLAIMS, ResourceClaim
from scheduler.plugins.devices.assume_cache import AssumeCache
from scheduler.plugins.devices.claim_watch import ClaimWatch
from scheduler.plugins.devices.claim_writes import FINALIZER, ClaimChanged, deletion, is_in_doubt
from scheduler.plugins.devices.extended_claims import Document, ExtendedClaim

_STATUS_FIELD = "extendedResourceClaimStatus"
_WATCH_SECONDS = 30.0
_TRIES = 6
_WITHOUT_PERMISSION = "pods cannot get extended resources from devices"


def has_claim_in_status(pod: Pod) -> bool:
    return _STATUS_FIELD.encode() in pod.json and bool(pod.raw.get("status", {}).get(_STATUS_FIELD))


class ExtendedBinder:
    def __init__(self, handle: Handle, assume_cache: AssumeCache, watch: ClaimWatch) -> None:
        # A role that was written for the first release lacks these.
        may_need(handle, RESOURCE_CLAIMS, "create", "delete", otherwise=_WITHOUT_PERMISSION)
        self._handle = handle
        self._assume_cache = assume_cache
        self._watch = watch
        self._deletions: set[asyncio.Task[None]] = set()

    async def create(self, extended: ExtendedClaim) -> ResourceClaim:
        """It is not repeated: if the reply is lost, the next attempt finds the claim and deletes it."""
        manifest = extended.manifest
        body = manifest | {"metadata": manifest["metadata"] | {"finalizers": [FINALIZER]}}
        reply = await self._handle.write(Write("create", RESOURCE_CLAIMS, body, "", extended.claim.namespace))
        return RESOURCE_CLAIMS.decode(msgspec.json.encode(reply))

    async def hand_over(self, extended: ExtendedClaim, created: ResourceClaim, pod: Pod) -> None:
        """Give the created claim the devices that were chosen, after which it is bound like any other."""
        try:
            async with asyncio.timeout(_WATCH_SECONDS):
                await self._watch.until(created.key, lambda claim: claim is not None)
        except TimeoutError:
            raise ClaimChanged(f"claim {created.key} was created, but the watch does not show it") from None
        if created.demand != extended.claim.demand:
            raise ClaimChanged(f"the requests of claim {created.key} were changed on its admission")
        if not self._assume_cache.move(extended.claim, created, pod):
            raise ClaimChanged("the pod no longer waits")

    async def name_in_status(self, pod: Pod, claim: ResourceClaim, mappings: list[Document]) -> None:
        """The kubelet learns from this which devices each container gets."""
        reply = await self._patch_status(pod, {"resourceClaimName": claim.name, "requestMappings": mappings})
        if not reply.get("status", {}).get(_STATUS_FIELD):
            raise ClaimChanged(f"the API server drops status.{_STATUS_FIELD}; is DRAExtendedResource on?")

    async def clear_status(self, pod: Pod) -> None:
        """The kubelet would wait for ever for a claim of an earlier attempt."""
        await self._patch_status(pod, None)

    def delete(self, claim: ResourceClaim) -> None:
        """In the background. If that fails, the pod's next attempt or the garbage collector does it."""
        task = asyncio.create_task(self._delete(claim))
        self._deletions.add(task)
        task.add_done_callback(self._deletions.discard)

    async def _delete(self, claim: ResourceClaim) -> None:
        try:
            for write in deletion(claim):
                await self._send(write)
        except WriteError as error:
            if error.code != 404:
                self._handle.log.warning("cannot delete a claim", claim=claim.key, error=str(error))

    async def _patch_status(self, pod: Pod, value: Document | None) -> Document:
        body = {"metadata": {"uid": pod.uid}, "status": {_STATUS_FIELD: value}}
        return await self._send(Write("patch", PODS, body, pod.name, pod.namespace, "status"))

    async def _send(self, write: Write) -> Document:
        for tries in range(1, _TRIES):
            try:
                return await self._handle.write(write)
            except WriteError as error:
                if error.code != 429 and not is_in_doubt(error):
                    raise
            await asyncio.sleep(0.1 * tries)
        return await self._handle.write(write)
