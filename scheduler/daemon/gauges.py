"""The metrics that describe a state, and are read when they are scraped."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from scheduler.cache.cache import Cache
from scheduler.kube.reflector import Reflector
from scheduler.queue.queue import SchedulingQueue
from scheduler.queue.unit import Place, QueuedPod
from scheduler.runtime.framework import Framework

_QUEUES = (Place.ACTIVE, Place.BACKOFF, Place.UNSCHEDULABLE, Place.GATED)


def read_gauges(
    cache: Cache,
    queue: SchedulingQueue,
    profiles: Iterable[Framework],
    reflectors: Iterable[Reflector[Any]],
    *,
    leading: bool,
    lease_name: str | None,
) -> list[Metric]:
    # A standby fills its queue and never drains it. Reporting it would count every pod twice.
    entries = list(queue) if leading else []
    depths = Counter(entry.place for entry in entries)
    rejected = Counter(
        (plugin, entry.policy.name)
        for entry in entries
        if entry.place in (Place.UNSCHEDULABLE, Place.GATED)
        for plugin in entry.plugins
    )
    waits = [_seconds_pending(entry) for entry in entries if entry.place is not Place.GATED]
    placed = sum(len(info.pods) for info in cache.table.infos.values())
    return [
        _family(
            "scheduler_pending_pods",
            "Pods in each queue.",
            ["queue"],
            {(place.value,): depths[place] for place in _QUEUES},
        ),
        _family(
            "scheduler_unschedulable_pods",
            "Pods that each plugin keeps waiting.",
            ["plugin", "profile"],
            rejected,
        ),
        _family(
            "scheduler_cache_size",
            "Objects in the cache.",
            ["type"],
            {("nodes",): len(cache.nodes), ("pods",): placed, ("assumed_pods",): len(cache.assumed)},
        ),
        _family(
            "scheduler_plugin_evaluation",
            "Calls of each plugin. Filter and Score count once for each node.",
            ["plugin", "extension_point", "profile"],
            {
                (*key, framework.name): count
                for framework in profiles
                for key, count in framework.evaluations.items()
            },
            CounterMetricFamily,
        ),
        _family(
            "leader_election_master_status",
            "1 on the replica that holds the Lease.",
            ["name"],
            {(lease_name,): leading} if lease_name else {},
        ),
        _family(
            "berth_tainted_nodes",
            "Nodes that are closed to other schedulers for a preemption.",
            [],
            {(): len(cache.tainted_nodes) if leading else 0},
        ),
        _family("berth_leader", "1 on the replica that schedules.", [], {(): leading}),
        _family(
            "berth_oldest_pending_pod_seconds",
            "The longest that a pod, unless gated, has been waiting.",
            [],
            {(): max(waits, default=0)},
        ),
        _family(
            "berth_informer_staleness_seconds",
            "Time since the API server last showed life on a watch.",
            ["resource"],
            {(str(each.resource),): each.staleness for each in reflectors},
        ),
        _family(
            "berth_informer_relists",
            "Whole lists after the first.",
            ["resource"],
            {(str(each.resource),): each.relists for each in reflectors},
            CounterMetricFamily,
        ),
    ]


def _seconds_pending(entry: QueuedPod) -> float:
    """From the pod's creation, which survives a restart. Time behind scheduling gates is not berth's."""
    if entry.had_scheduling_gates and entry.ready_since is not None:
        return time.monotonic() - entry.ready_since
    return max(time.time() - entry.pod.created, 0.0)


def _family(
    name: str,
    text: str,
    labels: list[str],
    samples: Mapping[Any, float],
    kind: type[GaugeMetricFamily | CounterMetricFamily] = GaugeMetricFamily,
) -> Metric:
    family = kind(name, text, labels=labels)
    for values, value in samples.items():
        family.add_metric(values, float(value))
    return family
