"""For a trace that asks for parts of cards: each node's `nvidia.com/gpu` become shareable devices."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from scheduler.framework import NODES, PODS
from scheduler.model.device_claims import RESOURCE_CLAIMS
from scheduler.model.device_slices import DEVICE_CLASSES, RESOURCE_SLICES
from scheduler.model.quantity import NANO, parse_nanos
from scheduler.replay.timeline import Change
from scheduler.simulation.objects import Manifest, blank, dig

GPU = "nvidia.com/gpu"
_DRIVER = "gpu.berth.scheduler"
_SHARE = "thousandths"
_MAX_PER_SLICE = 128


def claim(name: str, namespace: str, milligpus: int) -> Manifest:
    """A request that names no amount takes each card whole."""
    wanted = {"count": 1, "capacity": {"requests": {_SHARE: str(milligpus)}}}
    exactly = {"deviceClassName": _DRIVER, "allocationMode": "ExactCount"}
    request = {
        "name": "gpu",
        "exactly": exactly | (wanted if milligpus < 1000 else {"count": milligpus // 1000}),
    }
    return blank(RESOURCE_CLAIMS, name, namespace) | {"spec": {"devices": {"requests": [request]}}}


def using(claim_name: str) -> Manifest:
    """For a pod's spec."""
    return {"resourceClaims": [{"name": "gpu", "resourceClaimName": claim_name}]}


def as_devices(changes: Sequence[Change]) -> Iterator[Change]:
    """The class answers to `nvidia.com/gpu`, so manifests and quotas that name that go on working."""
    spec = {
        "selectors": [{"cel": {"expression": f'device.driver == "{_DRIVER}"'}}],
        "extendedResourceName": GPU,
    }
    yield Change(0, blank(DEVICE_CLASSES, _DRIVER) | {"spec": spec})
    taken: dict[str, dict[int, str]] = {}
    for change in sorted(changes, key=lambda change: change.time):
        if change.manifest["kind"] == NODES.kind:
            yield from _node(change)
        elif change.manifest["kind"] == PODS.kind:
            yield from _placed_pod(
                change, taken.setdefault(dig(change.manifest, "spec").get("nodeName", ""), {})
            )
        else:
            yield change


def _node(change: Change) -> Iterator[Change]:
    node, status = change.manifest, dig(change.manifest, "status")
    name, allocatable = node["metadata"]["name"], dict(dig(status, "allocatable"))
    cards = parse_nanos(allocatable.pop(GPU, 0)) // NANO
    yield replace(change, manifest=node | {"status": status | {"allocatable": allocatable}})
    firsts = range(0, cards, _MAX_PER_SLICE)
    for first in firsts:
        card = {"allowMultipleAllocations": True, "capacity": {_SHARE: {"value": "1000"}}}
        spec = {
            "driver": _DRIVER,
            "nodeName": name,
            "pool": {"name": name, "generation": 1, "resourceSliceCount": len(firsts)},
            "devices": [
                card | {"name": f"card-{n}"} for n in range(first, min(first + _MAX_PER_SLICE, cards))
            ],
        }
        yield replace(change, manifest=blank(RESOURCE_SLICES, f"{name}%{first:09}") | {"spec": spec})


def _placed_pod(change: Change, taken: dict[int, str]) -> Iterator[Change]:
    """It gets the node's first free cards. `taken` has the UID of the pod on each."""
    pod = PODS.decode(msgspec.json.encode(change.manifest))
    count = pod.requests.get(GPU, 0)
    if pod.finished or not count:
        yield change
        return
    name = f"{pod.name}%gpu"
    held = claim(name, pod.namespace, 1000 * count)
    if change.is_deletion:
        for card in [card for card, uid in taken.items() if uid == pod.uid]:
            del taken[card]
        yield from (change, replace(change, manifest=held))
        return
    cards = list(itertools.islice((card for card in itertools.count() if card not in taken), count))
    taken.update(dict.fromkeys(cards, pod.uid))
    whole = {"request": "gpu", "driver": _DRIVER, "pool": pod.node_name, "consumedCapacity": {_SHARE: "1000"}}
    results = [whole | {"device": f"card-{card}", "shareID": f"{pod.uid}/{card}"} for card in cards]
    held["status"] = {
        "allocation": {"devices": {"results": results}},
        "reservedFor": [{"resource": "pods", "name": pod.name, "uid": pod.uid}],
    }
    # The request stays, and the claim is the one that a scheduler would have made to serve it.
    status = dig(change.manifest, "status") | {"extendedResourceClaimStatus": {"resourceClaimName": name}}
    yield replace(change, manifest=held)
    yield replace(change, manifest=change.manifest | {"status": status})
