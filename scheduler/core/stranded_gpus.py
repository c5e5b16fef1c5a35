"""Counting the free GPUs that are hard to use, for a simulation's summary and for the metrics."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np

from scheduler.cache.cache import Cache
from scheduler.cache.reservation import demand
from scheduler.framework import Mask, Nodes, Pod
from scheduler.framework.devices import Devices, claim_keys
from scheduler.framework.shared_state import SharedState
from scheduler.model.device_claims import RESOURCE_CLAIMS, ResourceClaim
from scheduler.model.gpus import WHOLE, is_gpu, is_of_gpus


def stranded_gpus(shared: SharedState) -> float:
    """Free GPUs on nodes that are partly taken, or that lack other room for even the smallest GPU pod.

    What is left of a shared card counts as that part of a GPU. A whole number is an int.
    """
    cache, devices = shared.cache, next(iter(shared.devices.values()), None)
    resources = list(filter(is_gpu, cache.table.largest_allocatable))
    counted = sum(_of_resource(cache, resource) for resource in resources)
    thousandths = WHOLE * counted + (_of_devices(cache, devices, resources) if devices else 0)
    return thousandths / WHOLE if thousandths % WHOLE else thousandths // WHOLE


def _of_resource(cache: Cache, gpu: str) -> int:
    nodes = cache.table.all()
    least = _least([pod for pod in cache.pods if pod.requests.get(gpu)], lambda _: True)
    is_stranded = (nodes.requested(gpu) > 0) | _lacking(nodes, least)
    return sum(np.maximum(nodes.free(gpu), 0)[is_stranded].tolist())


def _of_devices(cache: Cache, devices: Devices, resources: list[str]) -> int:
    """In thousandths. The cards of a node that also offers GPUs as a resource have been counted."""
    if not (free := devices.cards.free_parts()):
        return 0
    nodes, served = cache.table.all(), set(filter(is_gpu, devices.classes))
    for resource in resources:
        nodes = nodes[nodes.allocatable(resource) == 0]
    users = [pod for pod in cache.pods if pod.resource_claims or not served.isdisjoint(pod.requests)]
    lacking = _lacking(nodes, _least(users, partial(_wants_cards, cache, served)))
    return sum(
        sum(parts)
        for row, lacks in zip(nodes.indices.tolist(), lacking.tolist(), strict=True)
        if (parts := free.get(row)) and (lacks or min(parts) < WHOLE)
    )


def _least(pods: Iterable[Pod], counts: Callable[[Pod], bool]) -> dict[str, int]:
    """The smallest demands among those that count. Only a pod that would lower one is asked about."""
    least: dict[str, int] = {}
    for pod in pods:
        asked = pod.requests
        is_lower = not least or asked.get("cpu", 0) < least["cpu"] or asked.get("memory", 0) < least["memory"]
        if is_lower and counts(pod):
            demands = {name: demand(pod, name) for name in ("cpu", "memory", "pods")}
            least = {name: min(amount, least.get(name, amount)) for name, amount in demands.items()}
    return least


def _lacking(nodes: Nodes, least: Mapping[str, int]) -> Mask:
    lacking = np.zeros(len(nodes), np.bool_)
    for name in ("cpu", "memory", "pods"):
        lacking |= nodes.free(name) < least.get(name, 0)
    return lacking


def _wants_cards(cache: Cache, served: set[str], pod: Pod) -> bool:
    claims = filter(None, map(cache.store(RESOURCE_CLAIMS).get, claim_keys(pod)))
    return any(map(pod.requests.get, served)) or any(map(_is_for_cards, claims))


def _is_for_cards(claim: ResourceClaim) -> bool:
    classes = (each.device_class for alternatives in claim.demand.requests for each in alternatives)
    drivers = (device.driver for device in claim.allocation.held) if claim.allocation else ()
    return any(map(is_of_gpus, (*classes, *drivers)))
