"""Short ways to an `MemoryCluster` with a cluster in it."""

from hack.controlplane import scheduler_config
from scheduler.loading import registry_with
from scheduler.simulation.memory import MemoryCluster


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def enabling(*plugins, args=None):
    """A profile with these plugin classes beside the default ones, and these args by plugin name."""
    return {
        "plugins": {"multiPoint": {"enabled": [{"name": plugin.__name__} for plugin in plugins]}},
        "pluginConfig": [{"name": name, "args": value} for name, value in (args or {}).items()],
    }


def offline(*manifests, plugins=(), args=None, config=None, clock=None):
    fields = {"profiles": [enabling(*plugins, args=args)], **(config or {})}
    scheduler = MemoryCluster(scheduler_config(fields), registry_with(plugins), clock or Clock())
    for manifest in manifests:
        scheduler.apply(manifest)
    return scheduler


def drain(scheduler):
    """Each decision until the queue rests."""
    made = []
    while decisions := scheduler.step():
        made += decisions
        assert len(made) < 10_000, "the queue never came to rest"
    return made


def placements(scheduler):
    return {pod.name: pod.node_name for pod in scheduler.cache.pods}
