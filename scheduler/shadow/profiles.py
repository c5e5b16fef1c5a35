"""The two profiles of shadow mode: berth's, and one that stands for the other scheduler."""

from dataclasses import replace
from typing import NamedTuple

import msgspec

from scheduler.config import Config, Profile, parse_config
from scheduler.runtime.registry import Registry

_UPSTREAM_PLUGINS = "scheduler.plugins."


class Profiles(NamedTuple):
    config: Config
    """With those two profiles alone. Both look at every node, so that any node's scores are known."""
    berths: str
    others: str
    percentage: int
    """The other scheduler's `percentageOfNodesToScore`."""
    other_has_extenders: bool

    def sample_size(self, nodes: int) -> int:
        """The number of feasible nodes at which kube-scheduler stops looking."""
        return max(100, nodes * (self.percentage or max(5, 50 - nodes // 125)) // 100)


def for_shadowing(config: Config, registry: Registry, scheduler_name: str) -> Profiles:
    """berth's profile is the first. It takes the other scheduler's name, and so its pods.

    The other's is the profile of that name, or else kube-scheduler's default.
    """
    first = config.profiles[0]
    named = next((each for each in config.profiles if each.scheduler_name == scheduler_name), None)
    other = named or _kube_schedulers(registry)
    others = scheduler_name if named is first else f"{scheduler_name}/model"  # No pod can have this name.
    profiles = tuple(
        replace(profile, scheduler_name=name, percentage_of_nodes_to_score=100)
        for name, profile in ({scheduler_name: first} | {others: other}).items()
    )
    extenders = tuple(
        msgspec.structs.replace(each, bind_verb="", preempt_verb="") for each in config.extenders
    )
    shadowing = replace(config, profiles=profiles, extenders=extenders)
    return Profiles(shadowing, scheduler_name, others, other.percentage_of_nodes_to_score, named is not None)


def _kube_schedulers(registry: Registry) -> Profile:
    (default,) = parse_config({}, registry.catalog()).profiles
    plugins = {
        point: tuple(name for name in names if registry[name].__module__.startswith(_UPSTREAM_PLUGINS))
        for point, names in default.plugins.items()
    }
    return replace(default, plugins=plugins)
