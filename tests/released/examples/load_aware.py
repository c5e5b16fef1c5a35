"""Prefer idle nodes and refuse busy ones, by what Prometheus measures. With a background task."""

import asyncio
import math
from dataclasses import dataclass
from datetime import timedelta

import aiohttp

from scheduler.framework import MAX_SCORE, CycleState, Node, Plugin, Pod, Status

UNKNOWN_LOAD = 0.5


@dataclass(frozen=True)
class LoadAwareArgs:
    url: str
    query: str = '1 - avg by (node) (rate(node_cpu_seconds_total{mode="idle"}[2m]))'
    """Gives a load from 0 to 1 for each value of the label `node`."""
    interval: timedelta = timedelta(seconds=15)
    max_load: float = 0.9

    def __post_init__(self) -> None:
        if not UNKNOWN_LOAD <= self.max_load <= 1:
            raise ValueError(f"maxLoad must be from {UNKNOWN_LOAD} to 1")


class LoadAware(Plugin):
    args: LoadAwareArgs

    def setup(self) -> None:
        self.loads: dict[str, float] = {}

    async def run(self) -> None:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=10)) as session:
            try:
                while True:
                    self._update(await self._fetch(session))
                    await asyncio.sleep(self.args.interval.total_seconds())
            except Exception:
                self._update({})  # Old figures must not keep pods off a node. berth starts `run` again.
                raise

    def filter(self, state: CycleState, pod: Pod, node: Node) -> Status | None:
        if self.loads.get(node.name, UNKNOWN_LOAD) > self.args.max_load:
            # Load passes, so this has a reason of its own, for which no autoscaler adds a node.
            return Status.unresolvable("node(s) were too busy", reason="NodesBusy")
        return None

    def score(self, state: CycleState, pod: Pod, node: Node) -> float:
        return MAX_SCORE * (1 - self.loads.get(node.name, UNKNOWN_LOAD))

    async def _fetch(self, session: aiohttp.ClientSession) -> dict[str, float]:
        url = f"{self.args.url.rstrip('/')}/api/v1/query"
        async with session.get(url, params={"query": self.args.query}, raise_for_status=True) as response:
            samples = (await response.json())["data"]["result"]
        loads = {sample["metric"].get("node", ""): float(sample["value"][1]) for sample in samples}
        return {name: min(max(load, 0), 1) for name, load in loads.items() if not math.isnan(load)}

    def _update(self, loads: dict[str, float]) -> None:
        limit, before, self.loads = self.args.max_load, self.loads, loads
        if any(load > limit >= loads.get(name, UNKNOWN_LOAD) for name, load in before.items()):
            self.handle.wake()
