"""What a run sees from outside the scheduler: a watch on pods, an extender, the Lease, and metrics."""

import asyncio
import contextlib
import json
import re
import time
from collections import Counter
from collections.abc import AsyncIterator
from datetime import UTC, datetime

import aiohttp
import msgspec
from aiohttp import web

from benchmarks.stalls import objects
from benchmarks.workloads import Manifest
from hack.berth import Berth
from hack.controlplane import ControlPlane
from hack.process import free_port

ELECTION = {"leaderElect": True, "resourceNamespace": "kube-system", "resourceName": "berth"}
(PROBE_NODE,) = objects.nodes(1, first=1_000_000, pool="probes", pods="10000")
_RENEW_DEADLINE = 10  # Seconds; both schedulers' default.
_WATCHED = "example.com/watched"


def probe(number: int) -> Manifest:
    """A new pod that fits, on a node that nothing else may use."""
    return objects.pod(
        f"probe-{number}", "probe", "1m", "1Mi", namespace="kube-public", **objects.in_pool("probes")
    )


def watched(pod: Manifest) -> Manifest:
    return {**pod, "metadata": {**pod["metadata"], "labels": {**pod["metadata"]["labels"], _WATCHED: ""}}}


def key(pod: Manifest) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


class Outcomes:
    """When each watched pod was first seen bound, and first seen refused."""

    def __init__(self) -> None:
        self.bound: dict[str, float] = {}
        self.refused: dict[str, float] = {}

    async def follow(self, session: aiohttp.ClientSession, version: str) -> None:
        while True:  # The server ends a watch that falls behind.
            query = {"watch": "1", "labelSelector": _WATCHED, "resourceVersion": version}
            unlimited = aiohttp.ClientTimeout()
            async with session.get(
                "/api/v1/pods", params=query, read_bufsize=2**22, timeout=unlimited
            ) as watch:
                watch.raise_for_status()
                async for line in watch.content:
                    event = msgspec.json.decode(line)
                    if event["type"] == "ERROR":
                        raise RuntimeError(f"the watch on pods failed: {event['object']}")
                    pod = event["object"]
                    version = pod["metadata"]["resourceVersion"]
                    if "nodeName" in pod["spec"]:
                        self.bound.setdefault(key(pod), time.monotonic())
                    elif pod["status"].get("conditions"):
                        self.refused.setdefault(key(pod), time.monotonic())


@contextlib.asynccontextmanager
async def extender(seconds: float, calls: Counter[str]) -> AsyncIterator[Manifest]:
    """Serves an extender that passes every node after a delay, and gives its entry for the config."""

    async def answer(request: web.Request) -> web.Response:
        verb = request.match_info["verb"]
        calls[verb] += 1
        names = {field.lower(): value for field, value in (await request.json()).items()}["nodenames"]
        await asyncio.sleep(min(seconds, 3600))
        scores = [{"Host": name, "Score": 1} for name in names]
        return web.json_response({"NodeNames": names} if verb == "filter" else scores)

    app, port = web.Application(), free_port()
    app.router.add_post("/{verb}", answer)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield {
            "urlPrefix": f"http://127.0.0.1:{port}",
            "filterVerb": "filter",
            "prioritizeVerb": "prioritize",
            "weight": 1,
            "nodeCacheCapable": True,
            "managedResources": [{"name": objects.LICENCE, "ignoredByScheduler": True}],
        }
    finally:
        await runner.cleanup()


def lease_is_current(plane: ControlPlane) -> bool:
    status, body = plane.request("GET", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/berth")
    if status != 200 or not (lease := json.loads(body)["spec"]).get("holderIdentity"):
        return False
    return (datetime.now(UTC) - datetime.fromisoformat(lease["renewTime"])).total_seconds() < _RENEW_DEADLINE


def longest_lag(berth: Berth) -> float:
    """The upper bound of the highest bucket in use."""
    buckets = [each for each in berth.metrics() if each.name == "berth_loop_lag_seconds_bucket"]
    total = max(each.value for each in buckets)
    return min(float(each.labels["le"]) for each in buckets if each.value == total)


def writes_served(plane: ControlPlane) -> int:
    """By the API server's own count, failed ones included: all writes to pods, PodGroups and Events."""
    text = plane.request("GET", "/metrics", accept="text/plain")[1].decode()
    series = r'^apiserver_request_total\{.*resource="(?:pods|podgroups|events)".*verb="(\w+)".*\} (\S+)$'
    counts = re.findall(series, text, re.MULTILINE)
    return sum(int(float(count)) for verb, count in counts if verb not in ("GET", "LIST", "WATCH"))
