"""Runs kopf with the handlers of this package. Every replica is active."""

import asyncio
import contextlib
import itertools
import logging
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import kopf

from scheduler.controller import health, login, webhook
from scheduler.controller.gangs import GangJobs
from scheduler.controller.leader import LeasePoller
from scheduler.controller.watches import Watches
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.listing import PAGE_SIZE

# Without an identity kopf makes one from the user's name, and a container's uid may have no name.
# Only peering uses it, which is off. kopf does not export its type.
_IDENTITY: Any = "berth-controller"


@dataclass(frozen=True, kw_only=True)
class WebhookOptions:
    scheduler_name: str
    lease_namespace: str
    lease_name: str
    host: str  # empty for every address
    port: int
    certificate: Path
    key: Path


async def run(
    credentials: Credentials, options: WebhookOptions | None, *, gang_jobs: bool, probes: socket.socket | None
) -> None:
    """Returns after SIGTERM or SIGINT, which kopf handles."""
    registry, settings = kopf.OperatorRegistry(), _settings()
    watches = Watches()
    checks: list[health.Check] = [watches.problem]
    login.register(registry, credentials, watches)
    async with Client(credentials) as client, asyncio.TaskGroup() as tasks:
        background: list[asyncio.Task[None]] = []
        if options:
            poller = LeasePoller(client, options.lease_namespace, options.lease_name)
            await poller.poll()
            background.append(tasks.create_task(poller.run(), name="poll the lease"))
            webhook.register(registry, options.scheduler_name, poller.leadership)
            # `admission.managed` stays unset: the chart owns the webhook configuration.
            settings.admission.server = server = webhook.Server(
                kopf.WebhookServer(
                    addr=options.host, port=options.port, certfile=options.certificate, pkeyfile=options.key
                )
            )
            checks += [poller.problem, server.problem]
        if gang_jobs:
            gangs = GangJobs(client)
            gangs.register(registry, settings, watches)
            checks.append(gangs.problem)
            background.append(tasks.create_task(gangs.run(), name="keep the PodGroups of Jobs"))
        # On exit kopf waits for every task that is younger than itself, so let these start theirs first.
        await asyncio.sleep(0)

        for name in ("kopf.objects", "aiohttp.access"):  # each writes a line for every pod
            logging.getLogger(name).setLevel(logging.WARNING)
        async with health.serving(probes, checks) if probes else contextlib.nullcontext():
            await kopf.operator(
                registry=registry, settings=settings, clusterwide=True, standalone=True, identity=_IDENTITY
            )
        for task in background:
            task.cancel()


def _settings() -> kopf.OperatorSettings:
    """Handlers here are `on.mutate` and `on.event` only: the other kinds write on the objects they see."""
    settings = kopf.OperatorSettings()
    settings.persistence.finalizer = "berth.scheduler/controller"  # else kopf strips other operators' default
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.watching.chunk_size = PAGE_SIZE
    settings.networking.request_timeout = 30
    settings.networking.error_backoffs = itertools.repeat(2)  # outlast the API server's absence
    return settings
