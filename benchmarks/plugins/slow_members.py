"""A plugin that blocks, as one that calls a service would, for the workload `slow-plugin-gang`."""

import time

from scheduler.framework import CycleState, Plugin, Pod


class SlowMembers(Plugin):
    def pre_filter(self, state: CycleState, pod: Pod) -> None:
        if "scheduling.x-k8s.io/pod-group" in pod.labels:
            time.sleep(0.015)
