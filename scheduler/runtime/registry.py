"""The plugin classes that a config can name."""

import inspect
import typing
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from scheduler.config import Catalog, PluginSpec
from scheduler.framework import Plugin

METHODS = {
    "preEnqueue": ("pre_enqueue",),
    "runTime": ("predict_run_time",),
    "queueSort": ("queue_sort_key",),
    "preFilter": ("pre_filter",),
    "filter": ("filter_nodes", "filter"),
    "postFilter": ("post_filter",),
    "preScore": ("pre_score",),
    "score": ("score_nodes", "score"),
    "reserve": ("reserve", "unreserve"),
    "permit": ("permit",),
    "preBind": ("pre_bind",),
    "bind": ("bind",),
    "postBind": ("post_bind",),
}


def overrides(plugin: type[Plugin], method: str) -> bool:
    return getattr(plugin, method) is not getattr(Plugin, method)


@dataclass(frozen=True)
class Registry:
    built_in: Mapping[str, type[Plugin]]
    defaults: Sequence[tuple[str, int]]
    """The default multiPoint list, with weights."""
    idle_points: Mapping[str, Iterable[str]]
    """Where a config may enable a built-in plugin because upstream's works there, though ours does not."""
    added: Mapping[str, type[Plugin]] = field(default_factory=dict)

    def __getitem__(self, name: str) -> type[Plugin]:
        return self.built_in.get(name) or self.added[name]

    def catalog(self) -> Catalog:
        return Catalog({name: self._spec(name) for name in (*self.built_in, *self.added)}, self.defaults)

    def _spec(self, name: str) -> PluginSpec:
        plugin = self[name]
        points = {point for point, methods in METHODS.items() if any(overrides(plugin, m) for m in methods)}
        if overrides(plugin, "gang_kinds"):  # A profile has only the plugins that are at some point.
            points.add("preFilter")
        return PluginSpec(frozenset(points.union(self.idle_points.get(name, ()))), args_type(plugin))


def args_type(plugin: type[Plugin]) -> type | None:
    """Resolves that one annotation alone: others may name types that exist only for a type checker."""
    for cls in plugin.__mro__[: plugin.__mro__.index(Plugin)]:
        if annotation := inspect.get_annotations(cls).get("args"):
            holder = type(
                "holder", (), {"__annotations__": {"args": annotation}, "__module__": cls.__module__}
            )
            return typing.cast(type, typing.get_type_hints(holder)["args"])
    return None
