"""Prometheus metrics. `scheduler_*` have kube-scheduler's names, labels and buckets; `berth_*` are our own.

No label holds the name of a pod or a node.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, disable_created_metrics
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from scheduler.daemon.histogram import Histogram
from scheduler.runtime.observer import Observer
from scheduler.version import version


def _exponential(start: float, factor: float, count: int) -> list[float]:
    """By repeated multiplication, so that the bounds have the very digits that upstream's have."""
    bounds = [start]
    while len(bounds) < count:
        bounds.append(bounds[-1] * factor)
    return bounds


class Metrics(Observer, Collector):
    def __init__(self, profiles: Iterable[str]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        self.gauges: Sequence[Metric] = ()
        """As of the last scrape. The loop replaces the list whole, and the server's thread reads it."""
        registry.register(self)
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, registry=registry)

        def histogram(name: str, text: str, buckets: list[float], *labels: str) -> Histogram:
            metric = Histogram(name, text, buckets, labels)
            registry.register(metric)
            return metric

        latency = _exponential(0.001, 2, 15)
        # Looking up a series by its labels costs as much as recording, so each is looked up once.
        self.attempts = cache(
            counter(
                "scheduler_schedule_attempts", "Attempts to schedule a pod, by result.", "result", "profile"
            ).labels
        )
        self.attempt_seconds = histogram(
            "scheduler_scheduling_attempt_duration_seconds",
            "Time of one attempt, binding included.",
            latency,
            "result",
            "profile",
        ).labels
        self.algorithm_seconds = histogram(
            "scheduler_scheduling_algorithm_duration_seconds", "Time to decide on one pod.", latency
        ).labels()
        self._point_seconds = histogram(
            "scheduler_framework_extension_point_duration_seconds",
            "Time in all plugins of one extension point.",
            _exponential(0.0001, 2, 12),
            "extension_point",
            "status",
            "profile",
        ).labels
        self._plugin_seconds = histogram(
            "scheduler_plugin_execution_duration_seconds",
            "Time in one plugin at one extension point. Built-in plugins are sampled.",
            _exponential(0.00001, 1.5, 20),
            "plugin",
            "extension_point",
            "status",
        ).labels
        self.attempts_per_pod = histogram(
            "scheduler_pod_scheduling_attempts", "Attempts that it took to bind a pod.", _exponential(1, 2, 5)
        ).labels()
        self.sli_seconds = histogram(
            "scheduler_pod_scheduling_sli_duration_seconds",
            "Time from entering the queue, ungated, to being bound.",
            _exponential(0.01, 2, 20),
            "attempts",
        ).labels
        self.preemption_attempts = counter("scheduler_preemption_attempts", "Attempts to preempt.")
        self.preemption_victims = histogram(
            "scheduler_preemption_victims", "Victims of one preemption.", _exponential(1, 2, 7)
        ).labels()
        self.incoming = cache(
            counter(
                "scheduler_queue_incoming_pods",
                "Pods that entered a queue, by what moved them.",
                "queue",
                "event",
            ).labels
        )

        self._permit_wait_seconds = histogram(
            "scheduler_permit_wait_duration_seconds", "Time that a pod waited at Permit.", latency, "result"
        ).labels
        self.rest_requests = cache(
            counter("rest_client_requests", "Requests to the API server.", "code", "method", "host").labels
        )

        Gauge("berth_build_info", "Always 1.", ["version"], registry=registry).labels(version()).set(1)
        self.api_requests = cache(
            counter("berth_api_requests", "Requests to the API server.", "verb", "code").labels
        )
        self.gang_attempts = cache(
            counter("berth_gang_attempts", "Attempts to place a gang, by result.", "result").labels
        )
        self.bind_errors = counter("berth_bind_errors", "Placed pods that could not be bound.", "profile")
        self._plugin_errors = counter(
            "berth_plugin_errors", "Failures in plugins.", "plugin", "extension_point"
        )
        self.dropped_events = counter("berth_events_dropped", "Kubernetes Events that were not written.")
        self.rescues = counter(
            "berth_queue_flush_rescues",
            "Pods bound after the periodic flush woke them. Each is a missing hint.",
        )
        self.reclaimed = counter("berth_reclaimed_pods", "Pods chosen for eviction by a pod of another team.")
        self.moves = counter(
            "berth_moves", "Evictions of pods that were to move, by result.", "result"
        ).labels
        self.kubelet_rejections = counter(
            "berth_kubelet_rejections", "Pods of berth's that a kubelet would not admit.", "reason"
        )
        self.loop_lag = histogram(
            "berth_loop_lag_seconds", "How late the event loop runs a timer.", _exponential(0.001, 2, 15)
        ).labels()
        for result in ("evicted", "failed"):
            self.moves(result)
        for profile in profiles:
            self.bind_errors.labels(profile)
            for result in ("scheduled", "unschedulable", "error"):
                self.attempts(result, profile)

    def collect(self) -> Iterator[Metric]:
        return iter(self.gauges)

    def attempted(self, result: str, profile: str, seconds: float) -> None:
        self.attempts(result, profile).inc()
        self.attempt_seconds(result, profile).observe(seconds)

    def waited_at_permit(self, result: str, seconds: float) -> None:
        self._permit_wait_seconds(result).observe(seconds)

    def extension_point(self, profile: str, point: str, status: str, seconds: float) -> None:
        self._point_seconds(point, status, profile).observe(seconds)

    def plugin(self, plugin: str, point: str, status: str, seconds: float) -> None:
        self._plugin_seconds(plugin, point, status).observe(seconds)

    def plugin_error(self, plugin: str, point: str) -> None:
        self._plugin_errors.labels(plugin, point).inc()
