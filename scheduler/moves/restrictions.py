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


def must_stay(shared: SharedState, pod: Pod) -> bool:
    return not _would_be_replaced(shared, pod) or _is_protected(pod) or _has_claims_of_its_own(shared, pod)


def _would_be_replaced(shared: SharedState, pod: Pod) -> bool:
    """By one pod, which berth would schedule and can judge."""
    cache = shared.cache
    is_settled = not (cache.is_leaving(pod) or pod.disrupted or pod.uid in cache.assumed)
    is_judged = pod.scheduler_name in cache.scheduler_names and not (pod.unreadable or pod.unsupported)
    return is_settled and is_judged and pod.controller is not None and not is_daemon(pod)


def _is_protected(pod: Pod) -> bool:
    opts_out = any(
        key in source and refuses(source[key].lower())
        for source in (pod.annotations, pod.labels)
        for key, refuses in _OPT_OUTS.items()
    )
    return opts_out or pod.priority >= SYSTEM_CRITICAL or group_of(pod) is not None


def _has_claims_of_its_own(shared: SharedState, pod: Pod) -> bool:
    """The replacement's claims do not exist yet, so nothing could be reserved for them."""
    devices = shared.devices_for(pod)
    holds_devices = bool(pod.resource_claims or (devices and devices.holders.allocations_of(pod)))
    return holds_devices or any(volume.source == "ephemeral" for volume in pod.volumes)
