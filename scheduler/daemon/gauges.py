"""The metrics that describe a state, and are read when they are scraped."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from scheduler.cache.cache import Cache
from scheduler.kube.reflector import Reflector
from scheduler.queue.entry import Place
from scheduler.queue.queue import SchedulingQueue

_QUEUES = (Place.ACTIVE, Place.BACKOFF, Place.UNSCHEDULABLE, Place.GATED)


def read_gauges(
    cache: Cache, queue: SchedulingQueue, reflectors: Iterable[Reflector[Any]], *, leading: bool
) -> list[Metric]:
    # A standby fills its queue and never drains it. Reporting it would count every pod twice.
    entries, now = list(queue) if leading else [], time.monotonic()
    depths = Counter(entry.place for entry in entries)
    rejected = Counter(
        (plugin, entry.policy.name)
        for entry in entries
        if entry.place in (Place.UNSCHEDULABLE, Place.GATED)
        for plugin in entry.plugins
    )
    waits = [now - e.ready_since for e in entries if e.ready_since is not None and e.place is not Place.GATED]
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
        _family("berth_leader", "1 on the replica that schedules.", [], {(): leading}),
        _family(
            "berth_oldest_pending_pod_seconds",
            "The longest that a pod, unless gated, has been queued.",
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
