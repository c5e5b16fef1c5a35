"""What happened to each pod of a recording, and which pods only replaced others."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec

from scheduler.framework import NODES, PODS, Pod
from scheduler.gangs.podgroups import GROUP_LABEL
from scheduler.model import wire
from scheduler.model.selecting import STATEFUL_SETS
from scheduler.replay.recording.reading import Life, Recording, Version
from scheduler.simulation.objects import dig

COPIED_FROM_NODE = ("topology.kubernetes.io/region", "topology.kubernetes.io/zone")
"""Labels that a binding gives a pod, from Kubernetes 1.35."""
_REPLACED_WITHIN = 600  # Seconds after a pod has gone. A Job's controller backs off for at most six minutes.


@dataclass(eq=False, slots=True)
class RecordedPod:
    life: Life
    version: Version
    """The last in which it waited, or else the first with a node."""
    pod: Pod
    """Of that version."""
    name: str
    """In the replay, where it may overlap with a namesake."""
    arrived: float
    """When it was created or, if it had scheduling gates, when the last was lifted."""
    was_gated: bool = False
    was_changed: bool = False
    """In its requests or labels."""
    was_scheduled: bool = False
    """It was not created with its node."""
    bound: float | None = None
    evicted: float | None = None
    """By a preemption or with its node, which are what a replay does for itself."""
    ended: float | None = None
    """When it stopped waiting in vain, or gave up its room."""

    @property
    def waited_in_recording(self) -> bool:
        """For a scheduler, and at some time after the first state."""
        return self.was_scheduled and self.bound != 0 and self.ended != 0


def recorded_pods(recording: Recording) -> list[RecordedPod]:
    """In the order of their arrival."""
    departures: dict[str, list[float]] = {}
    for node in recording.of(NODES):
        if node.deleted is not None:
            departures.setdefault(node.key, []).append(node.deleted)
    pods = [_follow(life, recording, departures) for life in recording.of(PODS)]
    return sorted(pods, key=lambda each: (each.arrived, each.pod.created))


def _follow(life: Life, recording: Recording, departures: dict[str, list[float]]) -> RecordedPod:
    def when(version: Version, stamp: float | None) -> float:
        return recording.when(PODS, version.time, stamp)

    states = [(version, PODS.decode(version.json)) for version in life.versions]
    version, first = states[0]
    result = RecordedPod(life, version, first, first.name, when(version, first.created))
    result.was_scheduled = not first.node_name or "PodScheduled" in _transitions(version)
    for version, pod in states:
        if result.pod.scheduling_gates and not pod.scheduling_gates and not result.was_gated:
            result.was_gated, result.arrived = True, version.time
        if not pod.node_name and not pod.terminating and not pod.finished:
            result.version, result.pod = version, pod
        if pod.node_name and result.bound is None:
            if recording.gap_at(PODS, version.time) or result.pod.scheduling_gates:
                result.version, result.pod = version, pod  # The last in which it waited may have been missed.
            result.bound = max(when(version, _transitions(version).get("PodScheduled")), result.arrived)
        result.was_changed |= _demands(pod) != _demands(first)
        result.evicted = (result.evicted or version.time) if pod.preempted else None
        if pod.finished or (pod.terminating and not pod.node_name):
            stamp = _transitions(version).get("Ready") if pod.finished else None
            result.ended = max(when(version, stamp), result.bound or result.arrived)
            break
    else:
        result.ended = life.deleted
    if result.bound is not None and result.evicted is None:
        until = math.inf if result.ended is None else result.ended
        gone = (time for time in departures.get(pod.node_name, ()) if result.bound < time < until)
        result.evicted = next(gone, None)
    return result


def _demands(pod: Pod) -> object:
    own = {key: value for key, value in pod.labels.items() if key not in (GROUP_LABEL, *COPIED_FROM_NODE)}
    return pod.requests, own


class _Condition(wire.Wire):
    type: str
    last_transition_time: str | None = None


def _transitions(version: Version) -> dict[str, float]:
    """When each condition last changed, in seconds since the epoch."""
    try:
        listed = msgspec.convert(dig(version.manifest(), "status").get("conditions", []), list[_Condition])
        return {c.type: wire.epoch_seconds(c.last_transition_time) for c in listed if c.last_transition_time}
    except ValueError:  # The times at which the recorder saw them serve instead.
        return {}


def with_replacements(pods: Iterable[RecordedPod]) -> list[Sequence[RecordedPod]]:
    """Each pod that replaced no other, followed by those that replaced it in turn."""
    chains: list[Sequence[RecordedPod]] = []
    pods = list(pods)
    evictions = deque(sorted((p for p in pods if p.evicted is not None), key=lambda p: p.evicted or 0))
    vacancies: dict[tuple[str, ...], deque[list[RecordedPod]]] = {}
    chain_of: dict[RecordedPod, list[RecordedPod]] = {}
    for pod in pods:
        while evictions and evictions[0] in chain_of and (evictions[0].evicted or 0) <= pod.arrived:
            victim = evictions.popleft()
            vacancies.setdefault(_role(victim), deque()).append(chain_of[victim])
        waiting = vacancies.get(_role(pod)) if vacancies else None
        while waiting and pod.arrived > (waiting[0][-1].ended or math.inf) + _REPLACED_WITHIN:
            waiting.popleft()
        chain_of[pod] = chain = waiting.popleft() if waiting else []
        chain.append(pod)
        if len(chain) == 1:
            chains.append(chain)
    return chains


def _role(recorded: RecordedPod) -> tuple[str, ...]:
    """What a pod has in common with its replacement. An indexed Job has the index in `generateName`."""
    pod, owner = recorded.pod, recorded.pod.controller
    has_fixed_name = owner is None or owner.kind == STATEFUL_SETS.kind
    prefix = None if has_fixed_name else recorded.version.manifest()["metadata"].get("generateName")
    return pod.namespace, owner.uid if owner else "", prefix or pod.name
