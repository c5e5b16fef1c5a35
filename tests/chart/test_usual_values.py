"""The values that most charts have."""

import pytest

from hack.deploy import CHART
from tests.chart.helm import ALL_OPTIONS, HelmError, helm, render
from tests.chart.test_render import pod_specs


def workloads(manifests):
    return [each for (kind, _), each in manifests.items() if kind in ("Deployment", "Job")]


def test_labels_and_annotations_reach_everything_but_the_selectors():
    values = {"commonLabels": {"team": "1"}, "podLabels": {"tier": "true"}, "podAnnotations": {"a/b": "c"}}
    plain, manifests = render(ALL_OPTIONS), render({**ALL_OPTIONS, **values})

    assert {each["metadata"]["labels"]["team"] for each in manifests.values()} == {"1"}
    identity = {"app.kubernetes.io/name": "berth", "app.kubernetes.io/instance": "berth"}
    for workload in workloads(manifests):
        pod = workload["spec"]["template"]["metadata"]
        assert pod["labels"].items() >= {"team": "1", "tier": "true", **identity}.items()
        assert pod["annotations"] == {"a/b": "c"}
    for key, each in manifests.items():
        assert each.get("spec", {}).get("selector") == plain[key].get("spec", {}).get("selector")


def test_security_contexts_are_merged_over_the_restricted_ones():
    values = {"podSecurityContext": {"runAsUser": 1234}, "securityContext": {"readOnlyRootFilesystem": False}}
    for spec in pod_specs(render(values)).values():
        assert spec["securityContext"] == {
            "runAsNonRoot": True,
            "runAsUser": 1234,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        assert spec["containers"][0]["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": False,
            "capabilities": {"drop": ["ALL"]},
        }


@pytest.mark.parametrize(
    ("values", "stem"),
    [
        ({}, "berth-prod"),
        ({"nameOverride": "batch"}, "batch-prod"),
        ({"nameOverride": "batch", "fullnameOverride": "placer"}, "placer"),
    ],
)
def test_overrides_rename_every_namespaced_object(values, stem):
    manifests = render({**ALL_OPTIONS, **values}, release="prod")
    names = [name for (_, name), each in manifests.items() if "namespace" in each["metadata"]]
    assert stem in names
    assert [name for name in names if not name.startswith(stem)] == []


@pytest.mark.parametrize("create", [True, False])
def test_whatever_names_the_schedulers_account_follows_its_name(create):
    manifests = render({"serviceAccount": {"create": create, "name": "own", "annotations": {"a": "b"}}})

    accounts = {
        name: each["metadata"] for (kind, name), each in manifests.items() if kind == "ServiceAccount"
    }
    assert accounts.keys() - {"berth-check", "berth-cleanup", "berth-controller"} == (
        {"own"} if create else set()
    )
    assert all(accounts[name]["annotations"]["a"] == "b" for name in accounts.keys() & {"own", "berth-check"})
    assert pod_specs(manifests)["berth"]["serviceAccountName"] == "own"
    for kind in "RoleBinding", "ClusterRoleBinding":
        assert manifests[kind, "berth"]["subjects"][0]["name"] == "own"
    for name in "berth", "berth-leader-election":
        assert (
            manifests["FlowSchema", name]["spec"]["rules"][0]["subjects"][0]["serviceAccount"]["name"]
            == "own"
        )
    (condition,) = manifests["ValidatingAdmissionPolicy", "berth.taints"]["spec"]["matchConditions"]
    assert '"system:serviceaccount:berth:own"' in condition["expression"]


@pytest.mark.parametrize(
    ("repository", "expected"),
    [
        ("berth", "mirror.example.com/berth:v1"),
        ("team/berth", "mirror.example.com/team/berth:v1"),
        ("example.com/berth", "example.com/berth:v1"),
        ("localhost/berth", "localhost/berth:v1"),
        ("registry:5000/berth", "registry:5000/berth:v1"),
    ],
)
def test_the_global_registry_serves_an_image_that_names_none(repository, expected):
    values = {
        "global": {"imageRegistry": "mirror.example.com"},
        "image": {"repository": repository, "tag": "v1"},
    }
    assert {spec["containers"][0]["image"] for spec in pod_specs(render(values)).values()} == {expected}


def test_extra_flags_and_variables_go_to_their_own_container():
    variable = {"name": "A", "value": "b"}
    specs = pod_specs(render({"extraArgs": ["--bind-timeout=8s"], "controller": {"extraEnv": [variable]}}))
    containers = {name: spec["containers"][0] for name, spec in specs.items()}
    assert [name for name, each in containers.items() if "--bind-timeout=8s" in each["args"]] == [
        "berth",
        "berth-check",
    ]
    assert [name for name, each in containers.items() if variable in each.get("env", [])] == [
        "berth-controller"
    ]


def test_the_scheduler_is_told_its_own_pod_once():
    name = {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    namespace = {"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}
    for extra in [], [namespace]:
        assert pod_specs(render({"extraEnv": extra}))["berth"]["containers"][0]["env"] == [name, namespace]


def test_the_chart_makes_a_priority_class_unless_one_is_named_and_no_hook_needs_it():
    classes = {name: spec.get("priorityClassName") for name, spec in pod_specs(render()).items()}
    assert classes == {
        "berth": "berth-system",
        "berth-controller": "berth-system",
        "berth-check": None,
        "berth-cleanup": None,
    }
    assert "PriorityClass" not in {kind for kind, _ in render({"priorityClassName": "own"})}


def test_the_version_of_kubernetes_is_checked_whatever_its_vendor():
    for version in "1.31.0", "v1.31.2-eks-abc", "1.31.0-gke.1000", "v1.33.1+k3s1":
        assert "kind: Deployment" in helm("template", CHART, f"--kube-version={version}")
    with pytest.raises(HelmError, match="kubeVersion"):
        helm("template", CHART, "--kube-version=1.30.9-eks-abc")
