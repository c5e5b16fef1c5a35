"""The real kube-scheduler reads the same files. `--write-config-to` makes it resolve one and exit."""

import json
import random
import re
import subprocess
from typing import NamedTuple

import pytest

from hack.controlplane import scheduler_config
from hack.process import free_port
from hack.tools import binary
from scheduler import config
from scheduler.config import ConfigError, load_config, parse_config
from tests.config.catalog import CATALOG, HEADER, PLUGINS
from tests.simulation.running import command, full_node

POINTS = [point for point in config.POINTS if point != "runTime"]  # That one is berth's own.


class Verdict(NamedTuple):
    written: bytes | None
    """The complete file that it makes of the given one, or None if it refuses that."""
    log: str


@pytest.fixture
def kube_scheduler(tmp_path):
    def resolve(data):
        given, written = tmp_path / "given.yaml", tmp_path / "written.yaml"
        given.write_bytes(data)
        command = [binary("kube-scheduler", "1.34.3"), f"--config={given}", f"--write-config-to={written}"]
        # It exits before it needs the server.
        command += ["-v=2", "--secure-port=0", f"--master=http://127.0.0.1:{free_port()}"]
        log = subprocess.run(command, capture_output=True, text=True, check=False).stderr
        return Verdict(written.read_bytes() if written.exists() else None, log)

    return resolve


def file_of(fields):
    return json.dumps(scheduler_config(fields)).encode()


def random_plugins(rng):
    """Valid by construction: the one queueSort and the one bind plugin stay."""
    plugins = {}
    for point in ("multiPoint", *rng.sample([p for p in POINTS if p not in ("queueSort", "bind")], 5)):
        able = [name for name, spec in PLUGINS.items() if point == "multiPoint" or point in spec.points]
        enabled, disabled = (rng.sample(able, rng.randint(0, min(4, len(able)))) for _ in range(2))
        if rng.random() < 0.25:
            disabled.append("*")
        if point == "multiPoint":
            enabled = list(dict.fromkeys([*enabled, "PrioritySort", "DefaultBinder"]))
        plugins[point] = {
            "enabled": [{"name": name, "weight": rng.choice([None, 0, 1, 7, 50])} for name in enabled],
            "disabled": [{"name": name} for name in disabled],
        }
    return plugins


def test_plugins_are_merged_ordered_and_weighted_alike(kube_scheduler):
    rng = random.Random(1)
    profiles = [{"schedulerName": f"p{n}", "plugins": random_plugins(rng) if n else {}} for n in range(100)]
    data = file_of({"profiles": profiles})
    logged = re.findall(r'with those plugins" Plugins=(.*)', kube_scheduler(data).log)

    assert len(logged) == 100
    for profile, theirs in zip(parse_config(data, CATALOG).profiles, map(json.loads, logged), strict=True):
        enabled = {point: theirs[point[0].upper() + point[1:]]["Enabled"] or [] for point in POINTS}
        expected = {point: tuple(e["Name"] for e in enabled[point]) for point in POINTS}
        assert profile.plugins == expected | {"runTime": ()}
        assert profile.weights == {entry["Name"]: entry["Weight"] for entry in enabled["score"]}


def test_the_complete_file_that_it_writes_loads_and_means_the_same(kube_scheduler):
    extender = {"urlPrefix": "http://127.0.0.1:1", "filterVerb": "filter", "tlsConfig": {"keyData": "a2V5"}}
    data = file_of({"extenders": [extender], "leaderElection": {"resourceName": "berth"}})
    short, complete = parse_config(data, CATALOG), parse_config(kube_scheduler(data).written, CATALOG)

    assert complete.profiles[0].plugins == short.profiles[0].plugins
    assert complete.profiles[0].weights == short.profiles[0].weights
    assert complete.profiles[0].args["NodeResourcesFit"] == short.profiles[0].args["NodeResourcesFit"]
    assert complete.extenders == short.extenders
    assert complete.leader_election.resource_namespace == "kube-system"
    assert {"parallelism", "enableProfiling", "clientConnection.contentType"} <= set(complete.ignored_fields)


def test_its_own_dump_can_be_simulated_but_not_run(kube_scheduler, tmp_path):
    (dump := tmp_path / "dump.yaml").write_bytes(kube_scheduler(HEADER.encode()).written)
    result = json.loads(command("simulate", full_node(tmp_path), "--config", dump, "-o", "json").stdout)
    assert [victim["name"] for victim in result["victims"]] == ["low"]
    assert "low" in command("explain", "urgent", "-f", full_node(tmp_path), "--config", dump).stdout
    with pytest.raises(ConfigError, match="kube-scheduler's own Lease"):
        load_config(dump, CATALOG)


def profile(**fields):
    return {"profiles": [fields]}


def plugins(point, **lists):
    return profile(plugins={point: {key: [{"name": name} for name in names] for key, names in lists.items()}})


def lease(**fields):
    return {"leaderElection": {"resourceName": "berth", **fields}}


def managing(*names):
    return {"extenders": [{"managedResources": [{"name": name}]} for name in names]}


ACCEPTED = [
    plugins("multiPoint", disabled=["SelectorSpread", "EBSLimits"]),
    plugins("bind", disabled=["NodeName"]),
    profile(pluginConfig=[{"name": "Coscheduling", "args": {"permitWaitingTimeSeconds": 10}}]),
    profile(pluginConfig=[{"name": "TaintToleration", "args": {"anything": 1}}, {"name": "NodeAffinity"}]),
    lease(leaseDuration="0s", resourceLock="", resourceNamespace=""),
    lease(leaderElect=False, leaseDuration="1s", resourceLock="endpoints"),
    {"clientConnection": {"qps": -1, "burst": 0}, "podMaxBackoffSeconds": 1, "extenders": None},
    {"extenders": [{"urlPrefix": "no-scheme", "filterVerb": "f", "httpTimeout": "-1s", "weight": -1}, None]},
    managing("example.com/a", "example.com/B_1.x"),
]
REFUSED = [
    profile(plugins={"score": {"enabled": [{"name": "ImageLocality", "weight": -2}]}}),
    plugins("multiPoint", enabled=["NodeName", "NodeName"]),
    plugins("filter", enabled=["NodeName", "NodeName"]),
    plugins("filter", enabled=["ImageLocality"]),
    plugins("score", enabled=["Coscheduling"]),
    plugins("queueSort", disabled=["*"]),
    plugins("bind", disabled=["DefaultBinder"]),
    profile(schedulerName=""),
    profile(percentageOfNodesToScore=101),
    profile(pluginConfig=[{"name": "NodeAffinity"}, {"name": "NodeAffinity"}]),
    profile(pluginConfig=[{"name": "NodeAffinity", "args": {"kind": "NodeResourcesFitArgs"}}]),
    {"profiles": [{}, {}]},
    {"profiles": [{}, {"schedulerName": "berth"}]},
    lease(leaseDuration="10s"),
    lease(retryPeriod="-1s"),
    lease(retryPeriod=2),
    lease(resourceLock="endpoints"),
    {"parallelism": 0},
    {"Parallelism": 1},
    {"podInitialBackoffSeconds": 0},
    {"podInitialBackoffSeconds": 11},
    {"clientConnection": {"burst": -1}},
    {"extenders": [{"prioritizeVerb": "p"}]},
    {"extenders": [{"bindVerb": "b"}, {"bindVerb": "b"}]},
    {"extenders": [{"tlsConfig": {"insecure": True, "caData": "a2V5"}}]},
    managing("example.com/a", "example.com/a"),
    managing("cpu"),
    managing("kubernetes.io/a"),
]


@pytest.mark.parametrize("fields", ACCEPTED, ids=json.dumps)
def test_both_accept(kube_scheduler, fields):
    assert kube_scheduler(file_of(fields)).written
    assert parse_config(file_of(fields), CATALOG).profiles


@pytest.mark.parametrize("fields", REFUSED, ids=json.dumps)
def test_both_refuse(kube_scheduler, fields):
    assert kube_scheduler(file_of(fields)).written is None
    with pytest.raises(ConfigError):
        parse_config(file_of(fields), CATALOG)
