"""Preempt only pods that say they can resume from a checkpoint. Use it in the place of DefaultPreemption."""

from scheduler.framework import (
    CycleState,
    Diagnosis,
    Plugin,
    Pod,
    Preemption,
    PreemptionContext,
    PreemptionEvaluator,
    Status,
)


class Evaluator(PreemptionEvaluator):
    def may_evict(self, ctx: PreemptionContext, pod: Pod, victim: Pod) -> bool:
        return victim.annotations.get("example.com/checkpointed") == "true"


class CheckpointedPreemption(Plugin):
    def setup(self) -> None:
        self.evaluator = Evaluator(self.handle)

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Preemption | Status:
        return self.evaluator.preempt(PreemptionContext(), state, pod, diagnosis)
