"""Presets: other defaults for a kind of cluster. Whatever the config file says goes before them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

_GPUS = ("nvidia.com/gpu", "amd.com/gpu", "gpu.intel.com/i915", "gpu.intel.com/xe")


@dataclass(frozen=True)
class Preset:
    args: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By plugin. Each counts unless the file gives that arg."""
    queue_sort: str = ""
    """It takes the place of PrioritySort, unless the file enables that by name."""
    plugins: Mapping[str, int] = field(default_factory=dict)
    """With their weights. They follow the default plugins, and the file can disable them like those."""
    unused_scores: frozenset[str] = frozenset()
    """Default plugins that do not score, unless the file enables them."""


PRESETS = {
    "gpu": Preset(
        args={
            "NodeResourcesFit": {
                "scoringStrategy": {
                    "type": "MostAllocated",
                    # A GPU counts only for a pod that asks for it, and then outweighs the rest.
                    "resources": [{"name": "cpu"}, {"name": "memory"}]
                    + [{"name": name, "weight": 100} for name in _GPUS],
                }
            },
            # The built-in default constraints would spread a workload's pods over the nodes.
            "PodTopologySpread": {"defaultingType": "List"},
            "Coscheduling": {"automaticGangs": True, "holdForSinglePods": True},
            "BackfillScheduling": {"alignEndTimes": True},
            "DynamicResources": {"preemptByPriority": True},
        },
        queue_sort="RunTimeSort",
        plugins={"UsableGPURoom": 1},
        unused_scores=frozenset({"NodeResourcesBalancedAllocation"}),
    ),
}
