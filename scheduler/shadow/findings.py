"""What shadow mode has found: its counters, and the recent pods on which the two schedulers did not match."""

from collections import deque
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

import msgspec
import structlog
from prometheus_client import CollectorRegistry, Counter

from scheduler.shadow.attempts import Attempt
from scheduler.shadow.judge import Judge, Verdict

_KEPT = 100
_LONGEST_MESSAGE = 2000

_log = structlog.get_logger()


class Result(StrEnum):
    AGREE = "agree"
    DIFFER = "differ"
    REFUSE = "refuse"
    """berth would not have placed a pod that the other scheduler bound."""


class Cause(StrEnum):
    CONFIG = "config"
    UNKNOWN = "unknown"
    SAMPLING = "sampling"
    TIMING = "timing"

    @property
    def is_real(self) -> bool:
        return self in (Cause.CONFIG, Cause.UNKNOWN)


class Skip(StrEnum):
    UNWATCHED = "unwatched"
    OVERLOAD = "overload"


class Choice(msgspec.Struct, omit_defaults=True):
    """One scheduler's node with berth's scores for it, or its refusal."""

    node: str | None
    total: int | None = None
    scores: dict[str, int] | None = None
    message: str = ""


class Mismatch(msgspec.Struct, rename="camel"):
    pod: str
    time: datetime
    berth: Choice
    other: Choice
    decided_by: list[str]
    """The plugins that put berth's node ahead, the weightiest first, or the one that rejects the other's."""
    result: Result = Result.DIFFER
    cause: Cause = Cause.UNKNOWN


def describe(attempt: Attempt, verdict: Verdict, judge: Judge) -> Mismatch:
    """Call it while the cache is as it was for the verdict."""
    ours, theirs = _choice(verdict, verdict.node_name), _choice(verdict, attempt.node_name)
    ours.message, decided_by = verdict.message[:_LONGEST_MESSAGE], []
    if not attempt.node_name:
        theirs.message = attempt.ended.obj.scheduled_condition.message[:_LONGEST_MESSAGE]
    elif ours.scores is not None and theirs.scores is not None:
        leads = {plugin: score - theirs.scores[plugin] for plugin, score in ours.scores.items()}
        decided_by = sorted((plugin for plugin in leads if leads[plugin] > 0), key=lambda each: -leads[each])
    elif objections := judge.objections(attempt.pod, attempt.node_name):
        decided_by, reasons = list(objections), next(iter(objections.values()))
        theirs.message = f"berth rejects this node: {reasons}"[:_LONGEST_MESSAGE]
    elif verdict.node_name:
        theirs.message = "an extender rejects this node, or it is gone, or the pod is nominated to another"
    time = datetime.fromtimestamp(int(attempt.ended.at), UTC)
    result = Result.DIFFER if verdict.node_name else Result.REFUSE
    return Mismatch(attempt.pod.key, time, ours, theirs, decided_by, result)


def _choice(verdict: Verdict, node_name: str) -> Choice:
    return Choice(node_name or None, verdict.total_of(node_name), verdict.scores_of(node_name))


class _Tally:
    """A counter with one label, whose values can be read back."""

    def __init__(self, counter: Counter, values: type[StrEnum]) -> None:
        self._series = {value: counter.labels(value.value) for value in values}
        self.counts = dict.fromkeys(values, 0)

    def add(self, value: StrEnum) -> None:
        self._series[value].inc()
        self.counts[value] += 1


class Findings:
    """Written on the main loop. The server's thread reads it, and copies each part in one step."""

    def __init__(self, scheduler_name: str, registry: CollectorRegistry) -> None:
        def tally(name: str, text: str, label: str, values: type[StrEnum]) -> _Tally:
            return _Tally(Counter(f"berth_shadow_{name}", text, [label], registry=registry), values)

        self._scheduler_name = scheduler_name
        self._decisions = tally("decisions", "The other scheduler's decisions, compared.", "result", Result)
        self._mismatches = tally("mismatches", "Decisions that did not match at first sight.", "cause", Cause)
        self._skipped = tally("skipped", "Decisions that could not be compared.", "reason", Skip)
        # Apart, so that a large cluster's sampling does not push out the real differences.
        self._differences: deque[Mismatch] = deque(maxlen=_KEPT)
        self._explained: deque[Mismatch] = deque(maxlen=_KEPT)

    def agreed(self) -> None:
        self._decisions.add(Result.AGREE)

    def mismatched(self, mismatch: Mismatch, cause: Cause) -> None:
        mismatch.cause, mismatch.result = cause, mismatch.result if cause.is_real else Result.AGREE
        (self._differences if cause.is_real else self._explained).appendleft(mismatch)
        self._mismatches.add(cause)
        self._decisions.add(mismatch.result)
        if cause.is_real:
            nodes = {"node": mismatch.berth.node, "other_node": mismatch.other.node}
            _log.info("berth would have decided otherwise", pod=mismatch.pod, cause=cause.value, **nodes)

    def skipped(self, reason: Skip) -> None:
        self._skipped.add(reason)

    def as_json(self) -> bytes:
        document: dict[str, Any] = {
            "scheduler": self._scheduler_name,
            "decisions": dict(self._decisions.counts),
            "mismatches": dict(self._mismatches.counts),
            "skipped": dict(self._skipped.counts),
            "differences": list(self._differences),
            "explained": list(self._explained),
        }
        return msgspec.json.format(msgspec.json.encode(document)) + b"\n"
