"""Finding the label sets that a selector matches, without trying them all."""

from array import array
from collections.abc import Collection, Mapping
from itertools import chain

import numpy as np

from scheduler.cache.namespace_set import NamespaceMask, NamespaceSet, Numbering
from scheduler.cache.nodes import Mask
from scheduler.model.selectors import Selector

_NAMESPACE = " namespace"  # Indexed as one more label. No real key has a space.
_TRY_EACH_UP_TO = 16
_LIST_UP_TO = 256
# A label's bitmap is kept if at least one label set in so many has it, which bounds the bitmaps' memory.
_KEEP_BITMAP_RATIO = 256


class LabelIndex:
    """Label sets, each under a small number that is used again once it is removed.

    A selector that names a rare label or namespace is tried on the few sets that have it. Any other is
    evaluated on bitmaps, held as integers, so that NotIn and Exists cost no more than In.
    """

    def __init__(self) -> None:
        self._entries: list[tuple[str, Mapping[str, str]]] = []
        self._free: list[int] = []
        self._numbers: dict[str, dict[str, set[int]]] = {}
        # By key and value. The value None stands for any.
        self._bitmaps: dict[tuple[str, str | None], int] = {}
        # The namespace of each entry, by the numbering that was last asked about.
        self._numbering = Numbering({})
        self._namespace_numbers = array("q")

    def add(self, labels: Mapping[str, str], namespace: str = "") -> int:
        if self._free:
            number = self._free.pop()
            self._entries[number] = namespace, labels
        else:
            number = len(self._entries)
            self._entries.append((namespace, labels))
            self._namespace_numbers.append(-1)
        self._namespace_numbers[number] = self._numbering.of(namespace)
        for key, value in ((_NAMESPACE, namespace), *labels.items()):
            self._numbers.setdefault(key, {}).setdefault(value, set()).add(number)
            self._flip(key, value, number)
        return number

    def remove(self, number: int) -> None:
        namespace, labels = self._entries[number]
        self._entries[number] = "", {}
        self._free.append(number)
        for key, value in ((_NAMESPACE, namespace), *labels.items()):
            self._flip(key, value, number)
            by_value = self._numbers[key]
            by_value[value].remove(number)
            if not by_value[value]:
                del by_value[value]
                self._bitmaps.pop((key, value), None)
            if not by_value:
                del self._numbers[key]
                self._bitmaps.pop((key, None), None)

    def select(self, selector: Selector, namespaces: NamespaceSet | None = None) -> list[int] | Mask:
        """The numbers of the matches or, if there are many, a mask over all numbers."""
        few = self._few_candidates(selector, namespaces)
        if few is not None:
            entries = self._entries
            return [
                number
                for number in few
                if (namespaces is None or entries[number][0] in namespaces)
                and selector.matches(entries[number][1])
            ]
        bits = self._within(namespaces)
        for requirement in selector.requirements:
            if requirement.operator in ("In", "NotIn"):
                having = self._any_of(requirement.key, frozenset(requirement.values or ()))
            else:
                having = self._bitmap(requirement.key, None)
            bits &= having if requirement.operator in ("In", "Exists") else ~having
            if not bits:
                return []
        size = len(self._entries)
        packed = np.frombuffer(bits.to_bytes(size // 8 + 1, "little"), np.uint8)
        mask = np.unpackbits(packed, count=size, bitorder="little").view(np.bool_)
        if np.count_nonzero(mask) > _LIST_UP_TO:
            return mask
        numbers: list[int] = mask.nonzero()[0].tolist()
        return numbers

    def _few_candidates(self, selector: Selector, namespaces: NamespaceSet | None) -> set[int] | None:
        choices: list[tuple[str, Collection[str]]] = [
            (each.key, each.values or ()) for each in selector.requirements if each.operator == "In"
        ]
        if isinstance(namespaces, frozenset):
            choices.append((_NAMESPACE, namespaces))
        for key, values in choices:
            if len(values) <= _TRY_EACH_UP_TO:
                by_value = self._numbers.get(key, {})
                found = [by_value[value] for value in values if value in by_value]
                if sum(map(len, found)) <= _TRY_EACH_UP_TO:
                    return set().union(*found)
        return None

    def _within(self, namespaces: NamespaceSet | None) -> int:
        if isinstance(namespaces, frozenset):
            return self._any_of(_NAMESPACE, namespaces)
        present = self._bitmap(_NAMESPACE, None)
        return present if namespaces is None else present & self._within_mask(namespaces)

    def _within_mask(self, namespaces: NamespaceMask) -> int:
        if namespaces.numbering is not self._numbering:
            self._numbering = namespaces.numbering
            self._namespace_numbers = array("q", [self._numbering.of(name) for name, _ in self._entries])
        mask = np.frombuffer(namespaces.mask, np.bool_).take(np.frombuffer(self._namespace_numbers, np.int64))
        return _as_bitmap(mask) | self._any_of(_NAMESPACE, namespaces.names)

    def _any_of(self, key: str, values: frozenset[str]) -> int:
        by_value = self._numbers.get(key, {})
        if 2 * len(values) > len(by_value) > _TRY_EACH_UP_TO:  # The other values are fewer to gather.
            return self._bitmap(key, None) & ~self._gather(key, by_value.keys() - values)
        return self._gather(key, [value for value in values if value in by_value])

    def _gather(self, key: str, values: Collection[str]) -> int:
        if len(values) > _TRY_EACH_UP_TO:
            return self._pack([self._numbers[key][value] for value in values])
        bits = 0
        for value in values:
            bits |= self._bitmap(key, value)
        return bits

    def _bitmap(self, key: str, value: str | None) -> int:
        bits = self._bitmaps.get((key, value))
        if bits is None:
            by_value = self._numbers.get(key)
            if by_value is None:
                return 0
            sets = list(by_value.values()) if value is None else [by_value[value]]
            bits = self._pack(sets)
            if sum(map(len, sets)) * _KEEP_BITMAP_RATIO >= len(self._entries):
                self._bitmaps[key, value] = bits
        return bits

    def _pack(self, sets: list[set[int]]) -> int:
        mask = np.zeros(len(self._entries), np.bool_)
        mask[np.fromiter(chain.from_iterable(sets), np.int64)] = True
        return _as_bitmap(mask)

    def _flip(self, key: str, value: str, number: int) -> None:
        if self._bitmaps:
            for label in ((key, value), (key, None)):
                if label in self._bitmaps:
                    self._bitmaps[label] ^= 1 << number


def _as_bitmap(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")
