"""A large dump's running pods are kept packed, which must change no answer."""

import json
from unittest import mock

import pytest
from msgspec.json import encode

from scheduler.framework import PODS
from scheduler.simulation.packed_pods import PackedPod, packed_if_running
from tests.harness.objects import node, pod
from tests.simulation.running import answer, command, dumped, manifest, running, save, workload

PADDING = " " * 2**24
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
UNREADY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}


def web(cpu=1, replicas=3):
    return workload("Deployment", "web", requests={"cpu": str(cpu)}, replicas=replicas)


def cluster():
    deployment, *pods = running(web(), "a", "a", "b")
    pods = [each | {"status": status} for each, status in zip(pods, (READY, UNREADY, READY), strict=True)]
    selector = {"matchLabels": {"app": "web"}}
    budget = manifest(
        "policy/v1", "PodDisruptionBudget", "web", spec={"selector": selector, "minAvailable": 2}
    )
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "controller": True}
    replica_set = manifest("apps/v1", "ReplicaSet", "web-h", {"ownerReferences": [owner]}, spec=web()["spec"])
    nodes = [node(name, cpu=4) for name in "abc"]
    return [*map(dumped, (*nodes, budget, replica_set, pod("new", requests={"cpu": "4"}))), deployment, *pods]


def write(path, items, padding=PADDING):
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=1) + padding)
    return path


@pytest.fixture
def unpacked():
    with mock.patch.object(PackedPod, "unpacked", autospec=True, side_effect=PackedPod.unpacked) as spy:
        yield lambda: sorted(call.args[0]["metadata"]["name"] for call in spy.call_args_list)


@pytest.mark.parametrize(
    "question",
    [[], ["--drain", "a"], ["--repack"], ["--scale-up", "a"], [web(cpu=2)], [web(replicas=2)]],
    ids=["as it is", "drain", "repack", "scale-up", "rollout", "scale-down"],
)
def test_a_large_dump_gets_the_answer_of_a_small_one(tmp_path, question):
    args = [save(tmp_path / "change", each) if isinstance(each, dict) else each for each in question]
    small = answer(write(tmp_path / "dump", cluster(), padding=""), *args)
    assert answer(write(tmp_path / "dump", cluster()), *args) == small


def test_only_the_pods_that_a_question_is_about_are_unpacked(tmp_path, unpacked):
    dump = write(tmp_path / "dump", cluster())
    answer(dump)
    assert unpacked() == []
    answer(dump, "--drain", "b")
    assert unpacked() == ["web-old2"]


def test_a_packed_pod_reads_like_any_other_and_can_be_given_to_berth():
    written = dumped(pod("p", nodeName="a", schedulerName="other", hostNetwork=True)) | {"status": READY}
    packed = packed_if_running(written)
    assert isinstance(packed, PackedPod) and packed.unpacked() == written
    for part in ("spec", "status"):
        for key in (*written[part], "absent"):
            assert packed.field(part, key) == written[part].get(key)
    given = written | {"spec": written["spec"] | {"schedulerName": 'a "name"'}}
    assert PODS.decode(encode(packed.with_scheduler('a "name"'))) == PODS.decode(encode(given))


def test_a_running_pod_is_checked_like_any_other(tmp_path):
    dump = write(tmp_path / "dump", cluster())
    head, field, tail = dump.read_text().rpartition('"nodeName": "b"')
    line = head.count("\n") + 1

    dump.write_text(f'{head}"priority": "high", {field}{tail}')
    assert f"dump:{line}:" in command("simulate", dump, status=2).stderr
    dump.write_text(f'{head}"nodeName": "c", {field}{tail}')
    assert any("duplicate key 'nodeName'" in note for note in answer(dump)["notes"])
