"""Rollouts, drains, repacking, added nodes and what is passed over, on files."""

import json
import random

import pytest

from hack.controlplane import scheduler_config
from scheduler.config.plain_json import read_plain
from tests.devices.manifests import device_class, resource_slice
from tests.harness.objects import container, node, pod
from tests.simulation.running import command, dumped, manifest, places, running, save, workload

GPU = "example.com/gpu"


def web(cpu, kind="Deployment", replicas=2, **spec):
    made = workload(kind, "web", requests={"cpu": cpu}, replicas=replicas, **spec)
    return made | {"apiVersion": "argoproj.io/v1alpha1"} if kind == "Rollout" else made


def progress(found):
    (rollout,) = found["rollouts"]
    return rollout["updated"], rollout["old"], bool(rollout["stuck"])


def budget(name="web", app="web", **spec):
    return manifest(
        "policy/v1", "PodDisruptionBudget", name, spec={"selector": {"matchLabels": {"app": app}}, **spec}
    )


@pytest.mark.parametrize("evidence", ["its dump", "only its pods", "an edited dump"])
def test_a_rollout_that_cannot_fit_fails_the_check(ask, evidence):
    deployment, *pods = running(web(3), "a", "b")
    cluster = [node("a"), node("b"), *pods, *[deployment] * (evidence != "only its pods")]
    change = dumped(web(64)) if evidence == "an edited dump" else web(64)
    found = ask(cluster, change, "--fail-on-pending", status=1)
    assert (progress(found), places(found)) == ((0, 2, True), {"web-0": None})
    assert "Insufficient cpu" in found["warnings"][0]
    assert "rollouts" not in ask(cluster, web("3000m"), "--fail-on-pending")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"nodeSelector": {"kubernetes.io/hostname": "a"}}, {}),
        ({}, {"tolerations": [{"operator": "Exists"}]}),
        ({"containers": [container(requests={"cpu": 1})]}, {"containers": [container()]}),
        ({}, {"containers": [container() | {"image": "other"}]}),
    ],
)
def test_any_change_of_the_template_is_rolled_out(ask, before, after):
    cluster = [node("a"), *running(workload("Deployment", "web", pod=before), "a")]
    assert progress(ask(cluster, workload("Deployment", "web", pod=after))) == (1, 0, False)


def test_a_change_that_is_not_rolled_out_says_why(ask):
    def said(old, new):
        found = ask([node("a"), *running(old, "a")], new)
        assert found["placements"] == []
        return " ".join(found["notes"])

    assert "is paused" in said(web(1, replicas=1), web(64, replicas=1, paused=True))
    on_delete = {"kind": "StatefulSet", "replicas": 1, "updateStrategy": {"type": "OnDelete"}}
    assert "OnDelete" in said(web(1, **on_delete), web(64, **on_delete))
    assert "replaces none of its pods" in said(
        workload("Job", "j"), workload("Job", "j", requests={"cpu": 64})
    )
    hidden = workload("Deployment", "web", pod={"containers": [container(args=["new"])]})
    assert "a snapshot leaves out" in said(workload("Deployment", "web"), hidden)


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ({"canary": {"steps": [{"setWeight": 50}, {"pause": {}}]}}, (2, 0, False)),
        ({"canary": {"trafficRouting": {"nginx": {}}}}, (1, 2, True)),
        ({"blueGreen": {"activeService": "web"}}, (1, 2, True)),
    ],
)
def test_an_argo_rollout_goes_by_its_strategy(ask, strategy, expected):
    _, *pods = running(web(2, "Rollout"), "a", "a")
    assert progress(ask([node("a", cpu=5), *pods], web(1, "Rollout", strategy=strategy))) == expected


def test_scaling_down_frees_room(ask):
    found = ask([node("a"), *running(web(2), "a", "a")], web(2, replicas=1), pod("p", requests={"cpu": 2}))
    assert (places(found), [each["cause"] for each in found["evictions"]]) == ({"p": "a"}, ["scale-down"])


@pytest.mark.parametrize(
    ("flag", "drained"),
    [
        ("a", "a"),
        ("zone=1", "ab"),
        ("zone==1,!spot", "a"),
        ("zone notin (1, 3)", "c"),
        ("spot", "b"),
        ("zone!=1", "c"),
    ],
)
def test_nodes_to_drain_are_chosen_as_kubectl_chooses_them(ask, flag, drained):
    nodes = [
        node("a", labels={"zone": "1"}),
        node("b", labels={"zone": "1", "spot": ""}),
        node("c", labels={"zone": "2"}),
    ]
    found = ask([*nodes, *running(web(1, replicas=3), *"abc")], "--drain", flag)
    assert "".join(each["node"] for each in found["evictions"]) == drained
    assert set(places(found).values()) <= set("abc") - set(drained)


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (("--drain", "node-l"), "did you mean node-1?"),
        (("--drain", "zone=wset"), "did you mean zone=west?"),
        (("--drain", ""), "neither a node's name nor a label selector"),
        (("--scale-up", "node"), "the input has no node 'node'"),
    ],
)
def test_a_flag_that_names_no_node_is_an_error(tmp_path, flags, error):
    file = save(tmp_path / "input", node("node-1", labels={"zone": "west"}))
    assert error in command("simulate", file, *flags, status=2).stderr


@pytest.mark.parametrize(
    ("budgets", "cpu", "blocking"),
    [
        ([budget(minAvailable=2)], 1, ["web"]),
        ([budget(maxUnavailable=1)], 1, []),
        ([budget(maxUnavailable=1)], 5, ["web"]),
        ([budget(maxUnavailable="100%")], 5, []),
        ([budget(maxUnavailable=2), budget("twin", maxUnavailable=2)], 1, ["twin", "web"]),
        ([budget(app="other", minAvailable=2)], 1, []),
    ],
)
def test_a_budget_blocks_if_the_drain_would_use_it_up(ask, budgets, cpu, blocking):
    found = ask([node("a", cpu=16), node("b"), *running(web(cpu), "a", "a")], *budgets, "--drain", "a")
    assert [each["name"] for each in found.get("blockingBudgets", ())] == blocking


def test_a_job_with_no_retries_left_is_not_replaced(ask):
    jobs = [*running(workload("Job", "frail", backoffLimit=0), "a"), *running(workload("Job", "sturdy"), "a")]
    found = ask([node("a"), node("b"), *jobs], "--drain", "a", "--fail-on-pending", status=1)
    assert places(found) == {"sturdy-old0": "b"}
    assert "backoffLimit" in found["warnings"][0]


def test_a_drained_pod_gets_new_devices_on_a_copy_of_its_node(ask):
    devices = {"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "gpu"}}]}}
    template = manifest("resource.k8s.io/v1", "ResourceClaimTemplate", "t", spec={"spec": devices})
    job = workload("Job", "j", pod={"resourceClaims": [{"name": "c", "resourceClaimTemplateName": "t"}]})
    job, member = running(job, "a")
    member["status"] = {"resourceClaimStatuses": [{"name": "c", "resourceClaimName": "held"}]}
    owner = {"ownerReferences": [{"kind": "Pod", "name": "j-old0", "uid": "Pod-j-old0", "controller": True}]}
    there = {
        "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]
    }
    held = manifest(
        "resource.k8s.io/v1",
        "ResourceClaim",
        "held",
        owner,
        spec=devices,
        status={"allocation": {"nodeSelector": there}},
    )
    cluster = [node("a"), node("b"), device_class("gpu"), resource_slice("a"), template, held, job, member]
    assert places(ask(cluster, "--drain", "a")) == {"j-old0": None}
    assert places(ask(cluster, "--drain", "a", "--scale-up", "a")) == {"j-old0": "a-new-1"}


@pytest.mark.parametrize("seed", range(6))
def test_as_many_nodes_are_added_as_arithmetic_says(ask, seed):
    dice = random.Random(seed)
    size, daemon, count = dice.randint(1, 3), dice.randint(0, 2), dice.randint(0, 25)
    agent = workload("DaemonSet", "agent", requests={"cpu": daemon})
    cluster = [node("a", cpu=8), *running(agent, "a")]
    found = ask(cluster, web(size, replicas=count), pod("huge", requests={"cpu": 9}), "--scale-up", "a")
    needed = max(0, -(-count // ((8 - daemon) // size)) - 1)
    assert [found["summary"][key] for key in ("nodesAdded", "nodes", "pending")] == [needed, needed + 1, 1]


def test_nodes_are_added_for_a_whole_gang_and_for_a_surge(ask):
    gang = {"annotations": {"berth.scheduler/gang": "true"}}
    job = workload("Job", "train", parallelism=5, requests={GPU: 8}, metadata=gang)
    assert ask([node("a", extra={GPU: 8})], job, "--scale-up", "a")["summary"]["nodesAdded"] == 4
    found = ask([node("a"), node("b"), *running(web(3), "a", "b")], web(4), "--scale-up", "a")
    assert (found["summary"]["nodesAdded"], progress(found)) == (1, (2, 0, False))


def test_a_comparison_of_repackings_names_the_pods_that_differ(ask, tmp_path):
    packing = {
        "plugins": {"score": {"disabled": [{"name": "*"}], "enabled": [{"name": "NodeResourcesFit"}]}},
        "pluginConfig": [
            {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
        ],
    }
    flags = "--repack", "--compare", save(tmp_path / "packing", scheduler_config({"profiles": [packing]}))
    agents = running(workload("DaemonSet", "agent"), "a", "b")
    found = ask([node("a"), node("b"), *agents, *running(web(1), "a", "b")], *flags)
    assert [each["summary"]["nodesUsed"] for each in (found, found["compared"])] == [2, 1]
    (differing,) = found["compared"]["differences"]
    shown = command("simulate", tmp_path / "cluster", *flags, "--report", tmp_path / "page.html").stdout
    assert [f"default/{differing['name']}", *differing["nodes"]] in map(str.split, shown.splitlines())


def test_a_cron_job_runs_once_unless_it_is_suspended_or_has_a_run_in_the_dump(ask):
    job = workload("Job", "nightly-1", parallelism=2, requests={"cpu": 2})
    spec = {"jobTemplate": {"spec": job["spec"]}}
    cron = manifest("batch/v1", "CronJob", "nightly", spec=spec)
    job["metadata"]["ownerReferences"] = [{"kind": "CronJob", "name": "nightly", "controller": True}]
    busy = [node("a"), *running(job, "a", "a")]
    assert (
        places(ask([*busy, cron]))
        == places(ask([node("a")], cron | {"spec": spec | {"suspend": True}}))
        == {}
    )
    assert set(places(ask(busy, cron)).values()) == {None}
    assert set(places(ask(busy, cron | {"spec": spec | {"concurrencyPolicy": "Forbid"}})).values()) == {"a"}


PASSED_OVER = {
    "empty": "",
    "comments": "# nothing\n---\n",
    "an empty list": json.dumps({"apiVersion": "v1", "kind": "List", "items": []}),
    "a misspelt list": json.dumps({"apiVersion": "v1", "kind": "Lsit", "items": [pod("p")]}),
    "a lower-case list": json.dumps({"apiVersion": "v1", "kind": "list", "items": [pod("p")]}),
    "misspelt items": json.dumps({"apiVersion": "v1", "kind": "PodList", "item": [pod("p")]}),
    "a custom workload": json.dumps(manifest("example.com/v1", "Cache", "c", spec={"main": {"replicas": 3}})),
    "a group under k8s.io": json.dumps(manifest("sparkoperator.k8s.io/v1beta2", "SparkApplication", "s")),
    "a kustomization": json.dumps({"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}),
    "an old version": json.dumps(web(1) | {"apiVersion": "extensions/v1beta1"}),
}


@pytest.mark.parametrize("case", PASSED_OVER)
def test_input_that_may_hide_pods_gets_a_warning(tmp_path, case):
    (tmp_path / "other").write_text(PASSED_OVER[case])
    args = "simulate", save(tmp_path / "nodes", node("a")), tmp_path / "other"
    assert command(*args).stdout.splitlines()[1].startswith("WARNING: ")
    done = command(*args, "-o", "json", "--fail-on-pending", status=1)
    assert done.stderr == f"Warning: {json.loads(done.stdout)['notes'][0]}\n"


def test_kinds_that_make_no_pods_get_no_note(ask):
    harmless = [
        manifest("v1", "ConfigMap", "c", data={"image": "x"}),
        manifest("networking.k8s.io/v1", "Ingress", "i", spec={}),
        manifest("monitoring.coreos.com/v1", "ServiceMonitor", "m", spec={}),
    ]
    assert ask([node("a")], *harmless, "--fail-on-pending")["notes"] == []
    (note,) = ask([node("a")], manifest("example.com/v1", "Widget", "w"), "--fail-on-pending")["notes"]
    assert "Widget" in note


def test_a_fault_in_a_large_json_file_is_named_with_its_line(tmp_path):
    items = [dumped(node("a")), dumped(pod("p", requests={"cpu": "lots"}))]
    text = json.dumps({"kind": "List", "items": items}, indent=1)
    (tmp_path / "large").write_text(text + " " * 2**24)
    line = text[: text.index("lots")].count("\n") + 1
    assert f"large:{line}:" in command("simulate", tmp_path / "large", status=2).stderr


def test_the_quick_json_reader_takes_only_what_is_plain():
    dice = random.Random(1)

    def text():
        return "".join(dice.choices('[]{}":\\a', k=dice.randint(0, 5)))

    def nested(depth):
        if not depth:
            return text()
        children = [nested(dice.randrange(depth)) for _ in range(dice.randint(0, 2))] + [nested(depth - 1)]
        dice.shuffle(children)
        return children if dice.random() < 0.5 else {f"{text()}{n}": each for n, each in enumerate(children)}

    for _ in range(200):
        depth = dice.randint(1, 6)
        value = {dice.choice(["a", "items"]): nested(depth - 1)}
        data = json.dumps(value, indent=dice.choice([None, 1])).encode()
        assert (read_plain(data, depth), read_plain(data, depth - 1)) == (value, None)
    for unusual in (b'{"a": 1, "a": 2}', rb'{"a": 1, "a": "\u003a"}', rb'{"a": "\ud800"}', b"{} {}"):
        assert read_plain(unusual, 9) is None


@pytest.mark.slow
def test_no_wrong_type_in_a_what_if_gives_a_traceback(tmp_path):
    def spoiled(value):
        yield from (None, 1.5, "x", [None], {"x": []})
        if isinstance(value, dict):
            yield from (value | {key: each} for key in value for each in spoiled(value[key]))
        elif isinstance(value, list) and value:
            yield from ([each] for each in spoiled(value[0]))

    rolling = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": "50%"}}
    canary = {"canary": {"steps": [{}], "trafficRouting": {"nginx": {}}}}
    job = workload("Job", "j", podFailurePolicy={"rules": [{"action": "Ignore", "onPodConditions": [{}]}]})
    samples = [
        (web(2), {"strategy": rolling, "paused": False}),
        (web(2, "Rollout"), {"strategy": canary, "workloadRef": {"name": "web"}}),
        (budget(), {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"}),
        (manifest("batch/v1", "CronJob", "c", spec={}), {"jobTemplate": {"spec": job["spec"]}}),
        (job, {"podFailurePolicy": job["spec"]["podFailurePolicy"], "backoffLimit": 1}),
        (manifest("v1", "Node", "b", spec={}), {"taints": [{"key": "k", "effect": "NoExecute"}]}),
    ]
    pods = [*running(web(1), "a", "b"), *running(web(1, "Rollout"), "a")[:1], *running(job, "a")]
    cluster, statuses = save(tmp_path / "cluster", dumped(node("a")), dumped(node("b")), *pods), set()
    for sample, fields in samples:
        for each in filter(lambda each: isinstance(each, dict), spoiled(fields)):
            change = save(tmp_path / "change", sample | {"spec": sample["spec"] | each})
            statuses.add(
                command("simulate", cluster, change, "--drain", "a", "-o", "json", status=None).exit_code
            )
    assert statuses == {0, 2}
