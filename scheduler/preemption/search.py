"""One search for victims: on which nodes evictions would let a pod in, and whose."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from operator import attrgetter

import numpy as np

from scheduler.cache.node_info import NodeInfo
from scheduler.framework import Diagnosis, Nodes, Pod, PreemptionContext, Victims
from scheduler.framework.filters import Filters, Reads
from scheduler.framework.shared_state import SharedState
from scheduler.preemption.backtracking import fewest_victims
from scheduler.preemption.judge import Judge
from scheduler.preemption.known_victims import KnownVictims
from scheduler.preemption.one_node import OneNode, short_of
from scheduler.preemption.reprieve import evictable_room, reprieve_by_arithmetic, reprieve_on_one_node
from scheduler.preemption.rules import VictimUnit

NO_VICTIMS = "No preemption victims found for incoming pod"
FORBIDDEN = "node(s) had only victims that a gang or a quota protects"
_STEPS_PER_POD = 4
_STEPS_PER_HOLDER = 30
_BY_NAME = attrgetter("name", "namespace")  # So that ties do not depend on the order of arrival.


class Search:
    def __init__(self, shared: SharedState, ctx: PreemptionContext, filters: Filters, judge: Judge) -> None:
        self.failures: Counter[str] = Counter()
        """Why nodes are no candidates: their number, by message."""
        self.plugins: frozenset[str] = frozenset()
        """The filters that rejected a node even with its victims gone."""
        self.cut_short = False
        self._shared = shared
        self._cache = shared.cache
        self._ctx = ctx
        self._filters = filters
        self._judge = judge
        self._pod = judge.preemptor

    def shortlist(self, nodes: Nodes, highest_priority: int) -> Nodes:
        """The nodes that would have room with every pod of low enough priority gone."""
        evictable = evictable_room(self._cache.table, highest_priority)
        occupied = nodes[evictable("pods")[nodes.rows] > 0]
        self.failures[NO_VICTIMS] += len(nodes) - len(occupied)
        if not occupied:
            return occupied
        diagnosis = Diagnosis(self._cache.table)
        roomy = self._filters.run(occupied.after_freeing(evictable), diagnosis, Reads.ROOM)
        self._note(diagnosis)
        return roomy.after_freeing(None)

    def must_stop(self, nodes_tried: int) -> bool:
        if self._ctx.done or self._shared.budget.runs_out():
            self.cut_short = True
            self._ctx.log.warning(
                "the search for victims was cut short", pod=self._pod.key, nodes_tried=nodes_tried
            )
        return self.cut_short

    def candidates(self, nodes: Nodes, batch: int, known: KnownVictims) -> Iterator[tuple[str, Victims]]:
        """In the order of `nodes`, and worked out only as far as they are asked for."""
        for tried, some in self._batches(nodes, batch):
            if self.must_stop(tried):
                return
            found = known.on(some)
            if unknown := some[np.array([victims is None for victims in found])]:
                selected = self._select(unknown)
                known.keep(unknown, selected)
                fresh = iter(selected)
                found = [victims or next(fresh) for victims in found]
            yield from ((node.name, victims) for node, victims in zip(some, found, strict=True) if victims)

    def _batches(self, nodes: Nodes, size: int) -> Iterator[tuple[int, Nodes]]:
        """Nodes to search together, and how many came before. A filter that reads pods needs them singly."""
        reads = self._filters.reads
        for start in range(0, len(nodes), size):
            some = nodes[start : start + size]
            if reads <= Reads.ROOM:
                yield start, some
                continue
            if reads is Reads.PODS and len(some) > 1 and not self._shared.budget.runs_out():
                some = self._curable(some)
            yield from ((start + position, some[position : position + 1]) for position in range(len(some)))

    def _curable(self, nodes: Nodes) -> Nodes:
        """Leaves out the nodes that a filter rejects for a reason that no possible victim there affects."""
        table, highest = self._cache.table, self._judge.highest_priority
        if highest is None:
            return nodes
        freed, diagnosis = evictable_room(table, highest), Diagnosis(table)
        failing = nodes[~np.isin(nodes.indices, self._filters.run(nodes.after_freeing(freed)).indices)]
        hopeless = failing[~self._filters.depend_on_pods_of(failing, highest)]
        self._filters.run(hopeless.after_freeing(freed), diagnosis)
        self._note(diagnosis)
        return nodes[~np.isin(nodes.indices, hopeless.indices)]

    def _select(self, nodes: Nodes) -> list[Victims | None]:
        ordered = [self._in_order_of_reprieve(info) for info in nodes.infos()]
        evictable = [pods for pods, _ in ordered]
        diagnosis, outcomes = Diagnosis(self._cache.table), list[list[Pod] | None]([None] * len(nodes))
        if self._filters.reads <= Reads.ROOM:
            outcomes = reprieve_by_arithmetic(self._cache, self._filters, nodes, evictable, diagnosis)
        elif evictable[0]:
            node, budget = self._one(nodes), self._shared.budget
            outcomes = [
                reprieve_on_one_node(self._cache, self._filters, node, evictable[0], diagnosis, budget)
            ]
            self.cut_short |= outcomes == [None] and budget.cut_short
        self._note(diagnosis)
        # The second kind passes the filters as it is, so it was an extender that refused it.
        self.failures[NO_VICTIMS] += evictable.count([]) + outcomes.count([])
        return [
            self._judged(nodes, position, victims, *ordered[position]) if victims else None
            for position, victims in enumerate(outcomes)
        ]

    def _in_order_of_reprieve(self, info: NodeInfo) -> tuple[list[Pod], set[str]]:
        """The node's possible victims, and the UIDs of those that would break a budget, which come first."""
        self._shared.budget.spent += _STEPS_PER_POD * len(info.pods)
        pods = [pod for pod in sorted(info.pods.values(), key=_BY_NAME) if self._judge.may_evict(pod)]
        if self._judge.devices:
            pods += filter(
                self._judge.may_evict, sorted(self._judge.devices.sharing_elsewhere(pods), key=_BY_NAME)
            )
            self._shared.budget.spent += _STEPS_PER_HOLDER * len(pods)
        pods.sort(key=self._judge.importance, reverse=True)
        violating = self._judge.violating(pods)
        if violating:
            pods.sort(key=lambda victim: victim.uid not in violating)
        return pods, violating

    def _judged(
        self, nodes: Nodes, position: int, victims: list[Pod], evictable: list[Pod], violating: set[str]
    ) -> Victims | None:
        """kube-scheduler's choice stands if it breaks no gang and no rule. Otherwise the search goes back."""
        judge, name = self._judge, nodes[position].name
        short = short_of(self._shared, judge.devices, [self._pod], name) if judge.changeable_rules else set()
        if not judge.changeable_rules or judge.allows([VictimUnit((pod,)) for pod in victims], short):
            return Victims(tuple(victims), sum(victim.uid in violating for victim in victims))
        node = self._one(nodes[position : position + 1])
        local = {
            unit: [pod for pod in evictable if self._judge.is_in(pod, unit)]
            if unit.is_gang
            else list(unit.pods)
            for unit in self._judge.units(evictable)
        }

        def makes_room(units: Sequence[VictimUnit]) -> bool:
            return node.fits_without({pod.uid: pod for unit in units for pod in local[unit]}.values())

        def kind_of(unit: VictimUnit) -> Hashable:
            return unit if node.matters_beyond_room(local[unit][0]) else self._judge.kind_of(unit)

        chosen = fewest_victims(
            list(local),
            makes_room=makes_room,
            allowed=lambda units: self._judge.allows(units, short),
            kind_of=kind_of,
            budget=self._shared.budget,
        )
        self.failures[FORBIDDEN] += not chosen
        return self._judge.price(chosen) if chosen else None

    def _one(self, node: Nodes) -> OneNode:
        return OneNode(self._shared, self._filters, self._judge, node)

    def _note(self, diagnosis: Diagnosis) -> None:
        self.failures.update(diagnosis.counts())
        self.plugins |= diagnosis.plugins
