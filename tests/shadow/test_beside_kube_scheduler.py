"""Shadow mode beside the real kube-scheduler, with only the rights that the chart gives it."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.devices import manifests as devices
from tests.harness import objects
from tests.harness.api import scheduled_condition
from tests.harness.waiting import eventually
from tests.parity.world import World
from tests.relay import Relay
from tests.shadow.support import OTHER, PACKING, findings, read_only_token, start_kube_scheduler
from tests.volumes import manifests as volumes

slow = pytest.mark.slow


@pytest.fixture
def shadows(cluster, berth):
    """Starts one shadow with the default config and one that packs. Neither may send anything but GET."""
    with Relay(cluster.control_plane) as relay:
        kubeconfig = relay.kubeconfig(read_only_token(cluster))
        election = {"leaderElection": {"leaderElect": True}}
        yield lambda: [
            berth(each | election, "--shadow", OTHER, kubeconfig=kubeconfig) for each in ({}, PACKING)
        ]
        assert {request.method for request in relay.requests()} == {"GET"}
        assert not relay.requests(pattern="leases")


def create_at_once(cluster, pods):
    """From several clients, so that kube-scheduler has bindings under way side by side."""
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(cluster.create, pods))


def wait_until_tried(cluster):
    eventually(
        lambda: all(scheduled_condition(pod) or "nodeName" in pod["spec"] for pod in cluster.list("Pod"))
    )


def assert_agrees(found, *, explained_by=()):
    print(found["decisions"], found["mismatches"])
    assert found["differences"] == []
    assert set(found["skipped"].values()) == {0}
    assert {cause for cause, count in found["mismatches"].items() if count} <= set(explained_by)


def assert_packing_differs(found, at_least):
    print(found["decisions"], found["mismatches"])
    assert found["decisions"]["differ"] >= at_least
    assert found["decisions"]["refuse"] == 0
    assert len(found["differences"]) == min(found["decisions"]["differ"], 100)
    for each in found["differences"]:
        ours, theirs = each["berth"], each["other"]
        assert ours["node"] != theirs["node"]
        assert (
            ours["total"] == sum(ours["scores"].values()) > theirs["total"] == sum(theirs["scores"].values())
        )
    assert "NodeResourcesFit" in {each["decidedBy"][0] for each in found["differences"]}


def mixed_pods(world, count):
    """Two in three are the parity tests' pods, whose rules leave few nodes or none. The rest fit many."""
    pods = sized_pods(count // 3)
    while len(pods) < count:
        pods.append(pod := world.pod())
        pod["spec"]["schedulerName"] = OTHER
    world.dice.shuffle(pods)
    return pods


@pytest.mark.parametrize(("pods", "nodes"), [(60, 20), pytest.param(1000, 90, marks=slow)])
def test_it_agrees_on_every_mixed_pod_and_a_packing_config_does_not(cluster, shadows, pods, nodes):
    world = World(3, nodes=nodes)
    cluster.create(*world.objects)
    start_kube_scheduler(cluster)
    default, packing = shadows()

    create_at_once(cluster, mixed_pods(world, pods))
    wait_until_tried(cluster)

    bound = sum("nodeName" in pod["spec"] for pod in cluster.list("Pod")) - len(world.placed)
    print(f"{bound} of {pods} pods were bound")
    assert pods // 3 <= bound < pods

    # A pod that is refused and later bound is compared twice, and nothing says when that retry was made.
    found = findings(default, pods)
    assert_agrees(found, explained_by=["timing"])
    assert default.metric("berth_shadow_decisions_total", result="agree") >= pods
    assert default.metric("berth_shadow_decisions_total", result="differ") == 0
    assert_packing_differs(findings(packing, pods), at_least=pods // 10)
    assert packing.metric("berth_shadow_decisions_total", result="differ") >= pods // 10


def sized_pods(count, **fields):
    dice = random.Random(0)
    return [
        objects.pod(
            f"sized-{number}",
            requests={"cpu": f"{dice.randint(1, 15)}00m", "memory": f"{dice.randint(1, 30)}00Mi"},
            schedulerName=OTHER,
            **{key: dice.choice(values) for key, values in fields.items()},
        )
        for number in range(count)
    ]


@slow
@pytest.mark.parametrize("qps", [50, 5000])
def test_it_agrees_while_priorities_reorder_the_queue_and_pods_leave(cluster, shadows, qps):
    classes = {"low": 1, "middle": 2, "high": 3}
    for name, value in classes.items():
        metadata = {"name": name}
        cluster.create(
            {
                "apiVersion": "scheduling.k8s.io/v1",
                "kind": "PriorityClass",
                "metadata": metadata,
                "value": value,
            }
        )
    cluster.create(*(objects.node(f"node-{n}", cpu=24 + n % 5, memory="64Gi") for n in range(20)))
    leaving = [objects.pod(f"old-{n}", requests={"cpu": 2}, nodeName=f"node-{n % 20}") for n in range(40)]
    cluster.create(*leaving)
    start_kube_scheduler(cluster, qps)
    default, packing = shadows()

    work = [(cluster.create, pod) for pod in sized_pods(300, priorityClassName=list(classes))]
    work += [(cluster.delete, pod) for pod in leaving]
    random.Random(0).shuffle(work)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda each: each[0](each[1]), work))

    assert_agrees(findings(default, 300), explained_by=["timing"])
    assert_packing_differs(findings(packing, 300), at_least=200)


@slow
def test_it_agrees_when_kube_scheduler_starts_with_a_backlog(cluster, shadows):
    world = World(4, nodes=50)
    cluster.create(*world.objects)
    default, packing = shadows()
    create_at_once(cluster, mixed_pods(world, 500))

    start_kube_scheduler(cluster)
    wait_until_tried(cluster)

    assert_agrees(findings(default, 500), explained_by=["timing"])
    assert_packing_differs(findings(packing, 500), at_least=50)


@slow
def test_sampling_is_no_difference_and_hides_none(cluster, shadows):
    create_at_once(
        cluster, [objects.node(f"node-{n}", cpu=4 + n % 60, memory=f"{8 + n}Gi") for n in range(250)]
    )
    start_kube_scheduler(cluster)
    default, packing = shadows()

    create_at_once(cluster, sized_pods(150))

    found = findings(default, 150)
    assert_agrees(found, explained_by=["sampling"])
    assert found["mismatches"]["sampling"] >= 10
    assert_packing_differs(findings(packing, 150), at_least=140)


@slow
def test_what_kube_scheduler_writes_to_claims_neither_misleads_berth_nor_gives_the_node_away(
    cluster, shadows, supervise
):
    cluster.create(volumes.storage_class(), devices.device_class())
    for name in "abcd":
        cluster.create(objects.node(name, cpu=64, memory="128Gi"), devices.resource_slice(name, 4))
        local = {"local": {"path": "/mnt"}}
        cluster.create(*(volumes.volume(f"{name}-{n}", on=name, source=local, phase=None) for n in range(4)))
    supervise(
        cluster.control_plane.start_controller_manager(["persistentvolume-binder"], "--kube-api-qps=200")
    )
    pods = sized_pods(36)
    for number, pod in enumerate(pods):
        name = f"claim-{number}"
        if number % 2:
            cluster.create(volumes.claim(name))
            pod["spec"]["volumes"] = [{"name": "data", **volumes.mount(name)}]
        else:
            cluster.create(devices.claim(name))
            pod["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": name}]
    eventually(
        lambda: {each["status"]["phase"] for each in cluster.list("PersistentVolume")} == {"Available"}
    )
    start_kube_scheduler(cluster)
    default, packing = shadows()

    create_at_once(cluster, pods)

    assert_agrees(findings(default, 36))
    assert sum("nodeName" in pod["spec"] for pod in cluster.list("Pod")) == 32
    assert_packing_differs(findings(packing, 36), at_least=15)
