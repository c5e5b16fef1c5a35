"""The annotations that say when an object arrives, how long it lasts and when it is deleted."""

import itertools
import math
from dataclasses import dataclass, replace

from scheduler.config.durations import parse_seconds
from scheduler.framework import NODES, PODS
from scheduler.simulation.kinds import WORKLOADS
from scheduler.simulation.objects import Entry, Objects, dig
from scheduler.simulation.operators.kinds import OPERATOR_KINDS

SUBMIT = "berth.scheduler/submit"
DURATION = "berth.scheduler/duration"
END = "berth.scheduler/end"

_RUN_PODS = frozenset(kind.kind for kind in (PODS, *WORKLOADS, *OPERATOR_KINDS))


@dataclass(frozen=True)
class Timing:
    stays: tuple[tuple[float, float | None], ...] = ((0, None),)
    """From when until when the object exists."""
    duration: float | None = None
    """How long a pod runs, or each pod of a workload."""

    def within(self, other: "Timing") -> "Timing":
        """Only while the other exists too."""
        overlaps = (
            (max(a[0], b[0]), min(math.inf if end is None else end for end in (a[1], b[1])))
            for a, b in itertools.product(self.stays, other.stays)
        )
        stays = ((start, None if end == math.inf else end) for start, end in overlaps if start < end)
        return replace(self, stays=tuple(stays))


class Timings:
    """What a workload makes has the workload's times, and a pod's own annotations go before those."""

    def __init__(self, objects: Objects) -> None:
        # An object that the simulation has made shares its origin with the one that it was made from.
        self._workloads = {
            id(each.origin): each for kind in WORKLOADS for each in objects.of(kind) if _own(each)
        }

    def of(self, entry: Entry) -> Timing:
        """Raises `InputError`."""
        source = self._workloads.get(id(entry.origin), entry)
        texts = _own(source) | _own(entry)
        starts, durations, ends = (_times(entry, key, texts.get(key, "")) for key in (SUBMIT, DURATION, END))
        if max(map(len, (starts, durations, ends))) > 1 and entry.manifest["kind"] != NODES.kind:
            raise entry.origin.error(f"{entry}: only a node may come and go more than once")
        starts, duration = starts or [0], durations[0] if durations else None
        if source.manifest["kind"] not in _RUN_PODS and durations:
            if ends:
                raise entry.origin.error(f"{entry}: give either {DURATION} or {END}")
            ends, duration = [start + length for start, length in zip(starts, durations, strict=False)], None
        moments = [each for pair in itertools.zip_longest(starts, ends) for each in pair]
        given = moments[:-1] if moments[-1] is None else moments
        if None in given or len(durations) > len(starts) or given != sorted(set(given)):
            raise entry.origin.error(f"{entry}: each {SUBMIT} must be followed by a later {END}")
        return Timing(tuple(itertools.zip_longest(starts, ends)), duration)


def _own(entry: Entry) -> dict[str, str]:
    annotations = dig(entry.metadata, "annotations")
    return {key: annotations[key] for key in (SUBMIT, DURATION, END) if key in annotations}


def _times(entry: Entry, key: str, text: str) -> list[float]:
    try:
        return [parse_seconds(each.strip()) for each in text.split(",")] if text.strip() else []
    except ValueError as error:
        raise entry.origin.error(f"{entry}: {key}: {error}") from None
