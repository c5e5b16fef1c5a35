"""Who hears of which changes in the cache."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from scheduler.cache.events import Action, Event
from scheduler.model.resource import Resource

Listener = Callable[[Event], None]


class _Subscription(NamedTuple):
    listener: Listener
    resources: frozenset[Resource[Any]]


class Listeners:
    """They are called in the order in which they subscribed, except those that asked to come first."""

    def __init__(self) -> None:
        self._subscriptions: list[_Subscription] = []
        self._by_resource: dict[Resource[Any], list[Listener]] = {}

    def subscribe(self, listener: Listener, *, to: Iterable[Resource[Any]] = (), first: bool = False) -> None:
        """To these resources, or else to all. State that hints read must come `first`."""
        subscription = _Subscription(listener, frozenset(to))
        self._subscriptions.insert(0 if first else len(self._subscriptions), subscription)
        self._by_resource.clear()

    def emit(self, resource: Resource[Any], action: Action, old: Any, new: Any) -> None:
        """Once the cache shows the change."""
        event, listeners = Event(resource, action, old, new), self._by_resource.get(resource)
        if listeners is None:
            listeners = self._by_resource[resource] = [
                each.listener
                for each in self._subscriptions
                if resource in each.resources or not each.resources
            ]
        for listener in listeners:
            listener(event)
