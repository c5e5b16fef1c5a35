"""The parts of DynamicResources that all profiles share, since they draw on the same devices."""

from collections.abc import Callable

from scheduler.framework import Handle, Node
from scheduler.framework.experimental import on_vacate
from scheduler.plugins.devices.allocator import DeviceCost
from scheduler.plugins.devices.assume_cache import AssumeCache
from scheduler.plugins.devices.cards import NodeCards
from scheduler.plugins.devices.claim_binder import ClaimBinder
from scheduler.plugins.devices.claim_watch import ClaimWatch
from scheduler.plugins.devices.device_counts import DeviceCounts
from scheduler.plugins.devices.extended_binder import ExtendedBinder
from scheduler.plugins.devices.filter_cache import FilterCache
from scheduler.plugins.devices.holders import Holders
from scheduler.plugins.devices.pod_claims import PodClaims
from scheduler.plugins.devices.tracker import DeviceTracker
from scheduler.plugins.devices.waiting_pods import WaitingPods


class Shared:
    def __init__(self, handle: Handle) -> None:
        """The parts hear of each event in this order."""
        self.tracker = DeviceTracker(handle)
        self.filter_cache = FilterCache(handle, self.tracker)
        self.filter_cache_if_empty = FilterCache(handle, DeviceTracker(handle))
        """Its tracker is told of no allocation."""
        self.counts = DeviceCounts(handle, self.tracker)
        self.cards = NodeCards(handle, self.tracker)
        self.device_costs: dict[str, Callable[[Node], DeviceCost | None]] = {}
        """By profile, if one of its plugins has a say in which of a node's devices a pod gets."""
        self.waiting = WaitingPods(handle)
        self.assume_cache = AssumeCache(handle, self.tracker, self.waiting)
        self.holders = Holders(handle, self.tracker, self.assume_cache)
        self.pod_claims = PodClaims(handle, self.assume_cache)
        self.watch = ClaimWatch(handle)
        self.binder = ClaimBinder(handle, self.assume_cache)
        self.extended_binder = ExtendedBinder(handle, self.assume_cache, self.watch)
        on_vacate(handle, self.holders.release)
