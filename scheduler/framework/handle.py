"""A plugin's way to the rest of berth."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, TypeVar

import structlog
from prometheus_client import CollectorRegistry

from scheduler.cache.nodes import Nodes
from scheduler.cache.placements import Aggregate
from scheduler.cache.store import Index, Store
from scheduler.framework.diagnosis import Diagnosis
from scheduler.framework.filters import filters_of
from scheduler.framework.shared_state import Need, SharedState
from scheduler.framework.state import CycleState
from scheduler.framework.status import Status
from scheduler.framework.writes import Write
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.resource import Resource, T
from scheduler.model.unstructured import resource as _unstructured

A = TypeVar("A", bound=Aggregate)

_DECODE_WHOLE = _unstructured("", "", "").decode


class _Whole(Resource[Any]):
    """Equals no plain `Resource`, so that it gets a store apart from berth's trimmed objects of its kind."""


class Handle:
    """Use it only on the event loop, where berth calls the plugin. `wake` works from any thread."""

    def __init__(self, shared: SharedState, profile: str, plugin: str, args: object = None) -> None:
        self._shared = shared
        self._cache = shared.cache
        self._plugin = plugin
        self._args = args
        self._watched: list[Resource[Any]] = []
        self._set_up = False
        self._binding: set[str] = set()
        # These two are set only for users' plugins.
        self._guard_indexer: Callable[[Any], Any] | None = None
        self._guard_aggregate: Callable[[Any], Any] | None = None
        self.profile = profile
        self.log = structlog.get_logger(profile=profile, plugin=plugin)
        self.nodes: Store[Node] = shared.cache.nodes
        self.pods: Store[Pod] = shared.cache.pods
        """Every pod that has not finished, whether it waits or has a node, of any scheduler."""

    # Setting up

    def watch(self, resource: Resource[T]) -> Store[T]:
        """The resource's shared store. It is empty while the cluster does not serve the resource."""
        self._only_in_setup("watch")
        if self._guard_indexer and self._is_whole(resource):
            resource = _Whole(resource.api_version, resource.kind, resource.plural, resource.decode)
        if resource not in self._watched:
            self._watched.append(resource)
        return self._cache.store(resource)

    def add_indexer(self, store: Store[T], name: str, indexer: Callable[[T], Iterable[Hashable]]) -> Index[T]:
        """Index a store by the keys that `indexer` gives each object. A name has one owner."""
        self._only_in_setup("add_indexer")
        resource = store._resource
        owner = self._shared.indexers.setdefault((resource, name), self)
        if owner is not self and (owner._plugin, owner._args) == (self._plugin, self._args):
            return store.index(name)  # The same plugin in another profile.
        if self._guard_indexer:
            indexer = self._guard_indexer(indexer)
        owner_name = f"plugin {self._plugin} of profile {self.profile}"
        return self._cache.store(resource).add_indexer(name, indexer, owner_name)

    def keep(self, resource: Resource[Pod] | Resource[Node], *paths: str) -> None:
        """Keep dotted paths, such as `status.nodeInfo`, in the `raw` of every node or every bound pod."""
        self._only_in_setup("keep")
        if self._is_whole(resource):
            raise TypeError("Handle.keep takes NODES or PODS; other resources are kept whole")
        self._cache.keep(resource, paths)

    def need(self, resource: Resource[Any], *verbs: str, subresource: str = "") -> None:
        """Declare writes, so that `berth check` and /readyz can name a missing permission."""
        self._only_in_setup("need")
        self._shared.needs.update(Need(verb, resource, subresource) for verb in verbs)

    def aggregate(self, kind: type[A], create: Callable[[], A] | None = None) -> A:
        """The one instance of a class whose `add` and `remove` are told when a pod takes or leaves a node.

        All plugins and profiles share it. It is made on first use, by `create` or else with no arguments.
        """
        guard = self._guard_aggregate
        if guard is None:
            return self._cache.aggregate(kind, create or kind)
        aggregate: A = self._cache.aggregate((kind, "guarded"), lambda: guard((create or kind)())).inner
        return aggregate

    @cached_property
    def metrics(self) -> CollectorRegistry:
        """Metrics that are registered here are served on /metrics."""
        return CollectorRegistry()

    @staticmethod
    def _is_whole(resource: Resource[Any]) -> bool:
        return resource.decode is _DECODE_WHOLE

    def _only_in_setup(self, method: str) -> None:
        if self._set_up:
            raise RuntimeError(f"Handle.{method} works only in the plugin's setup()")

    # Reading

    def now(self) -> float:
        """Seconds since the epoch. Offline this is a virtual clock, so use it in the place of `time`."""
        return self._shared.clock.now()

    @property
    def in_trial(self) -> bool:
        """Whether berth is only trying something out, and will take it back."""
        return self._cache.in_trial

    def time_limit(self, pod: Pod) -> float | None:
        """The seconds that the pod may run if it starts now, from whatever gives it a limit."""
        seconds = self._shared.time_limit(pod)
        return None if seconds == math.inf else seconds

    def team_rank(self, pod: Pod) -> int:
        """Lower for the pods of a team that is further below its share.

        Begin a sort key with it to keep that order.
        """
        return self._shared.team_rank(pod)

    def all_nodes(self) -> Nodes:
        """Every node, in array form. `Nodes.mask` picks some nodes out of these arrays."""
        return self._cache.table.all()

    def pods_on(self, node: Node) -> Collection[Pod]:
        """The pods that hold room on a node, bound or being bound."""
        info = self._cache.table.infos.get(node.name)
        return tuple(info.pods.values()) if info else ()  # A copy, since `run_filters` moves them.

    def requested(self, node: Node) -> Mapping[str, int]:
        """The total requests of those pods, with their number under `pods`. Zero totals are absent."""
        info = self._cache.table.infos.get(node.name)
        return info.requested if info else {}

    def run_filters(self, state: CycleState, node: Node, without: Iterable[Pod] = ()) -> Status | None:
        """Why the pod of this attempt would not fit a node were some pods gone, or None if it would."""
        table = self._cache.table
        diagnosis = Diagnosis(table)
        with self._cache.trial() as trial:
            for pod in list(without):
                trial.remove(pod)
            if filters_of(state).run(table.named((node.name,)), diagnosis):
                return None
        return next(iter(diagnosis.statuses(node.name)), Status.unresolvable("node(s) no longer existed"))

    # Acting

    def wake(self, pods: Iterable[Pod] | None = None, *, after: float = 0) -> None:
        """Retry these pods, or else all that this plugin has rejected, now or `after` some seconds."""
        pods = None if pods is None else list(pods)
        if pods and not all(isinstance(pod, Pod) for pod in pods):
            raise TypeError("Handle.wake takes Pod objects")
        if not math.isfinite(after):
            raise ValueError("Handle.wake takes a finite number of seconds")
        self._shared.waker.wake(self._plugin, pods, from_user=self._guard_indexer is not None, after=after)

    def waiting_pods(self) -> list[Pod]:
        """The pods that this plugin holds at Permit."""
        return self._shared.outside.waiting_pods(self._plugin)

    def allow(self, pod: Pod) -> None:
        """End this plugin's hold on a pod that waits at Permit."""
        self._shared.outside.allow(self._plugin, pod)

    def reject(self, pod: Pod, status: Status) -> None:
        """Refuse a pod that waits at Permit."""
        if not isinstance(status, Status):
            raise TypeError("Handle.reject takes a Status")
        self._shared.outside.reject(self._plugin, pod, status)

    async def bind(self, pod: Pod, node: Node) -> None:
        """For Bind plugins: post the pod's binding, and return once it is known to have taken effect."""
        self._binding.add(pod.uid)
        try:
            await self._shared.outside.post_binding(pod, node.name)
        finally:
            self._binding.discard(pod.uid)

    async def write(self, write: Write) -> dict[str, Any]:
        """Send a write and return the reply. Raises `WriteError`, also if this replica does not lead."""
        return await self._shared.outside.write(write)
