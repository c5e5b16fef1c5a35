"""A rollout under way. A pod is ready as soon as it is placed, and gone as soon as it is deleted."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from scheduler.simulation.objects import Entry, is_ready
from scheduler.simulation.rollouts.plans import Plan


@dataclass(frozen=True)
class RolloutStatus:
    """An entry of the JSON's `rollouts`, key for key."""

    kind: str
    namespace: str
    name: str
    strategy: str
    replicas: int
    updated: int
    """The new pods that are ready."""
    old: int
    stuck: str | None
    """The pod for which it would wait for ever, and why."""


class Controller:
    """For a Deployment, whose new pods stand for no old pod in particular."""

    def __init__(self, plan: Plan, create: Callable[[Entry], None], delete: Callable[[Entry], None]) -> None:
        self.plan = plan
        self._create_pod, self._delete_pod = create, delete
        self._replicas = len(plan.current) + len(plan.new)
        self._uncreated = deque(plan.new)
        self._ready_old = {pod.key: pod for pod in plan.old if is_ready(pod)}
        self._unready_old = {pod.key: pod for pod in plan.old if not is_ready(pod)}
        self._unready_new = {pod.key for pod in plan.current if not is_ready(pod)}

    def observe(self, key: str, *, is_placed: bool) -> None:
        """One of its pods was placed or preempted."""
        if old := self._ready_old.pop(key, None) or self._unready_old.pop(key, None):
            (self._ready_old if is_placed else self._unready_old)[key] = old
        elif is_placed:
            self._unready_new.discard(key)
        else:
            self._unready_new.add(key)

    def advance(self) -> bool:
        """Create and delete what the strategy allows now. False if that is nothing."""
        before = left = len(self._uncreated) + self._old
        while left:
            self._sync()
            if left == (left := len(self._uncreated) + self._old):
                break
        return left < before

    def status(self, why_pending: Callable[[str], str | None]) -> RolloutStatus:
        workload, stuck = self.plan.workload, None
        if awaited := min(self._unready_new or self._unready_old, default=None):
            reason = why_pending(awaited)
            stuck = f"{awaited} is pending: {reason}" if reason else f"{awaited} is not ready"
        identity = workload.manifest["kind"], workload.namespace, workload.name
        return RolloutStatus(
            *identity, self.plan.strategy.name, self._replicas, self._updated, self._old, stuck
        )

    @property
    def _old(self) -> int:
        return len(self._ready_old) + len(self._unready_old)

    @property
    def _updated(self) -> int:
        return self._replicas - len(self._uncreated) - len(self._unready_new)

    def _sync(self) -> None:
        strategy = self.plan.strategy
        while self._uncreated and self._old - len(self._uncreated) < strategy.surge:
            self._create(self._uncreated.popleft())
        if strategy.keeps_old_until_done and self._updated < self._replicas:
            return
        while self._old and self._old + self._updated > self._replicas - strategy.unavailable:
            self._delete(next(iter((self._unready_old or self._ready_old).values())))

    def _create(self, pod: Entry) -> None:
        self._unready_new.add(pod.key)
        self._create_pod(pod)

    def _delete(self, pod: Entry) -> None:
        self._ready_old.pop(pod.key, None)
        self._unready_old.pop(pod.key, None)
        self._delete_pod(pod)


class OneForOneController(Controller):
    """For a StatefulSet or a DaemonSet, whose new pods each take an old pod's name or node."""

    def __init__(self, plan: Plan, create: Callable[[Entry], None], delete: Callable[[Entry], None]) -> None:
        super().__init__(plan, create, delete)
        self._predecessors = {new.key: old for old, new in zip(plan.old, plan.new, strict=True)}
        self._surging: list[str] = []
        self._is_stateful = plan.workload.manifest["kind"] == "StatefulSet"

    def _sync(self) -> None:
        for key in [key for key in self._surging if key not in self._unready_new]:
            self._surging.remove(key)
            self._delete(self._predecessors[key])
        while self._uncreated and self._may_replace(old := self._predecessors[self._uncreated[0].key]):
            new = self._uncreated.popleft()
            if self.plan.strategy.surge and old.key in self._ready_old:
                self._surging.append(new.key)
            else:
                self._delete(old)
            self._create(new)

    def _may_replace(self, old: Entry) -> bool:
        strategy = self.plan.strategy
        if old.key in self._unready_old and not self._is_stateful:
            return True
        if strategy.surge:
            return len(self._surging) < strategy.surge
        unready = len(self._unready_new) + (len(self._unready_old) if strategy.waits_for_old else 0)
        return unready < strategy.unavailable


def controller_for(
    plan: Plan, create: Callable[[Entry], None], delete: Callable[[Entry], None]
) -> Controller:
    is_one_for_one = plan.workload.manifest["kind"] in ("StatefulSet", "DaemonSet")
    return (OneForOneController if is_one_for_one else Controller)(plan, create, delete)
