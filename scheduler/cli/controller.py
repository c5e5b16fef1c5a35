"""`berth controller`."""

import asyncio
import re
import ssl
from pathlib import Path
from typing import Annotated

import typer

from scheduler.cli.options import FAILURE, Context, Kubeconfig, LogLevel, address, fail

_LABEL = re.compile("[a-z0-9]([-a-z0-9]*[a-z0-9])?")


def controller(
    lease: Annotated[str, typer.Option(metavar="NAMESPACE/NAME", help="The scheduler's Lease.")],
    cert_dir: Annotated[Path, typer.Option(metavar="DIR", help="Holds the webhook's tls.crt and tls.key.")],
    scheduler_name: Annotated[str, typer.Option(metavar="NAME", help="The name to give to pods.")] = "berth",
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to serve HTTPS. No host means every address.")
    ] = "127.0.0.1:9443",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    log_level: LogLevel = "info",
) -> None:
    """Serve the webhook that sends a namespace's pods to berth."""
    if not _is_name(scheduler_name):  # the API server would refuse every pod that got it
        raise typer.BadParameter(f"{scheduler_name!r} is not a DNS name", param_hint="--scheduler-name")
    lease_namespace, _, lease_name = lease.partition("/")
    if not (_is_name(lease_namespace) and _is_name(lease_name)):
        raise typer.BadParameter(f"expected NAMESPACE/NAME, not {lease!r}", param_hint="--lease")
    host, port = address(listen)
    certificate, key = _key_pair(cert_dir)

    # kopf takes most of a second to import, which no other command should pay.
    from scheduler import logs
    from scheduler.controller import operator
    from scheduler.kube.credentials import Credentials, CredentialsError

    try:
        credentials = Credentials.load(kubeconfig, context)
    except CredentialsError as error:
        raise typer.BadParameter(str(error), param_hint="--kubeconfig") from None
    options = operator.Options(
        scheduler_name=scheduler_name,
        lease_namespace=lease_namespace,
        lease_name=lease_name,
        host=host,
        port=port,
        certificate=certificate,
        key=key,
    )
    logs.configure(log_level)
    try:
        asyncio.run(operator.run(credentials, options))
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
