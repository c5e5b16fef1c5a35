"""What the watches have reported lately. The cache is kept behind them, and can be moved back and forth.

A watch reports a binding only after the cluster has moved on from the one that it was decided on. So changes
wait here, and the cache is shown each one when the comparison has got that far.
"""

import contextlib
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from scheduler.cache.cache import Feed
from scheduler.cache.events import node_actions, object_actions
from scheduler.framework import Node, Pod
from scheduler.model.resource import Resource


@dataclass(eq=False, slots=True)
class Slot:
    """One name of one resource, and which of its versions the cache has."""

    feed: Feed[Any]
    key: str
    shown: "Change | None" = None

    def show(self, change: "Change | None") -> None:
        if change is not self.shown:
            self.shown = change
            if change is None or change.obj is None:
                self.feed.delete(self.key)
            else:
                self.feed.put(change.obj)


@dataclass(eq=False, slots=True)
class Change:
    serial: int
    """Its place in the order in which berth heard of changes. Within one resource that is the true order."""
    at: float
    slot: Slot
    obj: Any
    """None for a deletion."""
    previous: "Change | None"
    """Dropped when the change expires."""
    matters: bool
    """Whether seeing it a moment earlier or later could alter a decision."""

    @property
    def old(self) -> Any:
        return self.previous.obj if self.previous else None

    @property
    def is_applied(self) -> bool:
        return self.slot.shown is not None and self.slot.shown.serial >= self.serial

    def apply(self) -> None:
        if not self.is_applied:
            self.slot.show(self)


@contextlib.contextmanager
def flipped(changes: Iterable[Change], pinned: Mapping[Slot, Change | None]) -> Iterator[None]:
    """For a while, the cache has those of the changes that it lacked, and lacks those that it had."""
    wanted: dict[Slot, Change | None] = {}
    for change in sorted(changes, key=lambda change: change.serial):
        if change.is_applied:
            wanted.setdefault(change.slot, change.previous)
        else:
            wanted[change.slot] = change
    wanted |= pinned
    before = {slot: slot.shown for slot in wanted}
    for slot, version in wanted.items():
        slot.show(version)
    try:
        yield
    finally:
        for slot, version in before.items():
            slot.show(version)


class History:
    def __init__(self) -> None:
        self.past: deque[Change] = deque()
        """Applied, and recent enough to be taken back."""
        self.future: deque[Change] = deque()
        """Not applied, unless one belongs to a decision that has been compared."""
        self.serial = 0
        """That of the latest change."""
        self.expired = 0
        """The serial of the latest change that can no longer be taken back."""
        self._latest: defaultdict[Resource[Any], dict[str, Change]] = defaultdict(dict)
        self._recent: defaultdict[Resource[Any], deque[Change]] = defaultdict(deque)

    def keys(self, resource: Resource[Any]) -> list[str]:
        return [key for key, change in self._latest[resource].items() if change.obj is not None]

    def latest(self, resource: Resource[Any], key: str) -> Any:
        change = self._latest[resource].get(key)
        return change.obj if change else None

    def since(self, resource: Resource[Any], serial: int) -> list[Change]:
        """One resource's changes after this one, oldest first."""
        return list(takewhile(lambda change: change.serial > serial, reversed(self._recent[resource])))[::-1]

    def record(self, feed: Feed[Any], key: str, obj: Any, now: float) -> Change | None:
        """None if it is no news, as most of a second list is."""
        previous = self._latest[feed.resource].get(key)
        old = previous.obj if previous else None
        if _version(old) == _version(obj):
            return None
        self.serial += 1
        slot = previous.slot if previous else Slot(feed, key)
        change = Change(self.serial, now, slot, obj, previous, _matters(old, obj))
        self._latest[feed.resource][key] = change
        self._recent[feed.resource].append(change)
        self.future.append(change)
        return change

    def advance(self, serial: float) -> None:
        """Apply every change up to this one."""
        while self.future and self.future[0].serial <= serial:
            change = self.future.popleft()
            change.apply()
            self.past.append(change)

    def expire(self, moment: float) -> None:
        """Forget how to take back the applied changes up to this moment."""
        while self.past and self.past[0].at <= moment:
            change = self.past.popleft()
            slot, self.expired, change.previous = change.slot, change.serial, None
            self._recent[slot.feed.resource].popleft()
            latest = self._latest[slot.feed.resource]
            if change.obj is None and latest[slot.key] is change:
                del latest[slot.key]
                slot.shown = None  # Or the two would keep each other alive.


def _version(obj: Any) -> tuple[str, str] | None:
    return None if obj is None else (obj.uid, obj.resource_version)


def _matters(old: Any, new: Any) -> bool:
    if isinstance(old or new, Pod):
        before, after = (_node_held_by(pod) if pod else "" for pod in (old, new))
        return before != after or bool(after and (old.uid != new.uid or _counts_otherwise(old, new)))
    if old is None or new is None:
        return True
    if isinstance(new, Node):
        return bool(node_actions(old, new)) or old.images != new.images
    return bool(object_actions(old, new))


def _node_held_by(pod: Pod) -> str:
    return "" if pod.finished else pod.node_name or pod.nominated_node_name


def _counts_otherwise(old: Pod, new: Pod) -> bool:
    return (old.labels, old.requests, old.terminating) != (new.labels, new.requests, new.terminating)
