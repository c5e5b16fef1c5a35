"""One run of `berth simulate`: the input, changed as the flags ask, under one config or several."""

import dataclasses
from collections.abc import Sequence

from scheduler.cache.cache import Cache
from scheduler.framework import PODS
from scheduler.simulation import cluster
from scheduler.simulation.objects import Objects, is_active, some
from scheduler.simulation.progress import Progress, unshown
from scheduler.simulation.simulation import Result, Simulation
from scheduler.simulation.what_if import evictions, hazards
from scheduler.simulation.what_if.budgets import Budgets
from scheduler.simulation.what_if.fewest_copies import Trial, fewest_copies
from scheduler.simulation.what_if.node_choice import chosen_nodes, named_node
from scheduler.simulation.what_if.scale_up import NodeCopier

Answer = tuple[Result, Cache]

_WORK_OF_STARTING = 40  # In decisions of one pod, as `Trial.work` is.
_LOADED_PER_DECISION = 4


class Question:
    def __init__(
        self,
        objects: Objects,
        *,
        drain: Sequence[str] = (),
        repack: bool = False,
        scale_up: str | None = None,
    ) -> None:
        """Changes and completes the objects. Raises `InputError`."""
        self._objects = objects
        model = None if scale_up is None else named_node(objects, scale_up, "--scale-up")
        drained = {node.name: node for text in drain for node in chosen_nodes(objects, text, "--drain")}
        self._drained = sorted(drained)
        self._in_use = _nodes_in_use(objects) if repack else None
        self._budgets = Budgets(objects, drained)
        evictions.evict_for_new_taints(objects)
        if drained:
            evictions.drain(objects, list(drained.values()))
        if repack:
            evictions.repack(objects)
        cluster.complete(objects)
        self._copier = model and NodeCopier(objects, model)

    def answer(self, simulation: Simulation, progress: Progress = unshown) -> Answer:
        if self._copier:
            result, cache = self._with_fewest_copies(self._copier, simulation, progress)
        else:
            result, cache = simulation.run(self._objects, progress), simulation.scheduler.cache
        return self._concluded(result, cache), cache

    def _with_fewest_copies(self, copier: NodeCopier, simulation: Simulation, progress: Progress) -> Answer:
        def attempt(copies: int) -> Trial[Answer]:
            def shown(done: int, total: int, doing: str = "") -> None:
                progress(done, total, f"Trying {copies:,} more nodes")

            trial = simulation.afresh()
            result, cache = trial.run(copier.with_copies(copies), shown), trial.scheduler.cache
            unmet = _pending_that_might_fit(result, cache)
            unmet += sum(each.replicas - each.updated for each in result.rollouts)
            unused = set(copier.names(copies)).difference(each.node for each in result.placements)
            loading = (len(cache.nodes) + len(cache.pods)) // _LOADED_PER_DECISION
            work = _WORK_OF_STARTING + loading + len(result.placements)
            return Trial(unmet, len(unused), work, (result, cache))

        copies, (result, cache), untried = fewest_copies(attempt)
        result.summary.nodes_added = copies
        warnings = copier.warnings() if copies else ()
        notes = list(copier.notes_on_pending_pods()) if result.summary.pending else []
        if untried:
            notes.append(
                f"{copies:,} added nodes are enough and {copies - 1:,} are not. To save time, "
                f"{untried:,} of the lower numbers were not tried."
            )
        return _with_remarks(result, list(warnings), notes), cache

    def _concluded(self, result: Result, cache: Cache) -> Result:
        objects = self._objects
        blocking, notes = self._budgets.judge(result)
        warnings = [
            f"PodDisruptionBudget {each.namespace}/{each.name} would block the drain of {some(each.pods)}: "
            f"{each.reason}."
            for each in blocking
        ]
        warnings += hazards.misnamed_nodes(objects)
        warnings += hazards.returning_pods(result)
        warnings += hazards.rejected_by_kubelets(objects, cache)
        warnings += hazards.shrunk_nodes(objects, cache)
        warnings += hazards.volumes_held_by_old_pods(objects, result)
        if result.evictions or result.rollouts or self._copier:
            warnings += hazards.unplaced_victims(result)
        if (self._drained or self._in_use is not None) and not (objects.of(PODS) or result.evictions):
            warnings.append("The input has no pods, so none was evicted. `berth snapshot` saves them all.")
        if self._drained:
            notes.append(f"Drained and cordoned: {some(self._drained)}.")
        if self._in_use is not None:
            left = sum(each.node is None for each in result.placements)
            notes.append(
                f"Nodes in use: {self._in_use:,} before repacking, {result.summary.nodes_used:,} after"
                + (f", but with {left:,} pod(s) pending." if left else ".")
            )
        return dataclasses.replace(_with_remarks(result, warnings, notes), blocking_budgets=blocking)


def _with_remarks(result: Result, warnings: list[str], notes: list[str]) -> Result:
    return dataclasses.replace(
        result, warnings=result.warnings + warnings, notes=[*warnings, *result.notes, *notes]
    )


def _pending_that_might_fit(result: Result, cache: Cache) -> int:
    """Not those that are larger than any node, for which no number of copies needs to be tried."""
    largest = {name: max(node.allocatable.get(name, 0) for node in cache.nodes) for name in ("cpu", "memory")}
    pods = filter(None, (cache.pods.get(each.key) for each in result.placements if not each.node))
    return sum(all(pod.requests.get(name, 0) <= most for name, most in largest.items()) for pod in pods)


def _nodes_in_use(objects: Objects) -> int:
    pods = (pod for pod in objects.of(PODS) if is_active(pod) and not evictions.stays_with_node(pod))
    return len({pod.node_name for pod in pods} - {""})
