"""For `berth check`: putting a few of the cluster's pods through users' plugins, with nothing written.

A misspelt name in a plugin is an error only once its line runs. This runs the lines that every pod meets.
"""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from scheduler.cache.cache import Cache
from scheduler.framework import PODS, Pod
from scheduler.framework.shared_state import SharedState
from scheduler.framework.status_error import StatusError
from scheduler.kube.client import Client, path
from scheduler.kube.errors import ApiError
from scheduler.kube.listing import list_all
from scheduler.model.quantity import INT64_MAX
from scheduler.runtime import faults
from scheduler.runtime.cycle import SchedulingCycle
from scheduler.runtime.framework import Framework
from scheduler.runtime.steps import Step

_PODS_TRIED = 5
# A plugin may rightly count on what berth's own pods have, such as a label. These are mistakes on any pod.
_MISTAKES = (NameError, AttributeError, ImportError, TypeError)
_SAMPLE = {
    "metadata": {"name": "berth-check", "namespace": "default", "uid": "berth-check"},
    "spec": {"containers": [{"name": "main", "image": "main", "resources": {"requests": {"cpu": "1m"}}}]},
}


@dataclass
class PluginReport:
    pods: int = 0
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    not_called: list[str] = field(default_factory=list)
    """Such as `SameRack at PreBind`."""


async def try_plugins(client: Client, shared: SharedState, profiles: Mapping[str, Framework]) -> PluginReport:
    cache, report = shared.cache, PluginReport()
    trials = [_Trial(framework, cache, report) for framework in profiles.values() if framework.guards]
    for feed in cache.feeds() if trials else ():
        try:
            for obj in await list_all(client, feed.resource):
                feed.put(obj)
        except ApiError as error:
            if error.code != 403 or feed.resource not in shared.optional_reads:
                raise
    for trial in trials:
        pods = [whole for pod in _samples(cache, trial.framework) if (whole := await _as_new(client, pod))]
        for pod in pods or [PODS.decode(msgspec.json.encode(_SAMPLE))]:
            trial.run(pod)
        report.not_called += [each for each in trial.not_called() if each not in report.not_called]
    return report


def _samples(cache: Cache, framework: Framework) -> list[Pod]:
    """One pod from each of a few workloads: the profile's own if it has any, and waiting ones first."""
    usable = [pod for pod in cache.pods if not (pod.terminating or pod.unreadable or pod.unsupported)]
    pods = [pod for pod in usable if pod.scheduler_name == framework.name] or usable
    by_workload = {pod.controller.uid if pod.controller else pod.uid: pod for pod in pods}
    return sorted(by_workload.values(), key=lambda pod: (bool(pod.node_name), -pod.created))[:_PODS_TRIED]


async def _as_new(client: Client, pod: Pod) -> Pod | None:
    """The pod as plugins would have seen it before it was placed. The cache has trimmed a bound one."""
    try:
        manifest = msgspec.json.decode(await client.request("GET", path(PODS, pod.namespace, pod.name)))
    except ApiError as error:
        if error.code == 404:
            return None
        raise
    manifest["spec"].pop("nodeName", None)
    return PODS.decode(msgspec.json.encode({**manifest, "status": {"phase": "Pending"}}))


class _Trial:
    def __init__(self, framework: Framework, cache: Cache, report: PluginReport) -> None:
        self.framework = framework
        self._cache = cache
        self._report = report
        self._pod: Pod | None = None
        self._called: set[tuple[str, str]] = set()
        framework.on_failure, framework.on_result = self._failed, self._returned

    def run(self, pod: Pod) -> None:
        self._pod = pod
        self._report.pods += 1
        pod = replace(pod, scheduler_name=self.framework.name)
        # A copy that fits nowhere makes PostFilter run even in a cluster that has room.
        too_large = {**pod.requests, "cpu": INT64_MAX}
        with self._cache.trial() as trial:
            trial.remove(pod)
            if self.framework.gate(pod) is None:
                self.framework.sort_key(pod)
                for each in (pod, replace(pod, requests=too_large)):
                    with contextlib.suppress(StatusError):
                        self._schedule(each)

    def not_called(self) -> Iterator[str]:
        for steps in self.framework.steps.values():
            for step in steps:
                if not step.built_in and (step.plugin, step.point) not in self._called:
                    yield f"{step.plugin} at {step.point}"

    def _schedule(self, pod: Pod) -> None:
        framework, cycle = self.framework, SchedulingCycle.outside_a_decision(self.framework, pod)
        nodes = cycle.feasible()
        if not nodes:
            cycle.post_filter()
            if cycle.filters.rejection or pod.requests.get("cpu") == INT64_MAX:
                return
            # On a full cluster users' plugins would never be asked, so the nodes are taken to be empty.
            nodes = cycle.filters.run(self._cache.table.all().after_freeing(self._cache.table.requested))
            if not (nodes := nodes.after_freeing(None)):
                return
        nodes = nodes[: framework.nodes_to_score(len(self._cache.nodes))]
        cycle.scores(nodes)
        with self._cache.trial() as trial:
            trial.add(pod, nodes[0].name)
            try:
                cycle.reserve(nodes[0])
                cycle.permit(nodes[0])
            finally:
                cycle.unreserve(nodes[0])

    def _returned(self, step: Step, arguments: tuple[Any, ...], result: object) -> None:
        self._called.add((step.plugin, step.point))

    def _failed(self, message: str, error: BaseException) -> None:
        pod, report = self._pod, self._report
        place = faults.locate(error, None)
        text = f"{place}: {message}" if place else message
        borrowed = pod is not None and pod.scheduler_name != self.framework.name
        found = report.warnings if borrowed and not isinstance(error, _MISTAKES) else report.failures
        if not any(each.startswith(text) for each in found):
            found.append(f"{text} (pod {pod.key})" if pod else text)
