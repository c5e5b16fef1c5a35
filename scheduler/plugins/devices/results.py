"""The `status.allocation` that records a search's results."""

import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from scheduler.model.device_claims import ResourceClaim
from scheduler.model.device_slices import Device
from scheduler.model.quantity import format_nanos
from scheduler.model.selectors import Requirement
from scheduler.plugins.devices.picks import DeviceResult
from scheduler.plugins.devices.requests import Alternative

Document = dict[str, Any]


def allocation_document(claim: ResourceClaim, results: Sequence[DeviceResult], node_name: str) -> Document:
    alternatives = list(dict.fromkeys(result.alternative for result in results))
    config = [*_class_config(alternatives), *_claim_config(claim, alternatives)]
    return _set(
        devices=_set(results=[_result(result) | _share(claim, result) for result in results], config=config),
        nodeSelector=_node_selector([result.device for result in results], node_name),
    ) or {"devices": {}}


def _set(**fields: Any) -> Document:
    return {name: value for name, value in fields.items() if value}


def _result(result: DeviceResult) -> Document:
    request, device = result.alternative.request, result.device
    return _set(
        request=request.name,
        driver=device.id.driver,
        pool=device.id.pool,
        device=device.id.name,
        adminAccess=request.admin_access,
        tolerations=request.tolerations_json and msgspec.json.decode(request.tolerations_json),
        skipNodeOperations=device.skip_node_operations,
        bindingConditions=device.binding_conditions,
        bindingFailureConditions=device.binding_failure_conditions,
    )


def _share(claim: ResourceClaim, result: DeviceResult) -> Document:
    """The ID is made from what no other share has, and not at random, so a simulation can be repeated."""
    alternative, device = result
    if not device.allow_multiple_allocations:
        return {}
    uid = claim.uid or (claim.controller and claim.controller.uid)  # One for extended resources has none yet.
    origin = f"{claim.key} {uid} {claim.revision} {alternative.request.name} {device.id}"
    amounts = zip(device.consumable, alternative.share_of(device) or (), strict=True)
    return _set(
        shareID=str(uuid.uuid5(uuid.NAMESPACE_URL, origin)),
        consumedCapacity={capacity.name: format_nanos(amount) for capacity, amount in amounts},
    )


def _class_config(alternatives: Sequence[Alternative]) -> Iterator[Document]:
    for name, device_class in {each.device_class.name: each.device_class for each in alternatives}.items():
        requests = [
            alternative.request.name for alternative in alternatives if alternative.device_class.name == name
        ]
        for entry in device_class.config:
            yield {"source": "FromClass", "requests": requests, **entry}


def _claim_config(claim: ResourceClaim, alternatives: Sequence[Alternative]) -> Iterator[Document]:
    """Each entry once, as from 1.37. A copy for each of its requests could exceed the API's limit of 64."""
    for entry in claim.config:
        names = tuple(entry.get("requests") or ())
        if not names or any(alternative.request.is_among(names) for alternative in alternatives):
            yield {"source": "FromClaim", **entry}


def _node_selector(devices: Sequence[Device], node_name: str) -> Document | None:
    """The nodes that reach every device. The API allows a slice's selector only one term."""
    labels: list[Requirement] = []
    names: list[Requirement] = []
    for device in devices:
        if device.node_selection.node_name or device.binds_to_node:
            labels, names = [], [Requirement("metadata.name", "In", (node_name,))]
            break
        for term in device.node_selection.selector.terms if device.node_selection.selector else ():
            labels += term.labels.requirements
            names += term.name
    fields = _set(matchExpressions=_distinct(labels), matchFields=_distinct(names))
    return {"nodeSelectorTerms": [fields]} if fields else None


def _distinct(requirements: Sequence[Requirement]) -> list[Document]:
    first: dict[tuple[str, str, frozenset[str]], Requirement] = {}
    for each in requirements:
        first.setdefault((each.key, each.operator, frozenset(each.values or ())), each)
    return [_set(key=each.key, operator=each.operator, values=each.values) for each in first.values()]
