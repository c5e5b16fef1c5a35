"""Who hears of which changes in the cache."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from scheduler.cache.events import Action, Event
from scheduler.model.resource import Resource

Listener = Callable[[Event], None]


class _Subscription(NamedTuple):
    listener: Listener
    kinds: frozenset[str]


class Listeners:
    """They are called in the order in which they subscribed, except those that asked to come first."""

    def __init__(self) -> None:
        self._subscriptions: list[_Subscription] = []
        self._by_kind: dict[str, list[Listener]] = {}

    def subscribe(self, listener: Listener, *, to: Iterable[Resource[Any]] = (), first: bool = False) -> None:
        """To the kinds of these resources, or else to all. State that hints read must come `first`."""
        subscription = _Subscription(listener, frozenset(resource.kind for resource in to))
        self._subscriptions.insert(0 if first else len(self._subscriptions), subscription)
        self._by_kind.clear()

    def emit(self, resource: Resource[Any], action: Action, old: Any, new: Any) -> None:
        """Once the cache shows the change."""
        kind, event = resource.kind, Event(resource, action, old, new)
        listeners = self._by_kind.get(kind)
        if listeners is None:
            listeners = self._by_kind[kind] = [
                each.listener for each in self._subscriptions if kind in each.kinds or not each.kinds
            ]
        for listener in listeners:
            listener(event)
