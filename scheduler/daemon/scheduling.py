"""The scheduling loop: queue, engine and binder, joined on one event loop."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

import structlog
from prometheus_client.core import GaugeMetricFamily, Metric

from scheduler.binder.binder import Binder
from scheduler.binder.preemption_taints import PreemptionTaints
from scheduler.binder.writer import Writer
from scheduler.cache.cache import Cache
from scheduler.cache.events import FINISHED_PODS, PENDING_PODS, Event
from scheduler.config import Config
from scheduler.core.decisions import Decision
from scheduler.core.schedule_gang import GangDecision
from scheduler.core.schedule_one import Engine
from scheduler.daemon.effects import Outcomes
from scheduler.daemon.metrics import Metrics
from scheduler.daemon.options import Options
from scheduler.daemon.own_pods import OwnPods
from scheduler.daemon.tasks import Tasks
from scheduler.extender import Extender
from scheduler.framework import Pod, Status, Write, WriteError
from scheduler.framework.handle import SharedState
from scheduler.model.preemption_taint import preemption_taint_key
from scheduler.queue.queue import SchedulingQueue
from scheduler.queue.unit import Place, QueuedPod
from scheduler.runtime.extender_calls import Consulting, consult
from scheduler.runtime.registry import Registry
from scheduler.teams.capacity_scheduling import CapacityScheduling

_SLICE = 0.002  # Of deciding, before I/O gets a turn.
# Extenders see pods one at a time, as under kube-scheduler, unless one is slower than this.
_EXTENDER_PATIENCE = 0.5
_MAX_CONSULTATIONS = 16
_AVOID_SECONDS = 30.0
_ADMISSION_FAILURES = frozenset(
    (
        "NodeAffinity",
        "NodeName",
        "NodePorts",
        "TaintToleration",
        "TopologyAffinityError",
        "UnexpectedAdmissionError",
    )
)

_log = structlog.get_logger()


class Scheduler:
    """Also the `Host` that plugins reach through their handles."""

    def __init__(
        self,
        config: Config,
        registry: Registry,
        extenders: Sequence[Extender],
        writer: Writer,
        metrics: Metrics,
        options: Options,
    ) -> None:
        self._metrics = metrics
        self._wakeup = asyncio.Event()
        self._synced = self._stopping = False
        self._consultations = 0
        self.tasks = Tasks()
        self.cache = Cache({profile.scheduler_name for profile in config.profiles})
        election = config.leader_election  # The loop that runs plugins also renews the Lease.
        self.shared = SharedState(
            self.cache, self, election.renew_deadline / 4 if election.leader_elect else math.inf
        )
        self.shared.is_own_pod = OwnPods(self.cache.pods, election.resource_namespace).includes
        self.engine = Engine(config, registry, self.shared, extenders=extenders, observer=metrics)
        self.queue = SchedulingQueue(
            self.engine.profiles,
            initial_backoff=config.pod_initial_backoff_seconds,
            max_backoff=config.pod_max_backoff_seconds,
            on_move=self._on_move,
            urgent=self.engine.gangs.is_broken,
        )
        self._binder = Binder(writer, extenders, self._wakeup.set, metrics.waited_at_permit)
        taint_key = preemption_taint_key(config.profiles[0].scheduler_name)
        self.taints = PreemptionTaints(writer, self.cache, taint_key if options.preemption_taint else None)
        self.outcomes = Outcomes(
            self.cache,
            self.queue,
            writer,
            self._binder,
            metrics,
            self.tasks,
            self.engine.gangs,
            self.taints,
            self._has_backlog,
        )
        self.cache.subscribe(self._on_event)

    async def run(self) -> None:
        """Decide until `finish` is called."""
        self._synced = True
        self.queue.reorder()
        pause_at = time.monotonic() + _SLICE
        while not self._stopping:
            can_go = self._binder.has_room and self._consultations < _MAX_CONSULTATIONS
            entry = self.queue.pop() if can_go else None
            if entry is None:
                await self._idle(self.queue.next_backoff_end() if can_go else None)
                pause_at = time.monotonic() + _SLICE
                continue
            started = time.monotonic()
            consultation = self._schedule(entry, started)
            now = time.monotonic()
            if consultation is not None:
                await asyncio.wait([consultation], timeout=_EXTENDER_PATIENCE)
            elif now >= pause_at:
                # A request takes several turns of the loop. After a slow decision, one turn would
                # not be enough for the Lease to be renewed in time.
                await asyncio.sleep(0 if now - started < 0.02 else min((now - started) / 4, 0.25))
                pause_at = time.monotonic() + _SLICE

    async def finish(self) -> None:
        """Stop deciding, and wait for the bindings and evictions that are under way."""
        self._stopping = True
        self._wakeup.set()
        while self.tasks:
            self._binder.call_off_all("the scheduler is shutting down")
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.tasks.drain(), 0.1)

    def _has_backlog(self) -> bool:
        return self.queue.has_active and not self._stopping

    async def _idle(self, until: float | None) -> None:
        self._wakeup.clear()
        loop = asyncio.get_running_loop()
        timer = None if until is None else loop.call_later(until - time.monotonic() + 0.001, self._wakeup.set)
        await self._wakeup.wait()
        if timer:
            timer.cancel()

    def _schedule(self, entry: QueuedPod, started: float) -> asyncio.Task[None] | None:
        """Returns a task if the decision waits for an extender."""
        steps = self.engine.decide(entry.pod)
        try:
            call = next(steps)
        except StopIteration as stop:
            self._decided(entry, stop.value, started)
            return None
        self._consultations += 1
        return self.tasks.spawn(self._consult(entry, steps, call, started))

    async def _consult(
        self,
        entry: QueuedPod,
        steps: Consulting[Decision | GangDecision | None],
        call: Callable[[], Awaitable[Any]],
        started: float,
    ) -> None:
        attempts = entry.attempts
        decision = await consult(steps, call)
        if entry.attempts != attempts and decision is not None and self.queue.entry(entry.pod) is entry:
            self.queue.claim(entry)  # Its gang was refused meanwhile, and it with it.
        self._decided(entry, decision, started)
        self._consultations -= 1
        self._wakeup.set()

    def _decided(self, entry: QueuedPod, decision: Decision | GangDecision | None, started: float) -> None:
        self._metrics.algorithm_seconds.observe(time.monotonic() - started)
        decisions: Sequence[Decision] = ()
        if isinstance(decision, GangDecision):
            self._metrics.gang_attempts(decision.result).inc()
            decisions = decision.decisions
        elif decision is not None:
            decisions = (decision,)
        self.outcomes.carry_out(
            [(self.queue.claim_with(entry, each.pod), each) for each in decisions], started
        )
        if all(each.pod.uid != entry.pod.uid for each in decisions) and self.cache.waiting(entry.pod):
            self.queue.put_back(entry)

    def gauges(self) -> list[Metric]:
        """Those of gangs and of built-in plugins."""
        held = self.engine.gangs.holding.held_nodes
        plugins = (plugin for profile in self.engine.profiles.values() for plugin in profile.plugins.values())
        return [
            GaugeMetricFamily(
                "berth_gang_held_nodes", "Nodes on which room is held for a starving gang.", held
            ),
            *(
                metric
                for plugin in plugins
                if isinstance(plugin, CapacityScheduling)
                for metric in plugin.metrics()
            ),
        ]

    def _on_move(self, place: Place, cause: str) -> None:
        self._metrics.incoming(place.value, cause).inc()
        if place is Place.ACTIVE or place is Place.BACKOFF:
            self._wakeup.set()

    def _on_event(self, event: Event) -> None:
        self.queue.on_event(event)
        if event.resource is PENDING_PODS and event.old is not None:
            self.outcomes.conditions.on_change(event.old, still_waiting=event.new is not None)
            if event.new is None or event.new.terminating:
                self._binder.call_off(event.old.uid, "the pod no longer waits")
        elif event.resource is FINISHED_PODS and event.old is not None and event.new is not None:
            self._on_finished(event.new)

    def _on_finished(self, pod: Pod) -> None:
        """A kubelet refuses a pod if another scheduler took the same room, or if its node has changed."""
        reason = pod.status_reason
        if (
            pod.phase == "Failed"
            and pod.node_name
            and (reason.startswith("OutOf") or reason in _ADMISSION_FAILURES)
        ):
            self._metrics.kubelet_rejections.labels(_bounded(reason)).inc()
            self.engine.avoid(pod.node_name, _AVOID_SECONDS)
            _log.warning("a kubelet rejected the pod", pod=pod.key, node=pod.node_name, reason=reason)

    # Host

    def wake(self, plugin: str, pods: Iterable[Pod] | None) -> None:
        if not self.engine.gangs.absorbs_wake(pods):
            self.queue.wake(plugin, pods)

    def waiting_pods(self, plugin: str) -> list[Pod]:
        return self._binder.waiting_pods(plugin)

    def allow(self, plugin: str, pod: Pod) -> None:
        self._binder.allow(plugin, pod)

    def reject(self, plugin: str, pod: Pod, status: Status) -> None:
        self._binder.reject(plugin, pod, status)

    async def bind(self, pod: Pod, node_name: str) -> None:
        await self._binder.bind(pod, node_name)

    async def write(self, write: Write) -> dict[str, Any]:
        if not self._synced:
            raise WriteError("this replica is not scheduling yet")
        return await self._binder.write(write)


def _bounded(reason: str) -> str:
    """Users name their own resources, and a metric's labels must stay few."""
    standard = reason.removeprefix("OutOf") in ("cpu", "memory", "pods", "ephemeral-storage")
    return reason if standard or reason in _ADMISSION_FAILURES else "OutOfExtendedResource"
