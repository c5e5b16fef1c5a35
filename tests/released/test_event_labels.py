"""The values of the `event` label, which dashboards select by."""

import pytest

from scheduler.cache.events import PENDING_PODS, Event
from scheduler.framework import NODES, PODS, Action
from scheduler.queue.hints import event_label


@pytest.mark.parametrize(
    ("resource", "action", "label"),
    [
        (PENDING_PODS, Action.DELETE, "UnschedulablePodDelete"),
        (PENDING_PODS, Action.UPDATE_POD_LABEL | Action.UPDATE_OTHER, "UnschedulablePodUpdatePodLabel"),
        (PODS, Action.DELETE, "AssignedPodDelete"),
        (PODS, Action.UPDATE_OTHER, "AssignedPodUpdate"),
        (NODES, Action.ADD, "NodeAdd"),
    ],
)
def test_an_event_keeps_its_label(resource, action, label):
    assert event_label(Event(resource, action, None, None)) == label
