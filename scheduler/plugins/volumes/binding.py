"""VolumeBinding: a pod goes where its volumes are, or where its waiting claims can get some."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated

import msgspec
import numpy as np

from scheduler.framework import CycleState, Hint, Mask, Node, Nodes, Plugin, Pod, Status
from scheduler.framework.experimental import (
    Ints,
    Reads,
    is_assumed,
    node_table,
    shared_instance,
)
from scheduler.model.storage import PersistentVolumeClaim
from scheduler.model.storage_decoding import CLAIMS, VOLUMES
from scheduler.plugins.node_resources_fit import RequestedToCapacityRatio, ShapePoint
from scheduler.plugins.volumes.assume_cache import AssumeCache, Stores
from scheduler.plugins.volumes.binding_hints import BindingHints
from scheduler.plugins.volumes.claims import claim_name, not_found
from scheduler.plugins.volumes.matching import Choice, Matching
from scheduler.plugins.volumes.scoring import capacity_scores
from scheduler.plugins.volumes.storage_table import selected
from scheduler.plugins.volumes.volume_binder import VolumeBinder, VolumeBindingError

_IMMEDIATE = Status.unresolvable("pod has unbound immediate PersistentVolumeClaims")
_NODE_CONFLICT = Status.unresolvable("node(s) didn't match PersistentVolume's node affinity")
_NO_VOLUME = Status.unresolvable("node(s) didn't find available persistent volumes to bind")
_NO_SPACE = Status.unresolvable("node(s) did not have enough free storage")
_VOLUME_MISSING = Status.unresolvable(
    "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
)
_MOST_ROOM_WINS = (ShapePoint(utilization=0, score=10), ShapePoint(utilization=100, score=0))


class VolumeBindingArgs(msgspec.Struct, rename="camel"):
    bind_timeout_seconds: Annotated[int, msgspec.Meta(ge=0)] = 600
    shape: tuple[ShapePoint, ...] = ()

    def __post_init__(self) -> None:
        self.curve()  # It checks the shape.

    def curve(self) -> Ints:
        return RequestedToCapacityRatio(self.shape or _MOST_ROOM_WINS).curve()


@dataclass(slots=True)
class _State:
    """One attempt's view of the pod's claims."""

    bound: list[PersistentVolumeClaim]
    matching: Matching | None
    """For the claims that wait for their first consumer. Reserve turns it into `choices`."""
    choices: list[Choice] = field(default_factory=list)
    in_trial: bool = False


class VolumeBinding(Plugin):
    args: VolumeBindingArgs
    filter_reads = Reads.NODE

    def setup(self) -> None:
        self._stores = Stores(self.handle)
        self._curve = self.args.curve()
        self.handle.need(VOLUMES, "patch")
        self.handle.need(CLAIMS, "patch")

    @property
    def _assume_cache(self) -> AssumeCache:
        return shared_instance(self.handle, AssumeCache, lambda: AssumeCache(self._stores))

    def hints(self) -> list[Hint]:
        return BindingHints(self._stores).all()

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not pod.volumes:
            return Status.skip()
        claims = self._usable_claims(pod)
        if isinstance(claims, Status):
            return claims
        if not claims:
            return Status.skip()
        waiting = [claim for claim in claims if not claim.bound]
        if not all(map(self._waits_for_consumer, waiting)):
            return _IMMEDIATE
        bound = [claim for claim in claims if claim.bound]
        state.write(self, _State(bound, Matching(self._assume_cache, waiting) if waiting else None))
        return None

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        plan: _State | None = state.read(self, None)
        if plan is None:  # The profile has left out this plugin's PreFilter.
            verdict = self.pre_filter(state, pod)
            if verdict is None:
                yield from self.filter_nodes(state, pod, nodes)
            elif verdict.is_rejection:
                yield np.ones(len(nodes), np.bool_), verdict
            return
        reached = np.ones(len(nodes), np.bool_)
        for claim in plan.bound:
            volume = self._stores.volumes.get(claim.volume_name)
            if volume is None:
                yield reached, _VOLUME_MISSING
                break
            reached &= self._assume_cache.reaching(volume, nodes)
        yield ~reached, _NODE_CONFLICT
        if plan.matching:
            yield from zip(plan.matching.failures(nodes), (_NO_VOLUME, _NO_SPACE), strict=True)
        for choice in plan.choices:  # The node has changed since Reserve.
            if choice.volume:
                yield ~selected(choice.volume.affinity, nodes), _NO_VOLUME

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | None:
        plan: _State | None = state.read(self, None)
        if plan is None or plan.matching is None:
            return None
        return capacity_scores(list(plan.matching.supplies(nodes)), self._curve)

    def reserve(self, state: CycleState, pod: Pod, node: Node) -> Status | None:
        plan: _State | None = state.read(self, None)
        if plan is None:
            return None
        if plan.matching:
            plan.choices, plan.matching = (
                plan.matching.choices(node_table(self.handle).named((node.name,))),
                None,
            )
        plan.in_trial = self.handle.in_trial
        for choice in plan.choices:
            self._assume_cache.assume(choice.target, choice.claim, pod, node.name)
        return None

    def unreserve(self, state: CycleState, pod: Pod, node: Node) -> None:
        plan: _State | None = state.read(self, None)
        # A trial has kept nobody out. An assumed pod is forgotten next, and that event wakes the others.
        if plan and self._release(plan, pod) and not plan.in_trial and not is_assumed(self.handle, pod):
            self.handle.wake()

    async def pre_bind(self, state: CycleState, pod: Pod, node: Node) -> Status | None:
        plan: _State | None = state.read(self, None)
        if plan is None or not plan.choices:
            return None
        try:
            await VolumeBinder(
                self.handle, self._assume_cache, node, plan.choices, self.args.bind_timeout_seconds
            ).run()
        except VolumeBindingError as error:
            return Status.error(f"binding volumes: {error}")
        if self._release(plan, pod):  # A claim was given some other volume than the one assumed for it.
            self.handle.wake()
        return None

    def _release(self, plan: _State, pod: Pod) -> bool:
        freed = [self._assume_cache.release(choice.target, pod) for choice in plan.choices]
        return any(freed)

    def _usable_claims(self, pod: Pod) -> list[PersistentVolumeClaim] | Status:
        """Each once, however many of the pod's volumes name it."""
        claims = {}
        for volume in pod.volumes:
            if (name := claim_name(pod, volume)) is None:
                continue
            claim = self._stores.claims.get(name, pod.namespace)
            ephemeral = volume.source == "ephemeral"
            if claim is None and ephemeral:
                return Status.unresolvable(
                    f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"'
                )
            if claim is None:
                return not_found("persistentvolumeclaim", name)
            if claim.lost:
                return Status.unresolvable(
                    f'persistentvolumeclaim "{name}" bound to '
                    f'non-existent persistentvolume "{claim.volume_name}"'
                )
            if claim.terminating:
                return Status.unresolvable(f'persistentvolumeclaim "{name}" is being deleted')
            if ephemeral and claim.controller_uid != pod.uid:
                return Status.unresolvable(
                    f"PVC {claim.key} was not created for pod {pod.key} (pod is not owner)"
                )
            claims[name] = claim
        return list(claims.values())

    def _waits_for_consumer(self, claim: PersistentVolumeClaim) -> bool:
        storage_class = self._stores.classes.get(claim.storage_class)
        return storage_class is not None and storage_class.waits_for_consumer and not claim.volume_name
