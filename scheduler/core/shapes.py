"""When one unit's refusal speaks for another's, so that thousands of replicas are retried as one."""

from collections import Counter
from collections.abc import Hashable, Sequence

from scheduler.framework import Pod
from scheduler.gangs.gang import Gang, shape
from scheduler.gangs.podgroups import group_of, task_of
from scheduler.runtime.framework import Framework

# The built-in plugins that can refuse a pod for its labels or its owner.
_READ_LABELS = frozenset(("InterPodAffinity", "PodTopologySpread"))
_READS_OWNER = "Coscheduling"


def reads_labels(plugins: frozenset[str]) -> bool:
    return not plugins.isdisjoint(_READ_LABELS)


def shape_of_refusal(
    framework: Framework, pods: Sequence[Pod], plugins: frozenset[str], gang: Gang | None = None
) -> Hashable | None:
    """Equal for units that these plugins refuse alike. None if this unit must be judged by itself."""
    if not framework.judges_by_shape or any(pod.volumes or pod.resource_claims for pod in pods):
        return None
    with_labels = reads_labels(plugins)

    def of(pod: Pod) -> Hashable:
        return (
            shape(pod),
            pod.namespace,
            pod.priority,
            pod.may_preempt,
            task_of(pod),
            with_labels and (pod.controller, *pod.labels.items()),
        )

    if gang is None:
        (pod,) = pods
        return of(pod), group_of(pod), _READS_OWNER in plugins and pod.controller
    rules = gang.group.rules
    limits = (gang.quorum.total, *gang.quorum.by_task.items(), *gang.outstanding.items())
    terms = rules.topology_key, rules.topology_required, rules.may_preempt
    return frozenset(Counter(map(of, pods)).items()), limits, terms
