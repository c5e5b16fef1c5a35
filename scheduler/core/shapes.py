"""When one unit's refusal speaks for another's, so that thousands of replicas are retried as one."""

from collections import Counter
from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from scheduler.framework import Pod
from scheduler.framework.devices import claim_keys
from scheduler.gangs.gang import Gang, shape
from scheduler.gangs.members import members_of
from scheduler.gangs.podgroups import group_of, task_of
from scheduler.gangs.topology.terms import terms_of
from scheduler.line.time_limits import NO_LIMIT, TimeLimits
from scheduler.runtime.framework import Framework
from scheduler.teams.teams import Teams

# The built-in plugins that can refuse a pod for its labels or its owner.
_READ_LABELS = frozenset(("InterPodAffinity", "PodTopologySpread"))
_READS_OWNER = "Coscheduling"


def reads_labels(plugins: frozenset[str]) -> bool:
    return not plugins.isdisjoint(_READ_LABELS)


def shape_of_refusal(
    framework: Framework, pods: Sequence[Pod], plugins: frozenset[str], gang: Gang | None = None
) -> Hashable | None:
    """Equal for units that these plugins refuse alike. None if this unit must be judged by itself."""
    if not framework.refuses_by_shape(plugins) or any(pod.volumes for pod in pods):
        return None
    if gang and framework.order_changes:  # Only the oldest can speak for the others at a reserved node.
        return None
    devices = _device_shapes(framework, pods)
    if devices is None:
        return None
    with_labels, teams, limits = (
        reads_labels(plugins),
        framework.shared.get(Teams),
        framework.shared.get(TimeLimits),
    )

    def of(pod: Pod) -> Hashable:
        return (
            shape(replace(pod, resource_claims=()) if pod.resource_claims else pod),
            devices.get(pod.uid),
            pod.namespace,
            pod.priority,
            pod.may_preempt,
            task_of(pod),
            teams.account_of(pod),
            (limit := limits.of(pod)) is not NO_LIMIT and (limit, pod.grace_seconds),
            with_labels and (pod.controller, *pod.labels.items()),
        )

    if gang is None:
        (pod,) = pods
        ref = group_of(pod)
        group = members_of(framework.shared.cache).group(ref) if ref else None
        if group and group.rules.topology.parts:
            return None
        return of(pod), ref, _READS_OWNER in plugins and (pod.controller, terms_of(pod))
    rules = gang.group.rules
    if rules.topology.parts:
        return None
    minimums = (gang.quorum.total, *gang.quorum.by_task.items(), *gang.outstanding.items())
    terms = rules.topology, rules.may_preempt
    late = tuple((shape(each.pod), each.number, each.domain_key, each.per_leader) for each in rules.late)
    return frozenset(Counter(map(of, pods)).items()), minimums, terms, late


def _device_shapes(framework: Framework, pods: Sequence[Pod]) -> dict[str, Hashable] | None:
    """By UID, for the pods that need devices. None unless it matters only what their claims ask for."""
    shapes = {
        pod.uid: devices.needs.shape(pod) for pod in pods if (devices := framework.shared.devices_for(pod))
    }
    keys = [key for pod in pods if pod.uid in shapes for key in claim_keys(pod)]
    return None if None in shapes.values() or len(keys) > len(set(keys)) else shapes
