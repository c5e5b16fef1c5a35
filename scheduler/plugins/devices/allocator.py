"""The search for devices on one node.

It finds what kube-scheduler finds, the first fit in the order of claims, requests, alternatives and devices.
It leaves out only branches that mirror one that has failed or that lack the devices to finish.
"""

from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from time import monotonic
from typing import NamedTuple

from scheduler.model.device_slices import Device, DeviceId
from scheduler.plugins.devices.pools import Pool
from scheduler.plugins.devices.requests import MAX_DEVICES, AllocationError, Alternative, PodRequests


class DeviceResult(NamedTuple):
    alternative: Alternative
    device: Device


class _Candidate(NamedTuple):
    device: Device
    error: AllocationError | None = None


def allocate(
    requests: PodRequests, pools: Sequence[Pool], held: Container[DeviceId], deadline: float
) -> list[DeviceResult] | None:
    """None if nothing fits. Raises `AllocationError`, or `TimeoutError` at `deadline`, by `monotonic`."""
    return _Search(requests, pools, held, deadline).run()


def until(deadline: float, devices: Iterable[Device]) -> Iterator[Device]:
    """For loops over devices, of which a node may reach thousands."""
    for device in devices:
        if monotonic() > deadline:
            raise TimeoutError
        yield device


def unsupported_fields(requests: PodRequests, pools: Sequence[Pool], deadline: float) -> list[str]:
    """What keeps berth from devices that a request selects."""
    devices = until(deadline, (device for pool in pools for device in pool.devices if device.unsupported))
    wanted = [
        each
        for each in devices
        if any(alternative.selects(each, deadline) for alternative in requests.alternatives)
    ]
    return sorted({name for device in wanted for name in device.unsupported})


class _Search:
    """Each generator yields once for every way to do its part, with the picks in place meanwhile."""

    def __init__(
        self, requests: PodRequests, pools: Sequence[Pool], held: Container[DeviceId], deadline: float
    ) -> None:
        self._requests = requests
        self._pools = pools
        self._held = held
        self._deadline = deadline
        self._picks: list[DeviceResult] = []
        self._claims_of: dict[DeviceId, tuple[int, ...]] = {}
        self._matched: dict[Hashable, Hashable] = {}
        self._kinds: dict[DeviceId, Hashable] = {}
        self._candidates = {
            alternative: self._matching(alternative)
            if alternative.request.count is None
            else self._free(alternative)
            for alternative in requests.alternatives
        }
        # Whether `All` breaks a constraint or merely fails depends on which of like devices are taken.
        self._order_matters = any(
            each.request.count is None and each.constraints for each in requests.alternatives
        )
        self._least = [min(map(self._count, request)) for request in requests.by_request]
        for claim in dict.fromkeys(request[0].claim for request in requests.by_request):
            if (total := self._least_after(-1, claim)) > MAX_DEVICES:
                text = f": number of requested devices {total} exceeds the claim limit of {MAX_DEVICES}"
                raise AllocationError(text, claim)

    def run(self) -> list[DeviceResult] | None:
        if self._has_too_few_devices():
            return None
        # An explicit stack, since a pod may have more requests than Python has frames.
        stack: list[Iterator[bool]] = []
        while len(stack) < len(self._requests.by_request):
            stack.append(self._meet(len(stack)))
            while not next(stack[-1], False):
                stack.pop()
                if not stack:
                    return None
        return list(self._picks)

    def _free(self, alternative: Alternative) -> list[_Candidate]:
        found = []
        held = () if alternative.request.admin_access else self._held
        for pool in self._pools:
            for device in until(self._deadline, pool.devices):
                if device.id in held or not (verdict := alternative.selects(device, self._deadline)):
                    continue
                if verdict is not True:
                    found.append(_Candidate(device, verdict))
                elif pool.duplicate:
                    text = f"pool {pool.name.partition('/')[2]} is invalid: duplicate device name"
                    found.append(_Candidate(device, AllocationError(f"{text} {pool.duplicate}")))
                elif alternative.can_allocate(device):
                    found.append(_Candidate(device))
        return found

    def _matching(self, alternative: Alternative) -> list[_Candidate]:
        found = []
        for pool in self._pools:
            if pool.incomplete or pool.duplicate:
                state = "being updated" if pool.incomplete else "invalid"
                text = f"asks for all devices, but resource pool {pool.name} is currently {state}"
                raise alternative.error(text)
            for device in until(self._deadline, pool.devices):
                verdict = alternative.selects(device, self._deadline)
                if isinstance(verdict, AllocationError):
                    raise verdict
                if verdict:
                    found.append(_Candidate(device))
        return found

    def _count(self, alternative: Alternative) -> int:
        return alternative.request.count or len(self._candidates[alternative])

    def _least_after(self, position: int, claim: int) -> int:
        steps = self._requests.by_request
        return sum(self._least[at] for at in range(position + 1, len(steps)) if steps[at][0].claim == claim)

    def _has_too_few_devices(self) -> bool:
        """Whether counting rules out a fit. Where the search might end in an error, it must be left to."""
        if self._order_matters or any(each.error for found in self._candidates.values() for each in found):
            return False
        needed, usable = 0, set[DeviceId]()
        for request, least in zip(self._requests.by_request, self._least, strict=True):
            if all(
                len(self._candidates[alternative]) < (alternative.request.count or 1)
                for alternative in request
            ):
                return True
            if not request[0].request.admin_access:
                needed += least
                usable.update(
                    each.device.id for alternative in request for each in self._candidates[alternative]
                )
        return len(usable) < needed

    def _meet(self, position: int) -> Iterator[bool]:
        request = self._requests.by_request[position]
        claim = request[0].claim
        room = MAX_DEVICES - self._least_after(position, claim)
        room -= sum(pick.alternative.claim == claim for pick in self._picks)
        for alternative in request:
            self._check_time()
            if not 0 < (count := self._count(alternative)) <= room:
                continue
            if alternative.request.count is None:
                yield from self._take_all(alternative, 0)
            else:
                yield from self._take_some(alternative, count, 0, frozenset())

    def _take_all(self, alternative: Alternative, index: int) -> Iterator[bool]:
        if index == len(self._candidates[alternative]):
            yield True
            return
        device = self._candidates[alternative][index].device
        held = device.id in self._held and not alternative.request.admin_access
        if held or self._is_taken(alternative, device) or not alternative.can_allocate(device):
            return
        if not self._meets_constraints(alternative, device):
            text = f"cannot add device {device.id} because a claim constraint would not be satisfied"
            raise alternative.error(text)
        for _ in self._taking(alternative, device):
            yield from self._take_all(alternative, index + 1)

    def _take_some(
        self, alternative: Alternative, count: int, start: int, failed: frozenset[Hashable]
    ) -> Iterator[bool]:
        """Once a device has failed here, so would any later one of its kind, for the rest of this request."""
        if not count:
            yield True
            return
        candidates = self._candidates[alternative]
        for index in range(start, len(candidates)):
            device, error = candidates[index]
            if self._is_taken(alternative, device):
                continue
            if error:
                raise error
            if (failed and self._kind(device) in failed) or not self._meets_constraints(alternative, device):
                continue
            if len(candidates) - index < count and not any(each.error for each in candidates[index:]):
                return
            for _ in self._taking(alternative, device):
                yield from self._take_some(alternative, count - 1, index + 1, failed)
            if not self._order_matters:
                failed |= {self._kind(device)}
            self._check_time()

    def _taking(self, alternative: Alternative, device: Device) -> Iterator[bool]:
        before = self._claims_of.get(device.id, ())
        first = {
            key: device.properties.attribute(name)
            for key, name in alternative.constraints
            if key not in self._matched
        }
        self._picks.append(DeviceResult(alternative, device))
        self._claims_of[device.id] = (*before, alternative.claim)
        self._matched.update(first)
        yield True
        self._picks.pop()
        self._claims_of[device.id] = before
        for key in first:
            del self._matched[key]

    def _is_taken(self, alternative: Alternative, device: Device) -> bool:
        """Admin access may share a device with the pod's earlier claims, but not within its own."""
        claims = self._claims_of.get(device.id, ())
        return alternative.claim in claims if alternative.request.admin_access else bool(claims)

    def _meets_constraints(self, alternative: Alternative, device: Device) -> bool:
        for key, name in alternative.constraints:
            value = device.properties.attribute(name)
            if value is None or self._matched.get(key, value) != value:
                return False
        return True

    def _kind(self, device: Device) -> Hashable:
        if device.id not in self._kinds:
            self._kinds[device.id] = self._requests.kind_of(device, self._deadline), device.id in self._held
        return self._kinds[device.id], self._claims_of.get(device.id, ())

    def _check_time(self) -> None:
        if monotonic() > self._deadline:
            raise TimeoutError
