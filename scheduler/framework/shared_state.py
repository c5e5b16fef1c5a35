"""What the plugins of every profile share, and what they reach the rest of berth through."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from scheduler.cache.cache import Cache
from scheduler.cache.trial import Trial
from scheduler.clock import Clock
from scheduler.framework.budget import Budget
from scheduler.framework.devices import Devices, uses_devices
from scheduler.framework.gang_kinds import GangKinds
from scheduler.framework.status import Status
from scheduler.framework.writes import Write
from scheduler.model.pod import Pod
from scheduler.model.resource import Resource

if TYPE_CHECKING:
    from scheduler.framework.handle import Handle
    from scheduler.framework.preemption import VictimSearch

S = TypeVar("S")


class Outside(Protocol):
    """What a plugin can do beyond the cache. A driver's effects provide it."""

    def waiting_pods(self, plugin: str) -> list[Pod]: ...
    def allow(self, plugin: str, pod: Pod) -> None: ...
    def reject(self, plugin: str, pod: Pod, status: Status) -> None: ...
    async def post_binding(self, pod: Pod, node_name: str) -> None: ...
    async def write(self, write: Write) -> dict[str, Any]: ...
    async def read(
        self, resource: Resource[Any], namespace: str, name: str, *, by_get: bool = False
    ) -> bytes:
        """The JSON of one object, as the API server has it now. Raises `WriteError`."""


class Waker(Protocol):
    def wake(self, plugin: str, pods: Iterable[Pod] | None, *, from_user: bool, after: float = 0) -> None: ...
    def call_at(self, when: float, callback: Callable[[], None]) -> None: ...
    def cancel(self, callback: Callable[[], None]) -> None: ...


class Need(NamedTuple):
    verb: str
    resource: Resource[Any]
    subresource: str = ""


class SharedState:
    victim_search: "VictimSearch"
    waker: Waker
    time_limit: Callable[[Pod], float]
    team_rank: Callable[[Pod], int]

    def __init__(self, cache: Cache, clock: Clock, outside: Outside, longest_call: float = math.inf) -> None:
        self.cache = cache
        self.clock = clock
        self.outside = outside
        self.longest_call = longest_call
        """Seconds for which any plugin may hold up the loop, whatever its own `call_timeout`."""
        self.budget = Budget(clock)
        """That of the decision under way."""
        self.undoing_trial = False
        """Unreserve is being called for a pod that was only reserved in a trial."""
        self.needs: set[Need] = set()
        self.optional_needs: dict[Need, str] = {}
        """Each with what berth cannot do without it."""
        self.optional_reads: dict[Resource[Any], str] = {}
        """Kinds that count as empty if berth may not list them, each with the warning that it then gives."""
        self.indexers: dict[tuple[Resource[Any], str], Handle] = {}
        self.unused: set[str] | None = None
        """Users' plugins that no profile has enabled so far."""
        self.enabled: set[tuple[str, str, str]] = set()
        """Each profile, extension point and plugin that is enabled there."""
        self.counts_resource: dict[str, Callable[[str], bool]] = {}
        """By profile: whether a node must have room for a resource. Without an entry, it need have none."""
        self.room_plugins: dict[str, str] = {}
        """By profile: the plugin that has declared that. Its hints tell when room comes free."""
        self.on_vacate: list[Callable[[Trial, list[Pod]], None]] = []
        """In a trial, these free what removed pods would give back only later, such as devices."""
        self.devices: dict[str, Devices] = {}
        """By profile."""
        self.gang_kinds = GangKinds()
        self.is_stopping = False
        """The process is about to end."""
        self._instances: dict[object, Any] = {}

    def devices_for(self, pod: Pod) -> Devices | None:
        """None if the pod needs no device, or its profile allocates none."""
        devices = self.devices.get(pod.scheduler_name)
        return devices if devices and uses_devices(pod, devices.classes) else None

    @contextlib.contextmanager
    def budget_of_its_own(self, steps: int) -> Iterator[Budget]:
        """For work that is no part of the decision under way, such as a hint's."""
        budget = Budget(self.clock)
        budget.spent = budget.left - steps
        before, self.budget = self.budget, budget
        try:
            yield budget
        finally:
            self.budget = before

    def instance(self, kind: type[S], create: Callable[[], S]) -> S:
        """The one instance of this class, made on first use."""
        if kind not in self._instances:
            self._instances[kind] = create()
        found: S = self._instances[kind]
        return found

    def get(self, kind: Callable[["SharedState"], S]) -> S:
        """As `instance`, for a class that is made from this state alone."""
        found: S | None = self._instances.get(kind)
        if found is None:
            found = self._instances[kind] = kind(self)
        return found

    def find(self, kind: type[S]) -> S | None:
        """That instance, if some enabled plugin has made it."""
        return self._instances.get(kind)
