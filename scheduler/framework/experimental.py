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
from scheduler.framework.filters import Filters, Reads, filters_of
from scheduler.framework.handle import cache_of
from scheduler.framework.remedies import Repair

__all__ = [
    "FINISHED_PODS",
    "PENDING_PODS",
    "Aggregate",
    "Bounded",
    "Cache",
    "Categories",
    "Event",
    "Filters",
    "Ints",
    "NodeInfo",
    "NodeTable",
    "PodCounts",
    "PodQuery",
    "Reads",
    "Repair",
    "RowCounts",
    "SelectorIndex",
    "Trial",
    "cache_of",
    "demand",
    "filters_of",
]
