"""Test a plugin through berth's own scheduling loop, with no cluster. Submodules are private."""

from scheduler.testing.cluster import Cluster, PluginFailed
from scheduler.testing.manifests import node, pod
from scheduler.testing.outcome import Outcome

__all__ = ["Cluster", "Outcome", "PluginFailed", "node", "pod"]
