"""berth's plugin API. The names listed here keep working in every later release; submodules are private."""

from scheduler.cache.events import Action
from scheduler.cache.node_info import NodeInfo
from scheduler.cache.nodes import Mask, Nodes
from scheduler.cache.placements import Aggregate
from scheduler.cache.store import Index, Store
from scheduler.framework.diagnosis import Diagnosis
from scheduler.framework.gang_kinds import GangKind, Role
from scheduler.framework.handle import Handle
from scheduler.framework.hints import OWN_POD, Hint
from scheduler.framework.plugin import MAX_SCORE, Plugin
from scheduler.framework.post_filter_results import Preemption
from scheduler.framework.preemption import PreemptionContext, PreemptionEvaluator
from scheduler.framework.state import CycleState
from scheduler.framework.status import Code, Status
from scheduler.framework.writes import Write, WriteError
from scheduler.model.node import NODES, Node
from scheduler.model.pod import Pod
from scheduler.model.pod_decoding import PODS
from scheduler.model.unstructured import Unstructured, resource
from scheduler.model.victims import Victims

__all__ = [
    "MAX_SCORE",
    "NODES",
    "OWN_POD",
    "PODS",
    "Action",
    "Aggregate",
    "Code",
    "CycleState",
    "Diagnosis",
    "GangKind",
    "Handle",
    "Hint",
    "Index",
    "Mask",
    "Node",
    "NodeInfo",
    "Nodes",
    "Plugin",
    "Pod",
    "Preemption",
    "PreemptionContext",
    "PreemptionEvaluator",
    "Role",
    "Status",
    "Store",
    "Unstructured",
    "Victims",
    "Write",
    "WriteError",
    "resource",
]
