"""The built-in plugins' own args and defaults, through the real catalog."""

import subprocess

import pytest

from hack.process import free_port
from hack.tools import binary
from scheduler.config import ConfigError, load_config
from scheduler.loading import registry_with
from tests.core.offline import OfflineCluster, offline
from tests.parity.rules import REQUIRED
from tests.parity.world import World

ZONES = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
BAD_TERM = {"matchExpressions": [{"key": "gen", "operator": "Gt", "values": ["new"]}]}


def listed(*constraints):
    return {"defaultingType": "List", "defaultConstraints": list(constraints)}


def ratio(*points):
    shape = [{"utilization": utilization, "score": score} for utilization, score in points]
    return {
        "scoringStrategy": {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": shape}}
    }


@pytest.mark.parametrize(
    ("plugin", "args", "cause"),
    [
        ("NodeResourcesFit", {"scoringStrategy": {"type": "MostAlocated"}}, "MostAllocated"),
        ("NodeResourcesFit", {"scoringStrategy": {"type": "RequestedToCapacityRatio"}}, "shape"),
        ("NodeResourcesFit", {"scoringStrategy": {"resources": [{"name": "cpu", "weight": 101}]}}, "weight"),
        ("NodeResourcesFit", ratio(), "at least one point"),
        ("NodeResourcesFit", ratio((50, 1), (50, 2)), "must rise"),
        ("NodeResourcesFit", ratio((0, 11)), "score"),
        ("NodeResourcesFit", {"ignoredResourceGroups": ["example.com/gpu"]}, "precedes the slash"),
        ("NodeResourcesBalancedAllocation", {"resources": [{"name": "cpu", "weight": 2}]}, "must be 1"),
        ("NodeResourcesBalancedAllocation", {"resources": [{"name": "cpu"}] * 2}, "twice"),
        ("NodeAffinity", {"addedAffinity": {REQUIRED: {"nodeSelectorTerms": [BAD_TERM]}}}, "gen Gt"),
        ("InterPodAffinity", {"hardPodAffinityWeight": 101}, "hardPodAffinityWeight"),
        ("PodTopologySpread", {"defaultConstraints": [ZONES]}, "defaultingType: List"),
        ("PodTopologySpread", listed(ZONES, ZONES), "same topologyKey"),
        ("PodTopologySpread", listed(ZONES | {"maxSkew": 0}), "positive maxSkew"),
        ("PodTopologySpread", listed(ZONES | {"minDomains": -1}), "minDomains"),
        ("PodTopologySpread", listed(ZONES | {"labelSelector": {}}), "no labelSelector"),
        ("DefaultPreemption", {"minCandidateNodesPercentage": 101}, "minCandidateNodesPercentage"),
        (
            "DefaultPreemption",
            {"minCandidateNodesPercentage": 0, "minCandidateNodesAbsolute": 0},
            "both be 0",
        ),
        ("DefaultPreemption", {"protectedNamespace": ["kube-system"]}, "protectedNamespaces"),
        ("DefaultPreemption", {"protectedNamespaces": "kube-system"}, "protectedNamespaces"),
        ("DefaultPreemption", {"protectedNamespaces": ["kube-*"]}, "'kube-*' is not"),
        ("DefaultPreemption", {"protectedNamespaces": ["a, b"]}, "'a, b' is not"),
    ],
)
def test_bad_args_are_refused_with_their_place_and_cause(plugin, args, cause):
    with pytest.raises(ConfigError) as error:
        offline(args={plugin: args})
    assert "pluginConfig[0].args" in str(error.value)
    assert cause in str(error.value)


def test_kube_schedulers_own_complete_config_decides_as_our_defaults_do(tmp_path):
    written = tmp_path / "written.yaml"
    # It exits before it needs the server.
    flags = [f"--write-config-to={written}", "--secure-port=0", f"--master=http://127.0.0.1:{free_port()}"]
    subprocess.run([binary("kube-scheduler", "1.34.3"), *flags], capture_output=True, check=True)
    text = written.read_text().replace("default-scheduler", "berth")
    written.write_text(text.replace("resourceName: kube-scheduler", "resourceName: berth"))
    theirs, ours = OfflineCluster(load_config(written, registry_with().catalog())), offline()

    world = World(0, nodes=12, profile_count=1)
    for manifest in world.objects:
        theirs.apply(manifest)
        ours.apply(manifest)
    pods = [world.pod() for _ in range(30)]
    assert [theirs.evaluate(pod) for pod in pods] == [ours.evaluate(pod) for pod in pods]
