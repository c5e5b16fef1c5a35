"""Finding the selectors that may match some labels, without trying them all."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Generic, TypeVar

from scheduler.model.selectors import Selector

K = TypeVar("K", bound=Hashable)

# What an object must have to be looked at: a label, a key with any value, a namespace, or with None nothing.
_Entry = tuple[str, str | None] | str | None
_ANY: tuple[_Entry, ...] = (None,)
_MAX_PAIRS = 64


class SelectorIndex(Generic[K]):
    """Items, each filed under its namespaces and under one requirement of its selector.

    That is the requirement with the fewest items so far, so a label that all selectors share stays short.
    """

    def __init__(self) -> None:
        self._items: dict[_Entry, dict[_Entry, dict[K, None]]] = {}
        self._filed: dict[K, tuple[Sequence[_Entry], Sequence[_Entry]]] = {}

    def __bool__(self) -> bool:
        return bool(self._items)

    def add(
        self,
        item: K,
        selector: Selector,
        namespaces: Collection[str] | None = None,
        namespace_selector: Selector | None = None,
    ) -> None:
        """It applies in `namespaces` and in those that `namespace_selector` matches. With neither, in all."""
        self.remove(item)
        scopes = self._scopes(namespaces, namespace_selector)
        filed = self._items.get(scopes[0], {}) if scopes else {}
        labels = min(_choices(selector), key=lambda choice: sum(len(filed.get(each, ())) for each in choice))
        if len(scopes) * len(labels) > max(_MAX_PAIRS, len(scopes), len(labels)):
            scopes = _ANY
        self._filed[item] = scopes, labels
        for scope in scopes:
            for label in labels:
                self._items.setdefault(scope, {}).setdefault(label, {})[item] = None

    def remove(self, item: K) -> None:
        scopes, labels = self._filed.pop(item, ((), ()))
        for scope in scopes:
            for label in labels:
                by_label = self._items[scope]
                del by_label[label][item]
                if not by_label[label]:
                    del by_label[label]
                if not by_label:
                    del self._items[scope]

    def candidates(
        self,
        labels: Mapping[str, str],
        namespace: str = "",
        namespace_labels: Mapping[str, str] | None = None,
    ) -> list[K]:
        """Each item that applies and whose selector matches, once, among some that do not."""
        found: dict[K, None] = {}
        for scope in (namespace, *_entries(namespace_labels or {})):
            if by_label := self._items.get(scope):
                for label in _entries(labels):
                    if label in by_label:
                        found.update(by_label[label])
        return list(found)

    def _scopes(self, namespaces: Collection[str] | None, selector: Selector | None) -> Sequence[_Entry]:
        if selector is None:
            return _ANY if namespaces is None else tuple(dict.fromkeys(namespaces))
        selected = min(_choices(selector), key=lambda choice: sum(each in self._items for each in choice))
        return (*dict.fromkeys(namespaces or ()), *selected)


def _choices(selector: Selector) -> list[Sequence[_Entry]]:
    """Lists of entries, such that a match has one entry of every list."""
    requirements = selector.requirements
    choices: list[Sequence[_Entry]] = [
        [(each.key, value) for value in dict.fromkeys(each.values or ())]
        for each in requirements
        if each.operator == "In"
    ]
    choices += [[(each.key, None)] for each in requirements if each.operator == "Exists"]
    return choices or [_ANY]


def _entries(labels: Mapping[str, str]) -> tuple[_Entry, ...]:
    return (None, *labels.items(), *dict.fromkeys(labels).items())
