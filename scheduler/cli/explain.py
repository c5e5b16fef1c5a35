"""`berth explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scheduler.cli.options import (
    BAD_USAGE,
    FAILURE,
    ConfigFile,
    Context,
    Kubeconfig,
    KubernetesVersionFlag,
    PluginDir,
    PresetFlag,
    fail,
    kubernetes_version_of,
)
from scheduler.cli.simulate import Output, offline_work

if TYPE_CHECKING:
    from scheduler.runtime.registry import Registry


def explain(
    pod: Annotated[
        str,
        typer.Argument(
            metavar="POD", help="NAME or NAMESPACE/NAME; or a workload, such as job/NAME or deploy/NAME."
        ),
    ],
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="By default, the context's.")
    ] = None,
    snapshot: Annotated[
        list[Path] | None,
        typer.Option("--snapshot", "-f", metavar="FILE", help="Read this, not the cluster. May be repeated."),
    ] = None,
    config: ConfigFile = None,
    preset: PresetFlag = None,
    plugin_dir: PluginDir = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    kubernetes_version: KubernetesVersionFlag = None,
    output: Output = "text",
) -> None:
    """Say why a pod or a workload is pending, and what would make it fit."""
    import uvloop

    from scheduler.cli import explain_report, terminal
    from scheduler.explanation import cases, explanation
    from scheduler.explanation.workloads import Prefix
    from scheduler.kube.client import Client
    from scheduler.kube.credentials import Credentials
    from scheduler.kube.errors import KubeError
    from scheduler.loading import load_registry
    from scheduler.simulation.simulation import config_notes

    version = kubernetes_version_of(kubernetes_version)
    word, _, name = pod.rpartition("/")
    prefix = None if word in ("", "po", "pod", "pods") else Prefix(word, namespace in (None, word))
    if not name or "/" in word or not pod.isprintable():
        raise typer.BadParameter(f"expected NAME, KIND/NAME or NAMESPACE/NAME, not {pod!r}", param_hint="POD")

    async def from_cluster(registry: "Registry") -> cases.Case:
        credentials = Credentials.load(kubeconfig, context)
        async with Client(credentials) as client:
            return await cases.from_cluster(
                client,
                namespace or credentials.namespace or "default",
                name,
                config,
                registry,
                version,
                preset,
                prefix,
            )

    try:
        with offline_work():
            # A config from the cluster must not choose what code runs with the caller's credentials.
            registry = load_registry(plugin_dir, entry_points=False)
            if snapshot:
                case = cases.from_files(
                    snapshot, namespace or "default", name, config, registry, version, preset, prefix
                )
            else:
                case = uvloop.run(from_cluster(registry))
            case.notes += config_notes(case.policy.config)
            found = explanation.explain(case)
    except cases.ExplainError as error:
        # What stands before the slash is no kind, and -n names another namespace.
        is_misuse = prefix and not prefix.may_be_namespace and not prefix.known_kinds()
        fail(error, BAD_USAGE if is_misuse else FAILURE)
    except KubeError as error:
        fail(error, FAILURE)
    if output == "json":
        terminal.print_json(found.as_json())
    else:
        explain_report.report(terminal.console(), found, wide=output == "wide")
