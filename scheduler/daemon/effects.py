"""Carrying out the engine's decisions: the writes, the queue, the log and the metrics."""

import asyncio
import time
from collections.abc import Callable, Sequence

import structlog

from scheduler.binder.binder import Binder
from scheduler.binder.conditions import Conditions
from scheduler.binder.evictions import evict
from scheduler.binder.preemption_taints import PreemptionTaints
from scheduler.binder.recorder import Recorder
from scheduler.binder.writer import Writer
from scheduler.cache.cache import Cache
from scheduler.core.decisions import Decision, Placement, Refusal
from scheduler.core.schedule_gang import GangDecider
from scheduler.daemon.metrics import Metrics
from scheduler.daemon.tasks import Tasks
from scheduler.framework import Pod, Status, Write, WriteError
from scheduler.framework.status_error import StatusError
from scheduler.kube.errors import KubeError
from scheduler.queue.queue import SchedulingQueue
from scheduler.queue.unit import QueuedPod


class Outcomes:
    def __init__(
        self,
        cache: Cache,
        queue: SchedulingQueue,
        writer: Writer,
        binder: Binder,
        metrics: Metrics,
        tasks: Tasks,
        gangs: GangDecider,
        taints: PreemptionTaints,
        busy: Callable[[], bool],
    ) -> None:
        self._cache = cache
        self._queue = queue
        self._writer = writer
        self._binder = binder
        self._metrics = metrics
        self._tasks = tasks
        self._gangs = gangs
        self._taints = taints
        self._log = structlog.get_logger().bind()
        self.conditions = Conditions(writer, cache)
        self.recorder = Recorder(writer, metrics.dropped_events.inc, busy)

    def carry_out(self, decisions: Sequence[tuple[QueuedPod, Decision]], started: float) -> None:
        """Those on one pod or one gang. `started` is when the attempt began, by `time.monotonic`."""
        refusals = [decision for _, decision in decisions if isinstance(decision, Refusal)]
        tainted = None
        # One member's victim could be replaced on any of the gang's nodes, so all are tainted first.
        if any(self._taints.needed_for(refusal.victims) for refusal in refusals):
            tainted = self._tasks.spawn(self._taints.add([refusal.pod for refusal in refusals]))
        for entry, decision in decisions:
            if isinstance(decision, Placement):
                self._binder.accept(decision)
                self._tasks.spawn(self._bind(entry, decision, started))
            else:
                self._refuse(entry, decision, started, tainted)

    async def _bind(self, entry: QueuedPod, placement: Placement, started: float) -> None:
        pod, node_name, metrics = placement.pod, placement.node.name, self._metrics
        try:
            await self._binder.complete(placement, lambda: self._queue.permitted(entry))
        except StatusError as failure:
            if self._cache.waiting(pod):  # Else it was deleted, or bound by somebody else.
                self._gangs.keep_room(placement)
                if not failure.status.is_rejection:
                    metrics.bind_errors.labels(pod.scheduler_name).inc()
                self._refuse(entry, Refusal.from_error(pod, failure), started)
            return
        now = time.monotonic()
        metrics.attempted("scheduled", pod.scheduler_name, now - started)
        metrics.attempts_per_pod.observe(entry.attempts)
        attempts = str(entry.attempts) if entry.attempts < 15 else "15+"
        metrics.sli_seconds(attempts).observe(now - (entry.ready_since or started))
        if entry.flushed:
            metrics.rescues.inc()
            self._log.warning("no hint woke a pod that fits", pod=pod.key, plugins=sorted(entry.plugins))
        self._log.info("bound", pod=pod.key, node=node_name, profile=pod.scheduler_name)
        self.recorder.scheduled(pod, node_name)
        await placement.post_bind()

    def _refuse(
        self, entry: QueuedPod, refusal: Refusal, started: float, tainted: asyncio.Task[bool] | None = None
    ) -> None:
        pod, metrics = refusal.pod, self._metrics
        failed = refusal.reason == "SchedulerError"
        metrics.attempted(
            "error" if failed else "unschedulable", pod.scheduler_name, time.monotonic() - started
        )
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
        self.recorder.failed(pod, refusal.message)
        for nominee in refusal.displaced:
            self.conditions.report(nominee, None)
            self._queue.wake("", [nominee])
        if refusal.victims or refusal.writes:
            self._tasks.spawn(self._remedy(entry, entry.attempts, refusal, tainted))
        else:
            self._requeue(entry, refusal, refusal.plugins)

    def _requeue(self, entry: QueuedPod, refusal: Refusal, plugins: frozenset[str]) -> None:
        self._queue.requeue(entry, plugins, retry_in=refusal.retry_in, costly=refusal.costly)

    async def _remedy(
        self, entry: QueuedPod, attempts: int, refusal: Refusal, tainted: asyncio.Task[bool] | None
    ) -> None:
        """The pod stays in flight meanwhile, so that it starts no second round."""
        if refusal.victims:
            self._metrics.preemption_victims.observe(len(refusal.victims))
        if tainted is None or await tainted:
            succeeded = await asyncio.gather(
                *(self._evict(victim, refusal.pod) for victim in refusal.victims),
                *(self._write(write, refusal.pod) for write in refusal.writes),
            )
        else:
            self._cache.evicting.difference_update(victim.uid for victim in refusal.victims)
            succeeded = [False]
        if entry.attempts == attempts:
            self._requeue(entry, refusal, refusal.plugins if all(succeeded) else frozenset())
        elif not all(succeeded):  # Its gang has been decided again meanwhile.
            self._queue.wake("", [entry.pod])

    async def _evict(self, victim: Pod, preemptor: Pod) -> bool:
        keys = {"pod": victim.key, "node": victim.node_name, "preemptor": preemptor.key}
        if self._binder.reject("", victim, Status.error(f"preempted by pod {preemptor.key}")):
            self._cache.evicting.discard(victim.uid)  # It only waited at Permit, and need not be deleted.
            return True
        try:
            if not (victim.terminating and victim.preempted) and await evict(self._writer, victim, preemptor):
                self._log.info("preempted", profile=preemptor.scheduler_name, **keys)
                self.recorder.preempted(victim, preemptor)
        except KubeError as error:
            self._cache.evicting.discard(victim.uid)
            self._log.warning("cannot evict", error=str(error), **keys)
            return False
        return True

    async def _write(self, write: Write, pod: Pod) -> bool:
        try:
            await self._binder.write(write)
        except WriteError as error:
            self._log.warning("a PostFilter plugin's write failed", pod=pod.key, error=str(error))
            return False
        return True
