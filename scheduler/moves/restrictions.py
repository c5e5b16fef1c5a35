"""What keeps a pod where it is, even if it is marked as movable."""

from collections.abc import Callable

from scheduler.framework import Pod
from scheduler.framework.shared_state import SharedState
from scheduler.gangs.podgroups import group_of
from scheduler.model.pod import is_daemon
from scheduler.teams.quotas import SYSTEM_CRITICAL

_OPT_OUTS: dict[str, Callable[[str], bool]] = {
    "karpenter.sh/do-not-disrupt": lambda value: value != "false",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": lambda value: value == "false",
    "descheduler.alpha.kubernetes.io/prefer-no-eviction": lambda value: True,
    "kai.scheduler/preemptibility": lambda value: value == "non-preemptible",
    "volcano.sh/preemptable": lambda value: value == "false",
    "yunikorn.apache.org/allow-preemption": lambda value: value == "false",
}
"""Each counts as a label and as an annotation."""


def restriction_of(shared: SharedState, pod: Pod) -> str | None:
    """In words that follow "a pod that"."""
    return _no_replacement(shared, pod) or _protection(pod) or _claims_of_its_own(shared, pod)


def _no_replacement(shared: SharedState, pod: Pod) -> str | None:
    """It must be replaced by one pod, which berth would schedule and can judge."""
    cache = shared.cache
    if cache.is_leaving(pod) or pod.disrupted or pod.uid in cache.assumed:
        return "is being bound, evicted or deleted"
    if pod.controller is None:
        return "has no controller"
    if is_daemon(pod):
        return "is static or belongs to a DaemonSet"
    if pod.scheduler_name not in cache.scheduler_names:
        return "names another scheduler"
    return "has fields that berth cannot evaluate" if pod.unreadable or pod.unsupported else None


def _protection(pod: Pod) -> str | None:
    for key, refuses in _OPT_OUTS.items():
        if any(key in source and refuses(source[key].lower()) for source in (pod.annotations, pod.labels)):
            return f"opts out with {key}"
    if pod.priority >= SYSTEM_CRITICAL:
        return "is system-critical"
    return "is in a PodGroup" if group_of(pod) else None


def _claims_of_its_own(shared: SharedState, pod: Pod) -> str | None:
    """The replacement's claims do not exist yet, so nothing could be reserved for them."""
    devices = shared.devices_for(pod)
    if pod.resource_claims or (devices and devices.holders.allocations_of(pod)):
        return "holds devices through a ResourceClaim"
    return "has an ephemeral volume" if any(each.source == "ephemeral" for each in pod.volumes) else None
