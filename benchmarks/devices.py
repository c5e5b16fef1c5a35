"""Workloads of pods that each claim one of a node's eight GPUs, or a share of one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from benchmarks.workloads import Manifest, Workload, make_pod
from hack.controlplane import GATED_FLAGS

DEVICE_API = "/apis/resource.k8s.io/v1"
_DRIVER = "gpu.example.com"
_PER_NODE = 8
_SIZES = 100


@dataclass(frozen=True)
class DeviceWorkload(Workload):
    """Each pending pod has a claim of its own, as if a template had made it."""

    shares: bool = False

    def stages(self) -> list[tuple[str, Iterable[Manifest]]]:
        slices, claims = (shared_slice, share_claim) if self.shares else (gpu_slice, gpu_claim)
        return [
            *super().stages(),
            (f"{DEVICE_API}/deviceclasses", [gpu_class()]),
            (f"{DEVICE_API}/resourceslices", map(slices, range(self.nodes))),
            (f"{DEVICE_API}/namespaces/default/resourceclaims", map(claims, range(self.pending))),
        ]


def _cel(expression: str) -> list[Manifest]:
    return [{"cel": {"expression": expression}}]


def gpu_class() -> Manifest:
    return {"metadata": {"name": "gpu"}, "spec": {"selectors": _cel(f"device.driver == '{_DRIVER}'")}}


def gpu_slice(number: int) -> Manifest:
    """As with real drivers, a serial number makes every device unlike every other."""
    name = f"node-{number}"
    devices = [
        {
            "name": f"gpu-{index}",
            "attributes": {"model": {"string": "kestrel"}, "serial": {"int": number * _PER_NODE + index}},
            "capacity": {"memory": {"value": "80Gi"}},
        }
        for index in range(_PER_NODE)
    ]
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
    return {
        "metadata": {"name": name},
        "spec": {"driver": _DRIVER, "nodeName": name, "pool": pool, "devices": devices},
    }


def gpu_claim(number: int, memory: str = "40Gi") -> Manifest:
    large = _cel(f"device.capacity['{_DRIVER}'].memory.compareTo(quantity('{memory}')) >= 0")
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu", "selectors": large}}
    return {"metadata": {"name": f"claim-{number}"}, "spec": {"devices": {"requests": [request]}}}


def shared_slice(number: int) -> Manifest:
    manifest = gpu_slice(number)
    for device in manifest["spec"]["devices"]:
        device["allowMultipleAllocations"] = True
    return manifest


def share_claim(number: int) -> Manifest:
    """From 400Mi to half a card. kube-scheduler 1.34.3 gives no share that a slice's first card lacks."""
    memory = f"{400 * (1 + 37 * number % _SIZES)}Mi"
    request = {
        "name": "gpu",
        "exactly": {"deviceClassName": "gpu", "capacity": {"requests": {"memory": memory}}},
    }
    return {"metadata": {"name": f"claim-{number}"}, "spec": {"devices": {"requests": [request]}}}


def _claimant(number: int, nodes: int) -> Manifest:
    return make_pod(resourceClaims=[{"name": "gpu", "resourceClaimName": f"claim-{number}"}])


DEVICES = DeviceWorkload("devices", _claimant, nodes=1000, running=0, pending=2000)
SHARES = replace(DEVICES, name="shares", shares=True, apiserver_flags=GATED_FLAGS)
