"""Configs of the shapes that kubernetes-sigs/scheduler-plugins' users have."""

import json

import pytest

from hack.controlplane import scheduler_config
from scheduler.config import ConfigError, parse_config
from scheduler.loading import registry_with
from tests.gangs.support import Offline, gang, quota
from tests.harness.objects import node, pod
from tests.simulation.running import command, full_node, save

GANGS, QUOTA = "Coscheduling", "CapacityScheduling"
BASICS = ["NodeResourcesFit", "DefaultBinder"]


def point(enabled=(), disabled=()):
    return {"enabled": [{"name": n} for n in enabled], "disabled": [{"name": n} for n in disabled]}


def config(args=None, **plugins):
    configs = [{"name": name, "args": each} for name, each in (args or {}).items()]
    return {"profiles": [{"plugins": plugins, "pluginConfig": configs}]}


def resolved(written):
    return parse_config(written, registry_with().catalog())


CHART = config(
    {GANGS: {"permitWaitingTimeSeconds": 10}},
    multiPoint=point(
        [GANGS, QUOTA, "NodeResourceTopologyMatch", "NodeResourcesAllocatable"], ["PrioritySort"]
    ),
)
CONFIGS = {
    "the chart's": CHART,
    "queueSort alone": config(queueSort=point([GANGS], ["*"])),
    "multiPoint and queueSort": config(multiPoint=point([GANGS]), queueSort=point([GANGS], ["*"])),
    "postFilter alone": config(postFilter=point([QUOTA], ["*"])),
    "reserve alone": config(reserve=point([QUOTA])),
    "multiPoint in place of defaults": config(
        multiPoint=point([GANGS, QUOTA], ["PrioritySort", "DefaultPreemption"])
    ),
    "no preFilter for gangs": config(multiPoint=point([GANGS]), preFilter=point([], [GANGS])),
    "every point and no defaults": config(
        multiPoint=point(BASICS, ["*"]),
        queueSort=point([GANGS]),
        preFilter=point([GANGS, QUOTA]),
        postFilter=point([GANGS, QUOTA]),
        reserve=point([GANGS, QUOTA]),
        permit=point([GANGS]),
        postBind=point([GANGS]),
    ),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_it_preempts_by_priority(tmp_path, name):
    file = save(tmp_path / "config.yaml", scheduler_config(CONFIGS[name]))
    result = json.loads(command("simulate", full_node(tmp_path), "--config", file, "-o", "json").stdout)
    assert [victim["name"] for victim in result["victims"]] == ["low"]


@pytest.mark.parametrize("name", CONFIGS)
def test_it_keeps_gangs_whole_and_quotas_capped(name):
    offline = Offline(
        node("a", labels={"rack": "1"}),
        node("b", labels={"rack": "2"}),
        *gang("whole", [1, 1], required="rack"),
        *gang("short", [1], 2),
        quota("capped", maximum={"cpu": 1}),
        pod("over", namespace="capped", requests={"cpu": 2}),
        config=CONFIGS[name],
    )
    assert offline.nodes() in (["a", "a"], ["b", "b"])
    assert set(offline.refusals) == {"short-0", "over"}


def test_what_has_no_effect_is_named_with_its_reason(tmp_path):
    file = save(tmp_path / "config.yaml", scheduler_config(CHART))
    for arguments in (["simulate"], ["explain", "urgent", "-f"]):
        done = command(*arguments, full_node(tmp_path), "--config", file, "-o", "json")
        notes = " ".join(json.loads(done.stdout)["notes"])
        assert "args.permitWaitingTimeSeconds (berth places a gang in one step" in notes
        assert "NodeResourceTopologyMatch" in notes and "NodeResourcesAllocatable" in notes


def test_every_arg_is_accepted_and_berths_own_still_count():
    theirs = {"permitWaitingTimeSeconds": 1, "podGroupBackoffSeconds": 0, "podGroupRejectPercentage": 5}
    theirs |= {"deniedPGExpirationTimeSeconds": 3, "kubeConfigPath": "/k", "kubeMaster": "m"}
    found = resolved(config({GANGS: {**theirs, "holdAfterSeconds": 5}, QUOTA: {"kubeConfigPath": "/k"}}))
    assert found.profiles[0].args[GANGS].hold_after_seconds == 5
    assert {field.split()[0].rpartition(".")[2] for field in found.ignored_fields} == {*theirs, "args"}
    with pytest.raises(ConfigError, match="permitWaitingTime: unknown field"):
        resolved(config({GANGS: {"permitWaitingTime": 1}}))


def test_preemption_stays_off_unless_the_file_names_capacity_scheduling():
    off = resolved(config(postFilter=point([], ["DefaultPreemption"])))
    assert "DefaultPreemption" not in off.profiles[0].plugins["postFilter"]
    assert off.ignored_fields == ()
    (note,) = resolved(CONFIGS["postFilter alone"]).ignored_fields
    assert "DefaultPreemption runs here although it is disabled" in note


def test_coscheduling_sorts_the_queue_only_if_the_file_names_it():
    with pytest.raises(ConfigError, match="exactly one queueSort plugin must be enabled, got none"):
        resolved(config(multiPoint=point([], ["PrioritySort"])))


def test_explain_leaves_out_the_unknown_plugins_of_a_config_in_a_config_map(tmp_path):
    data = {"config.yaml": json.dumps(scheduler_config(config(multiPoint=point(["Mine"]))))}
    file = save(tmp_path / "config.yaml", {"apiVersion": "v1", "kind": "ConfigMap", "data": data})
    assert (
        "left out: Mine" in command("explain", "urgent", "-f", full_node(tmp_path), "--config", file).stdout
    )
