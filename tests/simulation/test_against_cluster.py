"""Simulate does what the API server, the controllers and the daemon do; a snapshot loses nothing by it."""

import json

import msgspec
import pytest
from msgspec.structs import asdict

from scheduler.framework import PODS
from scheduler.model.quantity import parse_amounts
from tests.harness.api import ApiError, scheduled_condition
from tests.harness.objects import container, node, pod
from tests.harness.waiting import eventually
from tests.simulation.running import (
    command,
    generated_world,
    load,
    manifest,
    nodes_of,
    save,
    simulate,
    workload,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def snapshot(cluster, path):
    command("snapshot", path, "--kubeconfig", cluster.kubeconfig)
    return path


@pytest.mark.parametrize("seed", [1, 2])
def test_simulate_and_the_daemon_give_the_same_placements(cluster, berth, tmp_path, seed):
    world = generated_world(seed, nodes=15)
    # Pods are created in the order of their names, which is how simulate queues those of one age.
    pods = sorted((world.pod() for _ in range(100)), key=lambda each: each["metadata"]["name"])
    # No backoff ends during the run, as none does on simulate's clock.
    config = world.config | {"podInitialBackoffSeconds": 3600, "podMaxBackoffSeconds": 3600}
    cluster.create(*world.objects, *pods)

    expected = nodes_of(simulate(save(tmp_path / "input", *pods[::-1], *world.objects), config=config))
    assert len(expected) == 100
    assert 10 < list(expected.values()).count(None) < 90
    assert nodes_of(simulate(snapshot(cluster, tmp_path / "snapshot.json"), config=config)) == expected

    def decided():
        live = [each for each in cluster.list("Pod") if each["metadata"]["name"] in expected]
        assert all(map(scheduled_condition, live))
        assert {each["metadata"]["name"]: each["spec"].get("nodeName") for each in live} == expected
        return True

    berth(config)
    eventually(decided)


def sized(name="main", **resources):
    return container(name) | {"resources": resources}


def test_pods_get_the_api_servers_defaults(cluster, tmp_path):
    limits = [
        {
            "type": "Container",
            "max": {"cpu": "2"},
            "min": {"cpu": "100m"},
            "defaultRequest": {"memory": "64Mi"},
        }
    ]
    scheduling = {"nodeSelector": {"sandbox": "yes"}, "tolerations": [{"key": "vm", "operator": "Exists"}]}
    surroundings = [
        manifest("v1", "Namespace", "limited"),
        manifest("v1", "LimitRange", "l", {"namespace": "limited"}, spec={"limits": limits}),
        manifest("scheduling.k8s.io/v1", "PriorityClass", "usual", value=7, globalDefault=True),
        manifest("scheduling.k8s.io/v1", "PriorityClass", "meek", value=9, preemptionPolicy="Never"),
        manifest(
            "node.k8s.io/v1",
            "RuntimeClass",
            "vm",
            handler="h",
            overhead={"podFixed": {"cpu": "50m"}},
            scheduling=scheduling,
        ),
    ]
    term = {"topologyKey": "z", "labelSelector": {}, "matchLabelKeys": ["a", "absent"]}
    cases = {
        "plain": {},
        "limits": {"containers": [sized(limits={"cpu": "1", "memory": "1Gi"}, requests={"cpu": "200m"})]},
        "init": {"initContainers": [sized("init", limits={"cpu": "3", "example.com/gpu": "1"})]},
        "tiny": {"containers": [sized(name, requests={"cpu": "0.0001"}) for name in "ab"]},
        "pod-level": {
            "resources": {"limits": {"cpu": "2", "memory": "1Gi"}},
            "containers": [sized(requests={"cpu": "1"})],
        },
        "meek": {"priorityClassName": "meek"},
        "system": {"priorityClassName": "system-node-critical"},
        "vm": {"runtimeClassName": "vm"},
        "host": {"hostNetwork": True, "containers": [container(ports=[{"containerPort": 80}])]},
        "tolerant": {"tolerations": [{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}]},
        "keys": {
            "labels": {"a": "1", "b": "2"},
            "affinity": {"podAntiAffinity": {REQUIRED: [term | {"mismatchLabelKeys": ["b"]}]}},
            "topologySpreadConstraints": [term | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
        },
        "ranged": {"namespace": "limited"},
        "ranged-limit": {"namespace": "limited", "containers": [sized(limits={"cpu": "1", "memory": "1Gi"})]},
        "refused-large": {"namespace": "limited", "requests": {"cpu": 3}},
        "refused-small": {"namespace": "limited", "requests": {"cpu": "10m"}},
        "refused-class": {"priorityClassName": "absent"},
        "refused-runtime": {"runtimeClassName": "absent"},
        "refused-selector": {"runtimeClassName": "vm", "nodeSelector": {"sandbox": "no"}},
    }
    pods = {name: pod(name, **fields) for name, fields in cases.items()}
    cluster.create(*surroundings)
    _, found = load(save(tmp_path / "input", *surroundings, *pods.values()))

    def as_scheduled(manifest):
        fields = asdict(PODS.decode(msgspec.json.encode(manifest)))
        fields["tolerations"] = set(fields["tolerations"])
        return {
            key: fields[key]
            for key in fields.keys() - {"uid", "created", "generation", "json", "annotations"}
        }

    def agree(entry):
        try:
            path = f"/api/v1/namespaces/{entry.namespace}/pods"
            theirs = as_scheduled(cluster.request("POST", path, pods[entry.name], dryRun="All"))
        except ApiError:
            theirs = None
        assert (None if entry.refusal else as_scheduled(entry.manifest)) == theirs, entry.name
        return True

    assert {each.name for each in found.of(PODS) if each.refusal} == {n for n in cases if "refused" in n}
    eventually(lambda: all(map(agree, found.of(PODS))))  # Admission reads classes from a cache.


def test_workloads_expand_as_the_controllers_expand_them(cluster, tmp_path):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    devices = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}
    extras = {
        "volumes": [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}],
        "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}],
    }
    manifests = [
        node("plain", labels={"os": "linux"}),
        node("other"),
        node(
            "cordoned",
            labels={"os": "linux"},
            spec={"taints": [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]},
        ),
        node("tainted", labels={"os": "linux"}, spec={"taints": [{"key": "x", "effect": "NoSchedule"}]}),
        manifest("storage.k8s.io/v1", "StorageClass", "fast", default, provisioner="example.com/disk"),
        manifest("resource.k8s.io/v1", "ResourceClaimTemplate", "gpu", spec={"spec": devices}),
        workload("Deployment", "web", replicas=2),
        workload("DaemonSet", "agent", pod={"nodeSelector": {"os": "linux"}, "hostNetwork": True}),
        workload("Job", "train", parallelism=3, completions=2, completionMode="Indexed"),
        workload(
            "StatefulSet",
            "db",
            pod=extras,
            volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": claim}],
        ),
    ]
    cluster.create(*manifests)
    controllers = [
        "deployment",
        "replicaset",
        "daemonset",
        "job",
        "statefulset",
        "ephemeral-volume",
        "resourceclaim",
    ]
    cluster.control_plane.start_controller_manager([f"{name}-controller" for name in controllers])
    _, found = load(save(tmp_path / "input", *manifests))

    def made(kind, api_version):
        ours = [each.manifest for each in found if each.manifest["kind"] == kind]
        return ours, cluster.list(kind, api_version)

    def outline(manifest):
        each = PODS.decode(msgspec.json.encode(manifest))
        labels = sorted(each.labels.keys() - {"pod-template-generation", "controller-revision-hash"})
        volumes = sorted((volume.name, volume.spec.get("claimName", "")) for volume in each.volumes)
        tolerations = sorted(map(repr, set(each.tolerations)))
        return repr(
            (
                each.controller.kind,
                labels,
                each.node_affinity,
                tolerations,
                volumes,
                len(each.resource_claim_statuses),
            )
        )

    def claim_outline(each):
        spec = each["spec"]
        return (
            each["metadata"]["name"],
            spec["storageClassName"],
            spec["volumeMode"],
            parse_amounts(spec["resources"]["requests"]),
        )

    def agree():
        for kind, api_version, describe in (
            ("Pod", "v1", outline),
            ("PersistentVolumeClaim", "v1", claim_outline),
            ("ResourceClaim", "resource.k8s.io/v1", lambda each: each["spec"]),
        ):
            ours, theirs = made(kind, api_version)
            assert ours
            assert sorted(map(describe, ours)) == sorted(map(describe, theirs))
        return True

    eventually(agree)
    names = {each["metadata"]["name"] for each in cluster.list("Pod")}
    assert set(nodes_of(simulate(snapshot(cluster, tmp_path / "snapshot.json")))) == names


def test_a_snapshot_holds_no_secrets(cluster, tmp_path):
    secret = "hunter2"
    annotations = {
        "kubectl.kubernetes.io/last-applied-configuration": secret,
        "example.com/api-token": secret,
        "example.com/url": f"https://user:{secret}@example.invalid",
        "example.com/tier": "gold",
    }
    run = {"exec": {"command": [secret]}}
    main = container(
        env=[{"name": "A", "value": secret}],
        command=[secret],
        args=[secret],
        livenessProbe=run,
        lifecycle={"preStop": run},
    )
    csi = {"driver": "example.com", "volumeAttributes": {"a": secret}}
    spec = {"containers": [main], "volumes": [{"name": "v", "csi": csi}]}
    config = [{"opaque": {"driver": "example.com", "parameters": {"a": secret}}}]
    volume = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "mountOptions": [secret],
        "csi": csi | {"volumeHandle": "h"},
    }
    cluster.create(
        node("n", labels={"config": "x"}),
        pod(
            "p",
            metadata={"annotations": annotations},
            status={"message": secret},
            nodeSelector={"config": "x"},
            **spec,
        ),
        workload("Deployment", "web", pod=spec),
        manifest("v1", "Secret", "s", stringData={"a": secret}),
        manifest("v1", "PersistentVolume", "v", spec=volume),
        manifest(
            "storage.k8s.io/v1", "StorageClass", "c", provisioner="example.com", parameters={"a": secret}
        ),
        manifest("resource.k8s.io/v1", "DeviceClass", "d", spec={"config": config}),
        manifest(
            "resource.k8s.io/v1", "ResourceClaimTemplate", "t", spec={"spec": {"devices": {"config": config}}}
        ),
    )
    text = command("snapshot", "--kubeconfig", cluster.kubeconfig).stdout
    assert secret not in text
    saved = {each["kind"]: each for each in json.loads(text)["items"]}
    assert saved.keys() >= {"PersistentVolume", "StorageClass", "DeviceClass", "ResourceClaimTemplate"}
    assert saved["Pod"]["metadata"]["annotations"] == {"example.com/tier": "gold"}
    (tmp_path / "snapshot.json").write_text(text)
    assert nodes_of(simulate(tmp_path / "snapshot.json")) == {"p": "n", "web-0": "n"}


def test_a_snapshot_that_cannot_be_complete_leaves_the_file_alone(cluster, tmp_path):
    (file := tmp_path / "snapshot.json").write_text("before")
    nobody = cluster.control_plane.kubeconfig_for_certificate("nobody")
    assert "  list nodes\n  list pods\n" in command("snapshot", file, "--kubeconfig", nobody, status=1).stderr
    assert list(tmp_path.iterdir()) == [file]
    assert file.read_text() == "before"
