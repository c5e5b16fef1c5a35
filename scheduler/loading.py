"""Finding plugin classes: the built-in ones, and users' own."""

import importlib
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from scheduler.engine.registry import Registry
from scheduler.framework import Plugin
from scheduler.plugins.defaults import DEFAULT_PLUGINS, IDLE_POINTS


class LoadError(Exception):
    """A plugin's code cannot be loaded."""


def registry_with(plugins: Sequence[type[Plugin]] = ()) -> Registry:
    """The built-in plugins and these."""
    built_in = {plugin.__name__: plugin for plugin, _ in DEFAULT_PLUGINS}
    added: dict[str, type[Plugin]] = {}
    for plugin in dict.fromkeys(plugins):
        if twin := built_in.get(plugin.__name__) or added.get(plugin.__name__):
            raise LoadError(
                f"two plugins are named {plugin.__name__}: in {twin.__module__} and in {plugin.__module__}"
            )
        added[plugin.__name__] = plugin
    defaults = [(plugin.__name__, weight) for plugin, weight in DEFAULT_PLUGINS]
    return Registry(built_in, defaults, IDLE_POINTS, added)


def load_registry(plugin_dir: Path | None) -> Registry:
    return registry_with(_from_directory(plugin_dir) if plugin_dir else ())


def _from_directory(directory: Path) -> list[type[Plugin]]:
    if not directory.is_dir():
        raise LoadError(f"{directory}: not a directory")
    sys.path.append(str(directory.absolute()))
    return [plugin for file in sorted(directory.glob("[!._]*.py")) for plugin in _plugins_in(_import(file))]


def _import(file: Path) -> ModuleType:
    try:
        return importlib.import_module(file.stem)
    except Exception as error:
        line = getattr(error, "lineno", None) or traceback.extract_tb(error.__traceback__)[-1].lineno
        raise LoadError(f"{file}:{line}: {type(error).__name__}: {error}") from error


def _plugins_in(module: ModuleType) -> list[type[Plugin]]:
    return [
        value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Plugin)
        if value.__module__ == module.__name__ and not name.startswith("_")
    ]
