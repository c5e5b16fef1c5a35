"""The taint that keeps other schedulers off a node while one of berth's pods waits for its victims."""

import hashlib
import re

# Cluster Autoscaler leaves taints with this prefix out when it takes a node as the model for new ones.
_PREFIX = "status-taint.cluster-autoscaler.kubernetes.io/"
_LONGEST_NAME = 63


def preemption_taint_key(scheduler_name: str) -> str:
    """Each scheduler has its own key, so that two installations honour each other's taints."""
    name = f"berth-preemption-{scheduler_name}"
    allowed = re.sub(r"[^-.\w]", "-", name, flags=re.ASCII)
    if allowed != name or len(name) > _LONGEST_NAME or not name[-1].isalnum():
        name = f"{allowed[:54]}-{hashlib.sha256(scheduler_name.encode()).hexdigest()[:8]}"
    return _PREFIX + name
