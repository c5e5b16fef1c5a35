"""`berth teams`, `berth queue`, and what the other commands show of teams and the line."""

import json
from datetime import UTC, datetime

import pytest
import yaml

from hack.deploy import CHART
from scheduler.line import wording
from scheduler.replay.recording.digest import digest
from tests.chart.test_teams import RBAC, TEAM_DEFINITION, grant_rules, queue_definition, team
from tests.daemon.support import bound, refused
from tests.gangs.support import LABEL, VOLCANO, X_K8S, definition, group, quota
from tests.harness.objects import node
from tests.harness.waiting import eventually, hold
from tests.replay.support import gpu_node, write_input
from tests.simulation.running import command, save, workload
from tests.teams.test_status import GPU, OPEN, job

GROUP_DEFINITION = yaml.safe_load((CHART / "definitions" / "podgroups.yaml").read_text())


def limited(manifest, limit, second=None):
    manifest["metadata"]["annotations"] = {"berth.scheduler/time-limit": limit}
    if second is not None:
        manifest["metadata"]["creationTimestamp"] = f"2030-01-01T00:00:{second:02}Z"
    return manifest


def answer(*args):
    return json.loads(command(*args, "-o", "json").stdout)


def by_name(rows, *keys):
    return {row["name"]: tuple(row[key] for key in keys) for row in rows}


def queue_of(name, api, **spec):
    return team(name, **spec) | {"apiVersion": api, "kind": "Queue"}


@pytest.fixture
def busy(tmp_path):
    """Four GPUs are in use for an hour. Two jobs wait for them, and three for other reasons."""
    return save(
        tmp_path / "busy.yaml",
        node("n", extra={GPU: 4}),
        team("research", max={GPU: 16}),
        team("vision", parent="research", min={GPU: 2}, **OPEN),
        team("speech", parent="research", defaultTimeLimit="4h", **OPEN),
        team("lost", parent="gone", **OPEN),
        limited(job("running", "vision", 4, nodeName="n"), "1h", 0),
        limited(job("first", "vision", 4), "2h", 1),
        limited(group("second", 2), "30m", 2),
        *(limited(job(f"second-{n}", "vision", 2, labels={LABEL: "second"}), "30m", 2) for n in range(2)),
        job("huge", "speech", 8),
        job("orphan", "lost"),
        job("stray", "nobody"),
    )


@pytest.mark.parametrize(
    ("team_name", "start", "read"),
    [
        ("", 0.0, (None, "a.b/c", datetime(1970, 1, 1, tzinfo=UTC), None)),
        ("namespace/a.b", 'pod "a/b.c" has none', ("namespace/a.b", "a.b/c", None, 'pod "a/b.c" has none')),
    ],
)
def test_the_sentences_are_read_back(team_name, start, read):
    sentences = wording.sentences(12, team_name, "a.b/c", start)
    assert wording.split(f"No room. It is full. {sentences}") == ("No room. It is full.", sentences)
    assert wording.read(sentences) == wording.InLine(12, *read)
    assert wording.again(wording.read(sentences)) == sentences


def test_other_messages_have_no_place_in_line():
    impossible_date = wording.sentences(1, "", "cpu", 0).replace("1970-01", "1970-13")
    assert wording.read("0/1 nodes are available.") is wording.read(impossible_date) is None
    assert wording.read(f"No. {wording.NEVER_FITS}").place is None


def test_queue_simulates_files_that_have_no_conditions(busy):
    jobs = answer("queue", "-f", busy)["jobs"]
    assert by_name(jobs, "team", "place", "pods", "timeLimit", "expectedStart", "reason") == {
        "first": ("vision", 1, 1, 7200, "2030-01-01T01:00:00Z", "Unschedulable"),
        "second": ("vision", 2, 2, 1800, "2030-01-01T03:00:00Z", "Unschedulable"),
        "huge": ("speech", None, 1, 14400, None, "Unschedulable"),
        "orphan": ("lost", None, 1, None, None, "TeamUnavailable"),
        "stray": ("nobody", None, 1, None, None, "TeamUnavailable"),
    }
    text = command("queue", "-f", busy, "--team", "vision").stdout
    assert "vision 2 default second 2 4 nvidia.com/gpu 30m nvidia.com/gpu 20" in " ".join(text.split())
    assert "huge" not in text
    assert answer("queue", "-f", busy, "-n", "other")["jobs"] == []


def test_explain_counts_the_jobs_ahead(busy):
    found = answer("explain", "second-0", "-f", busy)
    assert (found["line"]["place"], found["line"]["expectedStart"]) == (2, "2030-01-01T03:00:00Z")
    assert not found["live"]
    assert "It is number 2 in line" in found["gang"]
    assert command("explain", "second-0", "-f", busy).stdout.count("It is number 2 in line") == 1


def test_teams_shows_every_kind_of_team_and_simulate_notes_their_problems(busy, tmp_path):
    kai = queue_of("kai", "scheduling.run.ai/v2", resources={"gpu": {"quota": 1, "limit": 3}})
    others = [kai, queue_of("volcano", VOLCANO, weight=3), quota("eq", {"cpu": "500m"})]
    # The pod that is larger than the node claims no share for its team. Another pod does.
    assert {each["name"]: each for each in answer("teams", "-f", busy)["teams"]}["vision"]["share"][GPU] == 4
    files = "-f", busy, "-f", save(tmp_path / "others.yaml", *others, job("fitting", "speech", 4))
    found = answer("teams", *files)
    assert [(each["name"], each["kind"], each["depth"]) for each in found["teams"]] == [
        ("kai", "KAI Queue", 0),
        ("lost", "Team", 0),
        ("namespace/eq", "ElasticQuota", 0),
        ("research", "Team", 0),
        ("speech", "Team", 1),
        ("vision", "Team", 1),
        ("volcano", "Volcano Queue", 0),
    ]
    rows = {each["name"]: each for each in found["teams"]}
    assert [rows["vision"][key][GPU] for key in ("min", "used", "share", "waiting")] == [2, 4, 3, 8]
    assert (rows["research"]["waitingPods"], rows["namespace/eq"]["min"]) == (5, {"cpu": 0.5})
    assert [each["reason"] for each in rows["lost"]["problems"]] == ["MissingParent"]
    assert "Team 'nobody' does not exist, and 1 pod(s) name it." in found["notes"]
    assert "vision Team 1 2 - 4 3 0 8 3" in " ".join(command("teams", *files).stdout.split())
    assert any("Team 'lost': Its pods wait" in note for note in answer("simulate", busy)["notes"])


def test_a_replay_sets_each_teams_gpu_time_against_its_share(tmp_path):
    """For 100 s red has all four GPUs and blue waits. Then blue runs, and nobody waits."""
    teams = [
        team("red", minRuntime="1h", **OPEN),
        team("blue", weight=3, **OPEN),
        team("lost", parent="gone"),
    ]
    trace = "name,submit,duration,gpu,team\nr,0,110,4,red\nb,10,50,4,blue"
    files = write_input(tmp_path, trace, [gpu_node("n", 4), *teams])
    found = answer("replay", *files, "--report", tmp_path / "page.html")
    assert found["summary"]["whileBacklogged"] == {"blue": {"seconds": 100, "use": 0, "share": 0.75}}
    assert any("Team 'lost': Its pods wait" in note for note in found["notes"])
    assert "-75.0 points" in command("replay", *files).stdout
    assert "-75.0 points" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(("spec", "versions"), [({"activeDeadlineSeconds": 60}, 2), ({}, 1)])
def test_a_recording_keeps_a_jobs_start_if_a_deadline_counts_from_it(spec, versions):
    statuses = None, {"startTime": "2030-01-01T00:00:00Z"}
    assert len({digest(workload("Job", "j", status=each, **spec)) for each in statuses}) == versions


def test_a_researcher_sees_the_place_of_their_own_jobs_and_no_other_namespace(cluster, berth, tmp_path):
    secret = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "hidden"}}
    cluster.create(TEAM_DEFINITION, queue_definition(VOLCANO), secret, node("n", extra={GPU: 2}))
    cluster.create(team("lab", namespaces=["*"], min={GPU: 1}), queue_of("batch", VOLCANO))
    berth()
    cluster.create(job("hidden-running", "lab", 2, namespace="hidden", activeDeadlineSeconds=3600))
    eventually(lambda: cluster.node_of("hidden-running", "hidden"))
    cluster.create(limited(job("a-hidden", "lab", 2, namespace="hidden"), "1h"))
    eventually(lambda: "number 1" in str(cluster.pod("a-hidden", "hidden")["status"]))
    ahead = datetime.fromisoformat(cluster.pod("a-hidden", "hidden")["metadata"]["creationTimestamp"])
    eventually(lambda: (datetime.now(UTC) - ahead).total_seconds() > 1)  # Creation times are whole seconds.
    cluster.create(
        limited(job("mine", "lab", 2), "90m"), {"pod": "theirs", "schedulerName": "default-scheduler"}
    )
    told = wording.read(refused(cluster, "mine", "number 2")["message"])
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]
    role = {"apiVersion": f"{RBAC}/v1", "kind": "Role", "metadata": {"name": "r"}}
    binding = {"roleRef": {"kind": "Role", "name": "r"}, "subjects": [{"kind": "User", "name": "ada"}]}
    cluster.create(role | {"rules": rules}, role | {"kind": "RoleBinding", **binding})
    ada = "--kubeconfig", cluster.control_plane.kubeconfig_for_certificate("ada")
    admin = "--kubeconfig", cluster.kubeconfig

    start = f"{told.expected_start:%Y-%m-%dT%H:%M:%SZ}"
    keys = "team", "place", "requests", "timeLimit", "expectedStart"
    assert by_name(answer("queue", *ada)["jobs"], *keys) == {"mine": ("lab", 2, {GPU: 2}, 5400, start)}
    for output in "text", "wide", "json":
        assert "hidden" not in command("queue", *ada, "-o", output).output
    assert "missing permission: list pods" in command("queue", "-A", *ada, status=1).stderr
    assert "missing permission: list teams" in command("teams", *ada, status=1).stderr
    assert by_name(answer("queue", *admin)["jobs"], "place") == {"a-hidden": (1,), "mine": (2,)}
    found = answer("explain", "mine", *admin)
    assert (found["live"], found["line"]["expectedStart"]) == (True, start)

    def lab(*flags):
        (row,) = (each for each in answer("teams", *flags)["teams"] if each["name"] == "lab")
        return row["used"] and (row["used"][GPU], row["share"][GPU], row["waiting"][GPU], row["waitingPods"])

    assert lab(*admin) == (2, 2, 4, 2)
    grant_rules(
        cluster,
        "ada",
        "teams",
        [{"apiGroups": ["berth.scheduler"], "resources": ["teams"], "verbs": ["list"]}],
    )
    eventually(lambda: cluster.get(team("lab")).get("status", {}).get("waitingPods") == 2)
    assert lab(*ada) == (2, 2, 4, 2)

    cluster.delete({"pod": "theirs"})  # From files, every pod counts as berth's.
    command("snapshot", tmp_path / "saved.json", *admin)
    command("record", tmp_path / "saved.jsonl", "--duration", "0.1", *admin)
    assert lab("-f", tmp_path / "saved.json") == (2, 2, 4, 2)
    assert "batch" in by_name(answer("teams", "-f", tmp_path / "saved.json")["teams"])
    simulated = by_name(answer("queue", "-f", tmp_path / "saved.json")["jobs"], *keys)["mine"]
    assert simulated[:4] == ("lab", 2, {GPU: 2}, 5400)
    assert abs((datetime.fromisoformat(simulated[4]) - told.expected_start).total_seconds()) < 60
    replayed = answer("replay", tmp_path / "saved.jsonl")
    assert by_name(replayed["jobs"], "team", "estimate")["mine"] == ("lab", pytest.approx(7200, abs=60))


@pytest.mark.parametrize("api", [X_K8S, VOLCANO])
def test_a_waiting_gangs_podgroup_has_the_message_until_it_is_placed(cluster, berth, api):
    header, theirs = group("g", 1, api=api), {"type": "Theirs", "status": "True"}
    member = job("m", "", labels={LABEL: "g"} if api == X_K8S else {})
    member["metadata"]["annotations"] = {"scheduling.k8s.io/group-name": "g"} if api == VOLCANO else {}
    cluster.create(
        GROUP_DEFINITION if api == X_K8S else definition(api, "PodGroup"), node("n", extra={GPU: 1})
    )
    cluster.create(header, limited(job("running", "", nodeName="n"), "1h"), member)
    cluster.patch(header, {"status": {"conditions": [theirs]}}, subresource="status")
    berth()

    def conditions():
        return cluster.get(header)["status"]["conditions"]

    message = refused(cluster, "m", "It is number 1 in line")["message"]
    own = {"type": "Unschedulable", "status": "True", "reason": "Unschedulable", "message": message}
    eventually(lambda: own.items() <= conditions()[-1].items())
    cluster.delete({"pod": "running"})
    bound(cluster, "m")
    eventually(lambda: conditions() == [theirs])


def test_a_definition_without_conditions_is_sent_each_message_once(cluster, berth):
    released = json.loads(json.dumps(GROUP_DEFINITION))
    del released["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"][
        "conditions"
    ]
    cluster.create(released, node("n"), group("g", 1), job("m", "", labels={LABEL: "g"}))
    process = berth()
    refused(cluster, "m", "no expected start")

    def patches():
        return process.metric("berth_api_requests_total", verb="PATCH", code="200")

    eventually(lambda: cluster.get(group("g", 1)).get("status"))
    for number in range(3):
        cluster.patch(group("g", 1), {"metadata": {"labels": {"touched": str(number)}}})
        hold(
            lambda: patches() <= 3, duration=0.5
        )  # The pod's condition, the phase, and the group's condition.
