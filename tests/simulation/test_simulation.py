"""Workloads, preemption, termination and the command's output."""

import json
import subprocess

import pytest

from hack.berth import BERTH
from hack.controlplane import scheduler_config
from scheduler.framework import PODS, Plugin, Status
from tests.harness.objects import node, pod
from tests.simulation.running import (
    command,
    enabling,
    load,
    manifest,
    nodes_of,
    reasons_of,
    save,
    simulate,
    workload,
)


@pytest.fixture
def run(tmp_path):
    return lambda *manifests, **options: simulate(save(tmp_path / "input", *manifests), **options)


def owner(kind, name):
    return {"ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": True}]}


@pytest.mark.parametrize("with_replica_set", [True, False])
def test_only_the_pods_that_a_deployment_lacks_are_made(run, with_replica_set):
    ours = {"labels": {"app": "web", "pod-template-hash": "abc"}, "metadata": owner("ReplicaSet", "web-abc")}
    replica_set = workload("ReplicaSet", "web-abc", replicas=3, metadata=owner("Deployment", "web"))
    result = run(
        node("n"),
        workload("Deployment", "web", replicas=3),
        *[replica_set] * with_replica_set,
        pod("running", nodeName="n", **ours),
        pod("waiting", **ours),
        pod("failed", nodeName="n", status={"phase": "Failed"}, **ours),
    )
    assert nodes_of(result) == {"waiting": "n", "web-0": "n"}


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        ({}, 1),
        ({"parallelism": 4}, 4),
        ({"parallelism": 4, "completions": 2}, 2),
        ({"parallelism": 4, "completions": 9, "status": {"succeeded": 6}}, 3),
        ({"parallelism": 4, "status": {"succeeded": 1}}, 0),
        ({"suspend": True}, 0),
        ({"status": {"conditions": [{"type": "Failed", "status": "True"}]}}, 0),
    ],
)
def test_a_job_runs_as_many_pods_as_it_may(run, fields, count):
    assert len(run(node("n"), workload("Job", "train", **fields)).placements) == count


def test_workloads_of_one_name_do_not_share_pods(tmp_path):
    both = (
        workload("Deployment", "db", replicas=2),
        workload("StatefulSet", "db", replicas=2, ordinals={"start": 1}),
    )
    _, found = load(save(tmp_path / "input", *both))
    owners = {each.name: each.metadata["ownerReferences"][0]["kind"] for each in found.of(PODS)}
    assert owners == {
        "db-0": "ReplicaSet",
        "db-1": "StatefulSet",
        "db-2": "StatefulSet",
        "db-3": "ReplicaSet",
    }


def test_a_deployments_pods_are_spread_by_default(run):
    result = run(
        node("large", cpu=64),
        node("small", cpu=8),
        workload("Deployment", "web", replicas=2, requests={"cpu": 1}),
    )
    assert set(nodes_of(result).values()) == {"large", "small"}


def test_victims_go_and_the_preemptor_is_placed(run):
    result = run(
        node("n"),
        pod("low", nodeName="n", requests={"cpu": 3}),
        pod("spared", nodeName="n", requests={"cpu": 1}, priority=5),
        pod("high", requests={"cpu": 2}, priorityClassName="high", schedulerName="another"),
        pod("late", requests={"cpu": 2}),
        manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=10),
    )
    assert nodes_of(result) == {"high": "n", "late": None}
    assert [(each.name, each.node, each.preemptor) for each in result.victims] == [
        ("low", "n", "default/high")
    ]


def test_every_pod_without_a_node_has_an_entry_and_a_reason(run):
    result = run(
        node("n"),
        pod("gated", schedulingGates=[{"name": "queue"}]),
        pod("classless", priorityClassName="gold"),
        pod("leaving", metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"}),
        pod("failed", status={"phase": "Failed"}),
    )
    assert reasons_of(result) == {
        "gated": "waiting for scheduling gates: [queue]",
        "classless": 'the pod would not be created: PriorityClass "gold" is not in the input',
        "leaving": "the pod is being deleted",
        "failed": "the pod has finished",
    }


def test_a_pod_is_retried_once_another_has_made_it_fit(run):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "db"}}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    assert nodes_of(run(node("n"), pod("a", affinity=affinity), pod("b", labels={"app": "db"}))) == {
        "a": "n",
        "b": "n",
    }


class Unruly(Plugin):
    tries = 0

    def filter(self, state, pod, node):
        if pod.name == "flaky":
            self.tries += 1
            return Status.error("not yet") if self.tries < 3 else None
        if pod.name == "restless":
            self.handle.wake()
            return Status.unschedulable("never")
        return Status.error("always")


def test_errors_are_retried_and_the_run_still_ends(run):
    pods = map(pod, ("broken", "flaky", "restless"))
    result = run(node("n"), *pods, config=enabling(Unruly), plugins=[Unruly])
    assert nodes_of(result) == {"broken": None, "flaky": "n", "restless": None}
    assert reasons_of(result)["broken"] == 'running "Unruly" filter plugin: always'


def test_the_command_compares_two_policies(tmp_path):
    nodes = [node(z, extra={"nvidia.com/gpu": 4}, labels={"topology.kubernetes.io/zone": z}) for z in "ab"]
    job = workload("Job", "train", parallelism=4, requests={"nvidia.com/gpu": 1, "cpu": "500m"})
    packing = {
        "plugins": {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}},
        "pluginConfig": [
            {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
        ],
    }
    args = (
        "simulate",
        "-",
        "--compare",
        save(tmp_path / "pack.yaml", scheduler_config({"profiles": [packing]})),
    )
    text = json.dumps([*nodes, job])

    found = json.loads(command(*args, "-o", "json", input=text).stdout)
    assert list(found) == ["placements", "victims", "summary", "notes", "compared"]
    assert list(found["placements"][0]) == ["namespace", "name", "node", "reason"]
    figures = ("placed", "nodesUsed", "strandedGpus", "zoneSkew")
    assert [found["summary"][key] for key in figures] == [4, 2, 4, 0]
    assert [found["compared"]["summary"][key] for key in figures] == [4, 1, 0, 4]
    assert ["stranded", "GPUs", "4", "0", "-4"] in map(
        str.split, command(*args, input=text).stdout.splitlines()
    )


def test_the_report_prints_hostile_text_as_text(tmp_path):
    hostile = pod("[red]p\x1b[2J", schedulingGates=[{"name": "[/x]\n:smile:\x9b"}])
    shown = command(
        "simulate", save(tmp_path / "input", node("[bold]n"), hostile, pod("q", requests={"cpu": 1}))
    ).stdout
    for part in (r"[red]p\x1b[2J", r"[/x]\n:smile:\x9b", "default/q  [bold]n", "25%  1 of 4 cores"):
        assert part in shown


def test_bad_input_exits_with_2_and_one_line(tmp_path):
    done = command("simulate", tmp_path / "absent.yaml", status=2)
    assert (done.stdout, done.stderr) == ("", f"berth: {tmp_path}/absent.yaml: No such file or directory\n")


def test_an_empty_namespace_flag_means_the_default():
    text = json.dumps([node("n"), manifest("v1", "Pod", "p")])
    found = json.loads(command("simulate", "-", "-n", "", "-o", "json", input=text).stdout)
    assert found["placements"] == [{"namespace": "default", "name": "p", "node": "n", "reason": None}]


FAILING = r"""
from scheduler.framework import Plugin

class Failing(Plugin):
    def filter(self, state, pod, node):
        raise RuntimeError("no \x1b[2J data")
"""


def test_a_plugins_traceback_is_printed_once_and_for_people(tmp_path):
    (tmp_path / "failing.py").write_text(FAILING)
    config = save(tmp_path / "config", scheduler_config(enabling("Failing")))
    args = [BERTH, "simulate", "-", "--config", config, "--plugin-dir", tmp_path, "-o", "json"]
    text = json.dumps([node("n"), pod("p"), pod("q")])
    done = subprocess.run(args, input=text, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["summary"]["pending"] == 2
    assert done.stderr.splitlines().count(f'  File "{tmp_path}/failing.py", line 6, in filter') == 1
    assert r"RuntimeError: no \x1b[2J data" in done.stderr.splitlines()


def test_what_the_input_lacks_is_noted_where_it_matters(run):
    bare = manifest("v1", "Node", "n", status={"capacity": {"pods": 9}})
    assert run(bare, pod("p"), pod("q", nodeName="n")).notes == []
    assert run(
        bare, pod("p", nodeSelector={"kubernetes.io/hostname": "n"}), pod("q", nodeName="m")
    ).notes == [
        "Pods go by the label kubernetes.io/hostname, which some nodes lack, such as n.",
        "Pods are bound to nodes that the input lacks, such as default/q.",
    ]
