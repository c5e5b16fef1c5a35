"""Asking extenders, without doing the I/O.

These generators yield each call before it has started. The driver awaits it, and the core sends back the
reply or throws in the `ExtenderError`. The cache moves on meanwhile, so only node names are carried across.
"""

from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
import structlog

from scheduler.extender import Extender, ExtenderError
from scheduler.framework import Diagnosis, Node, Nodes, Pod, Status, Victims
from scheduler.framework.status_error import StatusError

R = TypeVar("R")
ExtenderCall = Callable[[], Awaitable[Any]]
Resumable = Generator[ExtenderCall | None, Any, R]
"""Part of a decision that may wait. It yields an extender call, or None to let other units go ahead."""

EXTENDER = "Extender"
"""Stands where a plugin's name would, for extenders' rejections."""

_NO_REASON = Status.unresolvable("")

_log = structlog.get_logger()


@dataclass
class ExtenderResult:
    passed: list[str] = field(default_factory=list)
    rejected: dict[str, Status] = field(default_factory=dict)
    bonus: dict[str, int] = field(default_factory=dict)

    def explain(self, nodes: Nodes, diagnosis: Diagnosis) -> None:
        """Record why extenders refused nodes that the filters pass."""
        rows: dict[Status, list[int]] = {}
        for row, node in zip(nodes.indices.tolist(), nodes, strict=True):
            rows.setdefault(self.rejected.get(node.name, _NO_REASON), []).append(row)
        for status, some in rows.items():
            diagnosis.reject(EXTENDER, status, np.array(some))


def filter_and_prioritize(
    extenders: Sequence[Extender], pod: Pod, nodes: list[Node], batch: int
) -> Resumable[ExtenderResult]:
    """Offer the nodes a batch at a time, until the extenders accept some."""
    result, offered = ExtenderResult(), list[Node]()
    for start in range(0, len(nodes), batch):
        offered = nodes[start : start + batch]
        for extender in extenders:
            if extender.filters and offered:
                reply = yield from _ask(extender, partial(extender.filter, pod, offered), extender.ignorable)
                if reply is not None:
                    result.rejected |= {name: Status.unschedulable(why) for name, why in reply.failed.items()}
                    result.rejected |= {
                        name: Status.unresolvable(why) for name, why in reply.unresolvable.items()
                    }
                    passed = set(reply.passed)
                    offered = [node for node in offered if node.name in passed]
        if offered:
            break
    result.passed = [node.name for node in offered]
    for extender in extenders:
        if extender.prioritizes and len(offered) > 1:
            scores = yield from _ask(extender, partial(extender.prioritize, pod, offered), ignorable=True)
            for name, score in (scores or {}).items():
                result.bonus[name] = result.bonus.get(name, 0) + score
    return result


def review_victims(
    extenders: Sequence[Extender],
    pod: Pod,
    candidates: Mapping[str, Victims],
    pods_on: Callable[[str], Mapping[str, Pod]],
) -> Resumable[Mapping[str, Victims]]:
    for extender in extenders:
        if extender.preempts and candidates:
            call = partial(extender.preempt, pod, candidates, pods_on)
            reply = yield from _ask(extender, call, extender.ignorable)
            candidates = candidates if reply is None else reply
    return candidates


def _ask(extender: Extender, call: Callable[[], Awaitable[R]], ignorable: bool) -> Resumable[R | None]:
    try:
        reply: R = yield call
    except ExtenderError as error:
        if not ignorable:
            raise StatusError(EXTENDER, Status.error(str(error))) from error
        _log.warning("passing over an extender", extender=extender.name, error=str(error))
        return None
    return reply
