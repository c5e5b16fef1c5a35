"""Trying jobs again when moves may have become possible.

No plugin's hint tells that, since the room that comes free is for another pod on another node. Waking every
job for every change would cost too much, so now and then a few are woken: the first of each kind.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from itertools import islice
from typing import NamedTuple

from scheduler.cache.reservation import Purpose
from scheduler.framework import Pod
from scheduler.framework.shared_state import SharedState
from scheduler.gangs.gang import Gang, shape
from scheduler.gangs.gangs import GANG
from scheduler.moves.search import is_free_in_all

_EVERY = 5.0  # Seconds, at least.
_KINDS_WOKEN = 8


class _Kind(NamedTuple):
    needed: Mapping[str, int]
    pods: dict[str, Pod]
    """One of each job, by UID, in the order of their first refusals."""


class Reviews:
    def __init__(self, shared: SharedState, has_marked_pods: Callable[[], object]) -> None:
        self._shared = shared
        self._has_marked_pods = has_marked_pods
        self._kinds: dict[Hashable, _Kind] = {}
        self._kind_of: dict[str, Hashable] = {}
        self._unseen: set[Hashable] = set()
        """The kinds that have not been woken since the last change."""
        self._last = -math.inf
        self._due = self._objection_ends = math.inf
        self._has_news = False
        self.has_passed_over_jobs = False
        """Some were refused while no pod was marked, and those are not listed here."""

    def add(self, gang: Gang, needed: Mapping[str, int]) -> None:
        pod, has_hold = gang.waiting[0], self._has_hold(gang)
        whose = pod.namespace, pod.settings.team, pod.priority
        key = shape(pod), whose, gang.quorum.missing, gang.group.rules.topology.levels, has_hold and gang.ref
        if self._kind_of.get(pod.uid) != key:
            self.discard(pod.uid)
            self._kind_of[pod.uid] = key
            self._kinds.setdefault(key, _Kind(needed, {})).pods[pod.uid] = pod

    def _has_hold(self, gang: Gang) -> bool:
        """Such a job may use room that others of its kind may not."""
        return self._shared.cache.reservations.get(Purpose.STARVATION, gang.ref) is not None

    def discard(self, uid: str) -> None:
        if (key := self._kind_of.pop(uid, None)) is not None:
            del self._kinds[key].pods[uid]
            if not self._kinds[key].pods:
                del self._kinds[key]
                self._unseen.discard(key)

    def __bool__(self) -> bool:
        return bool(self._kinds)

    def soon(self) -> None:
        """Something has changed."""
        self._has_news = True
        self._call_at(max(self._shared.clock.now(), self._last + _EVERY))

    def again(self, gang: Gang) -> None:
        """The job was passed over."""
        self._unseen.add(self._kind_of[gang.waiting[0].uid])
        self._call_at(self._shared.clock.now() + _EVERY)

    def at(self, when: float) -> None:
        """Time alone will lift an objection. Only the earliest is kept, since a retry finds the others."""
        if not self._shared.clock.now() < self._objection_ends <= when:
            self._objection_ends = when
            self._shared.waker.call_at(when, self.soon)

    def _call_at(self, when: float) -> None:
        if when < self._due:
            self._due = when
            self._shared.waker.call_at(when, self._review)

    def _review(self) -> None:
        shared = self._shared
        self._last, self._due = shared.clock.now(), math.inf
        if not self._has_marked_pods():
            return
        if self.has_passed_over_jobs:
            self.has_passed_over_jobs = False
            for plugin in sorted({GANG, *shared.room_plugins.values()}):
                shared.waker.wake(plugin, None, from_user=False)
        if self._has_news:
            self._has_news, self._unseen = False, set(self._kinds)
        unseen, nodes, hopeful = self._unseen, shared.cache.table.all(), list[Hashable]()
        for key, kind in self._kinds.items():
            if key in unseen and len(hopeful) < _KINDS_WOKEN:
                unseen.remove(key)
                hopeful += [key] if is_free_in_all(nodes, kind.needed) else []
        for key in hopeful:
            self._kinds[key] = kind = self._kinds.pop(key)  # The others go first next time.
            shared.waker.wake("", islice(kind.pods.values(), 1), from_user=False)
        if self._unseen:
            self._call_at(self._last + _EVERY)
