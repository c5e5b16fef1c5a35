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


class Sizing(msgspec.Struct, frozen=True, gc=False):
    """The JSON that sizes one container, or the pod as a whole."""

    spec: bytes
    sidecar: bool = False
    status: bytes = _NULL
    allocated: bytes = _NULL


class _Requirements(Wire):
    requests: Quantities | None = None


_decode_requirements = msgspec.json.Decoder(_Requirements | None).decode
_decode_quantities = msgspec.json.Decoder(Quantities | None).decode


class _Sizes(NamedTuple):
    """A `Sizing`, parsed. What the status lacks is None."""

    asked: _Nanos
    allocated: _Nanos | None
    in_force: _Nanos | None
    sidecar: bool

    @classmethod
    def of(cls, sizing: Sizing) -> "_Sizes":
        allocated = None if sizing.allocated == _NULL else _nanos(_decode_quantities(sizing.allocated))
        in_force = None if sizing.status == _NULL else _requested(sizing.status)
        return cls(_requested(sizing.spec), allocated, in_force, sizing.sidecar)

    def largest(self, resize_infeasible: bool) -> _Nanos:
        if self.in_force is None:
            return self.asked
        return _max((self.in_force, self.allocated or {}, {} if resize_infeasible else self.asked))


class _Reading(NamedTuple):
    """One size for each container."""

    main: list[_Nanos]
    init: list[tuple[_Nanos, bool]]
    """Each with whether it is a sidecar."""

    def names(self, resources: _Nanos) -> bool:
        """Whether every container has a request for each of these."""
        containers = (*self.main, *(requests for requests, _ in self.init))
        return all(requests.keys() >= resources.keys() for requests in containers)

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
    main, init, pod = [*map(_Sizes.of, containers)], [*map(_Sizes.of, init_containers)], _Sizes.of(pod_level)
    whole = {
        resource: nanos
        for resource, nanos in pod.largest(resize_infeasible).items()
        if resource in pod.asked and (resource in ("cpu", "memory") or resource.startswith("hugepages-"))
    }
    extra = _nanos(_decode_quantities(overhead))
    largest_of_each = _Reading(
        [each.largest(resize_infeasible) for each in main],
        [(each.largest(resize_infeasible) if each.sidecar else each.asked, each.sidecar) for each in init],
    )
    older = _total([largest_of_each], [], whole, extra)
    has_status = any(each.allocated is not None or each.in_force is not None for each in (*main, *init, pod))
    if not has_status and not resize_infeasible:
        return Sums(older, older)
    readings, totals = _readings_from_1_37(main, init, pod, resize_infeasible)
    if not totals and all(reading == largest_of_each for reading in readings):
        return Sums(older, older)
    newer = _total(readings, totals, whole, extra)
    return Sums(older, older if newer == older else newer)


def _readings_from_1_37(
    main: list[_Sizes], init: list[_Sizes], pod: _Sizes, resize_infeasible: bool
) -> tuple[list[_Reading], list[_Nanos]]:
    """The readings of the containers, and the kubelet's own totals if it gives both."""

    def read(size: Callable[[_Sizes], _Nanos]) -> _Reading:
        return _Reading([size(each) for each in main], [(size(each), each.sidecar) for each in init])

    def asked(sizes: _Sizes) -> _Nanos:
        return {} if resize_infeasible else sizes.asked

    if pod.allocated and pod.in_force:
        return [read(asked)], [pod.allocated, pod.in_force]
    allocated = read(lambda each: each.allocated or asked(each))
    in_force = read(lambda each: each.in_force or each.allocated or asked(each))
    return [read(asked), allocated, in_force], []


def _total(readings: list[_Reading], totals: list[_Nanos], whole: _Nanos, overhead: _Nanos) -> Requests:
    """The largest of the readings and the totals, unless the pod as a `whole` asks for the resource."""

    def total(defaults: _Nanos, replaced: _Nanos) -> dict[str, int]:
        largest = _max([*(reading.peak(defaults) for reading in readings), *totals])
        summed = _sum((largest | replaced, overhead))
        return {intern(resource): amount(resource, nanos) for resource, nanos in summed.items()}

    actual = total({}, whole)
    if not whole:
        needs_defaults = not all(reading.names(_SCORING_DEFAULTS) for reading in readings)
        scored = total(_SCORING_DEFAULTS, {}) if needs_defaults else actual
        return Requests(actual, scored, scored)
    defaults = {key: nanos for key, nanos in _SCORING_DEFAULTS.items() if key not in actual}
    return Requests(actual, total(defaults, whole), total(_SCORING_DEFAULTS, {}))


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
