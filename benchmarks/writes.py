"""Writing to the API server as fast as it will go: to fill a cluster, and to find the ceiling."""

import asyncio
import contextlib
import hashlib
import json
import ssl
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aiohttp
import uvloop

from benchmarks.workloads import PODS, Manifest, Workload, Write
from hack.controlplane import ControlPlane
from hack.tools import kubernetes_version

IN_FLIGHT = 32


def etcd_data(workload: Workload, cache: Path) -> Path:
    """etcd's data with the workload's objects in it, kept in `cache` under a hash of those objects."""
    digest = hashlib.sha256(kubernetes_version().encode())
    for _, manifests in workload.stages():
        for manifest in manifests:
            digest.update(json.dumps(manifest).encode())
    path = cache / digest.hexdigest()[:16]
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        # Nothing watches yet, and feeding the watch cache would slow every write.
        with ControlPlane(
            ["--watch-cache=false", "--enable-priority-and-fairness=false", *workload.apiserver_flags]
        ) as plane:
            for collection, manifests in workload.stages():
                wait_until_served(plane, collection)
                create(plane, collection, manifests)
            unfinished = cache / plane.directory.name
            plane.save_etcd(unfinished)
        unfinished.rename(path)
    return path


def wait_until_served(plane: ControlPlane, collection: str) -> None:
    """An earlier stage may just have defined it."""
    plane.apiserver.wait_until(lambda: plane.request("GET", f"{collection}?limit=1")[0] == 200)


def ceiling(plane: ControlPlane, workload: Workload) -> dict[str, float]:
    """The rate of a client that decides nothing, watches nothing and writes no Events.

    It has one thread, so if it uses nearly all of a core, the rate is its own limit and not the server's.
    """
    if workload.unschedulable:
        create(plane, PODS, workload.pending_pods())
    jobs = [list(_placing(workload, number)) for number in range(workload.pending)]
    started, cpu = time.monotonic(), time.process_time()
    send(plane, jobs)
    seconds, cpu = time.monotonic() - started, time.process_time() - cpu
    return {"pods_per_second": workload.pending / seconds, "client_cpu_share": cpu / seconds}


def _placing(workload: Workload, number: int) -> Iterator[Write]:
    pod, node = f"pending-{number}", number % workload.nodes
    if workload.victims_each:
        yield "PATCH", f"{PODS}/{pod}/status", {"status": {"nominatedNodeName": f"node-{node}"}}
    for index in range(workload.victims_each):
        victim = f"{PODS}/running-{node + index * workload.nodes}"
        marked = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
        yield "PATCH", f"{victim}/status", {"status": {"conditions": [marked]}}
        yield "DELETE", victim, {}
    yield "POST", f"{PODS}/{pod}/binding", {"metadata": {"name": pod}, "target": {"name": f"node-{node}"}}


def send(plane: ControlPlane, jobs: Iterable[Sequence[Write]]) -> None:
    """Jobs run side by side; the writes of one job, in order."""
    uvloop.run(_send(plane, iter(jobs)))


async def _send(plane: ControlPlane, jobs: Iterator[Sequence[Write]]) -> None:
    async def work() -> None:
        for job in jobs:
            for each in job:
                await write(session, *each)

    async with connect(plane) as session:
        await asyncio.gather(*(work() for _ in range(IN_FLIGHT)))


def connect(plane: ControlPlane) -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.authority.certificate))
    return aiohttp.ClientSession(
        plane.url, connector=connector, headers={"Authorization": f"Bearer {plane.token}"}
    )


async def write(session: aiohttp.ClientSession, method: str, path: str, body: Manifest) -> None:
    kind = "strategic-merge-patch+json" if method == "PATCH" else "json"
    # The reply is not decoded, and protobuf is the cheaper for the server to write.
    custom = ".x-k8s.io/" in path  # Custom resources have no protobuf form.
    accept = "application/json" if custom else "application/vnd.kubernetes.protobuf"
    headers = {"Content-Type": f"application/{kind}", "Accept": accept}
    async with session.request(method, path, data=json.dumps(body), headers=headers) as response:
        reply = await response.read()
        if not response.ok:
            raise RuntimeError(f"{method} {path}: {response.status} {reply!r}")


def create(plane: ControlPlane, collection: str, manifests: Iterable[Manifest]) -> None:
    send(plane, ([("POST", collection, manifest)] for manifest in manifests))


@contextlib.contextmanager
def trickling(plane: ControlPlane, writes: Iterator[Write], per_second: float) -> Iterator[None]:
    """Send writes at a steady rate, from a thread, for the length of a `with` block."""
    finished = threading.Event()

    async def trickle() -> None:
        async with connect(plane) as session:
            while not finished.is_set():
                await asyncio.gather(write(session, *next(writes)), asyncio.sleep(1 / per_second))

    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(uvloop.run, trickle())
        try:
            yield
        finally:
            finished.set()
        sending.result()
