"""Changes to a pod's ResourceClaims. None leaves a request with no device."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from scheduler.cache.cache import Cache
from scheduler.config.errors import nearest
from scheduler.explanation.edits import Edit, on_objects, on_spec
from scheduler.framework import Pod
from scheduler.model.device_claims import RESOURCE_CLAIMS, Request, ResourceClaim
from scheduler.model.device_slices import DEVICE_CLASSES
from scheduler.simulation.objects import Manifest

PLUGIN = "DynamicResources"
_MOST_COUNTS = 8


def device_edits(cache: Cache, pod: Pod) -> list[list[Edit]]:
    """For each claim its alternatives, the slightest first."""
    claims, found = cache.store(RESOURCE_CLAIMS), []
    generated = {each.name: each.resource_claim_name for each in pod.resource_claim_statuses}
    for wish in pod.resource_claims:
        name = wish.resource_claim_name or generated.get(wish.name) or ""
        if (claim := claims.get(name, pod.namespace)) is None:
            template = wish.resource_claim_template_name
            text = (
                f"create the ResourceClaim {name}"
                if name
                else f"make sure that the ResourceClaimTemplate {template} exists"
            )
            found.append([_once_it_exists(text, wish.name)])
        elif claim.allocation is None:
            found.append([*_for_requests(cache, claim)])
    freed = [replace(each, allocation=None, reserved_for=()) for each in claims if _is_of_others(each, pod)]
    if freed:
        found.insert(0, [on_objects("wait for other pods to give up their devices", RESOURCE_CLAIMS, freed)])
    return found


def _is_of_others(claim: ResourceClaim, pod: Pod) -> bool:
    own = (each.resource_claim_name for each in (*pod.resource_claims, *pod.resource_claim_statuses))
    return claim.allocation is not None and not (claim.namespace == pod.namespace and claim.name in own)


def _once_it_exists(text: str, wish: str) -> Edit:
    def leave_out(spec: Manifest) -> None:
        spec["resourceClaims"] = [each for each in spec["resourceClaims"] if each["name"] != wish]

    return on_spec(text, leave_out)


def _for_requests(cache: Cache, claim: ResourceClaim) -> Iterator[Edit]:
    def changed(text: str, request: Request, **fields: Any) -> Edit:
        requests = tuple(
            tuple(replace(each, **fields) if each is request else each for each in alternatives)
            for alternatives in claim.demand.requests
        )
        demand = replace(claim.demand, requests=requests)
        return on_objects(
            f"{text} in the claim {claim.name}", RESOURCE_CLAIMS, [replace(claim, demand=demand)]
        )

    classes = sorted(cache.store(DEVICE_CLASSES).keys())
    for request in (each for alternatives in claim.demand.requests for each in alternatives):
        if request.device_class not in classes:
            if meant := nearest(request.device_class, classes, 0):
                text = f"ask for the DeviceClass {meant} in place of {request.device_class}"
                yield changed(text, request, device_class=meant)
            continue
        for count in range(min((request.count or 1) - 1, _MOST_COUNTS), 0, -1):
            yield changed(f"ask for {count} of {request.device_class}", request, count=count)
        for selector in request.selectors:
            kept = tuple(each for each in request.selectors if each != selector)
            yield changed(f"drop the selector {' '.join(selector.split())}", request, selectors=kept)
    for constraint in claim.demand.constraints:
        others = tuple(each for each in claim.demand.constraints if each is not constraint)
        text = f"drop the constraint on {constraint.attribute} in the claim {claim.name}"
        yield on_objects(
            text, RESOURCE_CLAIMS, [replace(claim, demand=replace(claim.demand, constraints=others))]
        )
