"""Takes the recorded scheduler's choices out of the device and volume claims that jobs use.

What a job needs is never deleted, since the job may run later in a replay than it did in the cluster.
"""

import itertools
from collections.abc import Collection, Iterable

from scheduler.framework import Pod
from scheduler.framework.devices import claim_keys
from scheduler.model.device_claims import RESOURCE_CLAIMS
from scheduler.model.storage_decoding import CLAIMS, STORAGE_CLASSES, VOLUMES
from scheduler.plugins.devices.extended_claims import owner_of
from scheduler.plugins.volumes.claims import claim_names
from scheduler.replay.recording.pods import RecordedPod
from scheduler.replay.recording.reading import Life, Recording
from scheduler.replay.timeline import Change
from scheduler.simulation.objects import Manifest, dig

_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"


class Claims:
    def __init__(
        self, recording: Recording, of_jobs: Collection[RecordedPod], others: Collection[RecordedPod]
    ) -> None:
        self.changes: dict[Life, list[Change]] = {}
        """In place of the recorded ones, for the objects that jobs use."""
        self.rebound = 0
        """How many volume claims the replay binds for itself."""
        self._job_pods = {each.life.uid for each in of_jobs}
        self._owned: dict[str, list[Manifest]] = {}
        device_claims = {key for each in of_jobs for key in claim_keys(each.pod)}
        for life in recording.of(RESOURCE_CLAIMS):
            self._add_device_claim(life, is_used=life.key in device_claims)
        self._add_volumes(
            recording, _volume_claims(each.pod for each in of_jobs), _volume_claims(o.pod for o in others)
        )

    def made_for(self, pod: RecordedPod) -> list[Manifest]:
        """An ephemeral volume's claim is found by its pod's name, which may be another in the replay."""
        claims = self._owned.get(pod.life.uid, [])
        for claim in claims:
            metadata = claim["metadata"]
            if claim["kind"] == CLAIMS.kind and metadata["name"].startswith(f"{pod.pod.name}-"):
                metadata["name"] = pod.name + metadata["name"].removeprefix(pod.pod.name)
        return claims

    def _add_device_claim(self, life: Life, *, is_used: bool) -> None:
        claim = RESOURCE_CLAIMS.decode(life.versions[0].json)
        if claim.controller and claim.controller.uid in self._job_pods:
            self.changes[life] = []
            if not owner_of(claim):  # The scheduler makes the claim for extended resources itself.
                unallocated: Manifest = _undeleted(life)[0].manifest | {"status": {}}
                self._owned.setdefault(claim.controller.uid, []).append(unallocated)
        elif is_used:
            self.changes[life] = []
            for index, change in enumerate(_undeleted(life)):
                status = dig(change.manifest, "status")
                holders = [c for c in status.get("reservedFor", ()) if c.get("uid") not in self._job_pods]
                # The replay frees the claim when its last holder goes, so it need not be told.
                if holders or not index:
                    change.manifest["status"] = status | {"reservedFor": holders} if holders else {}
                    self.changes[life].append(change)

    def _add_volumes(self, recording: Recording, of_jobs: set[str], of_others: set[str]) -> None:
        late = {
            life.key
            for life in recording.of(STORAGE_CLASSES)
            if STORAGE_CLASSES.decode(life.versions[0].json).waits_for_consumer
        }
        is_rebound: dict[str, bool] = {}  # By the claim's UID, and by its key.
        for life in (each for each in recording.of(CLAIMS) if each.key in of_jobs):
            claim, changes = CLAIMS.decode(life.versions[0].json), _undeleted(life)
            rebound = claim.storage_class in late and not claim.volume_name and life.key not in of_others
            is_rebound[life.uid] = is_rebound[life.key] = rebound
            if rebound:
                self.rebound, changes = self.rebound + 1, changes[:1]
                dig(changes[0].manifest, "metadata", "annotations").pop(_SELECTED_NODE, None)
            if claim.controller_uid and claim.controller_uid in self._job_pods:
                self._owned.setdefault(claim.controller_uid, []).append(changes[-1].manifest)
                changes = []
            self.changes[life] = changes
        volumes = set()
        for life in recording.of(VOLUMES):
            changes = _undeleted(life)
            references = (dig(change.manifest, "spec", "claimRef") for change in changes)
            claimants = (ref.get("uid") or f"{ref.get('namespace')}/{ref.get('name')}" for ref in references)
            if claimant := next((each for each in claimants if each in is_rebound), None):
                volumes.add(life.key)
                is_provisioned = _PROVISIONED_BY in dig(changes[0].manifest, "metadata", "annotations")
                self.changes[life] = (
                    changes[: 0 if is_provisioned else 1] if is_rebound[claimant] else changes
                )
        # An attachment would take a slot on the recorded node. Where a pod runs, its volumes count anyway.
        for life in (each for each in recording.lives if each.kind.kind == "VolumeAttachment"):
            if dig(life.versions[0].manifest(), "spec", "source").get("persistentVolumeName") in volumes:
                self.changes[life] = []


def _undeleted(life: Life) -> list[Change]:
    """Its versions until its deletion was asked for, and at least the first."""
    first, *later = (Change(version.time, version.manifest()) for version in life.versions)
    first.manifest["metadata"].pop("deletionTimestamp", None)
    return [first, *itertools.takewhile(lambda c: "deletionTimestamp" not in c.manifest["metadata"], later)]


def _volume_claims(pods: Iterable[Pod]) -> set[str]:
    return {f"{pod.namespace}/{name}" for pod in pods for name in claim_names(pod)}
