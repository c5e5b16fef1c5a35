"""Every kind of expectation can fail."""

import pytest

from tests.harness.objects import pod
from tests.scenarios.runner import contains, verify

REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "no room"}]}


def test_expectations_tell_true_from_false(cluster):
    cluster.create(
        pod("bound", nodeName="a", labels={"set": "x"}),
        pod("leaving", nodeName="a", labels={"set": "x"}),
        pod("waiting", labels={"set": "x"}, status=REFUSED),
    )
    cluster.terminate({"pod": "leaving"})
    for true, false in [
        ({"pod": "bound", "boundTo": "a"}, {"pod": "bound", "boundTo": "ab"}),
        ({"pod": "bound", "boundTo": ["b", "a"]}, {"pod": "waiting", "boundTo": ["b", "a"]}),
        ({"pod": "waiting", "pending": True}, {"pod": "bound", "pending": True}),
        ({"pod": "waiting", "pending": "room"}, {"pod": "waiting", "pending": "taint"}),
        ({"pod": "leaving", "evicted": True}, {"pod": "bound", "evicted": True}),
        ({"pod": "absent", "evicted": True}, {"pod": "absent"}),
        ({"pod": "bound"}, {"pod": "leaving", "boundTo": "a"}),
        ({"pod": "waiting", "has": {"status": REFUSED}}, {"pod": "bound", "has": {"status": REFUSED}}),
        ({"selector": "set=x", "boundCount": 1}, {"selector": "set=x", "boundCount": 2}),
    ]:
        verify(cluster, true)
        with pytest.raises(AssertionError):
            verify(cluster, false)
    with pytest.raises(ValueError, match="boundto"):
        verify(cluster, {"pod": "bound", "boundto": "a"})


@pytest.mark.parametrize(
    ("found", "wanted", "answer"),
    [
        ({"a": 1, "b": 2}, {"a": 1}, True),
        ({"a": 1}, {"a": 2}, False),
        ({}, {"a": {"b": None}}, True),
        ({"a": 1}, {"a": None}, False),
        ([{"a": 1, "b": 2}, {"a": 1}], [{"a": 1}, {"b": 2}], True),
        ([{"a": 1, "b": 2}], [{"a": 1}, {"b": 2}], False),
    ],
)
def test_contains(found, wanted, answer):
    assert contains(found, wanted) is answer
