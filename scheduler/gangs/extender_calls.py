"""The extenders' say on a gang.

A trial cannot wait for them, so they are asked between one plan and the next.
"""

from collections.abc import Mapping, Sequence

from scheduler.cache.cache import Cache
from scheduler.extender import Extender
from scheduler.framework import Pod, Victims
from scheduler.framework.filters import Reads
from scheduler.gangs.gang import Gang
from scheduler.gangs.plans import Plan
from scheduler.runtime.cycle import SchedulingCycle
from scheduler.runtime.extender_calls import ExtenderResult, Resumable, filter_and_prioritize, review_victims
from scheduler.runtime.framework import Framework


class GangExtenderCalls:
    """Good for one decision."""

    def __init__(
        self, frameworks: Mapping[str, Framework], cache: Cache, extenders: Sequence[Extender]
    ) -> None:
        self.results: dict[str, ExtenderResult] = {}
        self._frameworks = frameworks
        self._cache = cache
        self._extenders = extenders
        self._approved: set[str] = set()

    def ask_about(self, gang: Gang, plan: Plan) -> Resumable[bool]:
        """Whether there was anything to ask. If so, the plan must be made again."""
        if not self.results and (members := [pod for pod in gang.waiting if self._interested(pod)]):
            for pod in members:
                self.results[pod.uid] = yield from self._ask_about_nodes(pod)
            return True
        return (yield from self._ask_about_victims(plan))

    def _ask_about_nodes(self, pod: Pod) -> Resumable[ExtenderResult]:
        """About every node that the member may use, whether or not it has room now."""
        filters = SchedulingCycle(self._frameworks[pod.scheduler_name], pod).filters
        nodes = list(filters.run(self._cache.table.all(), up_to=Reads.NODE))
        return (yield from filter_and_prioritize(self._interested(pod), pod, nodes, len(nodes) or 1))

    def _ask_about_victims(self, plan: Plan) -> Resumable[bool]:
        """A node is out for the gang unless the extenders accept its victims as they are."""
        by_node: dict[str, list[Pod]] = {}
        for victim in plan.victims if self._extenders else ():
            by_node.setdefault(victim.node_name, []).append(victim)
        unapproved = {
            name for name, pods in by_node.items() if not self._approved.issuperset(p.uid for p in pods)
        }
        asked, refused = False, set[str]()
        for cycle, node, _ in plan.assignments:
            extenders = [extender for extender in self._interested(cycle.pod) if extender.preempts]
            if not extenders or node.name not in unapproved:
                continue
            asked, victims = True, Victims(tuple(by_node[node.name]))
            reply = yield from review_victims(extenders, cycle.pod, {node.name: victims}, self._cache.pods_on)
            uids = {victim.uid for victim in victims.pods}
            if node.name in reply and {victim.uid for victim in reply[node.name].pods} == uids:
                self._approved |= uids
            else:
                refused.add(node.name)
        for result in self.results.values() if refused else ():
            result.passed = [name for name in result.passed if name not in refused]
        return asked

    def _interested(self, pod: Pod) -> list[Extender]:
        return [extender for extender in self._extenders if extender.is_interested(pod)]
