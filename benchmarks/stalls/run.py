"""One scheduler works through one scenario, while probes show how long a new pod that fits has to wait."""

import asyncio
import contextlib
import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import aiohttp
import numpy as np
import uvloop

from benchmarks import writes
from benchmarks.schedulers import cpu_seconds, memory_mib, started
from benchmarks.stalls import objects, observers
from benchmarks.stalls.observers import key, watched
from benchmarks.stalls.scenario import Scenario
from benchmarks.workloads import Manifest, Write
from hack.berth import Berth
from hack.controlplane import ControlPlane
from hack.process import Process

PROBES_PER_SECOND = 4.3  # Out of step with every rate of churn.
PATIENCE = 5  # Seconds for which the last probes are awaited, and memory that has yet to be returned.
MEMORY_MARGIN_MIB = 100
_START_SECONDS = 60
_HAS_STARTED = ("sync_seconds", "successfully acquired lease")  # What each logs once its caches are full.


def measure(plane: ControlPlane, scenario: Scenario, scheduler: str) -> dict[str, float]:
    return uvloop.run(_measure(plane, scenario, scheduler))


async def _measure(plane: ControlPlane, scenario: Scenario, scheduler: str) -> dict[str, float]:
    calls = Counter[str]()
    config: Manifest = {"leaderElection": observers.ELECTION}
    version = json.loads(plane.request("GET", "/api/v1/pods?limit=1")[1])["metadata"]["resourceVersion"]
    async with contextlib.AsyncExitStack() as stack:
        if scenario.extender_seconds is not None:
            serving = observers.extender(scenario.extender_seconds, calls)
            config["extenders"] = [await stack.enter_async_context(serving)]
        session = await stack.enter_async_context(writes.connect(plane))
        process = stack.enter_context(started(plane, scheduler, scenario.berth_profile, **config))
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        run = _Run(plane, scenario, process, session, tasks, calls)
        watch = tasks.create_task(run.outcomes.follow(session, version))
        figures = await run.figures()
        watch.cancel()
    return figures


class _Run:
    """A wait that passes the deadline marks the run as unfinished. The run goes on, to report what it can."""

    def __init__(
        self,
        plane: ControlPlane,
        scenario: Scenario,
        process: Process,
        session: aiohttp.ClientSession,
        tasks: asyncio.TaskGroup,
        calls: Counter[str],
    ) -> None:
        self.plane, self.scenario, self.process = plane, scenario, process
        self.session, self.tasks, self.calls = session, tasks, calls
        self.outcomes = observers.Outcomes()
        self.deadline = time.monotonic() + _START_SECONDS
        self.unfinished = False
        self.sent: dict[str, float] = {}  # When each pod's creation was sent.
        self.probes: list[str] = []
        self.events = 0
        self.last_cpu = 0.0
        self.backlog_cpu = 0.0, 0.0  # The scheduler's, and that of the others.

    async def figures(self) -> dict[str, float]:
        scenario = self.scenario
        await self._start_up()
        began, cpu_before = time.monotonic(), self._cpu()
        own = self._memory("start_rss_mib")
        writes_before = (
            observers.writes_served(self.plane) if "writes_per_pod" in scenario.also_reports else None
        )
        churn = self.tasks.create_task(self._send(scenario.churn, scenario.churn_per_second))
        cpu_ms = await (self._steady_work if scenario.window else self._finite_work)(cpu_before)
        probes = await self._probe_figures()
        churn.cancel()

        pods = len(scenario.backlog) + len(scenario.arrivals)
        if scenario.afterwards and self._is_alive():
            limit = own["start_rss_mib"] + MEMORY_MARGIN_MIB
            await self._briefly(lambda: memory_mib(self.process, "VmRSS") <= limit)
        own |= self._memory("final_rss_mib") | self._binding_figures(began)
        own |= {f"{verb}_calls_per_pod": self.calls[verb] / max(1, pods) for verb in ("filter", "prioritize")}
        if writes_before is not None:
            # A probe costs its creation, its binding and an Event.
            others = len(scenario.arrivals) + 3 * len(self.probes)
            own["writes_per_pod"] = (observers.writes_served(self.plane) - writes_before - others) / pods
        figures = {
            "unfinished": float(self.unfinished),
            "lease_lost": float(not (self._is_alive() and observers.lease_is_current(self.plane))),
            f"cpu_ms_per_{scenario.cpu_per}": cpu_ms,
        }
        if not self._is_alive():
            print(f"  {self.process.name} exited:\n{self.process.tail(5)}", file=sys.stderr)
        elif isinstance(self.process, Berth):
            with contextlib.suppress(OSError):  # It may be exiting.
                figures["loop_held_s"] = observers.longest_lag(self.process)
        return figures | probes | {name: own[name] for name in scenario.also_reports if name in own}

    async def _start_up(self) -> None:
        process, scenario = self.process, self.scenario
        await self._until("start-up", lambda: any(text in process.output().lower() for text in _HAS_STARTED))
        self.deadline = time.monotonic() + scenario.deadline
        if scenario.backlog:
            return
        await self._until_all("refusing the stuck pods", scenario.stuck, self.outcomes.refused)
        if scenario.held_nodes and isinstance(process, Berth):
            await self._until(
                "reserving room",
                lambda: (process.metric("berth_gang_held_nodes") or 0) >= scenario.held_nodes,
                0.3,
            )
        await self._until_quiet()

    async def _steady_work(self, cpu_before: float) -> float:
        """CPU ms an event or call. The probes come second, as they would cost more than a few events do."""
        await asyncio.sleep(self.scenario.window - 0.01)  # Just short of the next event.
        count = self.events if self.scenario.cpu_per == "event" else self.calls.total()
        cpu_ms = 1000 * (self._cpu() - cpu_before) / max(1, count)
        with self._probing():
            await asyncio.sleep(self.scenario.window)
        return cpu_ms

    async def _finite_work(self, cpu_before: float) -> float:
        """CPU ms a pod, up to its last Event."""
        scenario, outcomes = self.scenario, self.outcomes
        if scenario.arrivals:  # A backlog before them is not stuck, and a probe would only queue behind it.
            before = self._cpu(), self._cpu_of_others()
            await self._until_all("binding the backlog", scenario.backlog, outcomes.bound)
            self.backlog_cpu = self._cpu() - before[0], self._cpu_of_others() - before[1]
        awaited = scenario.arrivals[:: -scenario.watch_every] or scenario.backlog
        keys = set(map(key, awaited))
        arrivals = (objects.create(watched(pod) if key(pod) in keys else pod) for pod in scenario.arrivals)
        with self._probing():
            await self._send(arrivals, scenario.arrivals_per_second)
            await self._until_all(
                f"getting pods {scenario.outcome}", awaited, getattr(outcomes, scenario.outcome)
            )
            await self._send(scenario.afterwards, 2 * scenario.arrivals_per_second)
        await self._until_quiet()
        return 1000 * (self._cpu() - cpu_before) / (len(scenario.backlog) + len(scenario.arrivals))

    async def _probe_figures(self) -> dict[str, float]:
        bound = self.outcomes.bound
        await self._briefly(lambda: all(each in bound for each in self.probes))
        waits = self._waits({each: self.sent[each] for each in self.probes if each in self.sent})
        return {
            "probes": len(self.probes),
            "probes_unbound": sum(each not in bound for each in self.probes),
            "probe_median_ms": float(np.median(waits)),
            "probe_longest_ms": max(waits),
        }

    def _binding_figures(self, began: float) -> dict[str, float]:
        figures = {}
        backlog = self._waits({key(pod): began for pod in self.scenario.backlog})
        arrivals = self._waits({key(pod): self.sent[key(pod)] for pod in self.scenario.arrivals})
        if backlog:
            bound = sum(key(pod) in self.outcomes.bound for pod in self.scenario.backlog)
            figures["pods_per_second"] = 1000 * bound / max(backlog)
            for name, seconds in zip(("backlog_cpu_ms", "others_cpu_ms"), self.backlog_cpu, strict=True):
                figures[name] = 1000 * seconds / len(backlog)
        for name, waits in (("backlog", backlog), ("bind", arrivals)):
            figures |= {f"{name}_p{rank}_ms": float(np.percentile(waits, rank)) for rank in (50, 99) if waits}
        return figures

    def _waits(self, since: dict[str, float]) -> list[float]:
        """In ms. A pod that is not bound counts with the time that it has waited so far."""
        now = time.monotonic()
        return [1000 * (self.outcomes.bound.get(each, now) - start) for each, start in since.items()]

    @contextlib.contextmanager
    def _probing(self) -> Iterator[None]:
        """Send probes for the length of a `with` block, and one at least."""
        timer: asyncio.TimerHandle

        def send_one() -> None:
            nonlocal timer
            pod = watched(observers.probe(len(self.probes)))
            self.probes.append(key(pod))
            self._write(objects.create(pod))
            timer = asyncio.get_running_loop().call_later(1 / PROBES_PER_SECOND, send_one)

        # Late enough to come after the first piece of work.
        timer = asyncio.get_running_loop().call_later(0.1, send_one)
        try:
            yield
            if not self.probes:
                timer.cancel()
                send_one()
        finally:
            timer.cancel()

    async def _send(self, each_write: Iterable[Write], per_second: float) -> None:
        """By the clock, so that a slow reply holds nothing back until many are unanswered."""
        start, room = time.monotonic(), asyncio.Semaphore(writes.IN_FLIGHT)
        replies = []
        for number, write in enumerate(each_write):
            await asyncio.sleep(max(0, start + number / per_second - time.monotonic()))
            await room.acquire()
            replies.append(self._write(write))
            replies[-1].add_done_callback(lambda _: room.release())
        if replies:
            await asyncio.wait(replies)

    def _write(self, write: Write) -> asyncio.Task[None]:
        method, _, body = write
        if method == "POST":
            self.sent[key(body)] = time.monotonic()
        else:
            self.events += 1
        return self.tasks.create_task(writes.write(self.session, *write))

    async def _until_all(self, what: str, pods: Sequence[Manifest], seen: Collection[str]) -> None:
        left = [key(pod) for pod in reversed(pods)]

        def none_left() -> bool:
            while left and left[-1] in seen:
                left.pop()
            return not left

        if not await self._until(what, none_left):
            print(
                f"  {sum(each not in seen for each in left)} of {len(pods)} pods were left", file=sys.stderr
            )

    async def _until_quiet(self) -> None:
        """Until it uses under a tenth of a core, by which time its Events are written. It may never do so."""
        limit = time.monotonic() + 2 * PATIENCE
        while time.monotonic() < limit:
            before = self._cpu()
            await asyncio.sleep(0.25)
            if self._cpu() - before < 0.025:
                return

    async def _until(self, what: str, done: Callable[[], bool], interval: float = 0.005) -> bool:
        if not (in_time := await self._poll(done, self.deadline, interval)):
            print(f"  unfinished: {what}", file=sys.stderr)
            self.unfinished = True
        return in_time

    async def _briefly(self, done: Callable[[], bool]) -> None:
        await self._poll(done, time.monotonic() + PATIENCE, 0.02)

    async def _poll(self, done: Callable[[], bool], limit: float, interval: float) -> bool:
        while self._is_alive():
            with contextlib.suppress(OSError):
                if done():
                    return True
            if time.monotonic() > limit:
                break
            await asyncio.sleep(interval)
        return False

    def _is_alive(self) -> bool:
        self._cpu()  # It cannot be read once the exit status has been.
        return self.process.returncode is None

    def _cpu(self) -> float:
        with contextlib.suppress(OSError):
            self.last_cpu = cpu_seconds(self.process)
        return self.last_cpu

    def _cpu_of_others(self) -> float:
        """Of those that share the cores with the scheduler."""
        return cpu_seconds(self.plane.apiserver) + cpu_seconds(self.plane.etcd) + time.process_time()

    def _memory(self, name: str) -> dict[str, float]:
        return {name: memory_mib(self.process, "VmRSS")} if self._is_alive() else {}
