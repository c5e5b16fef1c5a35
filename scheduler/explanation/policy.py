"""The config that `explain` uses: a file's, an installed release's, or the default one."""

import copy
import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from scheduler.config import Config, ConfigError, load_config, parse_config
from scheduler.config.documents import Document, DocumentError, read_documents, read_file
from scheduler.config.errors import show
from scheduler.config.locate import LIMITS, find_config
from scheduler.config.presets import PRESETS
from scheduler.framework import resource
from scheduler.kube.client import Client, path
from scheduler.kube.errors import ApiError
from scheduler.runtime.registry import Registry
from scheduler.simulation.kinds import DEPLOYMENTS
from scheduler.simulation.objects import Manifest, dig

_CONFIG_MAPS = resource("v1", "ConfigMap", "configmaps")
_RELEASES = "app.kubernetes.io/name=berth,app.kubernetes.io/component=scheduler"
# A profile must have a plugin at these points. Neither bears on where one pod fits.
_FALLBACK_PLUGINS = {"queueSort": "PrioritySort", "bind": "DefaultBinder"}


@dataclass(frozen=True)
class Policy:
    config: Config
    source: str
    left_out: tuple[str, ...] = ()
    """Plugins that the config enables and whose code is not loaded."""

    def serves(self, scheduler_name: str) -> bool:
        return any(profile.scheduler_name == scheduler_name for profile in self.config.profiles)

    def caveats(self) -> list[str]:
        if not self.left_out:
            return []
        return [
            f"Plugins left out: {', '.join(self.left_out)}. Name their folder with --plugin-dir to run them."
        ]


def from_file(file: Path | None, registry: Registry, preset: str | None = None) -> Policy:
    """With no file, the default. Raises `ConfigError`."""
    try:
        pruned = _pruned(read_file(file, LIMITS), str(file), registry, preset) if file else None
    except DocumentError as error:
        raise ConfigError(str(error)) from None
    source = str(file or (f"the preset {preset}" if preset else "the default profile"))
    return pruned or Policy(load_config(file, registry.catalog(), preset=preset, offline=True), source)


async def installed(
    client: Client, registry: Registry, preset: str | None = None
) -> tuple[list[Policy], list[str]]:
    """The configs of the cluster's releases, and a sentence for each that could not be read.

    Each has its release's preset, unless one is given.
    """
    advice = "Give the scheduler's config with --config."
    try:
        body = await client.request("GET", path(DEPLOYMENTS), params={"labelSelector": _RELEASES})
    except ApiError as error:
        if error.code != 403:
            raise
        return [], [f"You may not list deployments.apps, so berth's installed config was not found. {advice}"]
    policies, gaps = [], []
    for deployment in msgspec.json.decode(body).get("items") or ():
        namespace = deployment["metadata"]["namespace"]
        for volume in dig(deployment, "spec", "template", "spec").get("volumes", ()):
            if volume["name"] != "config" or not (name := dig(volume, "configMap").get("name")):
                continue
            source = f"ConfigMap {namespace}/{name}"
            try:
                found = msgspec.json.decode(await client.request("GET", path(_CONFIG_MAPS, namespace, name)))
                data = dig(found, "data").get("config.yaml", "").encode()
                own = preset or _preset_of(deployment)
                pruned = _pruned(read_documents(data, source, LIMITS), source, registry, own)
                policies.append(
                    pruned or Policy(parse_config(data, registry.catalog(), source, preset=own), source)
                )
            except (ApiError, ConfigError, DocumentError) as error:
                gaps.append(f"The installed config in {source} was not read: {error}. {advice}")
    return policies, gaps


def _preset_of(deployment: Manifest) -> str | None:
    containers = dig(deployment, "spec", "template", "spec").get("containers", ())
    words = [word for each in containers for arg in each.get("args", ()) for word in arg.split("=", 1)]
    name: str | None = dict(itertools.pairwise(words)).get("--preset")
    if name and name not in PRESETS:
        raise ConfigError(f"this version of berth does not know its preset {show(name)}")
    return name


def _pruned(documents: list[Document], source: str, registry: Registry, preset: str | None) -> Policy | None:
    """The config without the plugins that the registry lacks, or None if it names none."""
    data = copy.deepcopy(find_config(documents, source).document.value)
    known, left_out = registry.catalog().plugins, set[str]()

    def prune(holder: Any, key: str) -> bool:
        entries = _mappings(holder, key)
        unknown = [
            each for each in entries if isinstance(each.get("name"), str) and each["name"] not in known
        ]
        if unknown:
            left_out.update(each["name"] for each in unknown)
            holder[key] = [each for each in holder[key] if each not in unknown]
        return bool(unknown)

    for profile in _mappings(data, "profiles"):
        plugins = profile.get("plugins")
        if isinstance(plugins, dict) and [point for point in plugins if prune(plugins[point], "enabled")]:
            prune(profile, "pluginConfig")
            for point, name in _FALLBACK_PLUGINS.items():
                plugins[point] = {"enabled": [{"name": name}], "disabled": [{"name": "*"}]}
    if not left_out:
        return None
    return Policy(
        parse_config(data, registry.catalog(), source, preset=preset, offline=True),
        source,
        tuple(sorted(left_out)),
    )


def _mappings(holder: Any, key: str) -> list[dict[str, Any]]:
    """Whatever has another shape is left for the config's own reader to report."""
    items = holder.get(key) if isinstance(holder, dict) else None
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
