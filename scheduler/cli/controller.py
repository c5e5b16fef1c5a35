"""`berth controller`."""

import asyncio
import os
import re
import signal
import ssl
from pathlib import Path
from typing import Annotated

import typer

from scheduler.cli.imports import import_structlog_without_rich
from scheduler.cli.options import FAILURE, Context, Kubeconfig, LogLevel, address, fail, listening_socket

_LABEL = re.compile("[a-z0-9]([-a-z0-9]*[a-z0-9])?")


def controller(
    gang_jobs: Annotated[
        bool, typer.Option(help="Keep a PodGroup for each Job that is annotated as a gang.")
    ] = True,
    cert_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Serve the webhook, with the tls.crt and tls.key in DIR."),
    ] = None,
    lease: Annotated[
        str | None, typer.Option(metavar="NAMESPACE/NAME", help="The scheduler's Lease, for the webhook.")
    ] = None,
    scheduler_name: Annotated[str, typer.Option(metavar="NAME", help="The name to give to pods.")] = "berth",
    listen: Annotated[
        str,
        typer.Option(metavar="HOST:PORT", help="Where to serve the webhook. No host means every address."),
    ] = "127.0.0.1:9443",
    metrics_listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Serve /metrics, /livez and /readyz here, in plain HTTP."),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    log_level: LogLevel = "info",
) -> None:
    """Make gangs of annotated Jobs, and serve the webhook that sends a namespace's pods to berth."""
    if (cert_dir is None) != (lease is None):
        raise typer.BadParameter("the webhook needs both", param_hint="--cert-dir and --lease")
    if not (gang_jobs or cert_dir):
        raise typer.BadParameter("without --cert-dir there is nothing to do", param_hint="--no-gang-jobs")
    if not _is_name(scheduler_name):  # the API server would refuse every pod that got it
        raise typer.BadParameter(f"{scheduler_name!r} is not a DNS name", param_hint="--scheduler-name")
    lease_namespace, _, lease_name = (lease or "").partition("/")
    if lease is not None and not (_is_name(lease_namespace) and _is_name(lease_name)):
        raise typer.BadParameter(f"expected NAMESPACE/NAME, not {lease!r}", param_hint="--lease")
    host, port = address(listen)
    probes = None if metrics_listen is None else listening_socket(metrics_listen, "--metrics-listen")
    key_pair = _key_pair(cert_dir) if cert_dir else None

    # kopf handles SIGTERM only once it has begun work, and a container's first process would ignore it.
    # Until then nothing has been written, and an exception could be lost in one of kopf's tasks.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))

    import_structlog_without_rich()
    # kopf takes most of a second to import, which no other command should pay.
    from scheduler import logs
    from scheduler.controller import operator
    from scheduler.kube.credentials import Credentials, CredentialsError

    try:
        credentials = Credentials.load(kubeconfig, context)
    except CredentialsError as error:
        raise typer.BadParameter(str(error), param_hint="--kubeconfig") from None
    webhook = None
    if key_pair:
        webhook = operator.WebhookOptions(
            scheduler_name=scheduler_name,
            lease_namespace=lease_namespace,
            lease_name=lease_name,
            host=host,
            port=port,
            certificate=key_pair[0],
            key=key_pair[1],
        )
    logs.configure(log_level)
    try:
        asyncio.run(operator.run(credentials, webhook, gang_jobs=gang_jobs, probes=probes))
    except* OSError as errors:
        fail(f"cannot serve on {listen}: {errors.exceptions[0]}", FAILURE)


def _is_name(text: str) -> bool:
    return len(text) <= 253 and all(_LABEL.fullmatch(label) for label in text.split("."))


def _key_pair(directory: Path) -> tuple[Path, Path]:
    certificate, key = directory / "tls.crt", directory / "tls.key"
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        cause = "not a matching PEM pair" if isinstance(error, ssl.SSLError) else error.strerror
        message = f"cannot load tls.crt and tls.key from {directory}: {cause}"
        raise typer.BadParameter(message, param_hint="--cert-dir") from None
    return certificate, key
