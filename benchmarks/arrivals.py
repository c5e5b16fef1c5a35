"""Latency under a steady load: from sending a pod's creation to seeing it bound on a watch."""

import asyncio
import json
import time

import numpy as np
import uvloop

from benchmarks import writes
from benchmarks.schedulers import is_idle, started
from benchmarks.workloads import PODS, Workload
from hack.controlplane import ControlPlane


def run(plane: ControlPlane, workload: Workload, scheduler: str) -> dict[str, float]:
    with started(plane, scheduler, workload.berth_profile, ready=True) as process:
        process.wait_until(lambda: is_idle(process))
        latencies = uvloop.run(_latencies(plane, workload))
    return {f"latency_p{rank}_ms": 1000 * float(np.percentile(latencies, rank)) for rank in (50, 99)}


async def _latencies(plane: ControlPlane, workload: Workload) -> list[float]:
    sent: dict[str, float] = {}
    bound: dict[str, float] = {}

    async def arrive() -> None:
        """By the clock, so that a slow reply does not hold back the next pod."""
        start = time.monotonic()
        for number, pod in enumerate(workload.pending_pods()):
            await asyncio.sleep(start + number / workload.arrivals_per_second - time.monotonic())
            sent[pod["metadata"]["name"]] = time.monotonic()
            tasks.create_task(writes.write(session, "POST", PODS, pod))

    async with writes.connect(plane) as session:
        async with session.get(PODS, params={"limit": 1}) as listing:
            version = (await listing.json())["metadata"]["resourceVersion"]
        query = {"watch": "1", "resourceVersion": version, "fieldSelector": "spec.nodeName!="}
        async with session.get(PODS, params=query) as watch, asyncio.TaskGroup() as tasks:
            tasks.create_task(arrive())
            while len(bound) < workload.pending:
                event = json.loads(await watch.content.readline())
                bound.setdefault(event["object"]["metadata"]["name"], time.monotonic())
    return [bound[name] - sent[name] for name in sent]
