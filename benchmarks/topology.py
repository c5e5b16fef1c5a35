"""What the core takes to decide one large gang that asks for three levels of topology."""

import argparse
import statistics
from collections.abc import Mapping

from benchmarks.decisions import drain
from benchmarks.report import table
from scheduler.config import parse_config
from scheduler.gangs.podgroups import GROUP_LABEL, POD_GROUPS
from scheduler.gangs.topology.terms import PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY
from scheduler.loading import registry_with
from scheduler.simulation.memory import MemoryCluster
from scheduler.testing import node, pod

_GPU = "nvidia.com/gpu"
_HOST = "kubernetes.io/hostname"
_NODES_PER_RACK, _RACKS_PER_BLOCK = 16, 16
_BUSY_EVERY = 37  # So that the racks differ in room.
_CASES = {
    "zone; block, rack": {REQUIRED_TOPOLOGY: "zone", PREFERRED_TOPOLOGY: "block,rack"},
    "block, rack, host": {PREFERRED_TOPOLOGY: f"block,rack,{_HOST}"},
    "zone; block, rack; segments of 4": {
        REQUIRED_TOPOLOGY: "zone",
        PREFERRED_TOPOLOGY: "block,rack",
        "berth.scheduler/segment-size": "4",
        "berth.scheduler/segment-required-topology": "rack",
    },
}


def loaded(nodes: int, members: int, annotations: Mapping[str, str]) -> MemoryCluster:
    """Each member needs a whole node."""
    registry = registry_with()
    scheduler = MemoryCluster(parse_config({}, registry.catalog()), registry)
    scheduler.binds = False
    for number in range(nodes):
        block, rack = divmod(number // _NODES_PER_RACK, _RACKS_PER_BLOCK)
        name, labels = f"node-{number:04}", {"zone": "z", "block": f"b{block}", "rack": f"r{rack}"}
        scheduler.apply(node(name, cpu=64, allocatable={_GPU: 8}, labels=labels))
        if number % _BUSY_EVERY == 0:
            scheduler.apply(pod(f"running-{number}", requests={_GPU: 1}, node=name))
    metadata = {"name": "gang", "namespace": "default", "annotations": dict(annotations)}
    kind = {"apiVersion": POD_GROUPS.api_version, "kind": POD_GROUPS.kind}
    scheduler.apply(kind | {"metadata": metadata, "spec": {"minMember": members}})
    for number in range(members):
        labels = {GROUP_LABEL: "gang", "batch.kubernetes.io/job-completion-index": str(number)}
        scheduler.apply(pod(f"member-{number}", requests={"cpu": 32, _GPU: 8}, labels=labels))
    return scheduler


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.topology", description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--members", type=int, default=4000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    rows = []
    for name, annotations in _CASES.items():
        runs = [sum(drain(loaded(options.nodes, options.members, annotations))) for _ in range(options.runs)]
        rows.append({"required; preferred": name, "CPU, s": f"{statistics.median(runs):.2f}"})
    print(table(rows))


if __name__ == "__main__":
    main()
