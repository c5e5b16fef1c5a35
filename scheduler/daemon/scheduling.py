"""Drives the core on the event loop, which it shares with the watches, the writes and the Lease."""

import asyncio
import contextlib
import time

from scheduler.daemon.effects import LiveEffects

_SLICE = 0.002  # Seconds of scheduling before the event loop handles I/O.


async def schedule(effects: LiveEffects) -> None:
    """Until it is cancelled."""
    scheduler = effects.scheduler
    effects.is_scheduling = True
    scheduler.queue.reorder()
    pause_at = time.monotonic() + _SLICE
    while True:
        started, has_room = time.monotonic(), effects.binder.has_room
        if not (has_room and scheduler.step()):
            due = scheduler.next_due() if has_room else None
            await _idle(effects.work, None if due is None else due - scheduler.clock.now())
        elif (now := time.monotonic()) < pause_at:
            continue
        else:
            # A request takes several turns of the loop. After a slow decision, one turn would not be enough
            # for the Lease to be renewed in time.
            await asyncio.sleep(0 if now - started < 0.02 else min((now - started) / 4, 0.25))
        pause_at = time.monotonic() + _SLICE


async def finish(effects: LiveEffects) -> None:
    """Once `schedule` is cancelled: wait for the bindings and evictions that are under way."""
    effects.scheduler.stop()
    effects.preempting.stopping.set()
    while effects.tasks:
        effects.binder.cancel_all("the scheduler is shutting down")
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(effects.tasks.drain(), 0.1)


async def _idle(work: asyncio.Event, seconds: float | None) -> None:
    work.clear()
    timer = None if seconds is None else asyncio.get_running_loop().call_later(seconds + 0.001, work.set)
    try:
        await work.wait()
    finally:
        if timer:
            timer.cancel()
