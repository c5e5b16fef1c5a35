"""Which claims a pod uses, and where each claim is in use."""

from collections.abc import Collection

from scheduler.framework import Action, Hint, NodeInfo, Pod, Status, Store
from scheduler.framework.experimental import IndexedHint, RowCounts, by_keys
from scheduler.model.pod import Volume
from scheduler.model.storage import PersistentVolumeClaim
from scheduler.model.storage_decoding import CLAIMS


def claim_name(pod: Pod, volume: Volume) -> str | None:
    """None for an inline volume."""
    if volume.source == "persistentVolumeClaim":
        return str(volume.spec.get("claimName", ""))
    return f"{pod.name}-{volume.name}" if volume.source == "ephemeral" else None


def claim_names(pod: Pod) -> list[str]:
    return [name for volume in pod.volumes if (name := claim_name(pod, volume)) is not None]


def named_claims(pod: Pod) -> list[str]:
    """Without the claims of ephemeral volumes."""
    return [claim_name(pod, each) or "" for each in pod.volumes if each.source == "persistentVolumeClaim"]


def claims_of(pod: Pod, claims: Store[PersistentVolumeClaim]) -> list[PersistentVolumeClaim]:
    """Those that exist."""
    return [claim for name in claim_names(pod) if (claim := claims.get(name, pod.namespace))]


def is_own_claim(pod: Pod, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim) -> bool:
    return new.namespace == pod.namespace and new.name in claim_names(pod)


def claim_keys(pod: Pod) -> list[str]:
    return [f"{pod.namespace}/{name}" for name in claim_names(pod)]


def own_claim_hint(actions: Action) -> Hint:
    return IndexedHint(CLAIMS, actions, is_own_claim, index=by_keys(claim_keys, lambda _, new: (new.key,)))


def not_found(kind: str, name: str) -> Status:
    return Status.unresolvable(f'{kind} "{name}" not found')


class ClaimUsers:
    """An aggregate: the nodes on which pods use each claim."""

    def __init__(self) -> None:
        self._users: dict[tuple[str, str], RowCounts] = {}

    def add(self, pod: Pod, node: NodeInfo) -> None:
        if pod.volumes:
            for name in claim_names(pod):
                self._users.setdefault((pod.namespace, name), RowCounts()).add(node.row, 1)

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        if pod.volumes:
            for name in claim_names(pod):
                users = self._users[pod.namespace, name]
                users.add(node.row, -1)
                if not users:
                    del self._users[pod.namespace, name]

    def rows(self, claim: PersistentVolumeClaim) -> Collection[int]:
        users = self._users.get((claim.namespace, claim.name))
        return users.by_row if users else ()
