"""Short ways to the scheduling core with a cluster in memory."""

from typing import NamedTuple

import numpy as np

from hack.controlplane import scheduler_config
from scheduler.config import Config, parse_config
from scheduler.core.decisions import Placement
from scheduler.loading import registry_with
from scheduler.runtime.observer import Observer
from scheduler.simulation.memory import MemoryCluster


class Evaluation(NamedTuple):
    feasible: list
    scores: dict  # Weighted, by node and then by plugin. Empty unless several nodes are feasible.
    node: str | None
    message: str


class _LastScores(Observer):
    def scored(self, pod, nodes, scores):
        self.names, self.scores = [node.name for node in nodes], scores


class OfflineCluster(MemoryCluster):
    def __init__(self, config=None, registry=None, clock=None):
        registry, self._last = registry or registry_with(), _LastScores()
        if not isinstance(config, Config):
            config = parse_config(config or {}, registry.catalog())
        super().__init__(config, registry, clock, self._last)

    def evaluate(self, manifest):
        """The core decides on the pod, and then the pod is deleted and all that came of it is taken back."""
        metadata, cache = manifest["metadata"], self.cache
        binds, evicting, nominations = self.binds, set(cache.evicting), dict(cache.nominations)
        self.binds = False
        self.apply(manifest)
        (outcome,) = self.schedule(cache.pods.get(metadata["name"], metadata["namespace"]))
        self.binds = binds
        if isinstance(outcome, Placement):
            outcome.release()
        self.delete(manifest)
        if isinstance(outcome, Placement):
            return Evaluation(self._last.names, self._weighted(outcome), outcome.node.name, "")
        cache.evicting.intersection_update(evicting)
        for nominee in outcome.displaced:
            cache.nominate(nominee, *nominations[nominee.uid].places)
        return Evaluation([], {}, None, outcome.message)

    def _weighted(self, placement):
        names, weights, scores = self._last.names, placement.cycle.framework.weights, {}
        for plugin, column in self._last.scores.items():
            for name, score in zip(names, np.broadcast_to(column, len(names)).tolist(), strict=True):
                scores.setdefault(name, {})[plugin] = score * weights[plugin]
        return scores


def enabling(*plugins, args=None):
    """A profile with these plugin classes beside the default ones, and these args by plugin name."""
    return {
        "plugins": {"multiPoint": {"enabled": [{"name": plugin.__name__} for plugin in plugins]}},
        "pluginConfig": [{"name": name, "args": value} for name, value in (args or {}).items()],
    }


def offline(*manifests, plugins=(), args=None, config=None, clock=None):
    fields = {"profiles": [enabling(*plugins, args=args)], **(config or {})}
    scheduler = OfflineCluster(scheduler_config(fields), registry_with(plugins), clock)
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
