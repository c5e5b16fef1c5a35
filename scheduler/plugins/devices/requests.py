"""What a pod's unallocated claims ask for, apart from their names, so that replicas can share it."""

from collections.abc import Callable, Hashable, Iterator, Sequence

from scheduler.model.device_claims import DeviceClaim, Request
from scheduler.model.device_slices import Device, DeviceClass
from scheduler.model.taints import untolerated
from scheduler.plugins.devices.limits import StepLimit
from scheduler.plugins.devices.node_groups import Grouping
from scheduler.plugins.devices.selectors import Selector, SelectorCache, names_read

MAX_DEVICES = 32
"""In one claim."""

_MAX_ALTERNATIVES = 8


class AllocationError(Exception):
    """The claims cannot be judged. With `claim`, the text goes on from that claim's name."""

    def __init__(self, text: str, claim: int | None = None) -> None:
        super().__init__(text)
        self.claim = claim

    def describe(self, claim_names: Sequence[str]) -> str:
        return str(self) if self.claim is None else f"claim {claim_names[self.claim]}{self}"


def points_for(request: Request, index: int) -> int:
    """What a node earns for giving the alternative at this index. An `exactly` request earns nothing."""
    return max(_MAX_ALTERNATIVES - index, 0) if "/" in request.name else 0


class Alternative:
    """An `exactly` request, or one entry of a request's `firstAvailable`."""

    def __init__(
        self,
        claim: int,
        demand: DeviceClaim,
        request: Request,
        points: int,
        device_class: DeviceClass,
        cache: SelectorCache,
    ) -> None:
        self._cache = cache
        self.claim = claim
        self.request = request
        self.points = points
        self.device_class = device_class
        self._capacity = dict(request.capacity)
        self.constraints = [
            ((claim, index), constraint)
            for index, constraint in enumerate(demand.constraints)
            if request.is_among(constraint.requests)
        ]
        self.selectors = [
            (Selector.of(expression), f"{source}: selector #{index}", owner)
            for expressions, source, owner in (
                (device_class.selectors, f"class {device_class.name}", None),
                (request.selectors, "", claim),
            )
            for index, expression in enumerate(expressions)
        ]

    def selects(self, device: Device, limit: StepLimit) -> bool | AllocationError:
        """An error is returned, not raised: it counts only if the search comes to this device."""
        for each, source, owner in self.selectors:
            result = self._cache.result(each, device.properties, limit)
            if result is not True:
                return result is not False and AllocationError(f"{source}: {result}", owner)
        return True

    def steps_for(self, device: Device) -> int:
        """What it takes to look at a device, once its selectors' results are cached."""
        taints = len(device.taints) * (1 + len(self.request.tolerations))
        capacities = 2 * (len(device.consumable) + len(self._capacity))
        return 1 + taints + capacities + len(self.selectors) * (3 + device.properties.count // 8)

    def share_of(self, device: Device) -> tuple[int, ...] | None:
        """What it takes of each `consumable` capacity. None if even an unused device could not give that."""
        if self._capacity:
            has = {each.name: each.value for each in device.properties.capacity}
            if not all(name in has and amount <= has[name] for name, amount in self.request.capacity):
                return None
        share = []
        for capacity in device.consumable:
            amount = capacity.consumed_by(self._capacity.get(capacity.name))
            if amount is None or amount > capacity.value:
                return None
            share.append(amount)
        return tuple(share)

    def error(self, text: str) -> AllocationError:
        """kube-scheduler names an alternative without its request here."""
        return AllocationError(f", request {self.request.name.rpartition('/')[2]}: {text}", self.claim)

    def can_allocate(self, device: Device) -> bool:
        if not device.taints:
            return not device.unsupported
        # On a device, unlike on a node, the API says that an unknown effect means none.
        taints = [taint for taint in device.taints if taint.effect in ("NoSchedule", "NoExecute")]
        return not device.unsupported and not (taints and untolerated(taints, self.request.tolerations))


class PodRequests:
    """Every device class that the claims name must exist."""

    def __init__(
        self,
        demands: Sequence[DeviceClaim],
        find_class: Callable[[str], DeviceClass | None],
        cache: SelectorCache,
    ) -> None:
        def alternative(claim: int, index: int, request: Request) -> Alternative:
            device_class = find_class(request.device_class)
            assert device_class is not None
            return Alternative(
                claim, demands[claim], request, points_for(request, index), device_class, cache
            )

        self.by_request = [
            [alternative(claim, index, request) for index, request in enumerate(alternatives)]
            for claim, demand in enumerate(demands)
            for alternatives in demand.requests
        ]
        """Every request of every claim, as its alternatives in order."""
        self.alternatives = [each for alternatives in self.by_request for each in alternatives]
        self._matched = sorted({c.attribute for each in self.alternatives for _, c in each.constraints})
        selectors = [selector for each in self.alternatives for selector, _, _ in each.selectors]
        self.grouping = Grouping(self._names_read(selectors), self._enough_devices())
        self.size = (
            1500
            + sum(300 + len(each.expression) for each in selectors)
            + sum(
                800
                + 200 * (len(a.constraints) + len(a.request.capacity))
                + 4 * len(a.request.tolerations_json)
                for a in self.alternatives
            )
        )
        """In bytes, roughly."""

    def _names_read(self, selectors: Sequence[Selector]) -> tuple[str, ...] | None:
        if (names := names_read(selectors)) is None:
            return None
        capacities = (name for each in self.alternatives for name, _ in each.request.capacity)
        return tuple(sorted(names.union(name.rpartition("/")[2] for name in (*self._matched, *capacities))))

    def _enough_devices(self) -> int | None:
        if any(each.request.count is None or each.request.admin_access for each in self.alternatives):
            return None
        most = sum(max(each.request.count or 0 for each in request) for request in self.by_request)
        return max(8, 1 << (most - 1).bit_length())  # Rounded up, so that more claims share their groups.

    def type_of(self, device: Device, limit: StepLimit) -> Hashable:
        """To these requests, devices of one type are interchangeable."""
        return tuple(self._describe(device, limit))

    def _describe(self, device: Device, limit: StepLimit) -> Iterator[Hashable]:
        for alternative in self.alternatives:
            limit.search(1 + alternative.steps_for(device))
            result = alternative.selects(device, limit)
            yield str(result) if isinstance(result, AllocationError) else result
            yield alternative.can_allocate(device), alternative.share_of(device)
        yield from map(device.properties.attribute, self._matched)
        yield device.unsupported, device.allow_multiple_allocations
