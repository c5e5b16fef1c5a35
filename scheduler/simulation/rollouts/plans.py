"""What a rollout is to do, and the limits that its workload's strategy sets."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from scheduler.config.errors import FieldPath, show
from scheduler.simulation.objects import Entry, Manifest, dig, is_ready

_AMOUNT = re.compile(r"([0-9]{1,10})(%?)")
_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


@dataclass(frozen=True)
class Strategy:
    name: str
    surge: int = 0
    """How many pods there may be beyond the replicas."""
    unavailable: int = 0
    """How many of the replicas may be missing or not ready."""
    keeps_old_until_done: bool = False
    waits_for_old: bool = False
    """An old pod that is not ready holds the rollout up, as in an OrderedReady StatefulSet."""


@dataclass(frozen=True)
class Plan:
    workload: Entry
    strategy: Strategy
    current: list[Entry]
    """The pods that are up to date from the start."""
    old: list[Entry]
    """In the order in which they go."""
    new: list[Entry]
    """They are held. For a StatefulSet or a DaemonSet, each replaces the old pod at the same index."""


def strategy_of(workload: Entry, replicas: int) -> Strategy | None:
    """None if its controller replaces no pods by itself. Raises `InputError`."""
    kind, spec = workload.manifest["kind"], workload.spec
    if spec.get("paused"):
        return None
    if kind == "Rollout":
        return _of_argo(workload, replicas)
    key = "strategy" if kind == "Deployment" else "updateStrategy"
    name, path = dig(spec, key).get("type") or "RollingUpdate", ("spec", key, "rollingUpdate")
    if name == "OnDelete":
        return None
    if name == "Recreate":
        return Strategy(name, unavailable=replicas)
    if kind == "Deployment":
        return _rolling(name, workload, path, replicas)
    is_stateful = kind == "StatefulSet"
    surge = 0 if is_stateful else _limit(workload, (*path, "maxSurge"), 0, replicas, round_up=True)
    unavailable = _limit(workload, (*path, "maxUnavailable"), 1, replicas, round_up=not is_stateful)
    is_ordered = is_stateful and spec.get("podManagementPolicy") != "Parallel"
    return Strategy(name, surge, max(unavailable, 1), waits_for_old=is_ordered)


def _of_argo(workload: Entry, replicas: int) -> Strategy:
    """A canary's steps are left out, as if each were promoted. They need no more room than its end does."""
    strategy = dig(workload.spec, "strategy")
    canary = dig(strategy, "canary")
    if "blueGreen" in strategy:
        return Strategy("blueGreen", surge=replicas, keeps_old_until_done=True)
    if "trafficRouting" in canary and not canary.get("dynamicStableScale"):
        return Strategy("canary", surge=replicas, keeps_old_until_done=True)
    return _rolling("canary", workload, ("spec", "strategy", "canary"), replicas)


def _rolling(name: str, workload: Entry, path: tuple[str, ...], replicas: int) -> Strategy:
    if all(
        dig(workload.manifest, *path).get(key) in ("0", "0%", 0) for key in ("maxSurge", "maxUnavailable")
    ):
        raise workload.origin.error("maxSurge and maxUnavailable may not both be 0", path)
    surge = _limit(workload, (*path, "maxSurge"), "25%", replicas, round_up=True)
    unavailable = _limit(workload, (*path, "maxUnavailable"), "25%", replicas, round_up=False)
    return Strategy(name, surge, min(unavailable, replicas) if surge or unavailable else 1)


def _limit(workload: Entry, path: tuple[str, ...], default: int | str, total: int, *, round_up: bool) -> int:
    written = dig(workload.manifest, *path[:-1]).get(path[-1], default)
    return count_or_percentage(workload, path, written, total, round_up=round_up)


def count_or_percentage(entry: Entry, path: FieldPath, written: Any, total: int, *, round_up: bool) -> int:
    """Raises `InputError`."""
    if not (match := _AMOUNT.fullmatch(str(written))):
        raise entry.origin.error(f"expected a whole number or a percentage, got {show(written)}", path)
    if not match[2]:
        return int(match[1])
    return (int(match[1]) * total + (99 if round_up else 0)) // 100


def in_order_of_deletion(pods: list[Entry]) -> list[Entry]:
    """As a ReplicaSet chooses: waiting, unready, cheap to delete, sharing a node, and then young."""
    seen: Counter[str] = Counter()
    ranked: list[tuple[tuple[int, ...], Entry]] = []
    for pod in sorted(pods, key=lambda pod: pod.metadata.get("creationTimestamp", "")):
        node = pod.node_name
        seen[node] += 1
        ranked.append(((bool(node), is_ready(pod), _cost(pod.metadata), -seen[node], -len(ranked)), pod))
    return [pod for _, pod in sorted(ranked, key=lambda pair: pair[0])]


def _cost(metadata: Manifest) -> int:
    text = dig(metadata, "annotations").get(_DELETION_COST, "")
    return int(text) if re.fullmatch(r"-?[0-9]{1,10}", text) else 0
