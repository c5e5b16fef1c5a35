"""Parts of the plugin API that only the built-in plugins need so far. They may change in any release."""

from scheduler.cache.bounded import Bounded
from scheduler.cache.cache import Cache
from scheduler.cache.events import FINISHED_PODS, PENDING_PODS, Event
from scheduler.cache.node_info import NodeInfo, demand
from scheduler.cache.nodes import Ints
from scheduler.cache.placements import Aggregate
from scheduler.cache.pod_counts import PodCounts, PodQuery
from scheduler.cache.row_counts import RowCounts
from scheduler.cache.selector_index import SelectorIndex
from scheduler.cache.table import Categories, NodeTable
from scheduler.cache.trial import Trial
from scheduler.framework.filters import Reads
from scheduler.framework.gangs import INCOMPLETE, Gang, GangPlugin, GangTrial, Quorum
from scheduler.framework.handle import cache_of, read_object
from scheduler.framework.post_filter_results import ProposedWrites
from scheduler.framework.reprieve import evictable_room

__all__ = [
    "FINISHED_PODS",
    "INCOMPLETE",
    "PENDING_PODS",
    "Aggregate",
    "Bounded",
    "Cache",
    "Categories",
    "Event",
    "Gang",
    "GangPlugin",
    "GangTrial",
    "Ints",
    "NodeInfo",
    "NodeTable",
    "PodCounts",
    "PodQuery",
    "ProposedWrites",
    "Quorum",
    "Reads",
    "RowCounts",
    "SelectorIndex",
    "Trial",
    "cache_of",
    "demand",
    "evictable_room",
    "read_object",
]
