"""Workloads whose pods each have a claim of their own.

The claims are bound already. A waiting one would measure the volume controller, which sets the pace then.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.workloads import HOSTNAME, ZONE, Manifest, Workload, make_pod

DRIVER = "disk.example.com"
ATTACH_LIMIT = 39


@dataclass(frozen=True)
class VolumeWorkload(Workload):
    """Every node has an attach limit. Volumes are dealt round the zones or, if local, the nodes."""

    local: bool = False

    def stages(self) -> list[tuple[str, Iterable[Manifest]]]:
        numbers = range(self.running + self.pending)
        return [
            ("/apis/storage.k8s.io/v1/csinodes", map(_csi_node, range(self.nodes))),
            ("/api/v1/persistentvolumes", map(self._volume, numbers)),
            ("/api/v1/namespaces/default/persistentvolumeclaims", map(_claim, numbers)),
            *super().stages(),
        ]

    def _volume(self, number: int) -> Manifest:
        node = number % self.nodes
        key, value = (HOSTNAME, f"node-{node}") if self.local else (ZONE, f"zone-{node % 3}")
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
        return {
            "metadata": {"name": f"volume-{number}"},
            "spec": {
                "capacity": {"storage": "1Gi"},
                "accessModes": ["ReadWriteOnce"],
                "csi": {"driver": DRIVER, "volumeHandle": f"volume-{number}"},
                "claimRef": {"namespace": "default", "name": f"claim-{number}"},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
            },
        }


def _csi_node(number: int) -> Manifest:
    name = f"node-{number}"
    driver = {"name": DRIVER, "nodeID": name, "allocatable": {"count": ATTACH_LIMIT}}
    return {"metadata": {"name": name}, "spec": {"drivers": [driver]}}


def _claim(number: int) -> Manifest:
    return {
        "metadata": {"name": f"claim-{number}", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
            "volumeName": f"volume-{number}",
        },
    }


def _stateful(number: int, nodes: int) -> Manifest:
    return make_pod(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": f"claim-{number}"}}])


VOLUMES = VolumeWorkload("volumes", _stateful)
LOCAL_VOLUMES = VolumeWorkload("local-volumes", _stateful, local=True)
