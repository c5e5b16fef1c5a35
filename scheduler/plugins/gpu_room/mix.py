"""The mix: which kinds of GPU pod this cluster gets, and how often."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from scheduler.framework import PODS, Handle, Pod
from scheduler.framework.experimental import PENDING_PODS, Event, subscribe
from scheduler.model.device_claims import ResourceClaim
from scheduler.model.gpus import is_gpu
from scheduler.model.selectors import EVERYTHING, NodeSelector, Selector
from scheduler.plugins.gpu_room.asks import Ask

_HALF_LIFE = 4096  # In pods.
_MAX_READ_AT_ONCE = 4096
_MAX_KINDS = 2048
# A new mix voids every remembered score, so it waits for this much news, or else for so many pods.
_NEWS = 0.25
_MAX_UNPUBLISHED = 1024
_SIMILAR = 1.4  # The ratio between the ends of a band of similar amounts.


class Kind(NamedTuple):
    ask: Ask
    node_selector: Selector
    node_affinity: NodeSelector | None

    @property
    def selectors(self) -> tuple[Selector | NodeSelector, ...]:
        return (self.node_selector, self.node_affinity) if self.node_affinity else (self.node_selector,)

    @property
    def needs_only_whole_gpus(self) -> bool:
        cpu, memory, gpus = self.ask
        return not (cpu or memory or gpus.requests or self.node_affinity) and self.node_selector == EVERYTHING


class Mix:
    def __init__(self, counts: dict[Kind, float]) -> None:
        """The commonest kinds come first. Each also stands for rarer ones with similar CPU and memory."""
        first: dict[Kind, Kind] = {}
        merged: dict[Kind, float] = {}
        for kind, count in counts.items():
            cpu, memory, gpus = kind.ask
            commonest = first.setdefault(kind._replace(ask=Ask(_band(cpu), _band(memory), gpus)), kind)
            merged[commonest] = merged.get(commonest, 0) + count
        self.counts = _commonest_first(merged)
        self.needs_only_whole_gpus = bool(merged) and all(kind.needs_only_whole_gpus for kind in merged)


class MixLearner:
    """Counts each pod once, whether it waits or runs and whoever schedules it.

    It learns from the cache's events alone. Trials emit none, and nothing here depends on the time.
    """

    def __init__(self, handle: Handle, claims_of: Callable[[Pod], Sequence[ResourceClaim] | None]) -> None:
        """`claims_of` gives None while a claim is missing."""
        self._pods = handle.pods
        self._claims_of = claims_of
        self._known: set[str] = set()
        self._unread: dict[str, Pod] = {}  # Reading waits for a decision, as a pod's claims come after it.
        self._published: dict[Kind, float] = {}
        self._unpublished: dict[Kind, float] = {}
        self._news = 0
        self._enough_news = 1.0
        self._mix = Mix({})
        subscribe(handle, self._on_event, to=[PODS, PENDING_PODS])

    def mix(self) -> Mix:
        """The same object until enough new pods have come."""
        if self._unread:
            self._read()
            if self._news >= self._enough_news:
                self._publish()
        return self._mix

    def _on_event(self, event: Event) -> None:
        old, new = event.old, event.new
        if new is None:
            if old.uid in self._known and self._pods.get(old.key) is None:
                self._known.remove(old.uid)
                self._unread.pop(old.uid, None)
        elif new.uid in self._unread or (new.uid not in self._known and _may_want_gpus(new)):
            self._known.add(new.uid)
            self._unread[new.uid] = new

    def _read(self) -> None:
        """Of very many pods, as after a start, it reads an even sample."""
        pods, self._unread = list(self._unread.values()), {}
        stride = math.ceil(len(pods) / _MAX_READ_AT_ONCE)
        for pod in pods[::stride]:
            if (claims := self._claims_of(pod)) is None:
                self._known.remove(pod.uid)  # Its next event brings it back.
                continue
            kind = Kind(Ask.of(pod, claims), pod.node_selector, pod.node_affinity.required)
            self._unpublished[kind] = self._unpublished.get(kind, 0) + stride
            self._news += stride

    def _publish(self) -> None:
        kept = 0.5 ** (self._news / _HALF_LIFE)
        counts = {kind: count * kept for kind, count in self._published.items()}
        for kind, count in self._unpublished.items():
            counts[kind] = counts.get(kind, 0) + count
        self._published, self._unpublished, self._news = _commonest_first(counts), {}, 0
        self._enough_news = min(_NEWS * sum(counts.values()), _MAX_UNPUBLISHED)
        self._mix = Mix(self._published)


def _may_want_gpus(pod: Pod) -> bool:
    return bool(pod.resource_claims) or any(count and is_gpu(name) for name, count in pod.requests.items())


def _band(amount: int) -> int:
    return int(math.log(max(amount, 0) + 1, _SIMILAR))


def _commonest_first(counts: dict[Kind, float]) -> dict[Kind, float]:
    return dict(sorted(counts.items(), key=lambda item: -item[1])[:_MAX_KINDS])
