"""The built-in plugins, in kube-scheduler's default order and with its weights, after gangs and quota."""

from scheduler.framework import Plugin
from scheduler.gangs.coscheduling import Coscheduling
from scheduler.line.backfill_scheduling import BackfillScheduling
from scheduler.line.run_time_sort import RunTimeSort
from scheduler.moves.relocation import MovablePodRelocation
from scheduler.plugins import devices, volumes
from scheduler.plugins.balanced_allocation import NodeResourcesBalancedAllocation
from scheduler.plugins.default_binder import DefaultBinder
from scheduler.plugins.default_preemption import DefaultPreemption
from scheduler.plugins.gpu_room import UsableGPURoom
from scheduler.plugins.image_locality import ImageLocality
from scheduler.plugins.inter_pod_affinity import InterPodAffinity
from scheduler.plugins.node_affinity import NodeAffinity
from scheduler.plugins.node_declared_features import NodeDeclaredFeatures
from scheduler.plugins.node_name import NodeName
from scheduler.plugins.node_ports import NodePorts
from scheduler.plugins.node_resources_fit import NodeResourcesFit
from scheduler.plugins.node_unschedulable import NodeUnschedulable
from scheduler.plugins.pod_topology_spread import PodTopologySpread
from scheduler.plugins.priority_sort import PrioritySort
from scheduler.plugins.scheduling_gates import SchedulingGates
from scheduler.plugins.taint_toleration import TaintToleration
from scheduler.teams.capacity_scheduling import CapacityScheduling
from scheduler.teams.team_scheduling import TeamScheduling

DEFAULT_PLUGINS: tuple[tuple[type[Plugin], int], ...] = (
    (SchedulingGates, 0),
    (PrioritySort, 0),
    (Coscheduling, 2),
    (MovablePodRelocation, 0),
    (CapacityScheduling, 0),
    (TeamScheduling, 0),
    (BackfillScheduling, 1),
    (NodeUnschedulable, 0),
    (NodeName, 0),
    (TaintToleration, 3),
    (NodeAffinity, 2),
    (NodePorts, 0),
    (NodeResourcesFit, 1),
    *volumes.PLUGINS,
    (PodTopologySpread, 2),
    (InterPodAffinity, 2),
    *devices.PLUGINS,
    (DefaultPreemption, 0),
    (NodeResourcesBalancedAllocation, 1),
    (ImageLocality, 1),
    (DefaultBinder, 0),
    (NodeDeclaredFeatures, 0),
)

OPTIONAL_PLUGINS: tuple[type[Plugin], ...] = (RunTimeSort, UsableGPURoom)
"""Built in, and off unless a config or a preset enables them."""

# Points at which upstream's plugin of the same name works and ours need not. A config may name them.
IDLE_POINTS = {
    "NodeUnschedulable": ("preFilter",),
    "NodeName": ("preFilter",),
    "TaintToleration": ("preFilter", "preScore"),
    "NodeAffinity": ("preScore",),
    "NodeResourcesFit": ("preFilter", "preScore"),
    "PodTopologySpread": ("preScore",),
    "InterPodAffinity": ("preScore",),
    "DefaultPreemption": ("preEnqueue",),
    "NodeResourcesBalancedAllocation": ("preScore",),
    **volumes.IDLE_POINTS,
}
