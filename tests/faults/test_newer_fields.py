"""Fields of Kubernetes versions that the test servers would drop, so these tests decode them directly."""

import json

import pytest

from scheduler.model.pod_decoding import decode_pod
from tests.harness.objects import container, pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SPREAD = {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
NODE_TERMS = f"spec.affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms"


def decoded(**fields):
    return decode_pod(json.dumps(pod("p", **fields)).encode())


def node_term(**term):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}


REFUSED = {
    "spec.containers.restartPolicyRules.action=RestartNode": {
        "containers": [container(restartPolicyRules=[{"action": "RestartNode"}])]
    },
    "spec.initContainers.restartPolicy=Often": {"initContainers": [container(restartPolicy="Often")]},
    "spec.containers.ports.protocol=QUIC": {
        "containers": [container(ports=[{"hostPort": 443, "protocol": "QUIC"}])]
    },
    "spec.preemptionPolicy=Politely": {"preemptionPolicy": "Politely"},
    "spec.resources.requests.ephemeral-storage": {"resources": {"requests": {"ephemeral-storage": "1Gi"}}},
    "spec.tolerations.operator=SemverGt": {"tolerations": [{"key": "k", "operator": "SemverGt"}]},
    "spec.tolerations.effect=NoAdmit": {"tolerations": [{"operator": "Exists", "effect": "NoAdmit"}]},
    "spec.tolerations.expression": {"tolerations": [{"expression": "true"}]},
    f"{NODE_TERMS}.matchExpressions.operator=Like": node_term(
        matchExpressions=[{"key": "k", "operator": "Like"}]
    ),
    f"{NODE_TERMS}.matchFields.key=spec.x": node_term(matchFields=[{"key": "spec.x", "operator": "In"}]),
    f"{NODE_TERMS}.matchCELExpressions": node_term(matchCELExpressions=["true"]),
    "spec.affinity.nodeAffinity.requiredAlways": {"affinity": {"nodeAffinity": {"requiredAlways": {}}}},
    f"spec.affinity.podAntiAffinity.{REQUIRED}.minPods": {
        "affinity": {"podAntiAffinity": {REQUIRED: [{"topologyKey": "zone", "minPods": 2}]}}
    },
    "spec.topologySpreadConstraints.maxDomains": {"topologySpreadConstraints": [{**SPREAD, "maxDomains": 2}]},
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_berth_cannot_judge_is_refused_by_name(name):
    assert decoded(**REFUSED[name]).unsupported == (name,)


@pytest.mark.parametrize("field", ["whenUnsatisfiable", "nodeAffinityPolicy", "nodeTaintsPolicy"])
def test_an_unknown_spread_policy_is_named(field):
    problem = decoded(topologySpreadConstraints=[{**SPREAD, field: "Sometimes"}]).unreadable
    assert "Sometimes" in problem and field in problem


def test_every_field_of_the_official_clients_placement_rules_is_known():
    from kubernetes import client

    def filled(model, **parts):
        """Each of the model's fields, so that a newer client brings new ones here."""
        return {each.serialization_alias or name: [] for name, each in model.model_fields.items()} | parts

    selector = filled(client.V1LabelSelector, matchLabels={})
    pod_term = filled(
        client.V1PodAffinityTerm, topologyKey="z", labelSelector=selector, namespaceSelector=None
    )
    node_selector = filled(client.V1NodeSelector, nodeSelectorTerms=[filled(client.V1NodeSelectorTerm)])
    affinity = filled(
        client.V1Affinity,
        nodeAffinity=filled(client.V1NodeAffinity, **{REQUIRED: node_selector}),
        podAffinity=filled(client.V1PodAffinity, **{REQUIRED: [pod_term]}),
        podAntiAffinity=filled(client.V1PodAntiAffinity, **{REQUIRED: [pod_term]}),
    )
    policies = {"nodeAffinityPolicy": "Honor", "nodeTaintsPolicy": "Honor", "minDomains": 1}
    result = decoded(
        affinity=affinity,
        tolerations=[filled(client.V1Toleration, key="k", operator="Gt", value="1", effect="NoExecute")],
        topologySpreadConstraints=[
            filled(client.V1TopologySpreadConstraint, **SPREAD, **policies, labelSelector=selector)
        ],
        hostUsers=False,
        containers=[container(restartPolicy="Never", restartPolicyRules=[{"action": "Restart"}])],
        resources={"requests": {"cpu": "1", "hugepages-2Mi": "2Mi"}},
    )
    assert (result.unreadable, result.unsupported) == ("", ())


def test_cpu_and_memory_that_claims_take_count_as_the_pods_own():
    claim = {
        "containers": ["a", "b"],
        "mapping": [{"name": "cpu", "quantity": "2"}],
        "overhead": [{"name": "memory", "perPod": "1Ki", "perContainer": "100"}],
    }
    of_1_36 = {"containers": ["a"], "resources": {"cpu": "4"}}
    status = {"nodeAllocatableResourceClaimStatuses": [claim, of_1_36]}
    result = decoded(requests={"cpu": "500m"}, overhead={"cpu": "10m"}, nodeName="n", status=status)
    assert result.requests == {"cpu": 6510, "memory": 1224}
