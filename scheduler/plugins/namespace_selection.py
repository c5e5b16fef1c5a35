"""Which namespaces a term's namespace selector matches."""

import numpy as np

from scheduler.framework import Handle
from scheduler.framework.experimental import (
    Bounded,
    Event,
    LabelIndex,
    NamespaceMask,
    NamespaceSet,
    Numbering,
    key_bytes,
    subscribe,
)
from scheduler.model.resource import Object
from scheduler.model.selecting import NAMESPACES
from scheduler.model.selectors import Selector

_NAME_UP_TO = 16


class NamespaceSelection:
    def __init__(self, handle: Handle) -> None:
        self._index = LabelIndex()
        self._numbers: dict[str, int] = {}
        self._numbering = Numbering(self._numbers)
        self._names: dict[int, str] = {}  # Has every number that was ever given out.
        self._selected: Bounded[Selector, NamespaceSet] = Bounded(256, max_bytes=4 * 2**20)
        for namespace in handle.watch(NAMESPACES):
            self._add(namespace)
        subscribe(handle, self._on_event, to=[NAMESPACES], first=True)

    def matching(self, selector: Selector, also: frozenset[str]) -> NamespaceSet:
        found = self._selected.get(selector)
        if found is None:
            found = self._selected.put(
                selector, self._select(selector), key_bytes(selector) + len(self._names)
            )
        if not also:
            return found
        return (
            found | also if isinstance(found, frozenset) else NamespaceMask(found.numbering, found.mask, also)
        )

    def _select(self, selector: Selector) -> NamespaceSet:
        numbers = self._index.select(selector)
        if len(numbers) <= _NAME_UP_TO:
            return frozenset(self._names[number] for number in numbers)
        mask = np.zeros(len(self._names) + 1, np.bool_)
        mask[:-1][numbers] = True
        return NamespaceMask(self._numbering, mask.tobytes())

    def _on_event(self, event: Event) -> None:
        self._selected.clear()
        self._numbering = Numbering(self._numbers)
        if event.old is not None:
            self._index.remove(self._numbers.pop(event.old.name))
        if event.new is not None:
            self._add(event.new)

    def _add(self, namespace: Object) -> None:
        number = self._numbers[namespace.name] = self._index.add(namespace.labels)
        self._names[number] = namespace.name
