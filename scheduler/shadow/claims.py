"""What a scheduler writes to claims and volumes on its way to a binding.

These writes give its choice away, so berth must not see them when it judges that pod. And the scheduler
counted them from the moment of its decision, so berth must see them when it judges the next.
"""

from collections.abc import Iterator

from scheduler.framework import Pod
from scheduler.framework.devices import claim_keys
from scheduler.model.device_claims import RESOURCE_CLAIMS
from scheduler.model.storage_decoding import CLAIMS, STORAGE_CLASSES, VOLUMES
from scheduler.plugins.volumes.claims import claim_names
from scheduler.shadow.attempts import SETTLING, Attempt
from scheduler.shadow.history import Change, History


def writes_of(attempt: Attempt, history: History) -> list[Change]:
    """Those that no earlier attempt has accounted for."""
    if not attempt.node_name:
        return []
    pod, since = attempt.pod, attempt.since.serial
    found = (*_to_device_claims(pod, history, since), *_to_volumes(pod, history, since))
    return [change for change in found if change.matters and change.at <= attempt.ended.at + SETTLING]


def _to_device_claims(pod: Pod, history: History, since: int) -> Iterator[Change]:
    listed = claim_keys(pod)
    for change in history.since(RESOURCE_CLAIMS, since):
        if (claim := change.obj) is None:
            continue
        is_owned = claim.controller is not None and claim.controller.uid == pod.uid
        is_for_extended_resources = is_owned and claim.key not in listed
        if is_for_extended_resources or any(each.get("uid") == pod.uid for each in claim.reserved_for):
            yield change


def _to_volumes(pod: Pod, history: History, since: int) -> Iterator[Change]:
    keys = {
        key for name in claim_names(pod) if _waits_for_consumer(key := f"{pod.namespace}/{name}", history)
    }
    if not keys:
        return
    for change in history.since(CLAIMS, since):
        old, claim = change.old, change.obj
        if change.slot.key in keys and old and claim and (claim.selected_node or claim.volume_name):
            yield change
    for change in history.since(VOLUMES, since):
        if (ref := change.obj and change.obj.claim_ref) and f"{ref.namespace}/{ref.name}" in keys:
            yield change


def _waits_for_consumer(key: str, history: History) -> bool:
    claim = history.latest(CLAIMS, key)
    storage_class = claim and history.latest(STORAGE_CLASSES, claim.storage_class)
    return bool(storage_class and storage_class.waits_for_consumer)
