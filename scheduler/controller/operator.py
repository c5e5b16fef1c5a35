"""Runs kopf with the handlers of this package. Every replica is active."""

import asyncio
import itertools
import logging
from dataclasses import dataclass
from pathlib import Path

import kopf

from scheduler.controller import login, webhook
from scheduler.controller.leader import LeasePoller
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials


@dataclass(frozen=True, kw_only=True)
class Options:
    scheduler_name: str
    lease_namespace: str
    lease_name: str
    host: str  # empty for every address
    port: int
    certificate: Path
    key: Path


async def run(credentials: Credentials, options: Options) -> None:
    """Returns after SIGTERM or SIGINT, which kopf handles."""
    async with Client(credentials) as client, asyncio.TaskGroup() as tasks:
        poller = LeasePoller(client, options.lease_namespace, options.lease_name)
        await poller.poll()
        # Started before kopf, which on exit waits for every task that is younger than itself.
        polling = tasks.create_task(poller.run(), name="poll the lease")

        registry = kopf.OperatorRegistry()
        login.register(registry, credentials)
        webhook.register(registry, options.scheduler_name, poller.leadership)

        for name in ("kopf.objects", "aiohttp.access"):  # each writes a line for every pod
            logging.getLogger(name).setLevel(logging.WARNING)
        await kopf.operator(registry=registry, settings=_settings(options), clusterwide=True, standalone=True)
        polling.cancel()


def _settings(options: Options) -> kopf.OperatorSettings:
    """Handlers here are `on.mutate` and `on.event` only: the other kinds write on the objects they see."""
    settings = kopf.OperatorSettings()
    settings.persistence.finalizer = "berth.scheduler/controller"  # else kopf strips other operators' default
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.networking.request_timeout = 30
    settings.networking.error_backoffs = itertools.repeat(2)  # outlast the API server's absence
    # `admission.managed` stays unset: the chart owns the webhook configuration.
    settings.admission.server = kopf.WebhookServer(
        addr=options.host, port=options.port, certfile=options.certificate, pkeyfile=options.key
    )
    return settings
