"""Plugins' methods as steps that can all be called alike: in array form, with their results checked."""

import math
from collections.abc import Callable, Hashable, Set
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.framework import (
    MAX_SCORE,
    Code,
    CycleState,
    Mask,
    Nodes,
    Plugin,
    Pod,
    Preemption,
    Status,
    Victims,
)
from scheduler.framework.experimental import Reads
from scheduler.runtime.guard import Guard
from scheduler.runtime.registry import METHODS, overrides

_REJECTS = frozenset((Code.UNSCHEDULABLE, Code.UNRESOLVABLE, Code.ERROR))
# Filter, Score and QueueSort are checked by their adapters.
_ALLOWED_CODES = {
    "preEnqueue": _REJECTS,
    "preFilter": _REJECTS | {Code.SKIP},
    "preScore": frozenset((Code.SKIP, Code.ERROR)),
    "reserve": _REJECTS,
    "permit": _REJECTS | {Code.WAIT},
}


@dataclass(frozen=True, slots=True)
class Step:
    plugin: str
    point: str
    """As metrics and messages spell it, such as `PreFilter`."""
    call: Callable[..., Any]
    built_in: bool
    per_node: bool = False
    reads: Reads = Reads.ANYTHING
    depends_on: Callable[[Pod, Pod], bool] = lambda pod, other: True


def step_for(name: str, plugin: Plugin, point: str, *, built_in: bool) -> Step | None:
    """None if the plugin has nothing to do at this point. Of its two forms, the array form is used."""
    method = next((method for method in METHODS[point] if overrides(type(plugin), method)), None)
    if method is None or method == "unreserve":
        return None
    call: Callable[..., Any] = getattr(plugin, method)
    if point == "filter":
        call = _filter_by_node(plugin) if method == "filter" else _filter_by_array(plugin, built_in)
    elif point == "score":
        call = _score(plugin, method == "score", built_in)
    elif not built_in and point == "queueSort":
        call = _comparable(call)
    elif point == "runTime":
        call = _in_seconds(call)
    elif not built_in and point in _ALLOWED_CODES:
        call = _checked(call, _ALLOWED_CODES[point], names_allowed=point == "preFilter")
    label = point[0].upper() + point[1:]
    step = Step(name, label, call, built_in, method in ("filter", "score"), plugin.filter_reads)
    return replace(step, depends_on=plugin._depends_on) if built_in else step


def guarded(step: Step, guard: Guard) -> Step:
    """A user's synchronous step, under its deadline."""
    call, point = step.call, step.point
    if point in ("PreEnqueue", "RunTime", "QueueSort"):
        return replace(step, call=lambda pod: guard.call(point, pod, call, pod))
    if point == "PostFilter":
        call = _validated_preemption(call, guard)
    return replace(step, call=lambda state, pod, *more: guard.call(point, pod, call, state, pod, *more))


def index_keys(indexer: Callable[[Any], Any], obj: object) -> tuple[Hashable, ...]:
    found = indexer(obj)
    return (found,) if isinstance(found, str) else tuple(dict.fromkeys(() if found is None else found))


def truth(when: Callable[..., object], *args: object) -> bool:
    return bool(when(*args))


def _validated_preemption(post_filter: Callable[..., Any], guard: Guard) -> Callable[..., Any]:
    def validated(state: CycleState, pod: Pod, diagnosis: object) -> object:
        result = post_filter(state, pod, diagnosis)
        if not isinstance(result, Preemption):
            return result
        candidates = dict(result.candidates)
        for name, victims in candidates.items():
            if not isinstance(victims, Victims) or not victims.pods:
                raise TypeError(f"its candidate {name!r} is not a Victims with at least one pod")
            nodes = {isinstance(victim, Pod) and victim.node_name for victim in victims.pods}
            if name not in nodes or not all(nodes):
                raise ValueError(f"its victims for node {name!r} must be placed pods, some of them there")
        # The core asks for costs later, and again for each set of victims that an extender changes.
        costs = {id(victims): result.cost(victims) for victims in candidates.values()}
        sorted(costs.values())

        def cost(victims: Victims) -> Any:
            known = id(victims) in costs
            return costs[id(victims)] if known else guard.call("PostFilter", pod, result.cost, victims)

        def may_evict(victim: Pod) -> bool:
            return guard.call("PostFilter", pod, truth, result.may_evict, victim)

        judge = result._judge and result._judge.wrapped(partial(guard.call, "PostFilter", pod))
        return replace(result, candidates=candidates, cost=cost, may_evict=may_evict, _judge=judge)

    return validated


def check_status(result: object, allowed: frozenset[Code] = _REJECTS) -> None:
    if not isinstance(result, Status):
        raise TypeError(f"it returned {type(result).__name__}, not a Status or None")
    if result.code not in allowed:
        raise ValueError(f"it returned a {result.code.value} status, which has no meaning here")


def _checked(
    call: Callable[..., Any], allowed: frozenset[Code], *, names_allowed: bool
) -> Callable[..., Any]:
    def checked(*args: object) -> object:
        result = call(*args)
        if names_allowed and isinstance(result, Set | list | tuple):
            return frozenset(map(str, result))
        if result is not None:
            check_status(result, allowed)
        return result

    return checked


def _comparable(sort_key: Callable[[Pod], Any]) -> Callable[[Pod], Any]:
    """Keys meet inside the queue's heap, where a failed comparison could be blamed on no pod."""

    def comparable(pod: Pod) -> Any:
        key = sort_key(pod)
        parts = key if isinstance(key, tuple | list) else (key,)
        return tuple((1, part) if isinstance(part, str) else (0, float(part)) for part in parts)

    return comparable


def _in_seconds(predict: Callable[[Pod], Any]) -> Callable[[Pod], float | None]:
    def in_seconds(pod: Pod) -> float | None:
        seconds = predict(pod)
        if seconds is not None and not (isinstance(seconds, Real) and 0 <= float(seconds) < math.inf):
            raise ValueError(f"it returned {seconds!r}, not a number of seconds or None")
        return None if seconds is None else float(seconds)

    return in_seconds


Verdicts = list[tuple[Mask, Status]]
_NO_MASK: Mask = np.zeros(0, np.bool_)


def _filter_by_array(plugin: Plugin, built_in: bool) -> Callable[[CycleState, Pod, Nodes], Verdicts]:
    def checked(state: CycleState, pod: Pod, nodes: Nodes) -> Verdicts:
        verdicts = [
            (np.asarray(mask), status) for mask, status in plugin.filter_nodes(state, pod, nodes) or ()
        ]
        for mask, status in verdicts:
            check_status(status)
            if mask.dtype != np.bool_ or mask.shape != (len(nodes),):
                raise TypeError(f"it yielded {mask.dtype} of shape {mask.shape}, not one bool for each node")
        return verdicts

    return (lambda state, pod, nodes: list(plugin.filter_nodes(state, pod, nodes))) if built_in else checked


def _filter_by_node(plugin: Plugin) -> Callable[[CycleState, Pod, Nodes], Verdicts]:
    def by_node(state: CycleState, pod: Pod, nodes: Nodes) -> Verdicts:
        judge, masks = plugin.filter, dict[Status, Mask]()
        last, mask = None, _NO_MASK
        for position, node in enumerate(nodes):
            status = judge(state, pod, node)
            if status is None:
                continue
            if status is not last:
                check_status(status)
                if status not in masks:
                    masks[status] = np.zeros(len(nodes), np.bool_)
                last, mask = status, masks[status]
            mask[position] = True
        return [(mask, status) for status, mask in masks.items()]

    return by_node


def _score(plugin: Plugin, per_node: bool, built_in: bool) -> Callable[[CycleState, Pod, Nodes], Any]:
    normalizes = overrides(type(plugin), "normalize_scores")
    if built_in and not per_node and not normalizes:
        return plugin.score_nodes

    def score(state: CycleState, pod: Pod, nodes: Nodes) -> NDArray[Any] | None:
        judge = plugin.score
        raw = (
            [judge(state, pod, node) for node in nodes] if per_node else plugin.score_nodes(state, pod, nodes)
        )
        if raw is None:
            return None
        scores = _numbers(raw, nodes)
        if normalizes:
            scores = _numbers(plugin.normalize_scores(state, pod, scores.copy()), nodes)
        wrong = ~((scores >= 0) & (scores <= MAX_SCORE))
        if wrong.any():
            raise ValueError(f"its score {scores[wrong][0]} is outside the range from 0 to {MAX_SCORE}")
        return scores.astype(np.float64 if plugin.fractional_scores else np.int64)

    return score


def _numbers(raw: object, nodes: Nodes) -> NDArray[Any]:
    scores = np.asarray(raw)
    if scores.dtype.kind not in "biuf" or scores.shape not in ((), (len(nodes),)):
        raise TypeError("it did not give one number for each node")
    return np.broadcast_to(scores, len(nodes))
