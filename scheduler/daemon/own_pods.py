"""Which pods are berth itself. Evicting one would stop the very scheduler that the preemptor waits for."""

import contextlib
import os
import socket
from pathlib import Path

from scheduler.framework import Pod, Store

_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_NAME = "app.kubernetes.io/name"
_INSTANCE = "app.kubernetes.io/instance"


class OwnPods:
    """This process's pod, its fellow replicas and the rest of its release.

    Only pods in berth's own namespace count, so that no user gains protection by copying labels.
    """

    def __init__(self, pods: Store[Pod], lease_namespace: str | None) -> None:
        self._pods = pods
        self._name = os.environ.get("POD_NAME") or socket.gethostname()
        self._namespace = os.environ.get("POD_NAMESPACE") or _pod_namespace() or lease_namespace

    def includes(self, pod: Pod) -> bool:
        if pod.namespace != self._namespace:
            return False
        own = self._pods.get(self._name, pod.namespace)
        if own is None:
            return pod.labels.get(_NAME) == "berth"
        if pod.uid == own.uid or (own.controller is not None and pod.controller == own.controller):
            return True
        return _NAME in own.labels and all(pod.labels.get(k) == own.labels.get(k) for k in (_NAME, _INSTANCE))


def _pod_namespace() -> str | None:
    with contextlib.suppress(OSError):
        return _NAMESPACE_FILE.read_text().strip()
    return None
