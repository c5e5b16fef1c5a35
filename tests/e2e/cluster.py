"""The cluster as its administrator sees it, through the API, kubectl and Helm."""

import json
import subprocess

from kubernetes.utils import parse_quantity

from hack.tools import binary
from tests.e2e.kubelet import NODE
from tests.harness.cluster import Cluster

# The chart's defaults, but for what one node without a pod network forces: a port there fits one pod.
VALUES = {
    "hostNetwork": True,
    "replicaCount": 1,
    "updateStrategy": {"type": "Recreate"},
    "controller": {"hostNetwork": True, "replicaCount": 1},
}


class OneNodeCluster(Cluster):
    def __init__(self, control_plane, chart):
        super().__init__(control_plane)
        self._chart = chart

    def kubectl(self, *args):
        command = [binary("kubectl"), f"--kubeconfig={self.kubeconfig}", *args]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def helm(self, *args, values=None, check=True):
        """Run Helm in berth's namespace; its stderr is in `stdout` too."""
        command = [binary("helm"), *args, "--namespace=berth", f"--kubeconfig={self.kubeconfig}"]
        if values is not None:
            command.append("--values=-")
        done = subprocess.run(
            command, input=json.dumps(values), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert not (check and done.returncode), done.stdout
        return done

    def is_installed(self):
        return "berth" in self.helm("list", "--short").stdout.split()

    def install(self, **values):
        self.helm("install", "berth", self._chart, "--wait", "--timeout=3m", values={**VALUES, **values})

    def upgrade(self, *, check=True, **values):
        flags = ("--wait", "--timeout=3m")
        return self.helm("upgrade", "berth", self._chart, *flags, values={**VALUES, **values}, check=check)

    def leave_shadow_mode(self):
        """As docs/shadow.md says."""
        flags = ("--reset-then-reuse-values", "--set", "shadow=", "--wait", "--timeout=3m")
        self.helm("upgrade", "berth", self._chart, *flags)

    def uninstall(self):
        self.helm("uninstall", "berth", "--wait", "--timeout=3m")

    def pods(self, namespace, app):
        return self.list("Pod", namespace=namespace, labels=f"app={app}")

    def berth_pods(self, component):
        return self.list("Pod", namespace="berth", labels=f"app.kubernetes.io/component={component}")

    def taints(self):
        return self.get({"node": NODE})["spec"].get("taints", [])

    def most_of_the_cpu(self):
        """A request that fits once beside berth's own pods, and not twice."""
        allocatable = parse_quantity(self.get({"node": NODE})["status"]["allocatable"]["cpu"])
        return f"{int(allocatable * 600)}m"

    def objects(self):
        """The kind, namespace and name of every object but the Events, which expire by themselves."""
        resources = self.kubectl("api-resources", "--verbs=list", "--output=name").split()
        wanted = ",".join(each for each in resources if each.partition(".")[0] != "events")
        items = json.loads(self.kubectl("get", wanted, "--all-namespaces", "--output=json"))["items"]
        return {
            (each["kind"], each["metadata"].get("namespace", ""), each["metadata"]["name"]) for each in items
        }

    def describe(self):
        """Titles and texts that explain a failure."""
        yield "pods", self.kubectl("get", "pods", "--all-namespaces", "--output=wide")
        yield "taints", json.dumps(self.taints())
        events = self.kubectl("events", "--all-namespaces").splitlines()
        yield "events", "\n".join(events[-40:])
        for pod in self.list("Pod", namespace="berth"):
            name = pod["metadata"]["name"]
            log = self.control_plane.request("GET", f"/api/v1/namespaces/berth/pods/{name}/log?tailLines=40")
            yield f"log of {name}", log[1].decode()
