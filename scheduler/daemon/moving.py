"""Carrying out a plan's moves, through the Eviction API."""

import asyncio
from collections.abc import Callable, Sequence

import structlog

from scheduler.binder.evictions import request_eviction
from scheduler.binder.recorder import Recorder
from scheduler.binder.writer import Writer, code_of
from scheduler.core.decisions import Decision
from scheduler.daemon.metrics import Metrics
from scheduler.framework import Pod
from scheduler.gangs.gang import Gang
from scheduler.kube.errors import KubeError, NotSent
from scheduler.model.victims import Move
from scheduler.moves.moves import Moves

_log = structlog.get_logger()


class Moving:
    def __init__(self, moves: Moves, writer: Writer, recorder: Recorder, metrics: Metrics) -> None:
        self._moves = moves
        self._writer = writer
        self._recorder = recorder
        self._metrics = metrics

    async def carry_out(self, decision: Decision, done: Callable[[bool], None]) -> None:
        """A plan helps only if all of it is carried out, so it is tried dry first and stops at a refusal."""
        waiter, left = decision.refusals[0].pod, list(decision.moves)
        if await self._would_all_be_evicted(left, waiter):
            while left and await self._evict(left[0], waiter):
                del left[0]
        for move in left:
            self._moves.call_off(move.pod)
        if len(left) == len(decision.moves):
            self._moves.nothing_moved_for(decision.gang or Gang.of_one(waiter))
        done(not left)

    async def _would_all_be_evicted(self, moves: Sequence[Move], waiter: Pod) -> bool:
        return all(await asyncio.gather(*(self._evict(move, waiter, dry_run=True) for move in moves)))

    async def _evict(self, move: Move, waiter: Pod, *, dry_run: bool = False) -> bool:
        pod = move.pod
        keys = {"pod": pod.key, "node": pod.node_name, "destination": move.destination, "waiting": waiter.key}
        try:
            if await request_eviction(self._writer, pod, dry_run=dry_run) and not dry_run:
                _log.info("evicted to move", profile=waiter.scheduler_name, **keys)
                self._recorder.moved(move, waiter)
                self._metrics.moves("evicted").inc()
        except KubeError as error:
            _log.warning("cannot move", error=str(error), **keys)
            self._metrics.moves("failed").inc()
            was_refused = dry_run or isinstance(error, NotSent) or 400 <= code_of(error) < 500
            self._moves.eviction_failed(pod, may_be_gone=not was_refused)
            return False
        return True
