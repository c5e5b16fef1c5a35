"""Where a scheduling cycle reports its timings and scores."""

from collections.abc import Mapping
from typing import Any

from scheduler.framework import Nodes, Pod


class Observer:
    """Ignores everything. The daemon's subclass exports metrics."""

    def extension_point(self, profile: str, point: str, status: str, seconds: float) -> None:
        pass

    def plugin(self, plugin: str, point: str, status: str, seconds: float) -> None:
        pass

    def plugin_error(self, plugin: str, point: str) -> None:
        pass

    def scored(self, pod: Pod, nodes: Nodes, scores: Mapping[str, Any]) -> None:
        """The feasible nodes of a choice, and each plugin's unweighted scores if there are several."""
