"""A new version of a placed pod is counted again only if more than its status has changed."""

import pytest
from msgspec.structs import replace

from scheduler.cache.cache import Cache
from scheduler.cache.status_changes import SkipsStatusChanges
from scheduler.model.pod import Pod

POD = Pod(name="p", namespace="default", uid="p", node_name="n", requests={"cpu": 1000})


class Listening:
    def __init__(self):
        self.calls = []

    def add(self, pod, node):
        self.calls.append(("add", pod))

    def remove(self, pod, node):
        self.calls.append(("remove", pod))


class Skipping(Listening, SkipsStatusChanges):
    def refresh(self, pod, node):
        self.calls.append(("refresh", pod))


@pytest.mark.parametrize(
    ("change", "is_status"),
    [
        ({"phase": "Running", "started": 5.0}, True),
        ({"requests": {"cpu": 500}}, False),
        ({"labels": {"a": "b"}}, False),
        ({"annotations": {"a": "b"}}, False),
        ({"terminating": True}, False),
    ],
    ids=str,
)
def test_only_aggregates_that_ask_for_it_skip_a_change_of_status(change, is_status):
    cache, new = Cache(), replace(POD, **change)
    cache.put_pod(POD)
    plain, skipping = (cache.aggregate(kind, kind) for kind in (Listening, Skipping))
    version = cache.table.version

    cache.put_pod(new)

    assert plain.calls == [("add", POD), ("remove", POD), ("add", new)]
    assert skipping.calls == ([("add", POD), ("refresh", new)] if is_status else plain.calls)
    assert cache.pods_on("n") == {"p": new}
    assert cache.table.requested("cpu")[0] == new.requests["cpu"]
    assert cache.table.version > version
