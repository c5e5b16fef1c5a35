"""A user's aggregate, made safe to call in the middle of a change to the cache."""

from collections.abc import Callable

from scheduler.framework import Aggregate, NodeInfo, Pod
from scheduler.runtime.guard import Guard


class GuardedAggregate:
    """A pod for which `add` fails is left out: `remove` is not called for it."""

    def __init__(self, inner: Aggregate, guard: Guard, on_failure: Callable[[Exception], object]) -> None:
        for method in ("add", "remove"):
            if not callable(getattr(inner, method, None)):
                raise TypeError(f"an aggregate needs the method {method}(pod, node)")
        self.inner = inner
        self._guard = guard
        self._on_failure = on_failure
        self._left_out: set[str] = set()

    def add(self, pod: Pod, node: NodeInfo) -> None:
        if not self._call(self.inner.add, pod, node):
            self._left_out.add(pod.uid)

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        if pod.uid in self._left_out:
            self._left_out.remove(pod.uid)
        else:
            self._call(self.inner.remove, pod, node)

    def _call(self, method: Callable[[Pod, NodeInfo], None], pod: Pod, node: NodeInfo) -> bool:
        try:
            self._guard.call("Aggregate", pod, method, pod, node)
        except Exception as error:
            self._on_failure(error)
            return False
        return True
