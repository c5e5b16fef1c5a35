"""Carrying out what PostFilter has proposed: the taints, the evictions and the writes."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable

import structlog

from scheduler.binder.binder import Binder
from scheduler.binder.evictions import evict
from scheduler.binder.preemption_taints import PreemptionTaints
from scheduler.binder.recorder import Recorder
from scheduler.binder.writer import Writer
from scheduler.cache.cache import Cache
from scheduler.core.decisions import Decision
from scheduler.framework import Pod, Write, WriteError
from scheduler.gangs.gangs import Gangs
from scheduler.gangs.podgroups import groups_of
from scheduler.kube.errors import KubeError

_LONGEST_RETRY_DELAY = 30.0

_log = structlog.get_logger()


class Preempting:
    def __init__(
        self,
        cache: Cache,
        gangs: Gangs,
        writer: Writer,
        binder: Binder,
        taints: PreemptionTaints,
        recorder: Recorder,
    ) -> None:
        self._cache = cache
        self._gangs = gangs
        self._writer = writer
        self._binder = binder
        self._taints = taints
        self._recorder = recorder
        self.stopping = asyncio.Event()

    async def carry_out(self, decision: Decision, done: Callable[[bool], None]) -> None:
        evictions = [(victim, refusal.pod) for refusal in decision.refusals for victim in refusal.victims]
        # One member's victim could be replaced on any of the gang's nodes, so all are tainted first.
        needs_taints = self._taints.needed_for([victim for victim, _ in evictions])
        if needs_taints and not await self._taints.add([refusal.pod for refusal in decision.refusals]):
            evicted, written = [False] * len(evictions), list[bool]()
        else:
            evicted, written = await asyncio.gather(
                asyncio.gather(*(self._evict(*each) for each in evictions)),
                asyncio.gather(*(self._write(write, decision.refusals[0].pod) for write in decision.writes)),
            )
        # A gang that has lost some members cannot run, so the rest must go even if nobody needs their room.
        hit = {ref for victim, _ in itertools.compress(evictions, evicted) for ref in groups_of(victim)}
        broken = set(filter(self._gangs.goes_whole, hit))
        failed = [each for each, gone in zip(evictions, evicted, strict=True) if not gone]
        self._cache.evicting.difference_update(
            victim.uid for victim, _ in failed if broken.isdisjoint(groups_of(victim))
        )
        done(all(evicted) and all(written))
        await asyncio.gather(
            *(self._keep_evicting(*each) for each in failed if not broken.isdisjoint(groups_of(each[0])))
        )

    async def _keep_evicting(self, victim: Pod, preemptor: Pod) -> None:
        delay = 0.5
        while victim.uid in self._cache.evicting and not self.stopping.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.stopping.wait(), delay)
            if await self._evict(victim, preemptor):
                return
            delay = min(2 * delay, _LONGEST_RETRY_DELAY)

    async def _evict(self, victim: Pod, preemptor: Pod) -> bool:
        keys = {"pod": victim.key, "node": victim.node_name, "preemptor": preemptor.key}
        latest = self._cache.pods.get(victim.key)
        if latest and latest.uid == victim.uid and latest.node_name != victim.node_name:
            return True  # Its binding has failed since it was chosen, so it has left by itself.
        if self._binder.cancel(victim.uid, f"preempted by pod {preemptor.key}"):
            _log.info("preempted before its binding", profile=preemptor.scheduler_name, **keys)
            return True  # It goes back to the queue, and need not be deleted.
        try:
            if not (victim.terminating and victim.preempted) and await evict(self._writer, victim, preemptor):
                _log.info("preempted", profile=preemptor.scheduler_name, **keys)
                self._recorder.preempted(victim, preemptor)
        except KubeError as error:
            _log.warning("cannot evict", error=str(error), **keys)
            return False
        return True

    async def _write(self, write: Write, pod: Pod) -> bool:
        try:
            await self._binder.write(write)
        except WriteError as error:
            _log.warning("a PostFilter plugin's write failed", pod=pod.key, error=str(error))
            return False
        return True
