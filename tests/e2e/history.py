"""Every state that any pod has been in. A list would miss a pod that failed and was then deleted."""

import json

from hack.process import Process
from hack.tools import binary
from tests.harness.waiting import eventually


class PodHistory:
    def __init__(self, cluster, path):
        self._cluster = cluster
        watch = "/api/v1/pods?watch=true&resourceVersion=0&timeoutSeconds=86400"
        command = [binary("kubectl"), f"--kubeconfig={cluster.kubeconfig}", "get", f"--raw={watch}"]
        self._watch = Process(command, path)

    def states(self):
        """The pods as each watch event showed them, up to now at least."""
        newest = max((_version(each) for each in self._cluster.list("Pod")), default=0)
        eventually(lambda: max(map(_version, self._read()), default=0) >= newest)
        return self._read()

    def restarted(self):
        """Why a container was restarted, by pod."""
        return {
            _name(pod): container["lastState"]
            for pod in self.states()
            for container in pod["status"].get("containerStatuses", [])
            if container["restartCount"] or "terminated" in container["lastState"]
            # The kubelet makes up this last state for a container that it has already removed.
            if container["lastState"].get("terminated", {}).get("reason") != "ContainerStatusUnknown"
        }

    def rejected(self):
        """Why the kubelet rejected or evicted a pod, by pod. A pod whose own command fails has no reason."""
        return {
            _name(pod): f"{pod['status']['reason']}: {pod['status'].get('message')}"
            for pod in self.states()
            if pod["status"]["phase"] == "Failed" and pod["status"].get("reason")
        }

    def _read(self):
        self._watch.check_running()
        *whole_lines, _ = self._watch.output().split("\n")
        return [json.loads(line)["object"] for line in whole_lines]


def _version(pod):
    return int(pod["metadata"]["resourceVersion"])


def _name(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
