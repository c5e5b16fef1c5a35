"""The life of the process in shadow mode. It sends the API server nothing but reads, and takes no Lease."""

import asyncio
import contextlib
import gc
import signal
import socket
from collections.abc import AsyncIterator
from typing import NoReturn

import structlog

from scheduler.clock import RealClock
from scheduler.config import Config
from scheduler.daemon import plugin_metrics
from scheduler.daemon.background import keep_running
from scheduler.daemon.daemon import connected
from scheduler.daemon.gauges import read_gauges
from scheduler.daemon.heap import keep_trimming
from scheduler.daemon.metrics import Metrics
from scheduler.daemon.permissions import Permissions
from scheduler.daemon.plugin_check import PluginReport, try_plugins
from scheduler.daemon.server import Health, serving
from scheduler.daemon.server_version import ServerVersion
from scheduler.daemon.tasks import Tasks
from scheduler.extender import Extender
from scheduler.framework import PODS
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.reflector import Reflector
from scheduler.runtime.registry import Registry
from scheduler.shadow.comparison import Comparison
from scheduler.shadow.findings import Findings
from scheduler.shadow.judge import Judge
from scheduler.shadow.profiles import Profiles, for_shadowing

_IDLE_SECONDS = 0.1
_STUCK_SECONDS = 15.0

_log = structlog.get_logger()


class _Stopped(Exception):
    pass


@contextlib.asynccontextmanager
async def shadowing(
    config: Config, registry: Registry, credentials: Credentials, scheduler_name: str
) -> AsyncIterator["ShadowDaemon"]:
    """Plugins are set up, and nothing has been sent. Raises `SetupError` or `ExtenderError`."""
    profiles, metrics = for_shadowing(config, registry, scheduler_name), Metrics(())
    async with connected(profiles.config, credentials, metrics) as (client, extenders):
        yield ShadowDaemon(profiles, registry, client, extenders, metrics)


class ShadowDaemon:
    def __init__(
        self,
        profiles: Profiles,
        registry: Registry,
        client: Client,
        extenders: list[Extender],
        metrics: Metrics,
    ) -> None:
        judge = Judge(profiles, registry, extenders, metrics, RealClock())
        self._scheduler_name = profiles.berths
        self._client = client
        self._metrics = metrics
        self._scheduler = judge.scheduler
        self._findings = Findings(profiles.berths, metrics.registry)
        self._comparison = Comparison(judge, profiles, self._findings, self._is_watching)
        optional = judge.scheduler.shared.optional_reads
        self._reflectors = [
            Reflector(client, feed.resource, feed, optional=feed.resource in optional)
            for feed in self._comparison.feeds
        ]
        self._essential = [each for each in self._reflectors if each.resource not in optional]
        self._pod_watch = next(each for each in self._reflectors if each.resource == PODS)
        self._health = Health(_STUCK_SECONDS)
        self._stop = asyncio.Event()
        self._tasks = Tasks()
        self._is_comparing = False
        self.permissions = Permissions(client, judge.scheduler.shared, None, taints=False, read_only=True)
        """For `berth check`. While it runs, the watches say what they lack."""

    async def try_plugins(self) -> PluginReport:
        return await try_plugins(self._client, self._scheduler.shared, self._scheduler.frameworks)

    async def run(self, listener: socket.socket) -> int:
        """Until SIGTERM or SIGINT, or until a task dies. Returns the exit status."""
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop_signal, self._stop.set)
        documents = {"/shadow": self._findings.as_json}
        with serving(listener, self._health, self._metrics, self._refresh_gauges, self._not_ready, documents):
            beat = self._health.beat(self._metrics.loop_lag.observe)
            for work in (beat, keep_trimming(), self._compare(), self._wait_for_stop()):
                self._tasks.spawn(work)
            try:
                await self._tasks.supervise()
            except _Stopped:
                return 0
            except Exception:
                _log.exception("a core task failed; exiting")
            finally:
                await self._tasks.end()
        return 1

    async def _wait_for_stop(self) -> NoReturn:
        await self._stop.wait()
        _log.info("shutting down")
        raise _Stopped

    async def _compare(self) -> NoReturn:
        comparison, cache = self._comparison, self._scheduler.cache
        for framework in self._scheduler.frameworks.values():
            framework.mention_unused_plugins()
            for name in framework.guards:  # Users' plugins. The built-in ones' tasks are there to write.
                self._tasks.spawn(keep_running(framework, name))
        for reflector in self._reflectors:
            self._tasks.spawn(reflector.run())
        await asyncio.gather(*(reflector.synced() for reflector in self._reflectors))
        version = ServerVersion(self._client, cache)
        await version.read()
        self._tasks.spawn(version.follow())
        await comparison.load()
        gc.freeze()
        self._is_comparing = True
        _log.info("shadowing", scheduler=self._scheduler_name, nodes=len(cache.nodes), pods=len(cache.pods))
        self._mention_unused_name()
        while True:
            was_busy = await comparison.step()
            await asyncio.sleep(0 if was_busy else _IDLE_SECONDS)

    def _mention_unused_name(self) -> None:
        """With a misspelt name nothing is compared, which would look like no differences."""
        names = {pod.scheduler_name for pod in self._scheduler.cache.pods}
        if names and self._scheduler_name not in names:
            _log.warning(
                "no pod names this scheduler", scheduler=self._scheduler_name, named=sorted(names)[:10]
            )

    def _is_watching(self) -> bool:
        all_work = all(each.has_synced and not each.problem for each in self._essential)
        return all_work and not self._pod_watch.unwatched_for

    def _refresh_gauges(self) -> None:
        scheduler, reflectors = self._scheduler, self._reflectors
        gauges = read_gauges(scheduler, reflectors, leading=False, lease_name=None, binding_cycles=0)
        # Those with kube-scheduler's names would be added to the other scheduler's on its dashboards.
        own = [each for each in gauges if each.name.startswith("berth_")]
        self._metrics.gauges = own + plugin_metrics.collect(scheduler.frameworks.values())

    def _not_ready(self) -> list[str]:
        problems = [each.problem for each in self._essential if each.problem]
        return list(dict.fromkeys(problems)) or (
            [] if self._is_comparing else ["the cluster has not been read yet"]
        )
