"""Nodes in blocks and racks, and gangs whose members each need some CPUs."""

from tests.gangs.support import LABEL, group
from tests.harness.objects import node, pod

REQUIRED, PREFERRED = "berth.scheduler/required-topology", "berth.scheduler/preferred-topology"
INDEX = "batch.kubernetes.io/job-completion-index"


def network(**racks):
    """`x1=[2, 4]` is the rack 1 of block x, with the nodes x1a of 2 CPUs and x1b of 4."""
    return [
        node(f"{name}{'abcdefghijklmnop'[n]}", cpu=cpu, labels={"block": name[0], "rack": name[1:]})
        for name, cpus in racks.items()
        for n, cpu in enumerate(cpus)
    ]


def segments(size, level="rack", form="required"):
    return {"berth.scheduler/segment-size": str(size), f"berth.scheduler/segment-{form}-topology": level}


def member(index, annotations=None, *, cpu=1, labels=None, name="g", **fields):
    labels = {LABEL: name, INDEX: str(index), **(labels or {})}
    metadata = {"annotations": dict(annotations or {})}
    return pod(f"{name}-{index:02}", requests={"cpu": cpu}, labels=labels, metadata=metadata, **fields)


def ranked(size, annotations=None, *, minimum=None, on_pods=None, **fields):
    header = group("g", minimum or size)
    header["metadata"]["annotations"] = dict(annotations or {})
    return [header, *(member(index, on_pods, **fields) for index in range(size))]


def racks_of(world):
    """Of each placed member, by rank."""
    return [name[:2] for name in world.nodes("g-")]


def filling(*node_names, cpu=1, **fields):
    return [pod(f"on-{name}", requests={"cpu": cpu}, nodeName=name, **fields) for name in node_names]


def topology(api_version, name, *keys):
    spec = {"levels": [{"nodeLabel": key} for key in keys]}
    return {"apiVersion": api_version, "kind": "Topology", "metadata": {"name": name}, "spec": spec}


def hyper_node(name, tier, *selectors, **spec):
    members = [{"type": "Node" if tier == 1 else "HyperNode", "selector": each} for each in selectors]
    return {
        "apiVersion": "topology.volcano.sh/v1alpha1",
        "kind": "HyperNode",
        "metadata": {"name": name},
        "spec": {"tier": tier, "members": members, **spec},
    }
