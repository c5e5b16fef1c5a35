"""What kube-scheduler 1.31 to 1.37 let a config name, and berth has in another form or not at all."""

from collections.abc import Mapping

GANG_SCHEDULING = "GangScheduling"

GROUP_POINTS = ("placementGenerate", "placementScore", "podGroupPostFilter")
"""Extension points of kube-scheduler's cycle for PodGroups."""
NO_GROUP_POINTS = "berth places a gang, and preempts for it, without plugins at this point"

_IN_TREE_LIMITS = "NodeVolumeLimits counts these volumes, against the limit in the CSINode"
RELEASE_PLUGINS: Mapping[str, str] = {
    **dict.fromkeys(("AzureDiskLimits", "CinderLimits", "EBSLimits", "GCEPDLimits"), _IN_TREE_LIMITS),
    GANG_SCHEDULING: "Coscheduling keeps gangs together in berth",
    "TopologyPlacementGenerator": "Coscheduling keeps a group in its topology domain in berth",
    "PodGroupPodsCount": "berth does not score a group's domains by how many of its pods they take",
    "DeferredPodScheduling": "berth does not preempt for a pod that is being resized",
}
"""Plugins that berth does not have, each with what it does in their place."""
