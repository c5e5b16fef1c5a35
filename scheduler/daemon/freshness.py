"""Stops binding and evicting while berth cannot see what happens to pods or nodes.

A binding checks no capacity, so one that is based on a stale cache may overfill a node.
"""

import asyncio
import math
import time
from typing import Any, NoReturn

import structlog

from scheduler.binder.writer import Writer
from scheduler.framework import PODS
from scheduler.kube.reflector import Reflector

_TICK = 0.25
_UNWATCHED_SECONDS = 1.0  # Replacing a watch that has ended takes far less.
_SILENT_TICKS = 20  # Counted, not timed: a loop that was blocked has not read its watch either.

_log = structlog.get_logger()


async def pause_while_stale(reflector: Reflector[Any], writer: Writer) -> NoReturn:
    """Pauses the writer whenever this watch is down or silent, until a new list has caught up."""
    silent_ticks, heard_at = 0, -math.inf
    while True:
        await asyncio.sleep(_TICK)
        # Every binding causes a pod event. If none comes, the connection is dead and not just quiet.
        event_expected = reflector.resource == PODS and writer.bound_at > reflector.heard_at
        silent_ticks = silent_ticks + 1 if event_expected and heard_at == reflector.heard_at else 0
        heard_at = reflector.heard_at
        silent = silent_ticks >= _SILENT_TICKS
        if silent or reflector.unwatched_for > _UNWATCHED_SECONDS:
            cause = f"the watch on {reflector.resource} is {'silent' if silent else 'down'}"
            _log.warning("scheduling is paused", cause=cause)
            with writer.paused(cause):
                await (reflector.synced(time.monotonic()) if silent else reflector.recovered())
            _log.info("caught up with the API server", resource=str(reflector.resource))
