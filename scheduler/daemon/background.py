"""Plugins' background tasks. One that fails is started again, and never ends the process."""

import asyncio
import time

from scheduler.runtime import alarm
from scheduler.runtime.framework import Framework

_FIRST_DELAY = 1.0
_MAX_DELAY = 60.0


async def keep_running(framework: Framework, name: str) -> None:
    """Runs one plugin's background task for as long as the daemon runs."""
    framework.mention_unused_plugins()
    if name not in framework.guards:
        await _restarting(framework, name)
        return
    framework.attach(name, asyncio.get_running_loop())
    with alarm.held():  # Else each call into the plugin would have to borrow the signal.
        await _restarting(framework, name)
        await asyncio.Event().wait()


async def _restarting(framework: Framework, name: str) -> None:
    delay = _FIRST_DELAY
    while True:
        started = time.monotonic()
        try:
            await framework.run(name)
            return
        except Exception as error:
            framework.failed(name, "Run", error)
        if time.monotonic() - started > _MAX_DELAY:
            delay = _FIRST_DELAY
        await asyncio.sleep(delay)
        delay = min(2 * delay, _MAX_DELAY)
