"""Runs a pod's container as a local process: its own command, files and ServiceAccount."""

import base64
import http.client
import tempfile
from contextlib import closing
from pathlib import Path

from hack.berth import BERTH
from hack.process import free_port
from tests.harness.forked import ForkedProcess


class Container(ForkedProcess):
    """`listen`, on loopback, follows the pod's own flags: the last of a repeated flag wins."""

    def __init__(self, cluster, namespace, spec, directory, listen=None):
        (self.container,) = spec["containers"]
        assert self.container["command"] == ["berth"]
        root = Path(tempfile.mkdtemp(dir=directory))
        args = [arg.replace("=/", f"={root}/") for arg in self.container["args"]]
        for mount in self.container.get("volumeMounts", []):
            (volume,) = (each for each in spec["volumes"] if each["name"] == mount["name"])
            target = root / mount["mountPath"].lstrip("/")
            target.mkdir(parents=True)
            for name, content in _files(cluster, namespace, volume).items():
                (target / name).write_bytes(content)
        kubeconfig = cluster.control_plane.kubeconfig_for_service_account(
            spec["serviceAccountName"], namespace
        )
        self.address = listen or f"127.0.0.1:{free_port()}"
        flags = [f"--kubeconfig={kubeconfig}"]
        if args[0] != "cleanup":
            flags.append(f"--listen={self.address}")
        if args[0] == "controller":  # Its `--listen` is the webhook's.
            self.address = f"127.0.0.1:{free_port()}"
            flags.append(f"--metrics-listen={self.address}")
        super().__init__([BERTH, *args, *flags], root / "log", cwd=root)

    def get(self, path):
        with closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def probe(self, name):
        return self.get(self.container[name]["httpGet"]["path"])[0] == 200

    def wait_ready(self):
        self.wait_until(lambda: self.probe("readinessProbe"))
        return self


def _files(cluster, namespace, volume):
    if "emptyDir" in volume:
        return {}
    if "secret" in volume:
        kind, name, decode = "Secret", volume["secret"]["secretName"], base64.b64decode
    else:
        kind, name, decode = "ConfigMap", volume["configMap"]["name"], str.encode
    source = cluster.get({"apiVersion": "v1", "kind": kind, "name": name, "namespace": namespace})
    assert source, f"the pod cannot start without {kind} {name}"
    return {key: decode(value) for key, value in source["data"].items()}
