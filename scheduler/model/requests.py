"""What a pod takes of its node."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec

from scheduler.model.kubernetes_version import KubernetesVersion
from scheduler.model.memo import memoized
from scheduler.model.quantity import amount, parse_nanos
from scheduler.model.wire import Quantities, Wire, intern

_Nanos = dict[str, int]
_NULL = b"null"

# What scoring assumes of a container that names no request, so that such pods still spread out.
_SCORING_DEFAULTS = {"cpu": parse_nanos("100m"), "memory": parse_nanos("200Mi")}


class Requests(NamedTuple):
    """Amounts by resource: millicores for cpu, else whole units. Exact, however large."""

    actual: dict[str, int]
    non_zero: dict[str, int]
    """What a placed pod counts for in NodeResourcesFit's score."""
    incoming: dict[str, int]
    """What the pod being scored counts for there: its containers alone, as in kube-scheduler."""


class Sums(NamedTuple):
    """A pod's requests by release. They are one object unless its status differs from its spec.

    A container has three sizes: what its spec asks, what the kubelet has allocated, and what is in force.
    """

    until_1_36: Requests
    """Each container counts for the largest of its three, and an ordinary init container for its spec."""
    from_1_37: Requests
    """Each of the three is added up over the pod, and the largest total counts."""

    def of(self, version: KubernetesVersion) -> Requests:
        return self.from_1_37 if version >= (1, 37) else self.until_1_36


class Sizing(NamedTuple):
    """The JSON that sizes one container, or the pod as a whole."""

    spec: bytes
    sidecar: bool = False
    status: bytes = _NULL
    allocated: bytes = _NULL


class _Requirements(Wire):
    requests: Quantities | None = None


_decode_requirements = msgspec.json.Decoder(_Requirements | None).decode
_decode_quantities = msgspec.json.Decoder(Quantities | None).decode


class _Containers(NamedTuple):
    """One reading of what each container takes."""

    main: list[_Nanos]
    init: list[tuple[_Nanos, bool]]
    """Each with whether it is a sidecar."""

    def peak(self, defaults: _Nanos) -> _Nanos:
        """The most that runs at once: a sidecar adds to everything that starts after it."""
        sidecars: _Nanos = {}
        moments = []
        for requests, is_sidecar in self.init:
            # Only its own resources can peak now: the sidecars' others are no lower once all are running.
            moment = {name: sidecars.get(name, 0) + nanos for name, nanos in (defaults | requests).items()}
            moments.append(moment)
            if is_sidecar:
                sidecars.update(moment)
        return _max((*moments, _sum((sidecars, *(defaults | requests for requests in self.main)))))


@memoized
def pod_requests(
    containers: tuple[Sizing, ...],
    init_containers: tuple[Sizing, ...],
    pod_level: Sizing,
    overhead: bytes,
    resize_infeasible: bool,
) -> Sums:
    def read(size: Callable[[Sizing], _Nanos]) -> _Containers:
        return _Containers(list(map(size, containers)), [(size(i), i.sidecar) for i in init_containers])

    def asked(sizing: Sizing) -> _Nanos:
        return {} if resize_infeasible else _requested(sizing.spec)

    declared = _requested(pod_level.spec)
    whole = {
        resource: nanos
        for resource, nanos in _held(pod_level, resize_infeasible).items()
        if resource in declared and (resource in ("cpu", "memory") or resource.startswith("hugepages-"))
    }
    extra = _nanos(_decode_quantities(overhead))
    largest_of_each = _Containers(
        [_held(sizing, resize_infeasible) for sizing in containers],
        [
            (_held(sizing, resize_infeasible) if sizing.sidecar else _requested(sizing.spec), sizing.sidecar)
            for sizing in init_containers
        ],
    )
    older = _total([largest_of_each], [], whole, extra)
    sizings = (*containers, *init_containers, pod_level)
    if not resize_infeasible and all(sizing.status == sizing.allocated == _NULL for sizing in sizings):
        return Sums(older, older)

    readings, totals = [read(asked)], [_allocated(pod_level), _requested(pod_level.status)]
    if not all(totals):  # The kubelet has not added them up.
        totals = []
        readings.append(read(lambda each: _allocated(each) or asked(each)))
        readings.append(read(lambda each: _requested(each.status) or _allocated(each) or asked(each)))
    newer = _total(readings, totals, whole, extra)
    return Sums(older, older if newer == older else newer)


def _total(readings: list[_Containers], totals: list[_Nanos], whole: _Nanos, overhead: _Nanos) -> Requests:
    """The largest of the readings and the totals, unless the pod as a `whole` asks for the resource."""

    def total(defaults: _Nanos, replaced: _Nanos) -> dict[str, int]:
        largest = _max((*(reading.peak(defaults) for reading in readings), *totals))
        summed = _sum((largest | replaced, overhead))
        return {intern(resource): amount(resource, nanos) for resource, nanos in summed.items()}

    actual = total({}, whole)
    defaults = {key: nanos for key, nanos in _SCORING_DEFAULTS.items() if not whole or key not in actual}
    return Requests(actual, total(defaults, whole), total(_SCORING_DEFAULTS, {}))


def _held(sizing: Sizing, resize_infeasible: bool) -> _Nanos:
    """During a resize, the larger of what is asked and what is in force."""
    if sizing.status == _NULL:
        return _requested(sizing.spec)
    in_force = [_requested(sizing.status), _allocated(sizing)]
    return _max(in_force if resize_infeasible else (*in_force, _requested(sizing.spec)))


def _allocated(sizing: Sizing) -> _Nanos:
    return _nanos(_decode_quantities(sizing.allocated))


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
