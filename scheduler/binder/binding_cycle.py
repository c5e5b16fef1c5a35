"""The extension points that may take their time: PreBind, Bind and PostBind."""

import contextlib
from time import perf_counter

from scheduler.core.decisions import Placement
from scheduler.framework import Status
from scheduler.framework.status_error import StatusError


async def pre_bind(placement: Placement) -> None:
    await _run(placement, "preBind", "PreBind", until_one_acts=False)


async def bind(placement: Placement) -> None:
    if not await _run(placement, "bind", "Bind", until_one_acts=True):
        raise StatusError("", Status.error("every Bind plugin skipped the pod"))


async def post_bind(placement: Placement) -> None:
    started, framework = perf_counter(), placement.cycle.framework
    for step in framework.steps["postBind"]:
        with contextlib.suppress(StatusError):  # Logged and counted; the pod is bound regardless.
            await framework.call_async(step, placement.cycle.state, placement.pod, placement.node)
    framework.observe("PostBind", started)


async def _run(placement: Placement, point: str, label: str, *, until_one_acts: bool) -> bool:
    started, outcome, acted, framework = perf_counter(), "Error", False, placement.cycle.framework
    try:
        for step in framework.steps[point]:
            status = await framework.call_async(step, placement.cycle.state, placement.pod, placement.node)
            if status is not None and status.is_rejection:
                outcome = status.code.value
                raise StatusError(step.plugin, status)
            acted = status is None
            if acted and until_one_acts:
                break
        outcome = "Success"
        return acted
    finally:
        framework.observe(label, started, outcome)
