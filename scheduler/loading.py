"""Finding plugin classes: the built-in ones, and users' own. Private."""

import importlib
import importlib.abc
import importlib.util
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import metadata
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import structlog

from scheduler.framework import Plugin
from scheduler.plugins.defaults import DEFAULT_PLUGINS, IDLE_POINTS, OPTIONAL_PLUGINS
from scheduler.runtime import faults
from scheduler.runtime.registry import Registry
from scheduler.runtime.validation import mistakes, place_of

ENTRY_POINT_GROUP = "berth.plugins"

# A mounted ConfigMap keeps its real files in hidden folders, such as `..data`.
_NOT_PLUGINS = (".*", "_*", "test_*.py", "*_test.py", "conftest.py", "tests")

_serial = itertools.count(1)


class LoadError(Exception):
    """A plugin's code cannot be loaded."""


def registry_with(plugins: Sequence[type[Plugin]] = ()) -> Registry:
    """The built-in plugins and these."""
    built_in = {plugin.__name__: plugin for plugin in (*dict(DEFAULT_PLUGINS), *OPTIONAL_PLUGINS)}
    added: dict[str, type[Plugin]] = {}
    for plugin in dict.fromkeys(plugins):
        name = plugin.__name__
        if name in built_in:
            raise LoadError(f"{place_of(plugin)}: two plugins are named {name}: this and a built-in one")
        if twin := added.get(name):
            raise LoadError(f"{place_of(plugin)}: two plugins are named {name}: this and {place_of(twin)}")
        for definition, cause in mistakes(plugin):
            raise LoadError(f"{place_of(definition if callable(definition) else plugin)}: {cause}")
        added[name] = plugin
    defaults = [(plugin.__name__, weight) for plugin, weight in DEFAULT_PLUGINS]
    return Registry(built_in, defaults, IDLE_POINTS, added)


def load_registry(plugin_dir: Path | None, *, entry_points: bool = True) -> Registry:
    """Without `entry_points`, no code runs but that in `plugin_dir`."""
    installed = list(_from_entry_points()) if entry_points else []
    return registry_with(installed + (_from_directory(plugin_dir) if plugin_dir else []))


def _from_entry_points() -> Iterator[type[Plugin]]:
    for entry in metadata.entry_points(group=ENTRY_POINT_GROUP):
        source = f"entry point {entry.name} = {entry.value}"
        try:
            loaded = faults.contain(faults.STARTUP_SECONDS, entry.load)
        except Exception as error:
            parts = (source, faults.locate(error, None), faults.describe(error))
            raise LoadError(": ".join(filter(None, parts))) from error
        found = _plugins_in(loaded, entry.module) if isinstance(loaded, ModuleType) else [loaded]
        if not found or not all(map(_is_plugin, found)):
            raise LoadError(f"{source}: expected a subclass of Plugin, or a module that defines one")
        yield from found


def _from_directory(directory: Path) -> list[type[Plugin]]:
    """The folder becomes a package, so that none of its files can hide another module."""
    root, package = directory.absolute(), f"berth_plugins_{next(_serial)}"
    try:
        files = list(_sources(root))
        _Siblings.install(root, package)
    except OSError as error:
        raise LoadError(f"{directory}: cannot read the plugin folder: {error.strerror}") from error
    init = root / "__init__.py"
    spec = importlib.util.spec_from_file_location(package, init, submodule_search_locations=[str(root)])
    assert spec and spec.loader
    modules = [sys.modules.setdefault(package, importlib.util.module_from_spec(spec))]
    if init.exists():
        _run(init, root, spec.loader.exec_module, modules[0])
    for file in files:
        parts = (file.parent if file.name == init.name else file.with_suffix("")).relative_to(root).parts
        if any("." in part for part in parts):
            raise LoadError(f"{file}: Python cannot import a name that has a dot in it")
        modules.append(_run(file, root, importlib.import_module, ".".join((package, *parts))))
    return [plugin for module in modules for plugin in _plugins_in(module, package)]


def _sources(directory: Path) -> Iterator[Path]:
    for path in sorted(directory.iterdir()):
        if any(map(path.match, _NOT_PLUGINS)):
            continue
        if (path / "__init__.py").is_file():
            yield path / "__init__.py"
            yield from _sources(path)
        elif path.suffix == ".py":
            yield path


def _run(file: Path, root: Path, function: Callable[[Any], Any], argument: object) -> Any:
    # Cached bytecode would litter the folder, and hide an edit made within the same second.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return faults.contain(faults.STARTUP_SECONDS, function, argument)
    except Exception as error:
        raise LoadError(f"{faults.locate(error, root) or file}: {faults.describe(error)}") from error
    finally:
        sys.dont_write_bytecode = before


def _plugins_in(module: ModuleType, package: str) -> list[type[Plugin]]:
    """Those that the module or its package defines, as opposed to those that it builds on."""
    return [
        value
        for value in vars(module).values()
        if _is_plugin(value) and not value.__name__.startswith("_")
        if f"{value.__module__}.".startswith(f"{package}.")
    ]


def _is_plugin(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Plugin) and value is not Plugin


class _Siblings(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Makes `import helpers` give the very module that `from . import helpers` does."""

    def __init__(self, package: str, names: Iterable[str]) -> None:
        self._package = package
        self._names = frozenset(names)

    @classmethod
    def install(cls, root: Path, package: str) -> None:
        """In the place of the folder that was loaded before, if any."""
        for finder in [each for each in sys.meta_path if isinstance(each, cls)]:
            sys.meta_path.remove(finder)
            for name in [name for name in sys.modules if name.partition(".")[0] in finder._names]:
                del sys.modules[name]
        paths = [path for path in root.iterdir() if path.suffix == ".py" or any(path.glob("*.py"))]
        names = {path.stem for path in paths if path.stem.isidentifier() and not path.stem.startswith("__")}
        taken = {name for name in names if _is_taken(name, root)}
        for name in sorted(taken - {"tests", "conftest"}):
            structlog.get_logger().info(
                "another module has this file's name, so only a relative import gives the file", module=name
            )
        sys.meta_path.insert(0, cls(package, names - taken))

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname.partition(".")[0] in self._names else None

    def create_module(self, spec: ModuleSpec) -> None:
        # Before the alias's placeholder is in `sys.modules`, where a circular import would find it.
        importlib.import_module(f"{self._package}.{spec.name}")

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = sys.modules[f"{self._package}.{module.__name__}"]


def _is_taken(name: str, root: Path) -> bool:
    if name in sys.stdlib_module_names or name in sys.modules:
        return True
    spec = importlib.util.find_spec(name)
    if spec is None:
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    return not all(Path(place).parent == root for place in places)
