"""Reasons, order and suggestions, on files."""

import json
from pathlib import Path

import pytest

from hack.controlplane import scheduler_config
from scheduler.explanation import cases
from scheduler.explanation.explanation import explain
from scheduler.framework import Plugin, Status
from scheduler.loading import registry_with
from tests.devices.manifests import device_class, resource_slice
from tests.harness.objects import container, node, pod
from tests.simulation.running import (
    command,
    enabling,
    generated_world,
    manifest,
    nodes_of,
    reasons_of,
    save,
    simulate,
    workload,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOSTNAME = "kubernetes.io/hostname"
TAINTED = {"taints": [{"key": "team", "value": "ml", "effect": "NoSchedule"}]}
TAINT, CPU = "node(s) had untolerated taint(s)", "Insufficient cpu"


@pytest.fixture
def ask(tmp_path):
    """Explains the last of the manifests."""

    def ask(*manifests, config=None, plugins=()):
        file = config and save(tmp_path / "config", scheduler_config(config))
        name, namespace = (manifests[-1]["metadata"][key] for key in ("name", "namespace"))
        files = [save(tmp_path / "input", *manifests)]
        return explain(cases.from_files(files, namespace, name, file, registry_with(plugins)))

    return ask


def suggested(found):
    return [(each.change, each.nodes) for each in found.suggestions]


def test_every_reason_is_given_with_the_nearest_misses_first(ask):
    found = ask(
        node("both", cpu=1, spec=TAINTED),
        node("far", cpu=1),
        *(node(f"near-{n}", cpu="1500m") for n in range(3)),
        *(node(f"tainted-{n}", spec=TAINTED) for n in range(4)),
        pod("p", requests={"cpu": 2}),
    )
    assert [(each.name, each.reasons) for each in found.nodes] == [
        *((f"near-{n}", [CPU]) for n in range(3)),
        ("far", [CPU]),
        *((f"tainted-{n}", [TAINT]) for n in range(4)),
        ("both", [TAINT, CPU]),
    ]
    assert suggested(found) == [("tolerate team=ml:NoSchedule", 4), ("ask for 1500m cpu or less", 3)]
    assert (found.verdict, found.node, found.complete) == ("pending", None, True)


APP = {"labelSelector": {"matchLabels": {"app": "a"}}}
PORT = [container(ports=[{"containerPort": 80, "hostPort": 80}])]
EXPRESSIONS = [{"key": "disk", "operator": "In", "values": ["ssd"]}, {"key": HOSTNAME, "operator": "Exists"}]


@pytest.mark.parametrize(
    ("fields", "change"),
    [
        ({"nodeSelector": {"disk": "ssd", HOSTNAME: "n"}}, "drop the nodeSelector disk=ssd"),
        (
            {
                "affinity": {
                    "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": EXPRESSIONS}]}}
                }
            },
            "drop the node affinity disk In (ssd)",
        ),
        (
            {"affinity": {"podAntiAffinity": {REQUIRED: [APP | {"topologyKey": HOSTNAME}]}}},
            f"drop the required podAntiAffinity over {HOSTNAME}",
        ),
        (
            {
                "topologySpreadConstraints": [
                    APP | {"topologyKey": "rack", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
                ]
            },
            "make the spread over rack ScheduleAnyway",
        ),
        ({"containers": PORT}, "give up hostPort 80"),
        ({"requests": {"memory": "1Ti", "cpu": 9}}, "ask for 4 cpu or less, and ask for 32Gi memory or less"),
        ({"resources": {"requests": {"cpu": "9"}}, "overhead": {"cpu": "250m"}}, "ask for 3750m cpu or less"),
        ({"resources": {"requests": {"cpu": "9"}}, "containers": []}, "ask for 4 cpu or less"),
        ({"schedulingGates": [{"name": "queue"}]}, "remove the scheduling gate queue"),
    ],
)
def test_each_constraint_has_its_suggestion(ask, fields, change):
    neighbour = pod("other", nodeName="n", labels={"app": "a"}, containers=PORT)
    assert suggested(ask(node("n"), neighbour, pod("p", **fields))) == [(change, 1)]


@pytest.mark.parametrize(
    ("most", "changes"),
    [
        ({"cpu": 3}, [("ask for 2 cpu or less", 2)]),
        ({"cpu": 6}, [("ask for 4 cpu or less", 1)]),
        ({"memory": "1Gi"}, [("ask for 4 cpu or less, and ask for 1Gi memory or less", 1)]),
        ({"cpu": 1}, []),
        ({"pods": 1}, []),
    ],
)
def test_a_suggestion_keeps_within_both_the_quota_and_the_node(ask, most, changes):
    quota = manifest("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "q", spec={"max": most})
    other = pod("other", nodeName="a", requests={"cpu": 1})
    found = ask(node("a"), node("b"), quota, other, pod("p", requests={"cpu": 8, "memory": "2Gi"}))
    assert suggested(found) == changes


class NeedsMuchCpu(Plugin):
    def filter(self, state, pod, node):
        return Status.unresolvable("too small a pod") if pod.requests["cpu"] < 8000 else None


def test_a_change_that_the_core_refuses_is_not_suggested(ask):
    manifests = node("n"), pod("p", requests={"cpu": 8})
    assert suggested(ask(*manifests)) == [("ask for 4 cpu or less", 1)]
    assert suggested(ask(*manifests, config=enabling(NeedsMuchCpu), plugins=[NeedsMuchCpu])) == []


class Closed(Plugin):
    def pre_filter(self, state, pod):
        return Status.unresolvable("closed for the night")


class Broken(Plugin):
    def filter(self, state, pod, node):
        return Status.error("no data")


def test_a_plugin_that_rejects_or_fails_does_not_hide_the_others(ask):
    plugins = [Closed, Broken]
    found = ask(node("n", spec=TAINTED), pod("p"), config=enabling(*plugins), plugins=plugins)
    assert found.nodes[0].reasons == [
        "closed for the night",
        'running "Broken" filter plugin: no data',
        TAINT,
    ]


class Late(Plugin):
    def score(self, state, pod, node):
        return 900 if pod.name == "score" else 0

    def reserve(self, state, pod, node):
        return Status.unschedulable("no licence") if pod.name == "reserve" else None

    def permit(self, state, pod, node):
        return {"permit": Status.unschedulable("denied"), "wait": Status.wait(5)}.get(pod.name)


@pytest.mark.parametrize(
    ("name", "nodes", "verdict"),
    [
        ("score", "ab", "pending"),
        ("score", "a", "fits"),  # The core scores no lone node.
        ("reserve", "a", "pending"),
        ("permit", "a", "pending"),
        ("wait", "a", "fits"),
    ],
)
def test_the_verdict_includes_what_follows_the_filters(ask, tmp_path, name, nodes, verdict):
    options = {"config": enabling(Late), "plugins": [Late]}
    found = ask(*map(node, nodes), pod(name), **options)
    assert (found.verdict, found.reason) == (
        verdict,
        reasons_of(simulate(tmp_path / "input", **options)).get(name),
    )
    assert ("Late would hold the pod at Permit." in found.notes) == (name == "wait")


def test_the_json_has_the_documented_keys(tmp_path):
    file = save(tmp_path / "input", node("n"), pod("p", requests={"cpu": 9}))
    found = json.loads(command("explain", "p", "-f", file, "-o", "json").stdout)
    page = (Path(__file__).parents[2] / "docs/explain.md").read_text()
    documented = json.loads(page.partition("```json")[2].partition("```")[0])
    assert list(found) == list(documented)
    for key in ("nodes", "suggestions"):
        assert list(found[key][0]) == list(documented[key][0])


@pytest.mark.parametrize(("asked", "meant"), [("web", "default/web-0"), ("p", "ml/p")])
def test_a_pod_that_is_absent_gets_a_hint(tmp_path, asked, meant):
    file = save(tmp_path / "input", workload("Deployment", "web"), pod("p", namespace="ml"), pod("p-1"))
    assert f"did you mean {meant}?" in command("explain", asked, "-f", file, status=1).stderr


def test_it_names_who_would_be_preempted(ask):
    others = [
        pod(name, nodeName=name, requests={"cpu": 4}, priority=level) for name, level in (("a", 2), ("b", 1))
    ]
    found = ask(node("a"), node("b"), *others, pod("p", requests={"cpu": 1}, priority=9))
    assert (found.verdict, found.node, [each.name for each in found.victims]) == ("preempts", "b", ["b"])


def test_a_bound_pod_does_not_stand_in_its_own_way(ask):
    found = ask(node("n"), pod("p", nodeName="n", requests={"cpu": 4}))
    assert (found.verdict, found.node, found.nodes[0].reasons) == ("bound", "n", [])
    assert found.nodes[0].scores["TaintToleration"] == 300


def test_it_agrees_with_simulate_on_generated_clusters(ask, tmp_path):
    verdicts = []
    for seed in range(40):
        world = generated_world(seed, nodes=6)
        found = ask(*world.objects, world.pod(), config=world.config)
        assert nodes_of(simulate(tmp_path / "input", config=world.config)) == {found.name: found.node}
        assert (found.nodes[0].reasons == []) == (found.node is not None)
        verdicts.append("suggests" if found.suggestions else found.verdict)
    assert min(verdicts.count("suggests"), verdicts.count("fits")) >= 5


def test_5000_nodes_fit_on_one_screen_and_their_text_stays_text(tmp_path):
    def taints(n):
        return {
            "taints": [{"key": "[red]\x1b[2J", "effect": "NoSchedule"}] * (n % 2),
            "unschedulable": n % 3 == 0,
        }

    nodes = [
        node(f"[/n{n}]", cpu=1 + n % 5, labels={"disk": str(n % 7)}, spec=taints(n)) for n in range(5000)
    ]
    (tmp_path / "input").write_text(
        json.dumps([*nodes, pod("p", requests={"cpu": 6}, nodeSelector={"disk": "1"})])
    )
    shown = command("explain", "pod/p", "-f", tmp_path / "input").stdout
    assert len(shown.splitlines()) <= 30
    assert r"taint [red]\x1b[2J:NoSchedule" in shown
    assert "[/n" in shown
    open_and_large = sum(n % 2 == 0 and n % 3 != 0 and n % 5 == 4 and n % 7 == 1 for n in range(5000))
    assert f"  ask for 5 cpu or less: {open_and_large} nodes" in shown


def test_a_resource_that_devices_serve_is_not_said_to_be_missing_from_the_node(ask):
    gpu = "example.com/gpu"
    devices = [device_class(extendedResourceName=gpu), resource_slice("devices")]
    found = ask(node("devices"), node("plugin", extra={gpu: 1}), *devices, pod("p", requests={gpu: 2}))
    assert found.details == {"devices": [], "plugin": [f"1 {gpu} free of 2 needed"]}
