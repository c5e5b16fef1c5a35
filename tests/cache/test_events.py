"""An object's change becomes typed actions."""

import pytest

from scheduler.framework import Action
from tests.core.offline import OfflineCluster
from tests.harness import objects
from tests.parity.world import merged

NODE = objects.node("n")
BOUND = objects.pod("p", requests={"cpu": 2}, nodeName="n")
WAITING = objects.pod("p", requests={"cpu": 2}, schedulingGates=[{"name": "a"}, {"name": "b"}])


def events_of(before, after):
    scheduler, heard = OfflineCluster(), []
    scheduler.apply(before)
    scheduler.cache.subscribe(lambda event: heard.append((event.resource.kind, event.action)))
    scheduler.apply(after)
    return heard


def sized(cpu):
    return {"spec": {"containers": [objects.container(requests={"cpu": cpu})]}}


@pytest.mark.parametrize(
    ("before", "patch", "action"),
    [
        (NODE, {"status": {"allocatable": {"cpu": "5"}}}, Action.UPDATE_NODE_ALLOCATABLE),
        (NODE, {"metadata": {"labels": {"a": "b"}}}, Action.UPDATE_NODE_LABEL),
        (NODE, {"metadata": {"annotations": {"a": "b"}}}, Action.UPDATE_NODE_ANNOTATION),
        (NODE, {"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}}, Action.UPDATE_NODE_TAINT),
        (NODE, {"spec": {"unschedulable": True}}, Action.UPDATE_NODE_TAINT),
        (
            NODE,
            {"status": {"conditions": [{"type": "Ready", "status": "False"}]}},
            Action.UPDATE_NODE_CONDITION,
        ),
        (BOUND, {"metadata": {"labels": {"a": "b"}}}, Action.UPDATE_POD_LABEL),
        (BOUND, {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}, Action.UPDATE_POD_TERMINATING),
        (BOUND, sized(1), Action.UPDATE_POD_SCALE_DOWN | Action.UPDATE_OTHER),
        (BOUND, sized(3), Action.UPDATE_OTHER),
        (
            WAITING,
            {"spec": {"tolerations": [{"operator": "Exists"}]}},
            Action.UPDATE_POD_TOLERATION | Action.UPDATE_OTHER,
        ),
        (WAITING, {"spec": {"schedulingGates": [{"name": "a"}]}}, Action.UPDATE_OTHER),
        (
            WAITING,
            {"spec": {"schedulingGates": None}},
            Action.UPDATE_POD_SCHEDULING_GATES_ELIMINATED | Action.UPDATE_OTHER,
        ),
    ],
)
def test_an_update_names_what_changed(before, patch, action):
    assert [heard for _, heard in events_of(before, merged(before, patch))] == [action]


def test_a_heartbeat_is_no_event():
    beat = [{"type": "Ready", "status": "True", "lastHeartbeatTime": "2030-01-01T00:00:00Z"}]
    patch = {"metadata": {"resourceVersion": "2"}, "status": {"conditions": beat}}
    assert events_of(NODE, merged(NODE, patch)) == []


@pytest.mark.parametrize("before", [NODE, BOUND])
def test_a_namesake_is_a_deletion_and_an_addition(before):
    heard = events_of(before, merged(before, {"metadata": {"uid": "another"}}))
    assert heard == [(before["kind"], Action.DELETE), (before["kind"], Action.ADD)]


def test_finishing_looks_like_a_deletion():
    assert ("Pod", Action.DELETE) in events_of(BOUND, merged(BOUND, {"status": {"phase": "Succeeded"}}))
