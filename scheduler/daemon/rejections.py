"""Pods that a kubelet has refused, because another scheduler took the same room or the node has changed."""

import structlog

from scheduler.cache.events import Event
from scheduler.core import Scheduler
from scheduler.daemon.metrics import Metrics

_AVOID_SECONDS = 30.0
_ADMISSION_FAILURES = frozenset(
    (
        "NodeAffinity",
        "NodeName",
        "NodePorts",
        "TaintToleration",
        "TopologyAffinityError",
        "UnexpectedAdmissionError",
    )
)

_log = structlog.get_logger()


def note_rejection(scheduler: Scheduler, metrics: Metrics, event: Event) -> None:
    """For events on `FINISHED_PODS`."""
    if event.old is None or (pod := event.new) is None:
        return
    reason = pod.status_reason
    if (
        pod.phase == "Failed"
        and pod.node_name
        and (reason.startswith("OutOf") or reason in _ADMISSION_FAILURES)
    ):
        metrics.kubelet_rejections.labels(_bounded(reason)).inc()
        scheduler.pods.avoid(pod.node_name, _AVOID_SECONDS)
        _log.warning("a kubelet rejected the pod", pod=pod.key, node=pod.node_name, reason=reason)


def _bounded(reason: str) -> str:
    """Users name their own resources, and a metric's labels must stay few."""
    standard = reason.removeprefix("OutOf") in ("cpu", "memory", "pods", "ephemeral-storage")
    return reason if standard or reason in _ADMISSION_FAILURES else "OutOfExtendedResource"
