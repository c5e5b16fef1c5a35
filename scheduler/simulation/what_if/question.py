"""One run of `berth simulate`: the input, changed as the flags ask, under one config or several."""

import dataclasses
from collections.abc import Sequence

from scheduler.cache.cache import Cache
from scheduler.framework import PODS
from scheduler.simulation import cluster
from scheduler.simulation.objects import Objects, is_active, some
from scheduler.simulation.progress import Progress, unshown
from scheduler.simulation.simulation import Result, Simulation
from scheduler.simulation.what_if import evictions
from scheduler.simulation.what_if.budgets import Budgets
from scheduler.simulation.what_if.node_choice import chosen_nodes, named_node
from scheduler.simulation.what_if.scale_up import NodeCopier, Trial, fewest_copies

Answer = tuple[Result, Cache]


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
        evictions.evict_for_new_taints(objects)
        pods = evictions.movable_pods(objects, drained) if drained else []
        self._budgets = Budgets(objects, pods)
        evictions.drain(objects, list(drained.values()), pods)
        if repack:
            evictions.repack(objects)
        cluster.complete(objects)
        self._copier = model and NodeCopier(objects, model)

    def answer(self, simulation: Simulation, progress: Progress = unshown) -> Answer:
        if not (copier := self._copier):
            return self._concluded(simulation.run(self._objects, progress)), simulation.scheduler.cache

        def attempt(copies: int) -> Trial[Answer]:
            def shown(done: int, total: int, doing: str = "") -> None:
                progress(done, total, f"Trying {copies:,} more nodes")

            trial = simulation.afresh()
            result = trial.run(copier.with_copies(copies), shown)
            unmet = result.summary.pending + sum(each.replicas - each.updated for each in result.rollouts)
            return Trial(unmet, copies, (result, trial.scheduler.cache))

        _, copies, (result, cache) = fewest_copies(attempt)
        result.summary.nodes_added = copies
        return self._concluded(result), cache

    def _concluded(self, result: Result) -> Result:
        node_of = {each.key: each.node for each in result.placements}
        gone = {each.key for each in result.evictions if not each.replaced or not node_of.get(each.key, True)}
        blocking = list(self._budgets.blocking(gone))
        warnings = [
            f"PodDisruptionBudget {each.namespace}/{each.name} would block the drain of {some(each.pods)}: "
            f"{each.reason}."
            for each in blocking
        ]
        notes = list(self._budgets.notes(blocking))
        if self._drained:
            notes.append(f"Drained and cordoned: {some(self._drained)}.")
        if back := [
            each.key
            for each in result.evictions
            if each.cause != "repack" and node_of.get(each.key) == each.node
        ]:
            warnings.append(
                f"These evicted pods tolerate their node's taints, and would return to it: {some(back)}."
            )
        if self._in_use is not None:
            notes.append(
                f"Nodes in use: {self._in_use:,} before repacking, {result.summary.nodes_used:,} after."
            )
        if self._copier and result.victims:
            notes.append(
                "No nodes were added for the victims of preemption, since nothing replaces them here."
            )
        return dataclasses.replace(
            result,
            blocking_budgets=blocking,
            warnings=result.warnings + warnings,
            notes=[*warnings, *result.notes, *notes],
        )


def _nodes_in_use(objects: Objects) -> int:
    pods = (pod for pod in objects.of(PODS) if is_active(pod) and not evictions.stays_with_node(pod))
    return len({pod.spec.get("nodeName") for pod in pods} - {None, ""})
