"""SchedulingGates: a pod with `spec.schedulingGates` is left alone."""

from scheduler.framework import OWN_POD, Action, Hint, Plugin, Pod, Status


class SchedulingGates(Plugin):
    def hints(self) -> list[Hint]:
        return [Hint(OWN_POD, Action.UPDATE_POD_SCHEDULING_GATES_ELIMINATED)]

    def pre_enqueue(self, pod: Pod) -> Status | None:
        if pod.scheduling_gates:
            return Status.unresolvable(f"waiting for scheduling gates: [{' '.join(pod.scheduling_gates)}]")
        return None
