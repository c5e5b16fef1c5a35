"""The Team CRD, and berth under a role that was written before there were teams."""

import json
import subprocess

import pytest
import yaml

from hack.deploy import CHART
from hack.tools import binary
from scheduler.teams.team import TEAMS
from tests.chart.helm import FIRST_RELEASE, helm, render
from tests.daemon.support import bound, refused
from tests.gangs.support import VOLCANO, definition
from tests.harness.api import ApiError
from tests.harness.waiting import eventually

RBAC = "rbac.authorization.k8s.io"
TEAM_DEFINITION = yaml.safe_load((CHART / "definitions" / "teams.yaml").read_text())
GOOD = [
    {},
    {"parent": "a.b", "namespaces": ["*", "a-1"], "weight": 0.5, "min": {"cpu": "1500m", "a.b/gpu": 0}},
    {"max": {"memory": "1.5Gi", "nvidia.com/gpu.A100": 8}, "weight": 0, "minRuntime": 0, "movable": True},
    *({"maxTimeLimit": each} for each in (90, "90", "1.5h", "1h30m", "2d", "2 days", "1w", "1-12:00:00")),
]
BAD = [
    {"min": {"cpu": "lots"}},
    {"min": {"cpu": -1}},
    {"max": {"cpu": "-1"}},
    {"weight": -1},
    {"weight": "2"},
    {"namespaces": "a"},
    {"minRuntime": "1:30"},
    {"minRuntime": ""},
    {"movable": "yes"},
    *({"defaultTimeLimit": each} for each in (0, "0s", "-1h", "soon", "30m1h", "10ms")),
]


def team(name, **spec):
    return {"apiVersion": TEAMS.api_version, "kind": "Team", "metadata": {"name": name}, "spec": spec}


def queue_definition(api):
    crd = definition(api, "Queue")
    crd["spec"]["scope"] = "Cluster"
    return crd


def grant_rules(cluster, user, name, rules):
    role = {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules}
    binding = {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRoleBinding", "metadata": {"name": name}}
    binding["roleRef"] = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
    cluster.create(role, binding | {"subjects": [{"apiGroup": RBAC, "kind": "User", "name": user}]})


def test_the_schema_and_the_scheduler_take_and_refuse_the_same_specs(cluster):
    def problem(spec):
        return TEAMS.decode(json.dumps(team("t", **spec)).encode()).spec.problem

    cluster.create(TEAM_DEFINITION)
    for number, spec in enumerate(GOOD):
        assert cluster.create(team(f"good-{number}", **spec))["spec"] == spec
        assert not problem(spec)
    for spec in BAD:
        with pytest.raises(ApiError, match=rf"spec\.{next(iter(spec))}"):
            cluster.create(team("bad", **spec))
        assert problem(spec), spec


def test_kubectl_shows_a_teams_gpus_and_its_problem(cluster, tmp_path):
    cluster.create(TEAM_DEFINITION, team("red", parent="lab"))
    conditions = [
        {"type": "Valid", "status": "True"},
        {"type": "MinPossible", "status": "False", "reason": "Why"},
    ]
    status = {
        "gpus": {"used": "4", "share": "2.5", "waiting": "16"},
        "waitingPods": 3,
        "conditions": conditions,
    }
    cluster.patch(team("red"), {"status": status}, subresource="status")
    flags = [f"--kubeconfig={cluster.kubeconfig}", f"--cache-dir={tmp_path}", "--no-headers"]
    get = [binary("kubectl"), "get", "teams", *flags]
    row = eventually(lambda: subprocess.run(get, capture_output=True, text=True).stdout)
    assert row.split()[:7] == ["red", "lab", "4", "2.5", "16", "3", "Why"]


def test_those_who_may_view_the_cluster_may_read_teams():
    role = render()["ClusterRole", "berth-team-reader"]
    assert role["metadata"]["labels"][f"{RBAC}/aggregate-to-view"] == "true"
    assert role["rules"] == [
        {"apiGroups": [TEAMS.group], "resources": [TEAMS.plural], "verbs": ["get", "list", "watch"]}
    ]


def test_under_the_first_releases_role_teams_and_queues_count_as_none_until_they_are_granted(cluster, berth):
    released = [each for each in yaml.safe_load_all(helm("template", "berth", FIRST_RELEASE)) if each]
    roles = [each for each in released if "rules" in each and each["metadata"]["name"] == "berth"]
    grant_rules(cluster, "old", "old", [rule for role in roles for rule in role["rules"]])
    cluster.create(TEAM_DEFINITION, queue_definition(VOLCANO), queue_definition("scheduling.run.ai/v2"))
    cluster.create({"node": "n"}, team("red", namespaces=["default"]))

    process = berth(kubeconfig=cluster.control_plane.kubeconfig_for_certificate("old"))
    cluster.create({"pod": "plain"}, {"pod": "red", "labels": {"berth.scheduler/team": "red"}})

    assert bound(cluster, "plain") == "n"
    refused(cluster, "red", "team 'red' does not exist")
    for kind in ("teams.berth.scheduler", "queues.scheduling.volcano.sh", "queues.scheduling.run.ai"):
        warning = f"{kind} cannot be read, so they count as none and their limits do not hold"
        assert eventually(lambda: process.logs(event=warning, level="warning"))  # noqa: B023

    grant_rules(cluster, "old", "new", render()["ClusterRole", "berth"]["rules"])
    assert bound(cluster, "red") == "n"
