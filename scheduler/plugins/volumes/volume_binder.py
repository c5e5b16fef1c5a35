"""Telling the volume controller and the provisioners what was chosen, and waiting until they are done."""

import asyncio
from typing import Any

from scheduler.framework import NODES, Handle, Node, Write, WriteError
from scheduler.model.storage import SELECTED_NODE, PersistentVolume, PersistentVolumeClaim, Stored
from scheduler.model.storage_decoding import CLAIMS, VOLUMES
from scheduler.plugins.volumes.assume_cache import AssumeCache, ObjectKey
from scheduler.plugins.volumes.matching import Choice, is_compatible

_CONFLICT = 409


class VolumeBindingError(Exception):
    """The claims will not be bound as was chosen."""


class VolumeBinder:
    """One pod's PreBind. It holds nothing of its own, so it can be cancelled at any point."""

    def __init__(
        self, handle: Handle, assume_cache: AssumeCache, node: Node, choices: list[Choice], timeout: int
    ) -> None:
        self._handle = handle
        self._assume_cache = assume_cache
        self._stores = assume_cache.stores
        self._node = node
        self._choices = choices
        self._deadline = asyncio.get_running_loop().time() + timeout
        self._replaced: set[tuple[str, str]] = set()
        """The UIDs and revisions of versions that the API server is known to have replaced."""

    async def run(self) -> None:
        """Returns once each claim is bound to a volume the node can use. Raises `VolumeBindingError`."""
        self._check_node()
        for choice in self._choices:  # A write cannot be taken back, so check every choice first.
            self._pending_update(choice)
        for choice in self._choices:
            await self._update(choice)
        while not all([self._is_bound(choice) for choice in self._choices]):  # noqa: C419 (any may raise)
            await self._wait_for_change()

    async def _update(self, choice: Choice) -> None:
        while target := self._pending_update(choice):
            if self._is_stale(target):
                await self._wait_for_change()
                continue
            try:
                await self._handle.write(self._write(target, choice.claim))
            except WriteError as error:
                if error.code != _CONFLICT:
                    raise VolumeBindingError(str(error)) from error
                self._replaced.add((target.uid, target.revision))
            else:
                self._replaced.add((target.uid, target.revision))
                self._assume_cache.mark_written(target)
                return

    def _pending_update(self, choice: Choice) -> Stored | None:
        """The latest version of what must be written, or None if it needs no update."""
        claim = self._claim(choice)
        if claim.volume_name:
            return None
        if choice.volume is None:
            if self._assume_cache.selected_node(claim) != self._node.name:
                raise VolumeBindingError(f'provisioning failed for PVC "{claim.name}"')
            return None if claim.selected_node == self._node.name else claim
        volume = self._volume(choice.volume)
        if volume.claim_ref is None:
            ours = volume.free and not self._assume_cache.is_assumed_for_another(volume, claim)
        else:
            ours = volume.claim_ref.names(claim)
        if not ours or not is_compatible(volume, claim):
            raise VolumeBindingError(f'pv "{volume.name}" is no longer available')
        return None if volume.claim_ref and volume.claim_ref.uid else volume

    def _write(self, target: Stored, claim: PersistentVolumeClaim) -> Write:
        # The API server refuses the patch unless the object is still this very version.
        metadata: dict[str, Any] = {"uid": target.uid, "resourceVersion": target.resource_version}
        if not isinstance(target, PersistentVolume):
            metadata["annotations"] = {SELECTED_NODE: self._node.name}
            return Write("patch", CLAIMS, {"metadata": metadata}, claim.name, claim.namespace)
        if target.claim_ref is None:
            metadata["annotations"] = {"pv.kubernetes.io/bound-by-controller": "yes"}
        reference = {
            "apiVersion": CLAIMS.api_version,
            "kind": CLAIMS.kind,
            "namespace": claim.namespace,
            "name": claim.name,
            "uid": claim.uid,
            "resourceVersion": claim.resource_version,
        }
        return Write("patch", VOLUMES, {"metadata": metadata, "spec": {"claimRef": reference}}, target.name)

    def _is_bound(self, choice: Choice) -> bool:
        claim = self._claim(choice)
        if claim.volume_name:
            volume = self._stores.volumes.get(claim.volume_name)
            if (
                volume
                and not self._assume_cache.reaching(
                    volume, self._assume_cache.table.named((self._node.name,))
                ).any()
            ):
                raise VolumeBindingError(
                    f'pv "{volume.name}" node affinity doesn\'t match node "{self._node.name}": '
                    "no matching NodeSelectorTerms"
                )
            return claim.bound and volume is not None
        if choice.volume is None:
            # Removing the annotation is how a provisioner asks for another node.
            if not self._is_stale(claim) and claim.selected_node != self._node.name:
                raise VolumeBindingError(f'provisioning failed for PVC "{claim.name}"')
            return False
        volume = self._volume(choice.volume)
        if not self._is_stale(volume) and (volume.claim_ref is None or volume.claim_ref.uid != claim.uid):
            raise VolumeBindingError(f'ClaimRef got reset for pv "{volume.name}"')
        return False

    def _is_stale(self, obj: Stored) -> bool:
        return (obj.uid, obj.revision) in self._replaced

    def _claim(self, choice: Choice) -> PersistentVolumeClaim:
        claim = self._stores.claims.get(choice.claim.key)
        if claim is None or claim.uid != choice.claim.uid or claim.terminating:
            raise VolumeBindingError(f'persistentvolumeclaim "{choice.claim.name}" was deleted')
        return claim

    def _volume(self, chosen: PersistentVolume) -> PersistentVolume:
        volume = self._stores.volumes.get(chosen.name)
        if volume is None or volume.uid != chosen.uid:
            raise VolumeBindingError(f'persistentvolume "{chosen.name}" was deleted')
        return volume

    async def _wait_for_change(self) -> None:
        self._check_node()
        keys: list[ObjectKey] = [(NODES.kind, self._node.name)]
        for choice in self._choices:
            claim = self._claim(choice)
            keys += [(CLAIMS.kind, claim.key), (VOLUMES.kind, claim.volume_name)]
            if choice.volume:
                keys.append((VOLUMES.kind, choice.volume.name))
        try:
            async with asyncio.timeout_at(self._deadline):
                await self._assume_cache.wait_for_change(keys)
        except TimeoutError:
            raise VolumeBindingError("context deadline exceeded") from None
        self._check_node()

    def _check_node(self) -> None:
        node = self._handle.nodes.get(self._node.name)
        if node is None or node.uid != self._node.uid:
            raise VolumeBindingError(f'node "{self._node.name}" was deleted')
