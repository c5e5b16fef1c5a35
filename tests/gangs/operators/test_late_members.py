"""Members that an operator creates once others are placed. A gang that waited for them would deadlock."""

import random

import pytest

from tests.gangs.operators import workloads as w
from tests.gangs.operators.workloads import GPU, JOBSET_EXCLUSIVE, LWS_EXCLUSIVE, nodes, under_preset
from tests.harness.objects import pod

IN_ORDER = {"startupPolicyOrder": "InOrder"}


def jobset_in_two_stages(name, after=None, **spec):
    owner = w.jobset(name, w.replicated("first"), w.replicated("second", pods=2, after=after), **spec)
    return [owner, *w.jobset_pods(owner, "first")], w.jobset_pods(owner, "second")


def exclusive_jobset(name):
    owner = w.jobset(name, w.replicated("job", pods=3), annotations={JOBSET_EXCLUSIVE: "rack"})
    leader, *followers = w.jobset_pods(owner, "job")
    return [owner, leader], followers


def leader_first(name, annotations=None, **spec):
    leader, *workers = w.lws_pods(name, 3, annotations=annotations)
    return [w.leader_worker_set(name, 3, annotations=annotations, **spec), leader], workers


def launcher_last(name):
    *workers, launcher = w.mpi_pods(name, 2, launcher_gpus=8)
    return [w.mpi_job(name, 2, 8, launcherCreationPolicy="WaitForWorkersReady"), *workers], [launcher]


# Each needs three nodes in the end. They give what exists at first, and what comes later.
LATE = {
    "JobSet dependsOn": lambda name: jobset_in_two_stages(name, {"first": "Ready"}),
    "JobSet InOrder": lambda name: jobset_in_two_stages(name, startupPolicy=IN_ORDER),
    "JobSet exclusive-topology": exclusive_jobset,
    "LeaderWorkerSet LeaderReady": lambda name: leader_first(name, startupPolicy="LeaderReady"),
    "LeaderWorkerSet exclusive-topology": lambda name: leader_first(name, {LWS_EXCLUSIVE: "rack"}),
    "LeaderWorkerSet exclusive-topology, by its pods alone": lambda name: (
        leader_first(name, {LWS_EXCLUSIVE: "rack"})[0][1:],
        leader_first(name, {LWS_EXCLUSIVE: "rack"})[1],
    ),
    "MPIJob WaitForWorkersReady": launcher_last,
}
each_case = pytest.mark.parametrize("make", LATE.values(), ids=LATE)


def intruder(name="intruder", **fields):
    return pod(name, requests={GPU: 1}, **fields)


@each_case
def test_they_are_not_waited_for_and_their_room_is_kept(make):
    first, later = make("w")
    cluster = under_preset(*nodes("a", "b", "c", rack="1"), *first)
    assert len(cluster.nodes()) == 3 - len(later)

    cluster.apply(intruder())
    assert "reserved for" in cluster.refusals["intruder"].message
    assert '"default/w' in cluster.refusals["intruder"].message

    for each in later:
        cluster.apply(each)
    assert sorted(cluster.nodes("w")) == ["a", "b", "c"]
    assert not cluster.cache.reservations


@each_case
def test_of_two_workloads_that_do_not_both_fit_only_one_starts(make):
    (one, rest_of_one), (two, _) = make("one"), make("two")
    cluster = under_preset(*nodes(*"abcde", rack="1"), *one, *two)
    assert cluster.nodes("two") == []
    assert any(
        "room for the pods that are created later" in each.message for each in cluster.refusals.values()
    )
    cluster.apply(*rest_of_one)
    assert len(cluster.nodes("one")) == 3

    cluster.apply(*nodes("f", rack="1"))
    assert cluster.nodes("two")


@each_case
def test_room_is_kept_only_for_a_time_and_a_later_stage_still_starts_whole(make):
    first, later = make("w")
    cluster = under_preset(*nodes("a", "b", "c", rack="1"), *first)
    cluster.apply(intruder())
    cluster.wait(601)
    assert cluster.nodes("intruder")

    for each in later:
        cluster.apply(each)
    assert len(cluster.nodes("w")) == 3 - len(later)
    cluster.delete("intruder")
    assert len(cluster.nodes("w")) == 3


@each_case
def test_a_new_scheduler_keeps_the_room_too(make):
    first, _ = make("w")
    places = iter("abc")
    bound = [w.ended(each, next(places), "Running") if each["kind"] == "Pod" else each for each in first]
    assert under_preset(*nodes("a", "b", "c", rack="1"), *bound[::-1], intruder()).nodes("intruder") == []


def test_a_lost_leader_does_not_wait_for_followers_that_wait_for_it():
    (owner, leader), followers = exclusive_jobset("w")
    cluster = under_preset(*nodes("a", "b", "c", rack="1"), owner, followers[0], leader)
    assert len(cluster.nodes()) == 1
    cluster.apply(followers[1])
    assert len(cluster.nodes()) == 3


def test_stages_that_take_turns_need_room_for_only_the_largest():
    """As a TrainJob's initializers and its trainer do."""
    (owner, initializer), trainers = jobset_in_two_stages("w", {"first": "Complete"})
    assert under_preset(*nodes("a"), owner, initializer).nodes() == []

    cluster = under_preset(*nodes("a", "b"), owner, initializer)
    (first_node,) = cluster.nodes()
    cluster.wait(3600)
    cluster.apply(w.ended(initializer, first_node), intruder())
    assert cluster.nodes() == []

    cluster.apply(trainers[0])
    assert cluster.nodes() == []
    cluster.delete("w-first-0-0")
    cluster.apply(trainers[1])
    assert sorted(cluster.nodes("w")) == ["a", "b"]


def test_a_jobset_that_has_ended_keeps_no_room():
    (owner, initializer), _ = jobset_in_two_stages("w", {"first": "Complete"})
    cluster = under_preset(*nodes("a", "b"), owner, w.ended(initializer), intruder())
    assert cluster.nodes() == []
    cluster.apply(owner | {"status": {"terminalState": "Failed"}})
    assert cluster.nodes("intruder")


def test_room_is_judged_and_kept_in_whole_pods_on_nodes_that_they_select():
    workers = w.template(nodeSelector={"model": "h100"})
    owner = w.leader_worker_set("w", 2, leader_gpus=0, workers=workers, startupPolicy="LeaderReady")
    leader, _ = w.lws_pods("w", 2, leader_gpus=0)
    useless = [*nodes("a", "b", gpus=4, model="h100"), *nodes("c", "d", model="t4")]
    cluster = under_preset(*useless, owner, leader)
    assert "created later: insufficient nvidia.com/gpu" in cluster.refusals["w-0"].message

    cluster.apply(*nodes("e", model="h100"))
    (reservation,) = cluster.cache.reservations.of_gangs.values()
    assert {name: place.amounts[GPU] for name, place in reservation.places.items()} == {"e": 8}


def test_a_leader_preempts_for_the_workers_that_will_follow():
    owner = w.leader_worker_set("w", 2, leader_gpus=0, startupPolicy="LeaderReady")
    leader, _ = w.lws_pods("w", 2, leader_gpus=0, priority=10)
    assert under_preset(*nodes("a"), intruder(nodeName="a"), owner, leader).victims == {"intruder"}


def apart(leader):
    """What JobSet's webhook gives the first pod of a Job."""
    key = "jobset.sigs.k8s.io/job-key"
    others = [{"key": key, "operator": "Exists"}]
    others.append({"key": key, "operator": "NotIn", "values": [leader["metadata"]["labels"][key]]})
    term = {"topologyKey": "rack", "labelSelector": {"matchExpressions": others}}
    leader["spec"]["affinity"] = {
        "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    }
    return leader


def test_each_exclusive_job_takes_a_domain_that_holds_its_followers():
    owner = w.jobset("w", w.replicated("job", 2, pods=2), annotations={JOBSET_EXCLUSIVE: "rack"})
    leaders = map(apart, w.jobset_pods(owner, "job")[::2])
    small = [each for rack in "abc" for each in nodes(rack, rack=rack)]
    large = [*nodes("x1", "x2", rack="x"), *nodes("y1", "y2", rack="y")]
    cluster = under_preset(*small, *large, intruder(nodeName="y2"), owner, *leaders)
    assert cluster.nodes("w") == []
    assert "no room for the rest of the Job" in cluster.refusals["w-job-0-0"].message

    cluster.delete("intruder")
    (reservation,) = cluster.cache.reservations.of_gangs.values()
    assert sorted([*cluster.nodes("w"), *reservation.places]) == ["x1", "x2", "y1", "y2"]


# Pods that come later, and for which nothing is kept


@pytest.mark.parametrize("least", [0, 1])
def test_autoscaled_ray_workers_are_placed_as_they_come(least):
    def scaled(replicas):
        return w.ray_cluster("w", {"replicas": replicas, "minReplicas": least}, enableInTreeAutoscaling=True)

    cluster = under_preset(*nodes("a", "b"), scaled(least), *w.ray_pods("w", least))
    cluster.apply(scaled(9), *w.ray_pods("w", 4)[1 + least :])
    assert len(cluster.nodes("w-gpu")) == 2


def test_pods_that_serve_a_workload_or_are_made_by_it_are_no_members():
    ray = {"ray.io/cluster": "w"}
    singles = [
        w.member("submitter", 0, ray, ("batch/v1", "Job", "w")),
        w.member("cleanup", 0, ray | {"ray.io/node-type": "redis-cleanup"}),
        w.member("driver", 0, {"spark-app-selector": "s", "spark-role": "driver"}),
        w.member("executor", 0, {"spark-app-selector": "s", "spark-role": "executor"}),
        *w.kueue_pods("ordered", 1, 3, pod_group_fast_admission="true"),
    ]
    assert len(under_preset(*nodes("a"), w.ray_cluster("w", {"replicas": 3}), *singles).nodes()) == 5


# Against a model of JobSet's controller


def random_jobset(dice, name):
    jobs = []
    for index in range(dice.randint(1, 3)):
        earlier = dice.sample(range(index), dice.randint(0, index))
        after = {f"r{each}": dice.choice(["Ready", "Complete"]) for each in earlier}
        jobs.append(w.replicated(f"r{index}", pods=dice.randint(1, 2), after=after))
    return w.jobset(name, *jobs)


@pytest.mark.parametrize("seed", range(25))
def test_competing_jobsets_all_finish_and_no_job_starts_in_part(seed):
    """A Job ends only once the Jobs that wait for it to be ready have run, or wait for another to end."""
    dice, cluster = random.Random(seed), under_preset(*nodes(*"abcdef"))
    owners = [random_jobset(dice, f"w{number}") for number in range(4)]
    cluster.apply(*owners)
    jobs = {
        (o["metadata"]["name"], job["name"]): (o, job) for o in owners for job in o["spec"]["replicatedJobs"]
    }
    to_create = {key: w.jobset_pods(owner, job["name"]) for key, (owner, job) in jobs.items()}
    complete = set()

    def placed(key):
        return cluster.nodes("-".join(key))

    def is_ready(key):
        return key in complete or (not to_create[key] and bool(placed(key)))

    def awaited(key, status):
        return [(key[0], e["name"]) for e in jobs[key][1].get("dependsOn", ()) if e["status"] == status]

    def is_due(key):
        return complete.issuperset(awaited(key, "Complete")) and all(map(is_ready, awaited(key, "Ready")))

    def may_end(key):
        followers = (other for other in jobs if key in awaited(other, "Ready") and is_due(other))
        return key not in complete and is_ready(key) and all(map(is_ready, followers))

    while len(complete) < len(jobs):
        moves = [key for key in jobs if (to_create[key] and is_due(key)) or may_end(key)]
        assert moves, {name: each.message for name, each in cluster.refusals.items()}
        key = dice.choice(moves)
        if to_create[key]:
            cluster.apply(to_create[key].pop())
        else:
            complete.add(key)
            cluster.apply(*map(w.ended, w.jobset_pods(jobs[key][0], key[1]), placed(key)))
        for each, (_, job) in jobs.items():
            assert len(placed(each)) in (0, job["template"]["spec"]["parallelism"])
