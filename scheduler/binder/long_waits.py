"""Finds the pods that really wait at Permit or PreBind, so that they can be nominated to their nodes.

A nomination tells autoscalers to keep a node that looks empty, and a restarted scheduler where the pod was
going. kube-scheduler writes one whenever a plugin might wait. That would cost every pod with a device claim
one more write, although its PreBind only sends writes of its own. So berth watches what happens instead.
"""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import NoReturn

from scheduler.core.decisions import Placement
from scheduler.framework import Pod
from scheduler.gangs.podgroups import group_of

_INTERVAL = 0.2

# A plugin's write does not say which pod it is for, and may come from a task that the plugin has started.
_current_pod: ContextVar[Pod | None] = ContextVar("current_pod", default=None)


class LongWaits:
    """A wait is long once a whole interval has passed with no write under way for the pod or its gang."""

    def __init__(self) -> None:
        self._watched: dict[str, Placement] = {}
        self._writing: Counter[Hashable] = Counter()
        self._have_written: set[Hashable] = set()

    def begin(self, placement: Placement) -> None:
        """From the task that runs the pod's binding cycle."""
        self._watched[placement.pod.uid] = placement
        _current_pod.set(placement.pod)

    def end(self, placement: Placement) -> None:
        self._watched.pop(placement.pod.uid, None)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        pod = _current_pod.get()
        owner = _owner(pod) if pod else None
        self._writing[owner] += 1
        try:
            yield
        finally:
            self._have_written.add(owner)
            self._writing[owner] -= 1
            if not self._writing[owner]:
                del self._writing[owner]

    async def run(self, on_long_wait: Callable[[Pod, str], None]) -> NoReturn:
        """`on_long_wait` is told once of each such pod, and of its node."""
        while True:
            watched_throughout = list(self._watched.values())
            self._have_written.clear()
            await asyncio.sleep(_INTERVAL)
            for placement in watched_throughout:
                pod, owner = placement.pod, _owner(placement.pod)
                is_busy = owner in self._writing or owner in self._have_written
                if self._watched.get(pod.uid) is placement and not is_busy:
                    self.end(placement)
                    on_long_wait(pod, placement.node.name)


def _owner(pod: Pod) -> Hashable:
    """A gang's members may share a claim, and then wait for each other's writes."""
    return group_of(pod) or pod.uid
