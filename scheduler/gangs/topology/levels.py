"""The one form of a gang's topology, whoever's words it was asked for in."""

from collections.abc import Hashable
from typing import NamedTuple

from scheduler.gangs.topology.splits import Segments, Split
from scheduler.gangs.topology.terms import NO_TERMS, Terms, terms_of
from scheduler.model.pod import Pod
from scheduler.model.wire import Value

Keys = tuple[str, ...]
"""Levels from the widest to the narrowest. Each is the key of a node label, or a tier of HyperNodes."""


class Domain(NamedTuple):
    """The nodes that have these values at these levels. So two blocks may each have a rack of one name."""

    keys: Keys
    values: tuple[str, ...]


class Levels(Value, frozen=True):
    """Some pods must share a domain at the first `depth` levels, and should at as many more as they can."""

    keys: Keys = ()
    depth: int = 0

    @property
    def required(self) -> Keys:
        return self.keys[: self.depth]

    def __or__(self, other: "Levels") -> "Levels":
        required = dict.fromkeys((*self.required, *other.required))
        return Levels(tuple(dict.fromkeys((*required, *self.keys, *other.keys))), len(required))


class Part(Value, frozen=True):
    split: Split
    levels: Levels


class Scope(NamedTuple):
    """Pods that keep together: a whole gang, or one of its parts."""

    levels: Levels
    split: Split | None = None
    name: Hashable = None


class Topology(Value, frozen=True):
    levels: Levels = Levels()
    """Of the whole gang."""
    parts: tuple[tuple[Terms, tuple[Part, ...]], ...] = ()
    """For the members that are annotated with these terms, the outermost first."""
    job_sizes: tuple[tuple[str, int], ...] = ()
    """By role, the pods in each Job of a JobSet."""
    revision: int = 0
    """Of the HyperNodes, if some level is a tier."""

    def __bool__(self) -> bool:
        return bool(self.levels.keys or self.parts)

    @property
    def required(self) -> Keys:
        return self.levels.required

    @property
    def required_of_parts(self) -> Keys:
        """The narrowest required level of each kind of part."""
        levels = (part.levels for _, parts in self.parts for part in parts)
        return tuple(dict.fromkeys(each.required[-1] for each in levels if each.depth))

    @property
    def is_binding(self) -> bool:
        return bool(self.levels.depth or (self.parts and self.required_of_parts))

    @property
    def in_words(self) -> str:
        """What is required, to follow "placed together"."""
        whole, parts = ",".join(self.required), '" or "'.join(self.required_of_parts)
        of_whole = f' in one domain of "{whole}"' if whole else ""
        return f'{of_whole}, with each segment in one domain of "{parts}"' if parts else of_whole

    def scopes_of(self, pod: Pod) -> list[Scope]:
        """The whole gang, and then the parts that the pod is in."""
        return [Scope(self.levels), *self.parts_of(pod)]

    def parts_of(self, pod: Pod) -> list[Scope]:
        if not self.parts:
            return []
        sizes = dict(self.job_sizes)
        named = ((part, part.split.part_of(pod, sizes)) for part in self._asked_by(pod))
        return [Scope(part.levels, part.split, name) for part, name in named if name is not None]

    def problem_with(self, pod: Pod) -> str:
        for part in self._asked_by(pod) if self.parts else ():
            if isinstance(split := part.split, Segments) and split.part_of(pod, {}) is None:
                lacks = "an index" if split.size else "a segment size, and is not of a JobSet"
                return f'berth cannot tell the segment of pod "{pod.name}", which lacks {lacks}'
        return ""

    def _asked_by(self, pod: Pod) -> tuple[Part, ...]:
        by_terms = dict(self.parts)
        return by_terms.get(terms_of(pod)) or by_terms.get(NO_TERMS, ())


NO_TOPOLOGY = Topology()
