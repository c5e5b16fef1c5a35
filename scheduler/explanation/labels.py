"""Node labels that a pod asks for and that no node has, each with the nearest one that some node does."""

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from scheduler.config.errors import nearest
from scheduler.framework import Node
from scheduler.simulation.objects import Manifest, dig
from scheduler.simulation.schemas import REQUIRED

_LIKE_A_KEY = 0.8
_MOST_VALUES = 5


@dataclass(frozen=True)
class AbsentLabel:
    key: str
    values: tuple[str, ...]
    """The pod would take any of them."""
    nearest: tuple[str, str] | None
    known_values: tuple[str, ...]
    """Of the key, or of the nearest key. The nearest comes first."""

    @property
    def note(self) -> str:
        asked = f"No node has the label {self.key}={'|'.join(self.values)}"
        if self.nearest is None:
            return f"{asked}, or that key at all."
        others = self.known_values[1:]
        more = f" and {len(others) - _MOST_VALUES:,} more" if len(others) > _MOST_VALUES else ""
        rest = f" Other values: {', '.join(others[:_MOST_VALUES])}{more}." if others else ""
        return f"{asked}; the nearest is {'='.join(self.nearest)}.{rest}"


def absent_labels(spec: Manifest, nodes: Iterable[Node]) -> dict[tuple[str, tuple[str, ...]], AbsentLabel]:
    """By key and values."""
    asked, counts = list(_asked(spec)), dict[str, Counter[str]]()
    for node in nodes if asked else ():
        for key, value in node.labels.items():
            counts.setdefault(key, Counter())[value] += 1
    return {
        (key, values): _with_nearest(key, values, counts)
        for key, values in asked
        if counts.get(key, Counter()).keys().isdisjoint(values)
    }


def node_terms(spec: Manifest) -> list[Manifest]:
    return list(dig(spec, "affinity", "nodeAffinity", REQUIRED).get("nodeSelectorTerms", ()))


def _asked(spec: Manifest) -> Iterator[tuple[str, tuple[str, ...]]]:
    yield from ((key, (value,)) for key, value in dig(spec, "nodeSelector").items())
    for term in node_terms(spec):
        for each in term.get("matchExpressions", ()):
            if each["operator"] == "In" and each.get("values"):
                yield each["key"], tuple(each["values"])


def _with_nearest(key: str, values: tuple[str, ...], counts: dict[str, Counter[str]]) -> AbsentLabel:
    meant = key if key in counts else nearest(key, sorted(counts), _LIKE_A_KEY)
    if meant is None:
        return AbsentLabel(key, values, None, ())
    own = counts[meant]
    ranked = sorted(
        own, key=lambda known: (-max(_likeness(v, known) for v in values[:10]), -own[known], known)
    )
    return AbsentLabel(key, values, (meant, ranked[0]), tuple(ranked))


def _likeness(asked: str, known: str) -> float:
    """People write `a100` for `NVIDIA-A100-SXM4-80GB`, so being a part of a value counts for most."""
    asked, known = asked.lower(), known.lower()
    return (bool(asked) and asked in known) + difflib.SequenceMatcher(None, asked, known).ratio()
