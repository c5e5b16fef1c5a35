"""The search for devices on one node.

It finds what kube-scheduler finds, the first fit in the order of claims, requests, alternatives and devices.
It skips a device only if an interchangeable one has already failed, or if too few are left to finish.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from scheduler.model.device_slices import Device, DeviceId
from scheduler.plugins.devices.held_devices import HeldDevices
from scheduler.plugins.devices.limits import StepLimit
from scheduler.plugins.devices.picks import DeviceResult, Picks
from scheduler.plugins.devices.pools import Pool
from scheduler.plugins.devices.requests import MAX_DEVICES, AllocationError, Alternative, PodRequests

DeviceCost = Callable[[Alternative, Device], float]


class _Candidate(NamedTuple):
    device: Device
    pool: Pool
    error: AllocationError | None = None


def allocate(
    requests: PodRequests,
    pools: Sequence[Pool],
    held: HeldDevices,
    limit: StepLimit,
    cost: DeviceCost | None = None,
) -> list[DeviceResult] | None:
    """None if nothing fits. With `cost`, cheaper devices are tried first.

    Raises `AllocationError`, `SearchTimeout` or `OutOfSteps`.
    """
    return _Search(requests, pools, held, limit, cost).run()


def unsupported_fields(requests: PodRequests, pools: Sequence[Pool], limit: StepLimit) -> list[str]:
    """The fields that berth cannot evaluate, on devices that a request selects."""
    fields: set[str] = set()
    for pool in pools:
        limit.search(1 + len(pool.devices) // 16)
        for device in (each for each in pool.devices if each.unsupported):
            for alternative in requests.alternatives:
                limit.search(alternative.steps_for(device))
                if alternative.selects(device, limit):
                    fields.update(device.unsupported)
    return sorted(fields)


class _Search:
    """Each generator yields once for every way to do its part, with its picks in place meanwhile."""

    def __init__(
        self,
        requests: PodRequests,
        pools: Sequence[Pool],
        held: HeldDevices,
        limit: StepLimit,
        cost: DeviceCost | None,
    ) -> None:
        self._requests = requests
        self._pools = pools
        self._held = held
        self._limit = limit
        self._cost = cost
        limit.search(15 + 5 * len(requests.alternatives))
        self._picks = Picks(held, limit)
        self._types: dict[DeviceId, Hashable] = {}
        self._candidates = {
            alternative: self._matching(alternative)
            if alternative.request.count is None
            else self._free(alternative)
            for alternative in requests.alternatives
        }
        # Whether `All` breaks a constraint or merely fails depends on which of equal devices are taken.
        self._order_matters = any(
            each.request.count is None and each.constraints for each in requests.alternatives
        )
        self._least = [min(map(self._count, request)) for request in requests.by_request]
        self._least_after = [0] * len(self._least)  # What the later requests of the same claim need.
        totals = Counter[int]()
        for position in reversed(range(len(self._least))):
            claim = requests.by_request[position][0].claim
            self._least_after[position] = totals[claim]
            totals[claim] += self._least[position]
        for claim, total in sorted(totals.items()):
            if total > MAX_DEVICES:
                text = f": number of requested devices {total} exceeds the claim limit of {MAX_DEVICES}"
                raise AllocationError(text, claim)

    def run(self) -> list[DeviceResult] | None:
        if self._has_too_few_devices():
            return None
        # An explicit stack, since a pod may have more requests than Python has frames.
        stack: list[Iterator[bool]] = []
        while len(stack) < len(self._requests.by_request):
            stack.append(self._allocate_request(len(stack)))
            while not next(stack[-1], False):
                stack.pop()
                if not stack:
                    return None
        return list(self._picks.results)

    def _free(self, alternative: Alternative) -> list[_Candidate]:
        found = []
        # With one request and no constraint the search never backtracks, so it needs only the first few.
        takes_first = len(self._requests.alternatives) == 1 and not alternative.constraints and not self._cost
        for pool in self._pools:
            self._limit.search(1 + len(pool.devices) // 8)
            takes_first &= not pool.counter_sets or alternative.request.count == 1
            for device in pool.devices:
                if self._is_held(alternative, device):
                    continue
                self._limit.search(alternative.steps_for(device))
                if not (selected := alternative.selects(device, self._limit)):
                    continue
                if selected is not True:
                    found.append(_Candidate(device, pool, selected))
                elif alternative.can_allocate(device) and self._has_room(alternative, device, pool):
                    found.append(_Candidate(device, pool))
                if takes_first and len(found) == alternative.request.count:
                    return found
        if cost := self._cost:
            self._limit.search(4 * len(found))
            found.sort(
                key=lambda c: (bool(c.error), c.pool.has_binding_conditions, cost(alternative, c.device))
            )
        return found

    def _matching(self, alternative: Alternative) -> list[_Candidate]:
        """What `All` means: the selected devices, except those that would be too small even if unused."""
        found = []
        for pool in self._pools:
            if pool.incomplete:
                text = f"asks for all devices, but resource pool {pool.name} is currently being updated"
                raise alternative.error(text)
            for device in pool.devices:
                self._limit.search(alternative.steps_for(device))
                selected = alternative.selects(device, self._limit)
                if isinstance(selected, AllocationError):
                    raise selected
                if selected and alternative.share_of(device) is not None:
                    found.append(_Candidate(device, pool))
        return [] if any(pool.invalid for pool in self._pools) else found

    def _count(self, alternative: Alternative) -> int:
        return alternative.request.count or len(self._candidates[alternative])

    def _has_too_few_devices(self) -> bool:
        """Whether counting rules out a fit. Never where the search might end in an error instead."""
        if self._order_matters or any(each.error for found in self._candidates.values() for each in found):
            return False
        needed, usable = 0, set[DeviceId]()
        for request, least in zip(self._requests.by_request, self._least, strict=True):
            if all(
                len(self._candidates[alternative]) < (alternative.request.count or 1)
                for alternative in request
            ):
                return True
            devices = [each.device for alternative in request for each in self._candidates[alternative]]
            if not request[0].request.admin_access and not any(d.allow_multiple_allocations for d in devices):
                needed += least
                usable.update(device.id for device in devices)
        return len(usable) < needed

    def _allocate_request(self, position: int) -> Iterator[bool]:
        request, results = self._requests.by_request[position], self._picks.results
        claim = request[0].claim
        room = MAX_DEVICES - self._least_after[position]
        room -= sum(each.alternative.claim == claim for each in results)
        for alternative in request:
            self._limit.search(3 + len(results) // 8)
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
        picks, (device, pool, _) = self._picks, self._candidates[alternative][index]
        if self._is_held(alternative, device) or picks.is_taken(alternative, device):
            return
        if not alternative.can_allocate(device) or not picks.has_counters(device, pool):
            return
        if not picks.meets_constraints(alternative, device):
            text = f"cannot add device {device.id} because a claim constraint would not be satisfied"
            raise alternative.error(text)
        if picks.has_capacity(alternative, device):
            for _ in picks.taking(alternative, device, pool):
                yield from self._take_all(alternative, index + 1)

    def _take_some(
        self, alternative: Alternative, count: int, start: int, failed: frozenset[Hashable]
    ) -> Iterator[bool]:
        """Once a device has failed here, so would any later one of its type, for the rest of this request."""
        if not count:
            yield True
            return
        picks, candidates = self._picks, self._candidates[alternative]
        for index in range(start, len(candidates)):
            device, pool, error = candidates[index]
            self._limit.search(2 + 2 * len(alternative.constraints) + 2 * len(device.consumable))
            if picks.is_taken(alternative, device):
                continue
            if error:
                raise error
            if (failed and self._type(device) in failed) or not picks.meets_constraints(alternative, device):
                continue
            if len(candidates) - index < count and not any(each.error for each in candidates[index:]):
                return
            if picks.results and not self._has_room(alternative, device, pool):
                continue
            for _ in picks.taking(alternative, device, pool):
                yield from self._take_some(alternative, count - 1, index + 1, failed)
            if not self._order_matters:
                failed |= {self._type(device)}

    def _is_held(self, alternative: Alternative, device: Device) -> bool:
        return self._held.is_taken(device) and not alternative.request.admin_access

    def _has_room(self, alternative: Alternative, device: Device, pool: Pool) -> bool:
        return self._picks.has_capacity(alternative, device) and self._picks.has_counters(device, pool)

    def _type(self, device: Device) -> Hashable:
        if device.id not in self._types:
            self._types[device.id] = (
                self._requests.type_of(device, self._limit),
                self._held.is_taken(device),
                self._held.free_capacity(device),
                device.counters and (device.counters, device.id[:2], device.id in self._held),
            )
        return self._types[device.id], self._picks.state_of(device)
