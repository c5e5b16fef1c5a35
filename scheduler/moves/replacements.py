"""The room that is reserved for each moved pod's replacement, until that is placed or the time is up.

The reservation's owner is the moved pod's UID at first, and the replacement's once that exists.
"""

import dataclasses
from collections.abc import Callable, Hashable
from functools import partial

from msgspec.structs import replace

from scheduler.cache.events import PENDING_PODS, Event
from scheduler.cache.reservation import Place, Purpose, Reservation
from scheduler.framework import PODS, Pod
from scheduler.framework.shared_state import SharedState
from scheduler.gangs.gang import shape
from scheduler.model.victims import Move


@dataclasses.dataclass(eq=False)
class _Awaited:
    moved: Pod
    owner: str
    expire: Callable[[], None] = lambda: None


class Replacements:
    def __init__(self, shared: SharedState, on_placed: Callable[[Pod], None]) -> None:
        self._shared = shared
        self._cache = shared.cache
        self._on_placed = on_placed
        self._by_owner: dict[str, _Awaited] = {}
        self._unclaimed: dict[Hashable, list[_Awaited]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_owner)

    def moved_pods(self) -> list[Pod]:
        return [each.moved for each in self._by_owner.values()]

    def reserve(self, move: Move, priority: int, until: float) -> None:
        pod, amounts = move.pod, Place.of([move.pod]).amounts
        self.release(pod.uid)
        owner = pod.uid, f'the replacement of pod "{pod.key}"', pod.namespace, max(priority, pod.priority)
        places = {move.destination: Place(amounts)}
        self._cache.reserve(Reservation(Purpose.MOVE, *owner, places, amounts, until, sample=pod))
        awaited = self._by_owner[pod.uid] = _Awaited(pod, pod.uid)
        awaited.expire = partial(self._end, awaited)
        self._unclaimed.setdefault(_kind(pod), []).append(awaited)
        self._shared.waker.call_at(until, awaited.expire)

    def release(self, moved_uid: str) -> None:
        for awaited in [each for each in self._by_owner.values() if each.moved.uid == moved_uid]:
            self._end(awaited)

    def on_event(self, event: Event) -> None:
        resource, _, old, new = event
        if resource is PODS and old is None and (awaited := self._by_owner.get(new.uid)):
            self._end(awaited)
            self._on_placed(new)
        elif resource is PENDING_PODS and old is None and (alike := self._unclaimed.get(_kind(new))):
            self._hand_over(alike[0], new.uid)
        elif resource is PENDING_PODS and new is None and (awaited := self._by_owner.get(old.uid)):
            self._hand_over(awaited, awaited.moved.uid)  # Its controller will make another.

    def _hand_over(self, awaited: _Awaited, owner: str) -> None:
        reservations = self._cache.reservations
        old = reservations.get(Purpose.MOVE, awaited.owner)
        assert old is not None
        reservations.replace(old, dataclasses.replace(old, owner=owner))
        self._unfile(awaited)
        awaited.owner, self._by_owner[owner] = owner, awaited
        if owner == awaited.moved.uid:
            self._unclaimed.setdefault(_kind(awaited.moved), []).append(awaited)

    def _end(self, awaited: _Awaited) -> None:
        self._unfile(awaited)
        self._shared.waker.cancel(awaited.expire)
        self._cache.release(Purpose.MOVE, awaited.owner)

    def _unfile(self, awaited: _Awaited) -> None:
        del self._by_owner[awaited.owner]
        if awaited.owner == awaited.moved.uid:
            self._unclaimed[kind := _kind(awaited.moved)].remove(awaited)
            if not self._unclaimed[kind]:
                del self._unclaimed[kind]


def _kind(pod: Pod) -> Hashable:
    """Equal for a pod and its replacement. The required features of a bound pod may be unknown."""
    return pod.namespace, pod.controller, shape(replace(pod, required_features=()))
