"""The commands of docs/guides: those that need no cluster, and then all of them on a real control plane."""

import json
import os
import shlex
import subprocess
import urllib.error
import urllib.request

import pytest

from hack.berth import BERTH
from hack.deploy import ROOT
from hack.process import Process, free_port, is_listening
from hack.tools import binary
from tests.chart.helm import Release
from tests.chart.kubelet import Container
from tests.docs.reader import follow, output_of, run_offline
from tests.harness.objects import node, pod
from tests.harness.waiting import eventually

GPU = "nvidia.com/gpu"
VOLCANO = "scheduling.volcano.sh"
NODES = [
    node(f"gpu-{number}", cpu=64, memory="512Gi", extra={GPU: 8}, labels={"example.com/rack": rack})
    for number, rack in enumerate("aabb", 1)
]
NAMESPACES = [
    {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in ("vision", "speech")
]
SACCT = """JobID|Account|Submit|Start|ElapsedRaw|TimelimitRaw|NNodes|AllocTRES|State
1|vision|2024-03-01T09:00:00|2024-03-01T09:00:00|3600|120|4|cpu=8,gres/gpu=32,node=4|COMPLETED
2|speech|2024-03-01T09:30:00|2024-03-01T10:00:00|600|30|1|cpu=2,gres/gpu=1,node=1|COMPLETED
"""
SCHEDULER_PLUGINS = """apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: scheduler-plugins-scheduler
    plugins:
      multiPoint:
        enabled: [{name: Coscheduling}, {name: CapacityScheduling}]
        disabled: [{name: PrioritySort}]
    pluginConfig: [{name: Coscheduling, args: {permitWaitingTimeSeconds: 10}}]
"""


def volcano(kind, name, **spec):
    metadata = {"name": name} if kind == "Queue" else {"name": name, "namespace": "default"}
    return {"apiVersion": f"{VOLCANO}/v1beta1", "kind": kind, "metadata": metadata, "spec": spec}


def volcano_definition(kind, scope):
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{VOLCANO}"},
        "spec": {
            "group": VOLCANO,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1beta1", "served": True, "storage": True, "schema": schema}],
        },
    }


IN_GROUP = {"annotations": {"scheduling.k8s.io/group-name": "pair"}}
VOLCANO_WORK = [
    volcano("Queue", "research", weight=2),
    volcano("Queue", "pinned", affinity={"nodeGroupAffinity": {"requiredDuringScheduling": ["a"]}}),
    volcano("PodGroup", "pair", minMember=2, queue="research"),
    *(pod(name, requests={GPU: 8}, metadata=IN_GROUP, schedulerName="volcano") for name in "ab"),
]
FINISHED = {"status": {"phase": "Succeeded"}}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The reader's working folder, with the files that the guides take them to have."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "charts").symlink_to(ROOT / "charts")
    (tmp_path / "sacct.txt").write_text(SACCT)
    (tmp_path / "scheduler-plugins.yaml").write_text(SCHEDULER_PLUGINS)
    write_snapshot(tmp_path, NODES)
    return tmp_path


def write_snapshot(folder, items):
    (folder / "cluster.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))


@pytest.fixture
def env(cluster, folder):
    path = [BERTH.parent, binary("helm").parent, binary("kubectl").parent, os.environ["PATH"]]
    return {
        "PATH": os.pathsep.join(map(str, path)),
        "KUBECONFIG": str(cluster.kubeconfig),
        "HOME": str(folder),
        "TZ": "UTC",
    }


def shell(block, env):
    result = subprocess.run(["bash", "-ec", block], env=os.environ | env, capture_output=True, text=True)
    assert result.returncode == 0, block + result.stdout + result.stderr
    return result.stdout


def start_deployment(cluster, name, folder):
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "berth", "name": name}
    return Container(cluster, "berth", cluster.get(deployment)["spec"]["template"]["spec"], folder)


def test_the_offline_commands_for_running_a_cluster(folder):
    write_snapshot(folder, [*NODES, pod("notebook", requests={GPU: 1}, nodeName="gpu-1")])

    outputs = follow("running-a-cluster.md", folder, run_offline)

    assert "vision Team 2 8" in output_of(outputs, "teams -f")
    assert "default/notebook" in output_of(outputs, "--drain")


def test_the_offline_commands_for_submitting_jobs(folder):
    write_snapshot(folder, [*NODES, pod("notebook", requests={GPU: 1}, nodeName="gpu-1")])

    output = output_of(follow("submitting-jobs.md", folder, run_offline), "simulate")

    assert "vision/train-0 gpu-3 vision/train-1 gpu-4" in output


def assert_migrated(outputs, folder):
    output = output_of(outputs, "--repack")
    assert "2 teams, 1 with a problem" in output
    assert "affinity" in output
    assert "Placed 2 of 2 pods" in output
    assert "2 jobs" in output_of(outputs, "sacct.txt")
    assert (folder / "month.html").exists()


def test_the_offline_commands_for_migrating(folder):
    write_snapshot(folder, NODES + VOLCANO_WORK)

    assert_migrated(follow("migrating.md", folder, run_offline), folder)


@pytest.mark.slow
def test_migrating(cluster, folder, env):
    cluster.create(volcano_definition("Queue", "Cluster"), volcano_definition("PodGroup", "Namespaced"))
    cluster.create(*NODES, *VOLCANO_WORK)

    assert_migrated(follow("migrating.md", folder, lambda block: shell(block, env)), folder)


@pytest.mark.slow
def test_running_a_cluster(cluster, supervise, folder, env):
    cluster.create(*NAMESPACES, *NODES)
    cluster.control_plane.start_kube_scheduler({"profiles": [{"schedulerName": "default-scheduler"}]})
    port = free_port()  # The guide's port may be in use on this machine.

    def start(block, *flags):
        log = folder / f"{block.split()[1]}.log"
        return supervise(Process([BERTH, *shlex.split(block)[1:], *flags], log, env=env, cwd=folder))

    def place(name, namespace="vision", **spec):
        cluster.create(pod(name, namespace=namespace, requests={GPU: 1}, **spec))
        eventually(lambda: cluster.node_of(name, namespace))

    def get(path):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}") as response:
            return response.read().decode()

    def run(block):
        if block.startswith("berth run"):
            start(block, f"--listen=127.0.0.1:{port}").wait_until(lambda: is_listening(port) and is_ready())
            place("shadowed", schedulerName="default-scheduler")
            eventually(lambda: 'berth_shadow_decisions_total{result="agree"} 1' in get("/metrics"))
            return ""
        if block.startswith("berth record"):
            recorder, recording = start(block), folder / "week.jsonl"
            recorder.wait_until(lambda: recording.exists() and '"listed"' in recording.read_text())
            place("first", "speech", schedulerName="default-scheduler")
            place("recorded", schedulerName="default-scheduler")
            cluster.patch(cluster.pod("recorded", "vision"), FINISHED, subresource="status")
            eventually(lambda: "Succeeded" in recording.read_text())
            assert recorder.stop() == 0
            return ""
        output = shell(block.replace("localhost:10259", f"127.0.0.1:{port}"), env)
        if block.startswith("helm install"):
            supervise(start_deployment(cluster, "berth", folder)).wait_ready()
            place("placed-by-berth")
        return output

    def is_ready():
        try:
            return get("/readyz")
        except urllib.error.HTTPError:
            return False

    outputs = follow("running-a-cluster.md", folder, run)

    assert json.loads(output_of(outputs, "curl"))["differences"] == []
    assert "Replayed 2 jobs" in output_of(outputs, "week.html")
    assert (folder / "week.html").exists()
    assert "vision" in output_of(outputs, "week.jsonl teams.yaml")
    assert "vision Team 2 8 - 2" in output_of(outputs, "berth queue")


@pytest.mark.slow
def test_submitting_jobs_with_rights_in_one_namespace(cluster, supervise, folder, env):
    cluster.control_plane.start_controller_manager(["job"])
    Release(cluster, "berth").install(preset="gpu")
    limited = {"annotations": {"berth.scheduler/time-limit": "2h"}}
    busy = [pod(name, requests={GPU: 8}, metadata=limited, nodeName=name) for name in ("gpu-1", "gpu-3")]
    team = {"apiVersion": "berth.scheduler/v1alpha1", "kind": "Team", "metadata": {"name": "vision"}}
    cluster.create(*NAMESPACES, *NODES, *busy)
    shell(
        "kubectl wait --for=condition=Established crd/teams.berth.scheduler\n"
        "kubectl -n vision create role submit --verb=get,list,create --resource=jobs,pods,events\n"
        "kubectl -n vision create rolebinding submit --role=submit --user=ada",
        env,
    )
    cluster.create({**team, "spec": {"namespaces": ["vision"]}})
    for process in [
        supervise(start_deployment(cluster, name, folder)) for name in ("berth", "berth-controller")
    ]:
        process.wait_ready()
    as_user = env | {"KUBECONFIG": str(cluster.control_plane.kubeconfig_for_certificate("ada"))}

    def pods_in_line():
        return [
            "expected start" in json.dumps(each["status"]) for each in cluster.list("Pod", namespace="vision")
        ]

    def run(block):
        output = shell(block, as_user)
        if block.startswith("kubectl apply"):
            eventually(lambda: pods_in_line() == [True, True])
        return output

    outputs = follow("submitting-jobs.md", folder, run)

    assert "number 1 in line" in output_of(outputs, "explain")
