"""Which finished pods count towards a gang's minimum, and that the sums which say so stay right."""

import random

import pytest

from scheduler.gangs.podgroups import Api, GroupRef
from tests.gangs.support import LABEL, Offline, group, native_group
from tests.harness.objects import node, pod

DONE = {"phase": "Succeeded"}
TASK = "volcano.sh/task-spec"


def member(name, owner=None, *, second=0, labels=None, **fields):
    reference = {"apiVersion": "x/v1", "kind": "Run", "name": owner, "uid": owner, "controller": True}
    metadata = {
        "ownerReferences": [reference] * bool(owner),
        "creationTimestamp": f"2030-01-01T00:00:{second:02}Z",
    }
    return pod(name, labels={LABEL: "g", **(labels or {})}, metadata=metadata, **fields)


@pytest.mark.parametrize("after_restart", [False, True])
@pytest.mark.parametrize(
    ("old_owner", "new_owner", "finished", "overlaps", "counts"),
    [
        ("a", "a", 2, False, True),
        ("a", "b", 2, True, False),
        ("a", "b", 1, False, False),
        ("a", "b", 1, True, True),
        (None, None, 2, False, False),
        (None, None, 2, True, True),
        (None, None, 1, False, True),
    ],
)
def test_it_takes_two_signs_to_make_an_earlier_run(
    after_restart, old_owner, new_owner, finished, overlaps, counts
):
    def old(**fields):
        return [member(f"old-{n}", old_owner, second=5, nodeName="a", **fields) for n in range(finished)]

    new = member("new", new_owner, second=1 if overlaps else 9, requests={"cpu": 8})
    world = Offline(node("a"), group("g", 2))
    if not after_restart:
        world.apply(*old(), *[new] * overlaps)
    world.apply(*old(status=DONE), new, node("large", cpu=8))
    assert world.nodes("new") == ["large"] * counts


def random_member(dice, name):
    fields = {"schedulingGroup": {"podGroupName": dice.choice("nm")}} if dice.random() < 0.7 else {}
    manifest = member(
        name,
        dice.choice("aab"),
        labels={TASK: dice.choice("xy")},
        requests={"cpu": dice.randint(1, 3)},
        **fields,
    )
    if fields and dice.random() < 0.5:
        del manifest["metadata"]["labels"][LABEL]
    if dice.random() < 0.05:
        manifest["spec"]["schedulerName"] = "other"
    return manifest


def random_group(dice):
    if name := dice.choice(("n", "m", None)):
        return native_group(name, dice.randint(0, 3), topology=dice.choice((None, "rack")))
    return group(
        "g",
        dice.randint(1, 3),
        minTaskMember=dice.choice(({}, {"x": 1})),
        required=dice.choice((None, "rack")),
    )


@pytest.mark.parametrize("seed", range(12))
def test_no_change_of_members_or_groups_leaves_a_pod_waiting_that_a_retry_would_place(seed):
    dice, pods = random.Random(seed), {}
    config = {"profiles": [{"pluginConfig": [{"name": "Coscheduling", "args": {"holdAfterSeconds": 0}}]}]}
    world = Offline(*(node(name, labels={"rack": name[0]}) for name in ("a0", "a1", "b0")), config=config)
    for number in range(40):
        roll = dice.random()
        if roll < 0.2:
            world.apply(random_group(dice))
        elif roll < 0.6 or not pods:
            pods[f"p{number}"] = random_member(dice, f"p{number}")
            world.apply(pods[f"p{number}"])
        elif world.nodes(name := dice.choice(sorted(pods))) and roll < 0.8:
            world.apply(pods[name] | {"status": DONE})
        else:
            world.delete(pods.pop(name)["metadata"]["name"])
        world.wait(11)
        before = world.nodes()
        world.scheduler.queue.wake("", [each for each in world.cache.pods if not each.node_name])
        world.wait(11)
        assert world.nodes() == before, number

    world.delete(*pods)
    roster = world.scheduler.scheduler.gangs.members.roster(GroupRef(Api.X_K8S, "default", "g"))
    assert not roster and not roster.native_groups
