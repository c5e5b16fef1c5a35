"""The metrics that describe a state, and are read when they are scraped."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from scheduler.cache.reservation import Purpose
from scheduler.core import Scheduler
from scheduler.core.stranded_gpus import stranded_gpus
from scheduler.kube.reflector import Reflector
from scheduler.line.backfilled import Backfilled
from scheduler.queue.unit import Place, QueuedPod

_QUEUES = (Place.ACTIVE, Place.BACKOFF, Place.UNSCHEDULABLE, Place.GATED)


def read_gauges(
    scheduler: Scheduler,
    reflectors: Iterable[Reflector[Any]],
    *,
    leading: bool,
    lease_name: str | None,
    binding_cycles: int,
) -> list[Metric]:
    cache, now = scheduler.cache, scheduler.clock.now()
    depths, rejected, waits = Counter[Place](), Counter[tuple[str, str]](), list[float]()
    # A standby fills its queue and never drains it. Reporting it would count every pod twice.
    for unit in scheduler.queue if leading else ():
        depths[unit.place] += len(unit.members)
        for plugin in unit.plugins if unit.place in (Place.UNSCHEDULABLE, Place.GATED) else ():
            # Victim rules and reservations have hints too. A plugin's hints for gangs add a suffix to its
            # name.
            if (name := plugin.partition("/")[0]).isidentifier():
                rejected[name, unit.policy.name] += len(unit.members)
        if unit.place is not Place.GATED:
            waits += [now - _pending_since(member) for member in unit.members.values()]
    starving = [each for each in cache.reservations.of_gangs.values() if each.purpose is Purpose.STARVATION]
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
                for framework in scheduler.frameworks.values()
                for key, count in framework.evaluations.items()
            },
            CounterMetricFamily,
        ),
        _family(
            "scheduler_goroutines",
            "Binding cycles under way. Each is a task here, and a goroutine in kube-scheduler.",
            ["operation"],
            {("binding",): binding_cycles},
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
        _family(
            "berth_gang_held_nodes",
            "Nodes on which room is reserved for a starving gang.",
            [],
            {(): sum(len(reservation.places) for reservation in starving)},
        ),
        _family(
            "berth_stranded_gpus",
            "Free GPUs, and parts of them, on nodes that are partly taken or lack room for any GPU pod.",
            [],
            {(): stranded_gpus(scheduler.shared) if leading else 0},
        ),
        _family(
            "berth_backfilled_pods",
            "Pods that were let into reserved room because their time limits end before it is needed.",
            [],
            {(): scheduler.shared.get(Backfilled).total},
            CounterMetricFamily,
        ),
        _family("berth_leader", "1 on the replica that schedules.", [], {(): leading}),
        _family(
            "berth_oldest_pending_pod_seconds",
            "The longest that a pod, unless gated, has been waiting.",
            [],
            {(): max([0, *waits])},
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


def _pending_since(member: QueuedPod) -> float:
    """The pod's creation, which survives a restart. Time behind scheduling gates is not berth's."""
    return member.ready_since if member.had_scheduling_gates and member.ready_since else member.pod.created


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
