"""PreFilter and Filter: which nodes can take one pod."""

import weakref
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from scheduler.cache.reservation import Respected, neighbor_key
from scheduler.framework import Code, CycleState, Diagnosis, Mask, Nodes, Pod, Status, devices
from scheduler.framework.filters import RESERVED_PODS, Reads
from scheduler.model.selecting import NAMESPACES
from scheduler.runtime.framework import Framework
from scheduler.runtime.steps import Step, Verdicts

_NEED_NO_PRE_FILTER = ("NodeUnschedulable", "TaintToleration", "NodeAffinity")
_STEPS_PER_CALL = 8
_NODES_PER_STEP = 200  # For a filter in array form.


class PodFilters:
    """Runs PreFilter when it is made, and then the filters that are left, as often as asked."""

    def __init__(self, framework: Framework, state: CycleState, pod: Pod) -> None:
        self._framework = framework
        self._cache = framework.shared.cache
        self._state = state
        self._pod = pod
        self.rejection: tuple[str, Status] | None = None
        """A PreFilter plugin's verdict on the pod, whatever the node."""
        self._names: frozenset[str] | None = None
        self._narrowed_by: list[str] = []
        self._depends: dict[Hashable, tuple[bool, Pod]] = {}
        reservations = self._cache.reservations
        self.respected: Respected | None = reservations.respected_by(pod) if reservations else None
        self._steps = self._pre_filter()
        state._filters = weakref.ref(self)  # A cycle would keep each pod's arrays until a collection.

    @property
    def reads(self) -> Reads:
        return max((step.reads for step in self._steps), default=Reads.NODE)

    @property
    def read_only_room_and_devices(self) -> bool:
        return all(step.reads <= Reads.ROOM or step.plugin == devices.PLUGIN for step in self._steps)

    def depend_on(self, other: Pod) -> bool:
        key = neighbor_key(other)
        if key not in self._depends:
            steps = (step for step in self._steps if step.reads > Reads.ROOM)
            self._depends[key] = any(step.depends_on(self._pod, other) for step in steps), other
        return self._depends[key][0]

    def depend_on_pods_of(self, nodes: Nodes, highest_priority: int) -> Mask:
        """Replicas share the answer for a node until that node changes."""
        known, rows, versions = (
            self._known_for_replicas(highest_priority),
            nodes.indices.tolist(),
            nodes.versions(),
        )
        for position, (row, version) in enumerate(zip(rows, versions.tolist(), strict=True)):
            if known.get(row, (None,))[0] != version:
                pods = nodes[position : position + 1].infos()[0].pods.values()
                self._framework.shared.budget.spent += len(pods)
                known[row] = version, any(p.priority <= highest_priority and self.depend_on(p) for p in pods)
        return np.array([known[row][1] for row in rows], np.bool_)

    def _known_for_replicas(self, highest_priority: int) -> dict[int, tuple[int, bool]]:
        pod, plugins = self._pod, tuple(step.plugin for step in self._steps)
        # Default constraints come from Services and controllers, which the key does not cover.
        if pod.volumes or devices.PLUGIN in plugins or ("PodTopologySpread" in plugins and not pod.spread):
            return {}
        namespaces = self._cache.store(NAMESPACES).version if "InterPodAffinity" in plugins else 0
        key = (
            highest_priority,
            plugins,
            namespaces,
            pod.namespace,
            pod.pod_affinity,
            pod.spread,
            pod.host_ports,
        )
        known, whole_key = self._framework.known_dependence, (*key, *pod.labels.items())
        return known.get(whole_key) or known.put(whole_key, {})

    def _pre_filter(self) -> list[Step]:
        skipped, repeated = set(), []
        framework, skip = self._framework, Status.skip()
        for step in framework.steps["preFilter"]:
            result = framework.call(step, self._state, self._pod)
            if result is skip:
                skipped.add(step.plugin)
                continue
            framework.evaluations[step.plugin, "PreFilter"] += 1
            if result is None:
                continue
            if not isinstance(result, Status):
                result = self._narrow(step.plugin, result)
                if result is None:
                    continue
            if result.code is Code.SKIP:
                skipped.add(step.plugin)
                continue
            self.rejection = step.plugin, result
            if result.code is Code.UNRESOLVABLE:
                break
            repeated.append(_as_filter(step))  # Preemption must see whether evictions change this verdict.
        return repeated + [step for step in framework.steps["filter"] if step.plugin not in skipped]

    def _narrow(self, plugin: str, names: frozenset[str]) -> Status | None:
        self._names = names if self._names is None else self._names & names
        self._narrowed_by.append(plugin)
        if self._names:
            return None
        if len(self._narrowed_by) == 1:
            return Status.unresolvable(f"node(s) didn't satisfy plugin {plugin}")
        return Status.unresolvable(f"{self._narrowing_message()} simultaneously")

    def _narrowing_message(self) -> str:
        return f"node(s) didn't satisfy plugin(s) [{' '.join(sorted(self._narrowed_by))}]"

    def candidates(self, diagnosis: Diagnosis, among: Sequence[str] | None = None) -> Nodes:
        """The nodes that PreFilter has left to try."""
        table = self._cache.table
        if self.rejection:
            plugin, status = self.rejection
            diagnosis.reject_rest((plugin, *self._narrowed_by), status, counted=False)
            return table.named(())
        if self._names is None:
            return table.all() if among is None else table.named(among)
        others = Status.unresolvable(self._narrowing_message())
        diagnosis.reject_rest(tuple(self._narrowed_by), others, counted=True)
        return table.named(self._names if among is None else self._names.intersection(among))

    def run(
        self,
        nodes: Nodes,
        diagnosis: Diagnosis | None = None,
        up_to: Reads = Reads.ANYTHING,
        enough: int | None = None,
    ) -> Nodes:
        """Array filters judge every node. Per-node filters then stop once `enough` nodes have passed."""
        steps = self._steps if up_to is Reads.ANYTHING else [s for s in self._steps if s.reads <= up_to]
        if self.respected is None:
            return self._by_form(steps, nodes, diagnosis, enough, None)
        passed = self._by_form(steps, nodes.respecting(self.respected), diagnosis, enough, self.respected)
        return passed.respecting(None)  # Scores ignore reservations.

    def run_without_reservations(self, nodes: Nodes) -> Nodes:
        return self._by_form(self._steps, nodes, None, None, None)

    def recheck(self, node: Nodes, diagnosis: Diagnosis) -> bool:
        """Whether a node still takes the pod, by the filters that are safe to repeat after Reserve."""
        return bool(self._apply([step for step in self._steps if step.reads <= Reads.PODS], node, diagnosis))

    def every_reason(self, nodes: Nodes, diagnosis: Diagnosis) -> None:
        """Put each filter to every node, even to those that an earlier filter has rejected."""
        everything = self._steps
        try:
            for step in everything:
                self._steps, self._depends = [step], {}
                self.run(nodes, diagnosis)
        finally:
            self._steps, self._depends = everything, {}

    def _by_form(
        self,
        steps: list[Step],
        nodes: Nodes,
        diagnosis: Diagnosis | None,
        enough: int | None,
        respected: Respected | None,
    ) -> Nodes:
        by_array, by_node = [s for s in steps if not s.per_node], [s for s in steps if s.per_node]

        def passing(some_steps: list[Step], some: Nodes) -> Nodes:
            some = self._apply(some_steps, some, diagnosis)
            return self._beside_reserved_pods(some_steps, some, diagnosis, respected) if respected else some

        nodes = passing(by_array, nodes)
        if not by_node:
            return nodes
        if enough is None or len(nodes) <= enough:
            return passing(by_node, nodes)
        nodes, found = nodes.shuffled_for(self._pod.key), np.zeros(0, np.int64)
        for start in range(0, len(nodes), enough):
            found = np.concatenate((found, passing(by_node, nodes[start : start + enough]).indices))
            if len(found) >= enough:
                break
        return Nodes(self._cache.table, found[:enough])

    def _beside_reserved_pods(
        self, steps: list[Step], nodes: Nodes, diagnosis: Diagnosis | None, respected: Respected
    ) -> Nodes:
        """Filters that read more than room must also pass with the pods that a node is reserved for on it."""
        steps = [step for step in steps if step.reads > Reads.ROOM]
        if not steps or not nodes:
            return nodes
        samples = self._cache.reservations.sample_pods()
        if len(nodes) > 1 and not any(map(self.depend_on, samples)):
            return nodes
        reserved, rejected = nodes.with_reservations(respected.priority), []
        for position, info in enumerate(reserved.infos()):
            pods = info.reserved_pods(respected)
            if not any(map(self.depend_on, pods)):
                continue
            # Their room is now taken by the pods themselves, so it must not count as reserved as well.
            node = reserved[position : position + 1].respecting(None)
            with self._cache.trial() as trial:
                pods = [pod for pod in pods if self._cache.waiting(pod)]
                for pod in pods:
                    trial.add(pod, info.name)
                self._state.write(RESERVED_PODS, pods)
                trial.on_rollback(lambda: self._state.write(RESERVED_PODS, ()))
                if not self._apply(steps, node, diagnosis):
                    rejected.append(info.row)
        return nodes[~np.isin(nodes.indices, rejected)] if rejected else nodes

    def _apply(self, steps: list[Step], nodes: Nodes, diagnosis: Diagnosis | None) -> Nodes:
        """Each filter sees the survivors of those before it, so a node's reasons come from one plugin."""
        budget = self._framework.shared.budget
        for step in steps:
            if not len(nodes):
                break
            rejected = None
            self._framework.evaluations[step.plugin, "Filter"] += len(nodes)
            budget.spent += _STEPS_PER_CALL + (len(nodes) if step.per_node else len(nodes) // _NODES_PER_STEP)
            for mask, status in self._framework.call(step, self._state, self._pod, nodes):
                if not np.count_nonzero(mask):
                    continue
                if status.code is Code.ERROR:
                    raise self._framework.error(step, status.message)
                if diagnosis is not None:
                    diagnosis.reject(step.plugin, status, nodes[mask].indices)
                rejected = mask if rejected is None else rejected | mask
            if rejected is not None:
                nodes = nodes[~rejected]
        return nodes


def admitting(framework: Framework, pod: Pod, nodes: Nodes) -> Nodes:
    """The nodes that the pod's selectors and tolerations admit.

    No PreFilter runs, so no user's plugin does.
    """
    state = CycleState()
    for step in framework.steps["filter"]:
        if step.plugin in _NEED_NO_PRE_FILTER and len(nodes):
            masks = [mask for mask, _ in framework.call(step, state, pod, nodes)]
            nodes = nodes[~np.logical_or.reduce(masks)] if masks else nodes
    return nodes


def _as_filter(pre_filter: Step) -> Step:
    def call(state: CycleState, pod: Pod, nodes: Nodes) -> Verdicts:
        status = pre_filter.call(state, pod)
        stands = isinstance(status, Status) and status.code is not Code.SKIP
        return [(np.ones(len(nodes), np.bool_), status)] if stands else []

    return replace(pre_filter, call=call, reads=Reads.ANYTHING, depends_on=lambda pod, other: True)
