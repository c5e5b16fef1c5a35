"""Why a pod fits no node."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scheduler.cache.nodes import Ints, Nodes
from scheduler.cache.table import NodeTable
from scheduler.framework.status import Code, Status


class Rejection(NamedTuple):
    plugin: str
    status: Status
    rows: Ints


class Diagnosis:
    """The filters' verdicts on the nodes. Valid only during the call that it was passed to."""

    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._rejections: list[Rejection] = []
        # The verdict on every node that no rejection lists, which is how narrowing stays cheap.
        self._rest: Status | None = None
        self._rest_plugins: tuple[str, ...] = ()
        self._counted = True
        self._implicated: frozenset[str] = frozenset()
        self._remark = ""

    def statuses(self, node_name: str) -> list[Status]:
        """Why this node was rejected: one Status per reason."""
        info = self._table.infos.get(node_name)
        if info is None or info.node is None:
            return []
        found = [rejection.status for rejection in self._rejections if info.row in rejection.rows]
        return found or ([self._rest] if self._rest else [])

    def resolvable(self) -> Nodes:
        """The nodes on which evicting pods might help."""
        if self._rest and self._rest.code is Code.UNSCHEDULABLE:
            return self._table.all()
        mask = np.zeros(self._table.size, np.bool_)
        for code, verdict in ((Code.UNSCHEDULABLE, True), (Code.UNRESOLVABLE, False)):
            for rejection in self._rejections:
                if rejection.status.code is code:
                    mask[rejection.rows] = verdict
        return Nodes(self._table, mask.nonzero()[0])

    @property
    def plugins(self) -> frozenset[str]:
        """The plugins that rejected some node, as it is or with a preemption's victims gone."""
        return self._implicated.union(self._rest_plugins, (each.plugin for each in self._rejections))

    @property
    def message(self) -> str:
        """Such as `0/3 nodes are available: 3 Insufficient cpu.`"""
        total = len(self._table.all())
        if self._rest and not self._counted:
            return f"0/{total} nodes are available: {self._rest.message}."
        return fit_message(total, self.counts()) + self._remark

    # The methods below serve the core and the built-in plugins, and are experimental.

    @property
    def rejections(self) -> list[Rejection]:
        return self._rejections

    @property
    def reason(self) -> str:
        """For the PodScheduled condition: a plugin's own reason wins, since more nodes would not cure it."""
        statuses = [rejection.status for rejection in self._rejections] + ([self._rest] if self._rest else [])
        return next((each.reason for each in statuses if each.reason != "Unschedulable"), "Unschedulable")

    def counts(self) -> Counter[str]:
        """The number of nodes rejected, by message."""
        counts: Counter[str] = Counter()
        for rejection in self._rejections:
            counts[rejection.status.message] += len(rejection.rows)
        if self._rest:
            listed = len(set().union(*(rejection.rows.tolist() for rejection in self._rejections)))
            counts[self._rest.message] += len(self._table.all()) - listed
        return counts

    def reject(self, plugin: str, status: Status, rows: Ints) -> None:
        self._rejections.append(Rejection(plugin, status, rows))

    def overrule(self, plugin: str, status: Status, rows: Ints) -> None:
        """Give these nodes a more telling reason in the place of those that they have."""
        self._implicated = self.plugins
        stands = np.ones(self._table.size, np.bool_)
        stands[rows] = False
        kept = (each._replace(rows=each.rows[stands[each.rows]]) for each in self._rejections)
        self._rejections = [each for each in kept if len(each.rows)] + [Rejection(plugin, status, rows)]

    def remark(self, sentence: str) -> None:
        self._remark += f" {sentence}"

    def implicate(self, plugins: frozenset[str]) -> None:
        """These stand in a preemption's way, so their hints matter too."""
        self._implicated |= plugins

    def reject_rest(self, plugins: tuple[str, ...], status: Status, *, counted: bool) -> None:
        """Unless `counted`, the status is about the pod and stands in the message by itself."""
        self._rest, self._rest_plugins, self._counted = status, plugins, counted


def fit_message(total: int, counts: Mapping[str, int]) -> str:
    """kube-scheduler sorts the entries as strings, so 10 comes before 2."""
    entries = sorted(f"{count} {message}" for message, count in counts.items() if count and message)
    return f"0/{total} nodes are available:" + (f" {', '.join(entries)}." if entries else "")
