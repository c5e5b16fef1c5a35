"""Changes to a pod's PersistentVolumeClaims."""

from collections.abc import Iterator

from msgspec.structs import replace

from scheduler.cache.cache import Cache
from scheduler.config.errors import nearest
from scheduler.explanation.edits import Edit, on_objects, on_spec
from scheduler.framework import Pod
from scheduler.model.quantity import NANO, format_nanos
from scheduler.model.storage import PersistentVolumeClaim
from scheduler.model.storage_decoding import CLAIMS, STORAGE_CAPACITIES, STORAGE_CLASSES, VOLUMES
from scheduler.simulation.objects import Manifest

PLUGINS = ("VolumeBinding", "VolumeRestrictions", "VolumeZone", "NodeVolumeLimits")
_MOST_CLASSES = 4


def volume_edits(cache: Cache, pod: Pod) -> list[list[Edit]]:
    """For each claim its alternatives, the slightest first. The last is tried by leaving the volume out."""
    found = []
    for volume in pod.volumes:
        if volume.source == "persistentVolumeClaim":
            found.append(list(_for_claim(cache, pod, volume.name, volume.spec.get("claimName", ""))))
        elif volume.source == "ephemeral":
            found.append(list(_for_claim(cache, pod, volume.name, f"{pod.name}-{volume.name}")))
    return found


def _for_claim(cache: Cache, pod: Pod, volume: str, name: str) -> Iterator[Edit]:
    def leave_out(spec: Manifest) -> None:
        spec["volumes"] = [each for each in spec["volumes"] if each["name"] != volume]

    claims = cache.store(CLAIMS)
    if (claim := claims.get(name, pod.namespace)) is None:
        if meant := nearest(
            name, sorted(each.name for each in claims if each.namespace == pod.namespace), 0.75
        ):
            source = {"name": volume, "persistentVolumeClaim": {"claimName": meant}}

            def rename(spec: Manifest) -> None:
                leave_out(spec)
                spec["volumes"].append(source)

            yield on_spec(f"use the claim {meant} in place of {name}", rename)
        yield on_spec(f"create the PersistentVolumeClaim {name}", leave_out)
    elif claim.terminating or claim.lost:
        yield on_spec(f"create the claim {name} anew", leave_out)
    elif claim.volume_name:
        yield on_spec(_for_bound(cache, pod, claim), leave_out)
    else:
        yield from _for_unbound(cache, claim)
        of_class = f" of the class {claim.storage_class}" if claim.storage_class else ""
        text = f"provide a PersistentVolume{of_class} of {_size(claim.size)} for the claim {name}"
        yield on_spec(text, leave_out)


def _for_bound(cache: Cache, pod: Pod, claim: PersistentVolumeClaim) -> str:
    users = (
        other.name
        for other in (cache.pods if "ReadWriteOncePod" in claim.access_modes else ())
        if other.namespace == pod.namespace and other.node_name
        if any(each.spec.get("claimName") == claim.name for each in other.volumes)
    )
    if user := next(users, None):
        return f"wait for the pod {user} to give up the ReadWriteOncePod claim {claim.name}"
    return f"move the data of the claim {claim.name} to a volume that other nodes can use"


def _for_unbound(cache: Cache, claim: PersistentVolumeClaim) -> Iterator[Edit]:
    offers = [
        each.size for each in cache.store(VOLUMES) if each.free and each.storage_class == claim.storage_class
    ]
    offers += [
        each.size for each in cache.store(STORAGE_CAPACITIES) if each.storage_class == claim.storage_class
    ]
    if size := max((size for size in offers if 0 < size < claim.size), default=None):
        text = f"ask for {_size(size)} or less in the claim {claim.name}"
        yield on_objects(text, CLAIMS, [replace(claim, size=size)])
    # Where a class that does not wait for the pod would put the volume, nobody can tell.
    names = sorted(each.name for each in cache.store(STORAGE_CLASSES) if each.waits_for_consumer)
    meant = nearest(claim.storage_class, names)
    others = sorted((name for name in names if name != claim.storage_class), key=lambda name: name != meant)
    for name in others[:_MOST_CLASSES]:
        text = f"create the claim {claim.name} anew with the storageClassName {name}"
        yield on_objects(text, CLAIMS, [replace(claim, storage_class=name)])


def _size(size: int) -> str:
    return format_nanos(size * NANO)
