"""Flags that several commands share, and how a command fails."""

import re
import socket
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer

from scheduler.model.kubernetes_version import KubernetesVersion

BAD_USAGE = 2
FAILURE = 1

ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A KubeSchedulerConfiguration.")
]
PresetName = Literal["gpu"]  # Not read from the table of presets, whose import would slow --help.
PresetFlag = Annotated[
    PresetName | None,
    typer.Option("--preset", help="Defaults for a shared GPU cluster, under what the config says."),
]
Kubeconfig = Annotated[
    Path | None, typer.Option("--kubeconfig", metavar="FILE", help="The kubeconfig to use.")
]
Context = Annotated[str | None, typer.Option("--context", metavar="NAME", help="The context to use.")]
PluginDir = Annotated[
    Path | None, typer.Option("--plugin-dir", metavar="DIR", help="A folder of Python plugins.")
]
KubernetesVersionFlag = Annotated[
    str | None,
    typer.Option(
        "--kubernetes-version",
        metavar="VERSION",
        help="Score as this release does, such as 1.36. By default, that of the input, or else 1.34.",
    ),
]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    typer.Option("--log-level", case_sensitive=False, help="The least severe level to log."),
]


def kubernetes_version_of(text: str | None) -> KubernetesVersion | None:
    try:
        return None if text is None else KubernetesVersion.parse(text)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--kubernetes-version") from None


def address(text: str, flag: str = "--listen") -> tuple[str, int]:
    """The host and port of `--listen`. No host means every address."""
    host, colon, port = text.rpartition(":")
    if not (colon and re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536):
        raise typer.BadParameter(f"expected HOST:PORT, not {text!r}", param_hint=flag)
    return host.strip("[]"), int(port)


def listening_socket(text: str, flag: str = "--listen") -> socket.socket:
    host, port = address(text, flag)
    try:
        if not host and socket.has_dualstack_ipv6():
            return socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        fail(f"cannot listen on {text}: {error.strerror}", FAILURE)


def printable(text: str) -> str:
    """Text from files or from the cluster, with nothing in it that a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def fail(cause: object, status: int = BAD_USAGE) -> NoReturn:
    typer.echo(f"berth: {printable(str(cause))}", err=True)
    raise typer.Exit(status)
