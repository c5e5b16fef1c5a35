"""Against the API server, under the role of the first release and then under the chart's."""

import yaml

from tests.chart.helm import FIRST_RELEASE, helm, render
from tests.chart.test_teams import grant_rules
from tests.daemon.support import bound, refused
from tests.gangs.support import X_K8S, definition
from tests.gangs.topology.support import hyper_node, member, network, ranked, topology
from tests.harness.waiting import eventually

KAI, KUEUE, VOLCANO = "kai.scheduler/v1alpha1", "kueue.x-k8s.io/v1beta2", "topology.volcano.sh/v1alpha1"


def cluster_wide(api, kind, plural):
    crd = definition(api, kind)
    crd["metadata"]["name"] = f"{plural}.{crd['spec']['group']}"
    crd["spec"] |= {"scope": "Cluster", "names": {"kind": kind, "plural": plural}}
    return crd


def test_berth_is_ready_without_the_right_to_read_the_network_and_uses_it_once_granted(cluster, berth):
    released = [each for each in yaml.safe_load_all(helm("template", "berth", FIRST_RELEASE)) if each]
    roles = [each for each in released if "rules" in each and each["metadata"]["name"] == "berth"]
    grant_rules(cluster, "old", "old", [rule for role in roles for rule in role["rules"]])
    cluster.create(
        definition(X_K8S, "PodGroup"),
        cluster_wide(KAI, "Topology", "topologies"),
        cluster_wide(KUEUE, "Topology", "topologies"),
        cluster_wide(VOLCANO, "HyperNode", "hypernodes"),
    )
    cluster.create(*network(x1=[1], y1=[1], y2=[1, 1, 1]), topology(KAI, "t", "block", "rack"))
    cluster.create(hyper_node("leaf", 1, {"regexMatch": {"pattern": "^(x1|y1|y2[bc])"}}))

    process = berth(kubeconfig=cluster.control_plane.kubeconfig_for_certificate("old"))
    of_kai = {"kai.scheduler/topology": "t", "kai.scheduler/topology-required-placement": "rack"}
    cluster.create(*ranked(2, of_kai)[:2], member(1, {"volcano.sh/network-topology-mode": "hard"}))

    refused(cluster, "g-00", "berth sees no Topology of KAI named 't'")
    assert eventually(lambda: process.logs(event="gangs with a hard networkTopology wait", level="warning"))

    grant_rules(cluster, "old", "new", render()["ClusterRole", "berth"]["rules"])
    assert [bound(cluster, "g-00"), bound(cluster, "g-01")] == ["y2b", "y2c"]
