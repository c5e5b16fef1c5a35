import pytest

from tests.gangs.support import group
from tests.teams.support import HOUR, World, gang, gpu_node, job, jobs, team

PORT = {
    "containers": [
        {"name": "main", "ports": [{"hostPort": 80}], "resources": {"requests": {"nvidia.com/gpu": "1"}}}
    ]
}


def reserved(*waiting, running=None, **options):
    """Node a is busy for an hour and node b is idle, and the waiting job has room reserved."""
    world = World(
        gpu_node("a"), gpu_node("b"), *(running or [job("first", 8, limit="1h", nodeName="a")]), **options
    )
    world.apply(*(waiting or gang("big", 2)))
    world.wait(61)
    return world


def owned_by_job(seconds=None, **metadata):
    spec = {"activeDeadlineSeconds": seconds}
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j", "controller": True}
    manifest = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "j", "namespace": "default", "uid": "j", **metadata},
        "spec": spec,
    }
    return [job("p", metadata={"ownerReferences": [owner]}), manifest]


def in_group(limit):
    header = group("g", 1)
    header["metadata"]["annotations"] = {"berth.scheduler/time-limit": limit}
    return [header, job("p", labels={"scheduling.x-k8s.io/pod-group": "g"})]


KUEUE = "kueue.x-k8s.io/max-exec-time-seconds"
SOURCES = {
    "annotation": lambda seconds: [job("p", limit=f"{seconds}s")],
    "activeDeadlineSeconds": lambda seconds: [job("p", activeDeadlineSeconds=seconds)],
    "the least of two": lambda seconds: [job("p", limit="9h", activeDeadlineSeconds=seconds)],
    "with the grace period": lambda seconds: [
        job("p", limit=f"{seconds - 300}", terminationGracePeriodSeconds=300)
    ],
    "Kueue's label": lambda seconds: [job("p", labels={KUEUE: str(seconds)})],
    "Kueue's label on the Job": lambda seconds: owned_by_job(labels={KUEUE: str(seconds)}),
    "the Job's deadline": owned_by_job,
    "the PodGroup": lambda seconds: in_group(f"{seconds}s"),
    "the team's default": lambda seconds: [
        team("t", namespaces=["t"], defaultTimeLimit=f"{seconds}s", weight=0),
        job("p", namespace="t"),
    ],
    "the team's maximum": lambda seconds: [
        team("t", namespaces=["t"], maxTimeLimit=f"{seconds}s", weight=0),
        job("p", namespace="t"),
    ],
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_pod_is_backfilled_if_it_ends_in_time_to_the_second(source):
    for seconds, node in ((HOUR - 61, "b"), (HOUR - 60, "")):
        world = reserved()
        world.apply(*SOURCES[source](seconds))
        assert world.node_of("p") == node


def test_a_refusal_says_for_whom_and_until_when_and_names_no_other_namespace():
    world = reserved()
    world.apply(job("near"), job("far", namespace="far"))
    until = "until 2001-09-09T02:46:40Z (its expected start)"
    assert f'1 node(s) were reserved for PodGroup "default/big" {until}' in world.message("near")
    assert f"1 node(s) were reserved for a job in another namespace {until}" in world.message("far")
    assert "default" not in world.message("far")


def test_a_pod_that_is_given_a_limit_is_backfilled():
    world = reserved()
    world.apply(job("p"))
    world.apply(job("p", limit="5m"))
    assert world.node_of("p") == "b"


@pytest.mark.parametrize(
    ("pod", "cause"),
    [
        (job("p", limit="soon"), "berth.scheduler/time-limit: expected seconds"),
        (job("p", limit="1:30"), "could be hours or minutes"),
        (job("p", limit="0"), "must be more than 0"),
        (job("p", limit="3 days"), "its time limit of 72h is more than the 48h that team 't' allows"),
    ],
)
def test_a_bad_limit_keeps_the_pod_waiting_until_it_is_mended(pod, cause):
    world = World(gpu_node("a"), team("t", maxTimeLimit="48h"), pod)
    assert cause in world.message("p") and world.refusals["p"].reason == "InvalidTimeLimit"
    world.apply(job("p", limit="1h"))
    assert world.placed == ["p"]


@pytest.mark.parametrize(("preset", "starts"), [(None, False), ("gpu", True)])
@pytest.mark.parametrize("limit", [None, "1h"])
def test_a_large_pod_starves_behind_small_ones_except_under_the_preset(preset, starts, limit):
    world = World(gpu_node("a"), *jobs(None, 8, prefix="small", limit=limit), preset=preset)
    world.apply(job("large", 8, limit=limit))
    for number in range(8):
        world.wait(300)
        world.apply(job(f"late-{number}", limit=limit))
        world.end(f"small-{number}")
    assert bool(world.node_of("large")) == starts


def test_what_the_owner_will_not_need_is_open_to_all():
    world = World(gpu_node("a"), job("first", 6, limit="1h"), preset="gpu")
    world.apply(job("owner", 7, limit="1h"))
    world.wait(61)
    world.apply(*jobs(None, 2, prefix="long", limit="9h"))
    assert world.running() == {"first": 6, "long": 1}
    world.end("first")
    assert world.running() == {"owner": 7, "long": 1}


def test_the_reservation_moves_to_the_node_that_has_become_the_first_and_wakes_those_it_kept_out():
    running = [
        job("soon", 4, limit="1h", nodeName="a"),
        job("late", 4, limit="9h", nodeName="b"),
        job("sooner", 4, limit="10m", nodeName="b"),
    ]
    world = reserved(job("owner", 8), running=running, preset="gpu")
    world.apply(job("long", 4, limit="5h"))
    assert (world.node_of("long"), world.expected_start("owner")) == ("", HOUR)
    world.end("late")
    world.wait(5)
    assert (world.node_of("long"), world.expected_start("owner")) == ("a", 600)


def test_a_reservation_keeps_to_the_pods_constraints():
    running = [
        job("gpus", 7, limit="1h", nodeName="a"),
        job("port", limit="3h", nodeName="a", **PORT),
        job("other", 8, limit="2h", nodeName="b"),
    ]
    world = reserved(job("owner", **PORT), running=running, preset="gpu")
    world.wait(5)
    (reservation,) = world.cache.reservations.of_gangs.values()
    assert (list(reservation.places), world.expected_start("owner")) == (["b"], 2 * HOUR)


@pytest.mark.parametrize("fields", [{}, PORT], ids=["by arithmetic", "by trials"])
def test_a_gang_gets_the_domain_that_is_first_as_a_whole(fields):
    ends = {"x1": 1, "x2": 4, "y1": 3, "y2": 2, "z1": 1}
    nodes = [gpu_node(name, 1, labels={"rack": name[0]}) for name in ends]
    world = World(*nodes, *(job(name, limit=f"{hours}h", nodeName=name) for name, hours in ends.items()))
    world.apply(*gang("g", 2, 1, required="rack", **fields))
    world.wait(61)
    (reservation,) = world.cache.reservations.of_gangs.values()
    assert (sorted(reservation.places), reservation.start - world.began) == (["y1", "y2"], 3 * HOUR)


def test_jobs_that_want_different_nodes_each_get_a_reservation():
    running = [job(name, 4, limit="1h", nodeName=name) for name in "ab"]
    owners = [job(f"for-{name}", 8, nodeSelector={"kubernetes.io/hostname": name}) for name in "ab"]
    world = reserved(*owners, job("any", 8, priority=-1), running=running, preset="gpu")
    assert sorted(each.owner_name for each in world.cache.reservations.of_gangs.values()) == [
        'pod "default/for-a"',
        'pod "default/for-b"',
    ]


# Overruns


def test_a_backfilled_pod_that_overruns_is_evicted_only_once_the_owner_needs_its_room():
    world = reserved()
    world.apply(job("short", limit="10m"))
    world.wait(HOUR / 2)
    assert not world.evicted
    world.end("first")
    assert world.evicted == ["short"]
    world.let_victims_go()
    assert world.running() == {"big": 16}


def test_a_backfilled_pod_has_its_whole_limit_even_if_the_owner_could_start_sooner():
    world = reserved()
    world.apply(job("short", limit="10m"))
    world.end("first")
    world.wait(599)
    assert not world.evicted
    world.wait(2)
    assert world.evicted == ["short"]


def test_a_pod_that_was_not_backfilled_may_overrun_and_the_room_is_then_held_only_for_a_while():
    world = reserved()
    world.apply(job("long", limit="9h"))
    world.wait(HOUR + 60)
    assert not world.evicted and not world.node_of("long")
    assert 'as pod "default/first" on node a has overrun its time limit' in world.message("big-0")
    world.wait(600)
    assert not world.evicted and world.node_of("long") == "b"


def test_a_backfilled_pod_of_another_team_makes_way_although_its_team_is_within_its_share():
    teams = team("red", min={"nvidia.com/gpu": 16}), team("blue", minRuntime="9h")
    first = job("first", 8, limit="1h", nodeName="a", team="red")
    world = reserved(*gang("big", 2, team="red"), running=[*teams, first])
    world.apply(job("short", limit="10m", team="blue"))
    world.wait(HOUR / 2)
    world.end("first")
    assert world.evicted == ["short"]


def test_a_member_beyond_its_gangs_minimum_has_a_place_in_line_and_a_reservation():
    header, *members = gang("g", 2, limit="1h")
    header["spec"]["minMember"] = 1
    world = World(gpu_node("a"), header, *members, preset="gpu")
    world.wait(61)
    (waiting,) = world.refusals
    assert world.expected_start(waiting) == HOUR
    assert [each.owner_name for each in world.cache.reservations.of_gangs.values()] == [
        f'pod "default/{waiting}"'
    ]
