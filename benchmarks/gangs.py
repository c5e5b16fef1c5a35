"""A backlog of many small gangs."""

from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.workloads import Manifest, Workload, make_pod

GROUP, VERSION = "scheduling.x-k8s.io", "v1alpha1"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def definition(kind: str) -> Manifest:
    plural = f"{kind.lower()}s"
    return {
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "schema": {
                        "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
                    },
                }
            ],
        },
    }


@dataclass(frozen=True)
class GangWorkload(Workload):
    size: int = 8

    def stages(self) -> list[tuple[str, Iterable[Manifest]]]:
        return [
            (DEFINITIONS, [definition("PodGroup")]),
            (f"/apis/{GROUP}/{VERSION}/namespaces/default/podgroups", self.groups()),
            *super().stages(),
        ]

    def groups(self) -> Iterable[Manifest]:
        for first in range(0, self.pending, self.size):
            yield {
                "apiVersion": f"{GROUP}/{VERSION}",
                "kind": "PodGroup",
                "metadata": {"name": f"gang-{first // self.size}", "namespace": "default"},
                "spec": {"minMember": min(self.size, self.pending - first)},
            }

    def _pending_pod(self, number: int) -> Manifest:
        pod = super()._pending_pod(number)
        pod["metadata"]["labels"][f"{GROUP}/pod-group"] = f"gang-{number // self.size}"
        return pod


GANGS = GangWorkload("gangs", lambda number, nodes: make_pod(), pending=8000, berth_only=True)
