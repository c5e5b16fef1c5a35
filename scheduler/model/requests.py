"""What a pod takes of its node."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from scheduler.model.memo import memoized
from scheduler.model.quantity import amount, parse_nanos
from scheduler.model.wire import Quantities, Wire, intern

_Nanos = dict[str, int]

# What scoring assumes of a container that names no request, so that such pods still spread out.
_SCORING_DEFAULTS = {"cpu": parse_nanos("100m"), "memory": parse_nanos("200Mi")}


class Requests(NamedTuple):
    """Amounts by resource: millicores for cpu, else whole units. Exact, however large."""

    actual: dict[str, int]
    non_zero: dict[str, int]
    """What a placed pod counts for in NodeResourcesFit's score."""
    incoming: dict[str, int]
    """What the pod being scored counts for there: its containers alone, as in kube-scheduler."""


class Sizing(NamedTuple):
    """The JSON that sizes one container, or the pod as a whole."""

    spec: bytes
    sidecar: bool = False
    status: bytes = b"null"
    allocated: bytes = b"null"


class _Requirements(Wire):
    requests: Quantities | None = None


_decode_requirements = msgspec.json.Decoder(_Requirements | None).decode
_decode_quantities = msgspec.json.Decoder(Quantities | None).decode


@memoized
def pod_requests(
    containers: tuple[Sizing, ...],
    init_containers: tuple[Sizing, ...],
    pod_level: Sizing,
    overhead: bytes,
    resize_infeasible: bool,
) -> Requests:
    main = [_held(sizing, resize_infeasible) for sizing in containers]
    init = [(_held(sizing, resize_infeasible), sizing.sidecar) for sizing in init_containers]
    declared = _requested(pod_level.spec)
    whole = {
        resource: nanos
        for resource, nanos in _held(pod_level, resize_infeasible).items()
        if resource in declared and (resource in ("cpu", "memory") or resource.startswith("hugepages-"))
    }
    extra = _nanos(_decode_quantities(overhead))

    def total(defaults: _Nanos, replaced: _Nanos) -> dict[str, int]:
        summed = _sum((_peak(main, init, defaults) | replaced, extra))
        return {intern(resource): amount(resource, nanos) for resource, nanos in summed.items()}

    actual = total({}, whole)
    defaults = {key: nanos for key, nanos in _SCORING_DEFAULTS.items() if not whole or key not in actual}
    return Requests(actual, total(defaults, whole), total(_SCORING_DEFAULTS, {}))


def _peak(main: list[_Nanos], init: list[tuple[_Nanos, bool]], defaults: _Nanos) -> _Nanos:
    """The most that runs at once: a sidecar adds to everything that starts after it."""
    sidecars: _Nanos = {}
    moments = []
    for requests, is_sidecar in init:
        # Only its own resources can peak now: the sidecars' others are no lower once all are running.
        moment = {name: sidecars.get(name, 0) + nanos for name, nanos in (defaults | requests).items()}
        moments.append(moment)
        if is_sidecar:
            sidecars.update(moment)
    return _max((*moments, _sum((sidecars, *(defaults | requests for requests in main)))))


def _held(sizing: Sizing, resize_infeasible: bool) -> _Nanos:
    """During a resize, the larger of what is asked and what is in force."""
    if sizing.status == b"null":
        return _requested(sizing.spec)
    in_force = [_requested(sizing.status), _nanos(_decode_quantities(sizing.allocated))]
    return _max(in_force if resize_infeasible else (*in_force, _requested(sizing.spec)))


def _requested(json: bytes) -> _Nanos:
    requirements = _decode_requirements(json)
    return _nanos(requirements.requests if requirements else None)


def _nanos(quantities: Quantities | None) -> _Nanos:
    nanos = {resource: parse_nanos(quantity) for resource, quantity in (quantities or {}).items()}
    for resource, value in nanos.items():
        if value < 0:
            raise ValueError(f"the request for {resource} is negative")
    return nanos


def _sum(parts: Iterable[_Nanos]) -> _Nanos:
    result: _Nanos = {}
    for part in parts:
        for resource, nanos in part.items():
            result[resource] = result.get(resource, 0) + nanos
    return result


def _max(parts: Iterable[_Nanos]) -> _Nanos:
    result: _Nanos = {}
    for part in parts:
        for resource, nanos in part.items():
            result[resource] = max(result.get(resource, 0), nanos)
    return result
