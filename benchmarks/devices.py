"""A workload of pods that each claim one of a node's eight GPUs."""

from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.workloads import Manifest, Workload, make_pod

DEVICE_API = "/apis/resource.k8s.io/v1"
_DRIVER = "gpu.example.com"
_PER_NODE = 8


@dataclass(frozen=True)
class DeviceWorkload(Workload):
    """Each pending pod has a claim of its own, as if a template had made it."""

    def stages(self) -> list[tuple[str, Iterable[Manifest]]]:
        return [
            *super().stages(),
            (f"{DEVICE_API}/deviceclasses", [gpu_class()]),
            (f"{DEVICE_API}/resourceslices", map(gpu_slice, range(self.nodes))),
            (f"{DEVICE_API}/namespaces/default/resourceclaims", map(gpu_claim, range(self.pending))),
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


def _claimant(number: int, nodes: int) -> Manifest:
    return make_pod(resourceClaims=[{"name": "gpu", "resourceClaimName": f"claim-{number}"}])


DEVICES = DeviceWorkload("devices", _claimant, nodes=1000, running=0, pending=2000)
