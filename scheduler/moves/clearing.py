"""The first half of a plan: nodes for a job's members, and the pods that must leave those nodes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from scheduler.cache.reservation import demand
from scheduler.cache.trial import Trial
from scheduler.framework import Diagnosis, NodeInfo, Nodes, Pod
from scheduler.framework.filters import Reads
from scheduler.gangs import room
from scheduler.gangs.packing import Packer
from scheduler.gangs.plans import Assignment
from scheduler.gangs.topology.levels import Domain
from scheduler.model.pod import running_since
from scheduler.model.quantity import INT64_MAX
from scheduler.runtime.cycle import SchedulingCycle

_NODES_COMPARED = 32
_STEPS_PER_POD = 5


class Clearing:
    """Each member takes free room if there is any, and else the node that the fewest pods must leave."""

    def __init__(
        self,
        packer: Packer,
        nodes: Nodes,
        may_go: Callable[[Pod], bool],
        allows: Callable[[Sequence[Pod]], bool],
        must_stop: Callable[[], bool],
    ) -> None:
        """Pods may leave only `nodes`. `allows` judges all the pods that would leave, together."""
        self._packer = packer
        self._nodes = nodes
        self._may_go = may_go
        self._allows = allows
        self._must_stop = must_stop
        self._leaving: list[Pod] = []

    def in_domain(self, domain: Domain | None) -> list[Assignment] | None:
        self._leaving = []
        packer = self._packer
        return packer.at_once(packer.in_turn(packer.members, partial(self._assign, domain)))

    def _assign(self, domain: Domain | None, trial: Trial, pod: Pod, assigned: int) -> Assignment | None:
        def by_clearing(cycle: SchedulingCycle) -> Assignment | None:
            for info, pods in self._cheapest_first(cycle):
                if assignment := self._on_node(trial, cycle, domain, info, pods):
                    self._leaving += assignment.victims
                    return assignment
                if self._must_stop():
                    break
            return None

        if self._must_stop():
            return None
        return self._packer.in_free_room(domain, trial, pod, assigned, by_clearing)

    def _cheapest_first(self, cycle: SchedulingCycle) -> Iterator[tuple[NodeInfo, list[Pod]]]:
        """Arithmetic ranks the nodes by how much they lack, and then a few at a time by their pods."""
        packer, filters, table = self._packer, cycle.filters, self._packer.cache.table
        nodes = filters.candidates(Diagnosis(table))
        nodes = nodes[np.isin(nodes.indices, self._nodes.indices)]
        nodes = filters.run(nodes.after_freeing(table.requested), up_to=Reads.ROOM)
        nodes = Nodes(table, nodes.indices).respecting(filters.respected)
        wanted = room.counted(packer.shared, cycle.pod, {"pods": 1, **cycle.pod.requests})
        lacking = {
            name: min(amount, INT64_MAX) - np.clip(nodes.free(name), -INT64_MAX // 2, min(amount, INT64_MAX))
            for name, amount in wanted.items()
        }
        distance = sum((lacking[name] / float(wanted[name]) for name in wanted), np.zeros(len(nodes)))
        order, infos = np.lexsort((nodes.lots(cycle.pod.key), distance)).tolist(), nodes.infos()
        for start in range(0, len(order), _NODES_COMPARED):
            found = []
            for at in order[start : start + _NODES_COMPARED]:
                short = {name: amount for name, column in lacking.items() if (amount := column.item(at)) > 0}
                if (pods := self._for_room(infos[at], short)) is not None:
                    found.append((infos[at], pods))
            yield from sorted(found, key=lambda each: cost(each[1], packer.shared.clock.now()))
            if self._must_stop():
                return

    def _for_room(self, info: NodeInfo, short: Mapping[str, int]) -> list[Pod] | None:
        """Few pods that together hold what the node is short of. Of equals, the youngest go."""
        self._packer.shared.budget.spent += _STEPS_PER_POD * len(info.pods)

        def preference(pod: Pod) -> tuple[float, float, float, str]:
            shares = [demand(pod, name) / amount for name, amount in short.items()]
            return -sum(min(each, 1) for each in shares), sum(shares), -running_since(pod), pod.key

        def left_after(pods: Sequence[Pod]) -> list[str]:
            return [name for name in short if sum(demand(pod, name) for pod in pods) < short[name]]

        chosen, left = list[Pod](), list(short)
        for pod in sorted(info.pods.values(), key=preference):
            helps = any(demand(pod, name) for name in left)
            if helps and self._may_go(pod) and self._allows([*self._leaving, *chosen, pod]):
                chosen.append(pod)
                left = left_after(chosen)
        if left:
            return None
        for pod in chosen[::-1]:
            if not left_after(rest := [each for each in chosen if each is not pod]):
                chosen = rest
        return chosen

    def _on_node(
        self, trial: Trial, cycle: SchedulingCycle, domain: Domain | None, info: NodeInfo, pods: list[Pod]
    ) -> Assignment | None:
        packer = self._packer

        def fits_without(gone: Sequence[Pod]) -> bool:
            with packer.cache.trial() as inner:
                packer.evict(inner, gone)
                return bool(packer.feasible(packer.cycle(cycle.pod, domain), [info.name]))

        if not fits_without(pods):
            # Room is not all that it lacks. Some pod may have its port, or repel it.
            taken = {pod.uid for pod in pods}
            others = [pod for pod in info.pods.values() if pod.uid not in taken]
            others = [pod for pod in others if cycle.filters.depend_on(pod) and self._may_go(pod)]
            if not others or not fits_without(pods := pods + others):
                return None
            for spared in sorted(pods, key=running_since):
                if fits_without(rest := [pod for pod in pods if pod is not spared]):
                    pods = rest
            if not self._allows([*self._leaving, *pods]):
                return None
        checkpoint = trial.checkpoint()
        for pod in pods:
            trial.remove(pod)
        for node in packer.feasible(again := packer.cycle(cycle.pod, domain), [info.name]):
            if assignment := packer.add(trial, again, node):
                return assignment._replace(victims=tuple(pods))
        trial.rollback(checkpoint)
        return None


def cost(pods: Sequence[Pod], now: float) -> tuple[int, float]:
    """The number of restarts, and then the running time that they throw away."""
    return len(pods), sum(now - running_since(pod) for pod in pods)
