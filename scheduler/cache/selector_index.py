"""Finding the selectors that may match some labels, without trying them all."""

from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

from scheduler.model.selectors import Selector

K = TypeVar("K", bound=Hashable)


class SelectorIndex(Generic[K]):
    """Items, each filed under the labels that its selector asks for."""

    def __init__(self) -> None:
        self._anchored: dict[tuple[str, str] | None, dict[K, None]] = {}

    def __bool__(self) -> bool:
        return bool(self._anchored)

    def add(self, item: K, selector: Selector) -> None:
        for anchor in _anchors(selector):
            self._anchored.setdefault(anchor, {})[item] = None

    def remove(self, item: K, selector: Selector) -> None:
        for anchor in _anchors(selector):
            del self._anchored[anchor][item]
            if not self._anchored[anchor]:
                del self._anchored[anchor]

    def candidates(self, labels: Mapping[str, str]) -> list[K]:
        """Each item whose selector matches, once, among some whose selector does not."""
        return [item for anchor in (None, *labels.items()) for item in self._anchored.get(anchor, ())]


def _anchors(selector: Selector) -> tuple[tuple[str, str] | None, ...]:
    anchors = selector.anchors()
    return (None,) if anchors is None else anchors
