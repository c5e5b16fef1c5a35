"""Preempting for devices. A victim's devices are not room on its node, so a trial frees them apart."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from scheduler.cache.trial import Trial
from scheduler.framework import Diagnosis, Nodes, Pod
from scheduler.framework.devices import Devices, claim_keys
from scheduler.framework.shared_state import SharedState

DEVICES = "devices from claims"
"""Stands among the resources that a preemptor is short of."""
_OFF = "Preempting for devices by priority is off; DynamicResources' preemptByPriority turns it on."


class DeviceRelease:
    """Frees the devices of those victims that may be evicted for them.

    Any other victim keeps its devices in the trial, and so is chosen only for its room.
    """

    def __init__(self, devices: Devices, preemptors: Sequence[Pod], may_take: Callable[[Pod], bool]) -> None:
        self.needs = devices.needs
        self.may_take = may_take
        self._holders = devices.holders
        # A claim that a preemptor shares with its victim is not deallocated.
        self._keep = {key for pod in preemptors for key in claim_keys(pod)}

    def release(self, trial: Trial, victims: Iterable[Pod]) -> None:
        self._holders.release(trial, filter(self.may_take, victims), self._keep)

    def restore(self, trial: Trial, victim: Pod) -> None:
        self._holders.restore(trial, victim)

    def sharing_elsewhere(self, pods: Sequence[Pod]) -> list[Pod]:
        """The pods on other nodes that must go too, if these pods of one node are to free their devices."""
        sharing = self._holders.sharing_with(pods)
        return [
            each for each in sharing if each.node_name not in ("", pods[0].node_name) and self.may_take(each)
        ]

    def release_abandoned(self, trial: Trial) -> bool:
        """Devices that are about to be freed anyway cost no victim. False if there are none."""
        return self._holders.release_abandoned(trial, self._keep)

    def worth_searching(self, shared: SharedState, pod: Pod, diagnosis: Diagnosis) -> Nodes:
        """The nodes on which evictions might help, those that lack devices included."""
        rows = np.union1d(diagnosis.resolvable().indices, self.needs.rows_lacking(diagnosis))
        nodes = Nodes(shared.cache.table, rows)
        return nodes[self.needs.fit_if_empty(pod, nodes)] if nodes else nodes


def why_not_for_devices(shared: SharedState, pod: Pod, diagnosis: Diagnosis) -> str:
    """A sentence for a pod that lacks devices which pods of lower priority hold, if the setting is off."""
    devices = shared.devices_for(pod)
    if devices is None or devices.preempt_by_priority or not pod.may_preempt:
        return ""
    nodes = Nodes(shared.cache.table, devices.needs.rows_lacking(diagnosis))
    return _OFF if nodes and devices.needs.held_below(pod.priority, nodes) else ""
