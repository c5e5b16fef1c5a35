import json
import math
import random
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from scheduler.config import POINTS, ConfigError, PluginSpec, load_config, parse_config
from tests.config.catalog import CATALOG, HEADER, FitArgs, catalog_with

MANUAL = Path(__file__).parents[2] / "docs" / "configuration.md"
EXAMPLE = re.search(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]


def load(text, catalog=CATALOG):
    return parse_config((HEADER + text).encode(), catalog, "f")


def test_the_defaults():
    config = load_config(None, CATALOG)
    (profile,) = config.profiles
    lease, client = config.leader_election, config.client_connection

    assert (profile.scheduler_name, profile.percentage_of_nodes_to_score) == ("berth", 0)
    assert tuple(profile.plugins) == POINTS
    assert profile.args["NodeResourcesFit"] == FitArgs()
    assert (lease.leader_elect, lease.resource_name, lease.resource_namespace) == (True, "berth", None)
    assert (lease.lease_duration, lease.renew_deadline, lease.retry_period) == (15, 10, 2)
    assert (client.kubeconfig, client.qps, client.burst) == (None, 1000, 2000)
    assert (config.pod_initial_backoff_seconds, config.pod_max_backoff_seconds) == (1, 10)
    assert config.extenders == config.ignored_fields == ()


def test_null_and_gos_zero_values_mean_unset():
    text = "profiles:\n- plugins:\n    score:\nclientConnection: {qps: 0, burst: 0, kubeconfig: ''}\n"
    text += "leaderElection: {leaderElect: null, retryPeriod: 0s, resourceName: ''}\nparallelism:"
    assert load(text) == load_config(None, CATALOG)


def test_a_negative_qps_is_no_limit():
    assert load("clientConnection: {qps: -1}").client_connection.qps == math.inf


def test_the_manuals_example(tmp_path):
    (tmp_path / "config.yaml").write_text(EXAMPLE)
    plain, packing = load_config(tmp_path / "config.yaml", CATALOG).profiles

    assert plain == load_config(None, CATALOG).profiles[0]
    assert packing.weights["NodeResourcesFit"] == 5
    assert packing.args["NodeResourcesFit"].scoring_strategy.type == "MostAllocated"
    assert "NodeResourcesBalancedAllocation" not in {**packing.weights, **packing.args}


def test_a_profiles_percentage_beats_the_top_level_even_when_zero():
    text = "percentageOfNodesToScore: 30\n"
    text += "profiles: [{schedulerName: a}, {schedulerName: b, percentageOfNodesToScore: 0}]"
    assert [profile.percentage_of_nodes_to_score for profile in load(text).profiles] == [30, 0]


def test_ignorable_extenders_go_last_and_ignored_resources_overwrite_fits():
    config = load("""
profiles: [{pluginConfig: [{name: NodeResourcesFit, args: {ignoredResources: [a.io/old]}}]}]
extenders:
- {urlPrefix: a, ignorable: true, managedResources: [{name: a.io/x, ignoredByScheduler: true}]}
- {urlPrefix: b, httpTimeout: 1m, managedResources: [{name: a.io/y}]}
- {urlPrefix: c}
""")
    assert [(each.url_prefix, each.http_timeout) for each in config.extenders] == [
        ("b", 60),
        ("c", 5),
        ("a", 5),
    ]
    assert config.profiles[0].args["NodeResourcesFit"].ignored_resources == ("a.io/x",)


def test_what_has_no_effect_is_listed():
    config = load("""
parallelism: 4
enableProfiling: false
profiles:
- plugins: {score: {disabled: [{name: SelectorSpread}]}}
  pluginConfig: [{name: NodeResourcesFitPlus}, {name: NodeName, args: {a: 1}}]
---
kind: Other
""")
    assert config.ignored_fields == (
        "parallelism",
        "enableProfiling",
        "profiles[0].plugins.score.disabled[0]",
        "profiles[0].pluginConfig[0]",
        "profiles[0].pluginConfig[1].args",
        "documents after the first",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("parallelism: 1\nparallelism: 2", "f:4:1: duplicate key 'parallelism'"),
        ("profile: []", "f:3:1: profile: unknown field; did you mean 'profiles'?"),
        (
            "profiles:\n- plugins:\n    prefilter: {}",
            "f:5:5: profiles[0].plugins.prefilter: unknown field; did",
        ),
        (
            "profiles:\n- plugins:\n    score:\n      enabled:\n      - name: NodeAfinity",
            "f:7:9: profiles[0].plugins.score.enabled[0].name: unknown plugin 'NodeAfinity'; "
            "did you mean 'NodeAffinity'?",
        ),
        (
            "profiles: [{plugins: {postFilter: {disabled: [{name: DefaultPremption}]}}}]",
            "'DefaultPreemption'?",
        ),
        ("profiles: [{pluginConfig: [{name: NodeResourceFit}]}]", "did you mean 'NodeResourcesFit'?"),
        ("profiles: [{plugins: {score: {enabled: [NodeName]}}}]", "expected a mapping, got 'NodeName'"),
        ("profiles: [{plugins: {score: {enabled: [{name: NodeName}]}}}]", "its points are: filter"),
        (
            "profiles:\n- pluginConfig:\n  - name: NodeResourcesFit\n    args:\n"
            "      scoringStrategy: {type: Most}",
            "f:7:25: profiles[0].pluginConfig[0].args.scoringStrategy.type: unknown value 'Most'",
        ),
        ("profiles:\n- schedulerName: a\n- schedulerName: a", "f:5:3: profiles[1].schedulerName: duplicate"),
        (
            "leaderElection:\n  renewDeadline: 20s",
            "leaseDuration: 15s must be longer than renewDeadline (20s)",
        ),
        ("leaderElection:\n  retryPeriod: 9s", "10s must be longer than 1.2 times retryPeriod (9s)"),
        ("leaderElection: {resourceName: kube-scheduler}", "kube-scheduler's own Lease"),
        ("leaderElection: {resourceName: kube-scheduler, resourceNamespace: kube-system}", "own Lease"),
        ("clientConnection: {qps: fast}", "f:3:20: clientConnection.qps: expected a number, got 'fast'"),
        ('"\\e[2J": 1', r"f:3:1: ['\x1b[2J']: unknown field"),
        ("#" * 2**20, "f: larger than the limit of 1,048,576 bytes"),
    ],
    ids=lambda value: value[:40],
)
def test_a_fault_gets_its_place_and_cause(text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load(text)


@pytest.mark.parametrize(
    "fields", ["resourceNamespace: elsewhere", "resourceNamespace: kube-system, leaderElect: false"]
)
def test_kube_schedulers_lease_name_is_allowed_where_it_is_harmless(fields):
    config = load(f"leaderElection: {{resourceName: kube-scheduler, {fields}}}")
    assert config.leader_election.resource_name == "kube-scheduler"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "f: is empty"),
        ("- a", "f:1:1: expected a KubeSchedulerConfiguration, got a list"),
        ("profiles: []", "f:1:1: apiVersion: required"),
        ("apiVersion: v1\nkind: ConfigMap\ndata: {}", "f:2:1: kind: expected KubeSchedulerConfiguration"),
        (HEADER.replace("v1", "v1beta3"), "f:1:1: apiVersion: expected kubescheduler.config.k8s.io/v1"),
    ],
)
def test_a_file_of_another_kind_is_refused(text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        parse_config(text.encode(), CATALOG, "f")


def config_map(**data):
    return json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": data})


PACKER = f"{HEADER}profiles: [{{schedulerName: packer}}]\n"
ACCOUNT = "kind: ServiceAccount\nmetadata: {name: a, name: a}\n---\n"


@pytest.mark.parametrize(
    ("text", "ignored"),
    [
        (config_map(config=PACKER, readme="{ A KubeSchedulerConfiguration."), ()),
        (f'{{"kind": "List", "items": [{config_map(a="1")}, {config_map(b=PACKER)}]}}', ()),
        (f"{ACCOUNT}{config_map(a=PACKER)}\n---\n{config_map(b=PACKER)}", ("the other documents",)),
        (ACCOUNT + PACKER, ("the other documents",)),
        (f"{PACKER}---\n{config_map(a=HEADER)}", ("documents after the first",)),
    ],
)
def test_a_config_is_found_in_a_config_map_and_among_other_documents(text, ignored):
    config = parse_config(text.encode(), CATALOG)
    assert (config.profiles[0].scheduler_name, config.ignored_fields) == ("packer", ignored)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (config_map(a=PACKER, b=HEADER), r"f: holds 2 configs; keep one of f:1:\d+: data.a, f:1:\d+: data.b"),
        (f"{config_map(a=PACKER)}\n---\n{HEADER}", "holds 2 configs; keep one of f:3:1, f:1"),
        (config_map(a=f"{HEADER}profile: []"), r"f:1:\d+: data.a:3:1: profile: unknown field"),
        (config_map(a=f"{HEADER}\tprofiles: []"), r"f:1:\d+: data.a:3:1: invalid YAML"),
        (config_map(a=HEADER + HEADER), "data.a:3:1: duplicate key"),
    ],
)
def test_a_fault_in_a_config_map_is_placed_there(text, message):
    with pytest.raises(ConfigError, match=message):
        parse_config(text.encode(), CATALOG, "f")


def test_a_path_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(ConfigError, match="absent: No such file"):
        load_config(tmp_path / "absent", CATALOG)
    with pytest.raises(ConfigError, match="Is a directory"):
        load_config(tmp_path, CATALOG)


def test_all_profiles_sort_the_queue_alike():
    @dataclass
    class Order:
        reverse: bool = False

    def profiles(*args):
        plugins = {"queueSort": {"enabled": [{"name": "Fifo"}], "disabled": [{"name": "*"}]}}
        return [
            {"schedulerName": f"p{n}", "plugins": plugins, "pluginConfig": [{"name": "Fifo", "args": each}]}
            for n, each in enumerate(args)
        ]

    catalog = catalog_with(Fifo=PluginSpec(frozenset({"queueSort"}), Order))
    assert (
        parse_config({"profiles": profiles({}, {"reverse": False})}, catalog).profiles[1].args["Fifo"]
        == Order()
    )
    for written in (profiles({}, {"reverse": True}), [*profiles({}), {"schedulerName": "b"}]):
        with pytest.raises(ConfigError, match=r"profiles\[1\].plugins.queueSort: profiles share one queue"):
            parse_config({"profiles": written}, catalog)
    with pytest.raises(ConfigError, match="got PrioritySort and Fifo"):
        load("profiles: [{plugins: {multiPoint: {enabled: [{name: Fifo}]}}}]", catalog)


def test_any_damage_gives_a_config_or_one_line_that_names_the_file():
    rng = random.Random(1)
    pieces = [
        *"[]{}:-,&*!|>?#\"'\t\n\0é",
        "null",
        "1e999",
        "<<: ",
        "&a ",
        "*a",
        "---\n",
        "!!int ",
        "[]",
        "{}",
    ]
    refused = 0
    for _ in range(1500):
        words = re.split(r"(\s+)", EXAMPLE)
        for _ in range(rng.randint(1, 3)):
            words[rng.randrange(len(words))] = rng.choice(pieces + words)
        try:
            parse_config("".join(words).encode(), CATALOG, "f")
        except ConfigError as error:
            assert re.fullmatch(r"f:\d+:\d+: .+", str(error)), "".join(words)
            refused += 1
    assert refused > 1000
