"""The core's effects on a real cluster: the writes, and with them the log and the metrics."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import structlog

from scheduler.binder import binding_cycle
from scheduler.binder.binder import Binder
from scheduler.binder.conditions import Conditions
from scheduler.binder.preemption_taints import PreemptionTaints
from scheduler.binder.recorder import Recorder
from scheduler.binder.writer import Writer, code_of
from scheduler.cache.events import PENDING_PODS, Event
from scheduler.clock import RealClock
from scheduler.config import Config
from scheduler.core import Scheduler
from scheduler.core.decisions import Decision, Placement, Refusal
from scheduler.daemon.metrics import Metrics
from scheduler.daemon.moving import Moving
from scheduler.daemon.options import Options
from scheduler.daemon.preempting import Preempting
from scheduler.daemon.tasks import Tasks
from scheduler.extender import Extender, ExtenderError
from scheduler.framework import Pod, Status, Write, WriteError
from scheduler.framework.status_error import StatusError
from scheduler.gangs.gang import Gang
from scheduler.kube import wire
from scheduler.kube.client import named, path
from scheduler.kube.errors import KubeError
from scheduler.model.preemption_taint import preemption_taint_key
from scheduler.model.resource import Resource
from scheduler.queue.unit import Place
from scheduler.runtime.extender_calls import ExtenderCall
from scheduler.runtime.registry import Registry

# A custom object's status costs the API server as much as several bindings, so it gives way to a backlog.
_BACKGROUND_DELAY = 0.5


class LiveEffects:
    keeps_messages_current = True

    def __init__(
        self,
        config: Config,
        registry: Registry,
        extenders: Sequence[Extender],
        writer: Writer,
        metrics: Metrics,
        options: Options,
    ) -> None:
        self._writer = writer
        self._metrics = metrics
        self._loop = asyncio.get_running_loop()
        self._log = structlog.get_logger().bind()
        self.work = asyncio.Event()
        """Set when the core may have something to do, or the binder has room again."""
        self.is_scheduling = False
        self.tasks = Tasks()
        """The writes that are under way, which a shutdown waits for."""
        self.extender_calls = Tasks()
        self.binder = Binder(writer, extenders, self.work.set, metrics.waited_at_permit)
        self.scheduler = Scheduler(RealClock(), self, config, registry, extenders=extenders, observer=metrics)
        cache, taint_key = self.scheduler.cache, preemption_taint_key(config.profiles[0].scheduler_name)
        self.conditions = Conditions(writer, cache)
        self.recorder = Recorder(writer, metrics.dropped_events.inc, self._has_backlog)
        self.taints = PreemptionTaints(writer, cache, taint_key if options.preemption_taint else None)
        self.preempting = Preempting(
            cache, self.scheduler.gangs, writer, self.binder, self.taints, self.recorder
        )
        self._moving = Moving(self.scheduler.moves, writer, self.recorder, metrics)
        cache.subscribe(self._on_event, to=[PENDING_PODS])
        cache.subscribe(self.recorder.on_event)

    def _has_backlog(self) -> bool:
        return self.scheduler.queue.has_active and not self.preempting.stopping.is_set()

    def _on_event(self, event: Event) -> None:
        if event.old is not None:
            self.conditions.on_change(event.old, still_waiting=event.new is not None)
            if event.new is None or event.new.terminating:
                self.binder.cancel(event.old.uid, "the pod no longer waits")

    # For the core

    def decided(self, decision: Decision, seconds: float) -> None:
        self._metrics.algorithm_seconds.observe(seconds)
        gang = decision.gang
        if gang is not None and not gang.lacks_members:
            self._metrics.gang_attempts(decision.result).inc()
        if gang is not None and decision.placements:
            self.recorder.gang_scheduled(gang, len(decision.placements))

    def bind(self, placement: Placement, started: float) -> None:
        self.binder.accept(placement)
        self.tasks.spawn(self._bind(placement, started))

    async def _bind(self, placement: Placement, started: float) -> None:
        pod, node_name, metrics, unit = placement.pod, placement.node.name, self._metrics, placement.unit
        queued = placement.queued
        try:
            await self.binder.complete(placement, lambda: self.scheduler.queue.permitted(unit))
        except StatusError as error:
            self._binding_failed(placement, error, started)
            return
        now = self.scheduler.clock.now()
        metrics.attempted("scheduled", pod.scheduler_name, now - started)
        metrics.attempts_per_pod.observe(queued.attempts)
        attempts = str(queued.attempts) if queued.attempts < 15 else "15+"
        metrics.sli_seconds(attempts).observe(now - (queued.ready_since or started))
        if unit.flushed:
            metrics.rescues.inc()
            self._log.warning("no hint woke a pod that fits", pod=pod.key, plugins=sorted(unit.plugins))
        self._log.info("bound", pod=pod.key, node=node_name, profile=pod.scheduler_name)
        self.recorder.scheduled(pod, node_name)
        await binding_cycle.post_bind(placement)

    def _binding_failed(self, placement: Placement, error: StatusError, started: float) -> None:
        cache, pod, node_name = self.scheduler.cache, placement.latest_pod, placement.node.name
        is_victim = pod.uid in cache.evicting
        if not self.scheduler.binding_failed(placement, error, started) or is_victim:
            return
        if not error.status.is_rejection:
            self._metrics.bind_errors.labels(pod.scheduler_name).inc()
        if self.preempting.stopping.is_set() and pod.nominated_node_name == node_name:
            cache.nominate(pod, node_name)  # So that the next leader goes back to the same node.
            self.conditions.report(pod, None)

    def report(self, refusals: Sequence[Refusal], started: float) -> None:
        metrics, seconds = self._metrics, self.scheduler.clock.now() - started
        for refusal in refusals:
            pod, failed = refusal.pod, refusal.reason == "SchedulerError"
            metrics.attempted("error" if failed else "unschedulable", pod.scheduler_name, seconds)
            if refusal.tried_preemption:
                metrics.preemption_attempts.inc()
            log: Callable[..., None] = self._log.warning if failed else self._log.info
            if pod.scheduled_condition and pod.scheduled_condition.message == refusal.message:
                log = self._log.debug
            log(
                "not scheduled",
                pod=pod.key,
                profile=pod.scheduler_name,
                reason=refusal.reason,
                message=refusal.message,
            )
            self.conditions.report(pod, (refusal.reason, refusal.message))
            if not refusal.is_provisional:
                self.recorder.failed(pod, refusal.message)
            for nominee in refusal.displaced:
                self.conditions.report(nominee, None)

    def update_messages(self, refusals: Sequence[Refusal]) -> None:
        for refusal in refusals:
            self.conditions.report(refusal.pod, (refusal.reason, refusal.message))

    def report_gang(self, gang: Gang, message: str) -> None:
        self.recorder.gang_failed(gang, message)

    def evict_and_write(self, decision: Decision, done: Callable[[bool], None]) -> None:
        for refusal in decision.refusals:
            if refusal.victims:
                self._metrics.preemption_victims.observe(len(refusal.victims))
                own, *others = map(self.scheduler.teams.team_of, (refusal.pod, *refusal.victims))
                self._metrics.reclaimed.inc(sum(own.is_declared and each is not own for each in others))
        self.tasks.spawn((self._moving if decision.moves else self.preempting).carry_out(decision, done))

    def call_extender(self, call: ExtenderCall, done: Callable[[object], None]) -> None:
        async def ask() -> None:
            try:
                reply = await call()
            except ExtenderError as error:
                reply = error
            done(reply)

        self.extender_calls.spawn(ask())

    def call_soon(self, callback: Callable[[], None]) -> None:
        self._loop.call_soon_threadsafe(callback)

    def moved(self, place: Place, cause: str, pods: int) -> None:
        self._metrics.incoming(place.value, cause).inc(pods)
        self.work.set()

    def has_work(self) -> None:
        self.work.set()

    # For plugins

    def waiting_pods(self, plugin: str) -> list[Pod]:
        return self.binder.waiting_pods(plugin)

    def allow(self, plugin: str, pod: Pod) -> None:
        self.binder.allow(plugin, pod)

    def reject(self, plugin: str, pod: Pod, status: Status) -> None:
        self.binder.reject(plugin, pod, status)

    async def post_binding(self, pod: Pod, node_name: str) -> None:
        await self.binder.bind(pod, node_name)

    async def write(self, write: Write) -> dict[str, Any]:
        if not self.is_scheduling:
            raise WriteError("this replica is not scheduling yet")
        if write.background and self._has_backlog():
            await asyncio.sleep(_BACKGROUND_DELAY)
        return await self.binder.write(write)

    async def read(
        self, resource: Resource[Any], namespace: str, name: str, *, by_get: bool = False
    ) -> bytes:
        """Unless `by_get`, a kind that berth watches is read by a list, which berth may do already."""
        request = partial(self._writer.client.request, "GET")
        try:
            if by_get or all(feed.resource != resource for feed in self.scheduler.cache.feeds()):
                return await request(path(resource, namespace, name))
            for item in wire.page(await request(path(resource, namespace), params=named(name))).items or ():
                return bytes(item)
        except KubeError as error:
            raise WriteError(str(error), code_of(error)) from error
        raise WriteError(f'{resource} "{name}" not found', 404)
