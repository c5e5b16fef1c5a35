"""What the replay of a recording approximates or passes over."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from scheduler.model.resource import Resource
from scheduler.model.selecting import POD_DISRUPTION_BUDGETS
from scheduler.replay.recording import lines
from scheduler.replay.recording.jobs import Chain
from scheduler.replay.recording.pods import RecordedPod
from scheduler.replay.recording.reading import Gap, Recording

_GAPS_SHOWN = 3


def about_recording(recording: Recording, watched: Iterable[Resource[Any]]) -> Iterator[str]:
    if unasked := sorted({lines.name_of(kind) for kind in watched} - set(recording.header.kinds)):
        yield f"Plugins watch kinds that were not recorded: {', '.join(unasked)}."
    gaps = [gap for of_kind in recording.gaps.values() for gap in of_kind]
    refused = [gap for gap in gaps if lines.is_about_rights(gap.cause)]
    if causes := sorted({gap.cause.partition(": ")[2] for gap in refused}):
        yield f"Objects or changes are missing, as the recorder lacked the right to {', '.join(causes)}."
    if outages := _merged(gap for gap in gaps if not lines.is_about_rights(gap.cause)):
        spans = ", ".join(
            f"from {since:,.0f} s " + ("on" if until == math.inf else f"to {until:,.0f} s")
            for since, until in outages[:_GAPS_SHOWN]
        )
        more = f" and at {len(outages) - _GAPS_SHOWN:,} later times" if len(outages) > _GAPS_SHOWN else ""
        yield (
            f"The recorder was out of touch {spans}{more}. "
            "Changes in a gap may come late, and pods that came and went within one may be missing."
        )
    if any(len(life.versions) > 1 for life in recording.of(POD_DISRUPTION_BUDGETS)):
        yield "Disruption budgets allow what they did in the cluster, whatever the replay evicts."


def _merged(gaps: Iterable[Gap]) -> list[tuple[float, float]]:
    spans: list[tuple[float, float]] = []
    for gap in sorted(gaps, key=lambda gap: gap.since):
        if spans and gap.since <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(spans[-1][1], gap.until)
        else:
            spans.append((gap.since, gap.until))
    return spans


def about_jobs(chains: Sequence[Chain]) -> Iterator[str]:
    firsts, lasts = [chain[0] for chain in chains], [chain[-1] for chain in chains]
    for pods, what in (
        ([p for p in firsts if p.arrived == 0], "waited when the recording began; the wait counts from 0"),
        ([p for p in firsts if p.was_gated], "had scheduling gates; the wait counts from their lifting"),
        (
            [p for p in firsts if p.was_changed],
            "changed in size or labels; the last state while waiting counts",
        ),
        (
            [p for chain in chains for p in chain[1:]],
            "replaced evicted pods; those are replayed instead, with the last replacement's run time or end",
        ),
        (
            [p for p in lasts if p.evicted is not None and p.ended is not None],
            "had no replacement after an eviction; with no known run time, each is deleted when it was",
        ),
        (
            [p for p in lasts if p.bound is None and p.ended is not None],
            "left without having run; one that starts in the replay runs until it left",
        ),
        (
            [p for p in lasts if p.ended is None],
            "still ran or waited when the recording ended; with no known run time, each runs for ever",
        ),
    ):
        if pods:
            yield f"{_some(pods)} {what}."


def about_others(others: Sequence[RecordedPod], schedulers: set[str]) -> Iterator[str]:
    foreign = [each for each in others if each.pod.scheduler_name not in schedulers]
    if placed := [each for each in others if each.bound]:
        yield (
            f"{_some(placed)} came to a node without berth; each stays where it was recorded, "
            "even if the replay has filled that node."
        )
    if unplaced := [each for each in foreign if each.bound is None and each.waited_in_recording]:
        yield f"{_some(unplaced)} waited in vain for another scheduler; each is passed over."
    if counts := Counter(each.pod.scheduler_name for each in foreign if each.waited_in_recording):
        yield (
            f"To replay the pods of {' or '.join(name for name, _ in counts.most_common(3))} as jobs, "
            "give --config a profile with that schedulerName."
        )


def _some(pods: Sequence[RecordedPod]) -> str:
    key = pods[0].life.key
    return f"The pod {key}" if len(pods) == 1 else f"{len(pods):,} pods, such as {key},"
