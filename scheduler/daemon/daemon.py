"""The life of the process: sync, lead, schedule, and shut down."""

import asyncio
import contextlib
import gc
import math
import signal
import socket
import time
import uuid
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Any, NoReturn

import structlog
from yarl import URL

from scheduler.binder.bind_timeout import BindTimeout, longest_bind_timeout
from scheduler.binder.writer import Writer
from scheduler.cache.events import FINISHED_PODS
from scheduler.config import Config
from scheduler.daemon import plugin_metrics, scheduling
from scheduler.daemon.background import keep_running
from scheduler.daemon.dump import dump
from scheduler.daemon.effects import LiveEffects
from scheduler.daemon.freshness import pause_while_stale
from scheduler.daemon.gauges import read_gauges
from scheduler.daemon.heap import keep_trimming
from scheduler.daemon.metrics import Metrics
from scheduler.daemon.options import Options
from scheduler.daemon.own_pods import OwnPods
from scheduler.daemon.permissions import Permissions
from scheduler.daemon.plugin_check import PluginReport, try_plugins
from scheduler.daemon.rejections import note_rejection
from scheduler.daemon.server import Health, serving
from scheduler.daemon.server_version import ServerVersion
from scheduler.daemon.tasks import Tasks
from scheduler.extender import Extender
from scheduler.framework import NODES, PODS
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.lease import Elector, LeadershipLost
from scheduler.kube.reflector import Reflector
from scheduler.preemption.rules import protecting
from scheduler.runtime.registry import Registry

# Together these fit the 30 seconds that a pod has to terminate, with time left to release the Lease.
_BINDS_GRACE = 18.0
_REPORTS_GRACE = 4.0
_MIN_STUCK_SECONDS = 5.0
_DEFAULTS = Options()

_log = structlog.get_logger()


class _Stopped(Exception):
    """An orderly shutdown is complete."""


@contextlib.asynccontextmanager
async def assembled(
    config: Config, registry: Registry, credentials: Credentials, options: Options = _DEFAULTS
) -> AsyncIterator["Daemon"]:
    """Plugins are set up, and nothing has been sent. Raises `SetupError` or `ExtenderError`."""
    metrics = Metrics(profile.scheduler_name for profile in config.profiles)

    def forbidden() -> None:
        daemon.permissions.recheck_soon()

    async with connected(config, credentials, metrics, forbidden) as (client, extenders):
        daemon = Daemon(config, registry, client, extenders, metrics, options)
        yield daemon


@contextlib.asynccontextmanager
async def connected(
    config: Config,
    credentials: Credentials,
    metrics: Metrics,
    on_forbidden: Callable[[], None] = lambda: None,
) -> AsyncIterator[tuple[Client, list[Extender]]]:
    limits, host = config.client_connection, URL(credentials.server).host_port_subcomponent

    def observe(verb: str, code: str) -> None:
        metrics.api_requests(verb, code).inc()
        metrics.rest_requests(code, verb, host).inc()
        if code == "403":
            on_forbidden()

    async with contextlib.AsyncExitStack() as stack:
        client = Client(credentials, qps=limits.qps, burst=limits.burst, observe=observe)
        await stack.enter_async_context(client)
        yield client, [await stack.enter_async_context(Extender(each)) for each in config.extenders]


class Daemon:
    def __init__(
        self,
        config: Config,
        registry: Registry,
        client: Client,
        extenders: list[Extender],
        metrics: Metrics,
        options: Options,
    ) -> None:
        election = config.leader_election
        lease = (election.resource_namespace or "kube-system", election.resource_name)
        self._client = client
        self._metrics = metrics
        self._health = Health(stuck_after=max(election.lease_duration, _MIN_STUCK_SECONDS))
        self._stop = asyncio.Event()
        self._dump_wanted = asyncio.Event()
        # Not a TaskGroup, which waits for ever for a task that has swallowed its cancellation.
        self._core = Tasks()
        self._elector: Elector | None = None
        if election.leader_elect:
            self._elector = Elector(
                client,
                namespace=lease[0],
                name=lease[1],
                identity=f"{socket.gethostname()}_{uuid.uuid4()}",
                lease_duration=election.lease_duration,
                renew_deadline=election.renew_deadline,
                retry_period=election.retry_period,
            )
        self._leading = self._elector.leading if self._elector else lambda: True
        self._lease_name = lease[1] if self._elector else None
        lease_left = self._elector.seconds_left if self._elector else lambda: math.inf
        bind_timeout = BindTimeout(options.bind_timeout or longest_bind_timeout(election), lease_left)
        self._writer = Writer(client, self._leading, bind_timeout)
        self._effects = LiveEffects(config, registry, extenders, self._writer, metrics, options)
        self._scheduler = scheduler = self._effects.scheduler
        own_pods = OwnPods(scheduler.cache.pods, election.resource_namespace)
        scheduler.preemption.rules.append(protecting("own-pods", own_pods.includes))
        scheduler.cache.subscribe(partial(note_rejection, scheduler, metrics), to=[FINISHED_PODS])
        self._reflectors = [
            Reflector(client, feed.resource, feed, optional=feed.resource in scheduler.shared.optional_reads)
            for feed in scheduler.cache.feeds()
        ]
        self.permissions = Permissions(
            client, self._scheduler.shared, lease if self._elector else None, taints=options.preemption_taint
        )

    async def try_plugins(self) -> PluginReport:
        """For `berth check`. It writes nothing. Raises `KubeError`."""
        return await try_plugins(self._client, self._scheduler.shared, self._scheduler.frameworks)

    async def run(self, listener: socket.socket) -> int:
        """Until SIGTERM or SIGINT, or until the Lease is lost or a task dies. Returns the exit status."""
        loop = asyncio.get_running_loop()
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(stop_signal, self._stop.set)
        loop.add_signal_handler(signal.SIGUSR2, self._dump_wanted.set)
        with serving(listener, self._health, self._metrics, self._refresh_gauges, self._not_ready):
            self._start(self._live())
            try:
                await self._core.supervise()
            except _Stopped:
                return 0
            except LeadershipLost as lost:
                _log.error("lost the lease; exiting", error=str(lost))
            except Exception:
                _log.exception("a core task failed; exiting")
            finally:
                await self._core.end()
        return 1

    async def _live(self) -> NoReturn:
        scheduler, effects = self._scheduler, self._effects
        self._start(
            self._health.beat(self._tick),
            self.permissions.run(),
            keep_trimming(),
            effects.tasks.supervise(),
            effects.extender_calls.supervise(),
        )
        self._start(effects.conditions.run(), effects.recorder.run(), self._dump())
        self._start(effects.binder.long_waits.run(effects.conditions.report_placed))
        for framework in scheduler.frameworks.values():
            self._start(*(keep_running(framework, name) for name in framework.plugins))
        leading = self._core.spawn(self._lead())
        await self._stop.wait()
        _log.info("shutting down")
        leading.cancel()
        await self._shut_down()
        raise _Stopped

    def _start(self, *work: Coroutine[Any, Any, Any]) -> None:
        """Core tasks: if one fails, all are cancelled."""
        for each in work:
            self._core.spawn(each)

    async def _lead(self) -> None:
        elector = self._elector
        # With the Lease in hand before the first list, that list need not be repeated.
        if elector and not await elector.try_acquire():
            _log.info("standing by")
        self._start(*(reflector.run() for reflector in self._reflectors))
        if elector:
            await elector.acquire()
            self._start(elector.hold())
        # A list that began after the takeover shows all that earlier leaders wrote.
        await self._sync(since=elector.acquired_at if elector else -math.inf)
        self._start(
            *(pause_while_stale(r, self._writer) for r in self._reflectors if r.resource in (PODS, NODES))
        )
        version = ServerVersion(self._client, self._scheduler.cache)
        await version.read()
        self._start(self._effects.taints.run(), version.follow())
        await scheduling.schedule(self._effects)

    async def _dump(self) -> None:
        """One at a time, since each lists the whole cluster."""
        while await self._dump_wanted.wait():
            self._dump_wanted.clear()
            await dump(self._client, self._scheduler.cache, self._scheduler.queue)

    async def _sync(self, since: float) -> None:
        started = time.monotonic()
        await asyncio.gather(*(reflector.synced(since) for reflector in self._reflectors))
        cache = self._scheduler.cache
        # What is cached now lives long, and need not be searched for cycles again and again.
        gc.freeze()
        seconds = round(time.monotonic() - started, 3)
        _log.info("scheduling", nodes=len(cache.nodes), pods=len(cache.pods), sync_seconds=seconds)

    async def _shut_down(self) -> None:
        effects, answered = self._effects, True
        try:
            await asyncio.wait_for(scheduling.finish(effects), _BINDS_GRACE)
        except TimeoutError:
            _log.warning("some writes are still unanswered, so the lease is left to run out")
            answered = False
        last_writes = (
            self._effects.taints.remove_all(),
            effects.conditions.drain(),
            effects.recorder.drain(),
        )
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*last_writes), _REPORTS_GRACE)
        if self._elector and answered:
            await self._elector.release()

    def _tick(self, lag: float) -> None:
        self._metrics.loop_lag.observe(lag)
        if not self._effects.is_scheduling and all(reflector.has_synced for reflector in self._reflectors):
            self._scheduler.run_timers()  # On a standby they would otherwise pile up.

    def _refresh_gauges(self) -> None:
        scheduler = self._scheduler
        gauges = read_gauges(
            scheduler,
            self._reflectors,
            leading=self._leading(),
            lease_name=self._lease_name,
            binding_cycles=self._effects.binder.in_progress,
        )
        self._metrics.gauges = gauges + plugin_metrics.collect(scheduler.frameworks.values())

    def _not_ready(self) -> list[str]:
        """A standby is ready. So is a replica whose API server has gone away, which alerts report."""
        problems = ["shutting down"] if self._stop.is_set() else []
        problems += [f"missing permission: {permission}" for permission in self.permissions.missing]
        if not self.permissions.checked:
            problems.append("permissions have not been checked yet")
        if self._elector and self._elector.problem and not self._elector.has_seen_lease:
            problems.append(self._elector.problem)
        for reflector in self._reflectors:
            if not reflector.has_synced:
                problems.append(reflector.problem or f"{reflector.resource} have not been listed yet")
        return list(dict.fromkeys(problems))
