"""Profiles: which plugins run at each extension point, in what order, with what weights and args."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from scheduler.config.convert import convert
from scheduler.config.errors import FieldError, FieldPath, nearest, show, suggest
from scheduler.config.other_releases import GROUP_POINTS, NO_GROUP_POINTS, RELEASE_PLUGINS
from scheduler.config.presets import Preset
from scheduler.config.scheduler_plugins import ABSENT_PLUGINS, OTHER_POINTS, UNUSED_ARGS, translate

API_VERSION = "kubescheduler.config.k8s.io/v1"
DEFAULT_NAME = "berth"
POINTS = (
    "preEnqueue",
    "runTime",
    "queueSort",
    "preFilter",
    "filter",
    "postFilter",
    "preScore",
    "score",
    "reserve",
    "permit",
    "preBind",
    "bind",
    "postBind",
)
_MULTI_POINT = "multiPoint"
_SORT = "PrioritySort"
_FIT = "NodeResourcesFit"
# A config of the first release that disables these two evicts nobody, and has to stay so.
_FIRST_EVICTORS = frozenset({"DefaultPreemption", "CapacityScheduling"})
_LATER_EVICTORS = frozenset({"TeamScheduling", "BackfillScheduling"})
_ABSENT = {**ABSENT_PLUGINS, **RELEASE_PLUGINS}
_MISSPELT = 0.9  # a letter or two off; NodeResourcesFitPlus is another plugin

Percentage = Annotated[int, msgspec.Meta(ge=0, le=100)]


@dataclass(frozen=True)
class PluginSpec:
    """The extension points that a plugin has, and the struct or dataclass of its args."""

    points: frozenset[str]
    args: type | None = None


@dataclass(frozen=True)
class Catalog:
    """The known plugins, and the default multiPoint list with its weights."""

    plugins: Mapping[str, PluginSpec]
    defaults: Sequence[tuple[str, int]]


@dataclass(frozen=True)
class Profile:
    scheduler_name: str
    percentage_of_nodes_to_score: int
    plugins: Mapping[str, tuple[str, ...]]
    """For every extension point, its plugins in the order that they run."""
    weights: Mapping[str, int]
    """For each score plugin."""
    args: Mapping[str, object]
    """For each enabled plugin that has an args type."""


class _Entry(msgspec.Struct, frozen=True):
    name: str
    weight: Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)] = 0


class _PluginSet(msgspec.Struct, frozen=True):
    enabled: tuple[_Entry, ...] = ()
    disabled: tuple[_Entry, ...] = ()

    def disables(self, name: str) -> bool:
        return any(entry.name in (name, "*") for entry in self.disabled)

    def only(self, known: Collection[str]) -> "_PluginSet":
        return _PluginSet(tuple(entry for entry in self.enabled if entry.name in known), self.disabled)

    def named(self, multi_point: "_PluginSet") -> set[str]:
        """The plugins that the file itself enables at this point, by this set or by multiPoint."""
        inherited = (entry for entry in multi_point.enabled if not self.disables(entry.name))
        return {entry.name for entry in (*self.enabled, *inherited)}


class _PluginConfig(msgspec.Struct, frozen=True):
    name: str
    args: dict[str, Any] = {}


class WrittenProfile(msgspec.Struct, frozen=True, rename="camel"):
    """A profile as the file has it."""

    scheduler_name: str | None = None
    percentage_of_nodes_to_score: Percentage | None = None
    plugins: dict[str, _PluginSet] = {}
    plugin_config: tuple[_PluginConfig, ...] = ()


def check_type_meta(data: Mapping[str, Any], kind: str, path: FieldPath = ()) -> dict[str, Any]:
    """`data` without its `apiVersion` and `kind`, which must be right if they are set."""
    expected = {"kind": kind, "apiVersion": API_VERSION}
    for key, value in expected.items():
        if data.get(key) not in (None, "", value):
            raise FieldError((*path, key), f"expected {value}, got {show(data[key])}")
    return {key: value for key, value in data.items() if key not in expected}


@dataclass(frozen=True)
class Resolver:
    """Merges written profiles with the defaults, by kube-scheduler's rules."""

    catalog: Catalog
    percentage_of_nodes_to_score: int
    ignored_resources: Sequence[str]
    """What extenders ask NodeResourcesFit to ignore."""
    ignore: Callable[[FieldPath, str], None]
    """Is told of each field that is accepted but has no effect, and of the reason unless that is plain."""
    preset: Preset

    def profiles(self, written: Sequence[WrittenProfile]) -> tuple[Profile, ...]:
        profiles: dict[str, Profile] = {}
        for index, profile in enumerate(written or [WrittenProfile()]):
            path = ("profiles", index)
            name = (
                DEFAULT_NAME
                if profile.scheduler_name is None and len(written) < 2
                else profile.scheduler_name
            )
            if not name:
                raise FieldError((*path, "schedulerName"), "required; only a sole profile may leave it out")
            if name in profiles:
                raise FieldError((*path, "schedulerName"), f"duplicate profile {show(name)}")
            profiles[name] = self._profile(name, profile, path)
            if _queue_order(profiles[name]) != _queue_order(next(iter(profiles.values()))):
                cause = "profiles share one queue, so the plugin and its args must be those of profiles[0]"
                raise FieldError((*path, "plugins", "queueSort"), cause)
        return tuple(profiles.values())

    def _profile(self, name: str, written: WrittenProfile, path: FieldPath) -> Profile:
        for point, plugin_set in written.plugins.items():
            self._check_set(point, plugin_set, (*path, "plugins", point))
        sets = dict.fromkeys((_MULTI_POINT, *POINTS), _PluginSet()) | written.plugins
        named = {point: sets[point].named(sets[_MULTI_POINT]) for point in POINTS}
        sets = {point: each.only(self.catalog.plugins) for point, each in sets.items()}
        shared = self._multi_point(sets[_MULTI_POINT])
        orders = {point: self._order(point, sets[point], shared) for point in POINTS}
        unused = self.preset.unused_scores - named["score"]
        orders["score"] = tuple(plugin for plugin in orders["score"] if plugin not in unused)
        if _FIRST_EVICTORS.isdisjoint(orders["postFilter"]):
            unasked = _LATER_EVICTORS - named["postFilter"]
            orders["postFilter"] = tuple(plugin for plugin in orders["postFilter"] if plugin not in unasked)
        plugins = translate(
            orders, named, lambda point, reason: self.ignore((*path, "plugins", point), reason)
        )
        if self.preset.queue_sort and plugins["queueSort"] == (_SORT,) and _SORT not in named["queueSort"]:
            plugins = {**plugins, "queueSort": (self.preset.queue_sort,)}
        if len(sorters := plugins["queueSort"]) != 1:
            cause = f"exactly one queueSort plugin must be enabled, got {' and '.join(sorters) or 'none'}"
            raise FieldError((*path, "plugins", "queueSort"), cause)
        if not plugins["bind"]:
            raise FieldError((*path, "plugins", "bind"), "at least one bind plugin must be enabled")
        weights = shared | {entry.name: entry.weight for entry in sets["score"].enabled}
        enabled = list(dict.fromkeys(plugin for names in plugins.values() for plugin in names))
        percentage = written.percentage_of_nodes_to_score
        return Profile(
            scheduler_name=name,
            percentage_of_nodes_to_score=self.percentage_of_nodes_to_score
            if percentage is None
            else percentage,
            plugins=plugins,
            weights={plugin: weights[plugin] or 1 for plugin in plugins["score"]},
            args=self._all_args(enabled, written.plugin_config, (*path, "pluginConfig")),
        )

    def _check_set(self, point: str, plugin_set: _PluginSet, path: FieldPath) -> None:
        if point in GROUP_POINTS:
            if plugin_set.enabled or plugin_set.disabled:
                self.ignore(path, NO_GROUP_POINTS)
            return
        if point != _MULTI_POINT and point not in POINTS:
            raise FieldError(path, f"unknown field{suggest(str(point), (_MULTI_POINT, *POINTS))}")
        seen = set()
        for index, entry in enumerate(plugin_set.enabled):
            here = (*path, "enabled", index, "name")
            if (spec := self.catalog.plugins.get(entry.name)) is None:
                if entry.name not in _ABSENT:
                    raise self._unknown(entry.name, here)
                self.ignore(here[:-1], _ABSENT[entry.name])
            elif point not in (_MULTI_POINT, *spec.points, *OTHER_POINTS.get(entry.name, ())):
                points = ", ".join(p for p in POINTS if p in spec.points) or "none"
                raise FieldError(here, f"{entry.name} is not a {point} plugin; its points are: {points}")
            if entry.name in seen:
                raise FieldError(here, f"duplicate plugin {show(entry.name)}")
            seen.add(entry.name)
        for index, entry in enumerate(plugin_set.disabled):
            if entry.name != "*" and entry.name not in self.catalog.plugins:
                self._ignore_unknown(entry.name, (*path, "disabled", index))

    def _ignore_unknown(self, name: str, path: FieldPath) -> None:
        """Files often disable or configure plugins of other releases. That is harmless, but a misspelling
        would leave the intended plugin running as it was."""
        if nearest(name, self.catalog.plugins, _MISSPELT):
            raise self._unknown(name, (*path, "name"))
        self.ignore(path, "")

    def _unknown(self, name: str, path: FieldPath) -> FieldError:
        return FieldError(path, f"unknown plugin {show(name)}{suggest(name, self.catalog.plugins)}")

    def _multi_point(self, plugin_set: _PluginSet) -> dict[str, int]:
        """Weights by name, in order. A default that is enabled again keeps its place, but not its weight."""
        defaults = (*self.catalog.defaults, *self.preset.plugins.items())
        kept = {name: weight for name, weight in defaults if not plugin_set.disables(name)}
        return kept | {entry.name: entry.weight for entry in plugin_set.enabled}

    def _order(self, point: str, plugin_set: _PluginSet, shared: Mapping[str, int]) -> tuple[str, ...]:
        own = [entry.name for entry in plugin_set.enabled]
        inherited = [
            n for n in shared if point in self.catalog.plugins[n].points and not plugin_set.disables(n)
        ]
        return tuple(dict.fromkeys([*(name for name in own if name in inherited), *inherited, *own]))

    def _all_args(
        self, enabled: Sequence[str], configs: Sequence[_PluginConfig], path: FieldPath
    ) -> dict[str, object]:
        args = {}
        seen = set()
        for index, config in enumerate(configs):
            name, here = config.name, (*path, index)
            if name in seen:
                raise FieldError((*here, "name"), f"duplicate pluginConfig for {show(name)}")
            seen.add(name)
            if (spec := self.catalog.plugins.get(name)) is None:
                self._ignore_unknown(name, here)
            elif spec.args:
                args[name] = self._args(name, spec.args, config.args, (*here, "args"))
            elif check_type_meta(config.args, f"{name}Args", (*here, "args")):
                if name not in dict(self.catalog.defaults):  # kube-scheduler lets this pass for its own
                    raise FieldError((*here, "args"), f"{name} takes no args")
                self.ignore((*here, "args"), "")
        for name in enabled:
            if name not in args and (kind := self.catalog.plugins[name].args):
                try:
                    args[name] = self._args(name, kind, {}, ())
                except FieldError as error:
                    raise FieldError(path, f"{name} is enabled and needs args: {error}") from None
        return {name: args[name] for name in enabled if name in args}

    def _args(self, name: str, kind: type, written: Mapping[str, Any], path: FieldPath) -> object:
        data = {**self.preset.args.get(name, {}), **check_type_meta(written, f"{name}Args", path)}
        for key, reason in UNUSED_ARGS.get(name, {}).items():
            if data.pop(key, None) is not None:
                self.ignore((*path, key), reason)
        if name == _FIT and self.ignored_resources:
            data.pop("ignored_resources", None)
            data["ignoredResources"] = list(self.ignored_resources)
        try:
            return convert(data, kind, path)
        except FieldError:
            raise
        except Exception as error:  # the type and its checks are the plugin's code
            raise FieldError(path, f"the args type of {name} failed: {error!r}") from error


def _queue_order(profile: Profile) -> tuple[str, object]:
    (name,) = profile.plugins["queueSort"]
    return name, profile.args.get(name)
