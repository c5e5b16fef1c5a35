"""What a pod's unallocated claims ask for, apart from their names. Replicas have one shape."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

from scheduler.model.device_claims import DeviceClaim, Request
from scheduler.model.device_slices import Device, DeviceClass
from scheduler.model.taints import untolerated
from scheduler.plugins.devices.selectors import selector

MAX_DEVICES = 32
"""In one claim."""


class AllocationError(Exception):
    """The claims cannot be judged. With `claim`, the text goes on from that claim's name."""

    def __init__(self, text: str, claim: int | None = None) -> None:
        super().__init__(text)
        self.claim = claim

    def describe(self, claim_names: Sequence[str]) -> str:
        return str(self) if self.claim is None else f"claim {claim_names[self.claim]}{self}"


class Alternative:
    """One way to meet one request."""

    def __init__(self, claim: int, demand: DeviceClaim, request: Request, device_class: DeviceClass) -> None:
        self.claim = claim
        self.request = request
        self.device_class = device_class
        self.constraints = [
            ((claim, index), constraint.match_attribute)
            for index, constraint in enumerate(demand.constraints)
            if request.is_among(constraint.requests)
        ]
        self._selectors = [
            (selector(expression), f"{source}: selector #{index}", owner)
            for expressions, source, owner in (
                (device_class.selectors, f"class {device_class.name}", None),
                (request.selectors, "", claim),
            )
            for index, expression in enumerate(expressions)
        ]

    def selects(self, device: Device, deadline: float) -> bool | AllocationError:
        """An error is returned, not raised: it counts only if the search comes to this device."""
        for each, source, owner in self._selectors:
            verdict = each.verdict(device.properties, deadline)
            if verdict is not True:
                return verdict is not False and AllocationError(f"{source}: {verdict}", owner)
        return True

    def error(self, text: str) -> AllocationError:
        """kube-scheduler names an alternative without its request here."""
        return AllocationError(f", request {self.request.name.rpartition('/')[2]}: {text}", self.claim)

    def can_allocate(self, device: Device) -> bool:
        # On a device, unlike on a node, the API says that an unknown effect means none.
        taints = [taint for taint in device.taints if taint.effect in ("NoSchedule", "NoExecute")]
        return not device.unsupported and not (taints and untolerated(taints, self.request.tolerations))


class PodRequests:
    def __init__(self, demands: Sequence[DeviceClaim], classes: Mapping[str, DeviceClass]) -> None:
        self.by_request = [
            [Alternative(claim, demand, request, classes[request.device_class]) for request in alternatives]
            for claim, demand in enumerate(demands)
            for alternatives in demand.requests
        ]
        """Every request of every claim, as its alternatives in order."""
        self.alternatives = [alternative for step in self.by_request for alternative in step]
        self.most_devices = sum(
            max(each.request.count or MAX_DEVICES for each in step) for step in self.by_request
        )
        self._matched = sorted(
            {name for alternative in self.alternatives for _, name in alternative.constraints}
        )

    def kind_of(self, device: Device, deadline: float) -> Hashable:
        """To this shape, devices of one kind are interchangeable."""
        return tuple(self._traits(device, deadline))

    def _traits(self, device: Device, deadline: float) -> Iterator[Hashable]:
        for alternative in self.alternatives:
            verdict = alternative.selects(device, deadline)
            yield str(verdict) if isinstance(verdict, AllocationError) else verdict
            yield alternative.can_allocate(device)
        yield from map(device.properties.attribute, self._matched)
        yield device.unsupported
