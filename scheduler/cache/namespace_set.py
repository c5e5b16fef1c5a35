"""Sets of namespaces that are cheap to make and compare, even with thousands of members."""

from collections.abc import Mapping

import msgspec
import numpy as np


class Numbering:
    """A number for each namespace. Equal only to itself, and replaced whenever a namespace changes."""

    def __init__(self, numbers: Mapping[str, int]) -> None:
        self._numbers = numbers

    def of(self, name: str) -> int:
        """-1 for a namespace that is not known."""
        return self._numbers.get(name, -1)


class NamespaceMask(msgspec.Struct, frozen=True):
    """The namespaces whose byte is set, and `names`. Valid until a namespace changes."""

    numbering: Numbering
    mask: bytes
    """A byte for each number, and a last one that is zero, for the number -1."""
    names: frozenset[str] = frozenset()

    def __contains__(self, name: str) -> bool:
        return name in self.names or bool(self.mask[self.numbering.of(name)])


NamespaceSet = frozenset[str] | NamespaceMask


def intersection(first: NamespaceSet, second: NamespaceSet) -> NamespaceSet:
    if isinstance(first, frozenset):
        return frozenset(name for name in first if name in second)
    if isinstance(second, frozenset):
        return intersection(second, first)
    mask = np.frombuffer(first.mask, np.bool_) & np.frombuffer(second.mask, np.bool_)
    names = frozenset(name for name in first.names | second.names if name in first and name in second)
    return NamespaceMask(first.numbering, mask.tobytes(), names)
